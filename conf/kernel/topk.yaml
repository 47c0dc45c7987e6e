# @package _global_
kernel:
  name: topk
  mode: wrapper # or impl
  data: normal # or uniform, clustered, ties, sorted
  ranges: full # or ragged
shape:
  batch: 1
  seq_len: 4096
  k: 256
