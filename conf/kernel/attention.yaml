# @package _global_
kernel:
  name: attention
  causal: false
shape:
  batch: 1
  heads: 8 # kv_heads is the same unless it is set
  seq_len: 256
  head_dim: 64
