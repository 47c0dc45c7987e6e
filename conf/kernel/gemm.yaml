# @package _global_
kernel:
  name: gemm
shape:
  m: 256
  n: 256
  k: 256
