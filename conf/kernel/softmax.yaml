# @package _global_
kernel:
  name: softmax
shape:
  m: 256
  n: 1024
