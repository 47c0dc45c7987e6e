# @package _global_
kernel:
  name: rmsnorm
  eps: 1.0e-6
shape:
  m: 256
  n: 1024
