# @package _global_
kernel:
  name: fp8-gemm
  accumulation: promoted # or fast, which leaves the whole sum to the matrix units
shape:
  m: 256
  n: 256
  k: 256
