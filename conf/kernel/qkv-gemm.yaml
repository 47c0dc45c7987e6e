# @package _global_
kernel:
  name: qkv-gemm
  shards: 8
shape:
  m: 32
  k: 64
  n: 32 # the whole width, split over the shards
