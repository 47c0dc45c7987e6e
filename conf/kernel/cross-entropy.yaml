# @package _global_
kernel:
  name: cross-entropy
shape:
  tokens: 256
  vocab: 4096
