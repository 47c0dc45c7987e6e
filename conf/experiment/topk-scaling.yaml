# @package _global_
description: Does top-k stay ahead of torch as rows grow?
sweep:
  kernel: topk
  shape.seq_len: [4096, 16384, 163840]
  backend: [torch, triton, tilelang]
cases:
  decode: {shape.batch: 1}
  prefill: {shape.batch: 1024, shape.k: 2048}
exclude:
  - {shape.batch: 1024, shape.seq_len: 163840}
baseline: torch
expect:
  - {where: {backend: tilelang}, min_speedup: 1.0}
