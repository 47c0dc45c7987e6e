kernel:
  name: scale
  factor: 2.0
  note: plain
backend:
  name: all
device:
  name: cpu
timer:
  name: wall
  cache: warm
  subtract: true
  warmup: null
  iters: 5
  inner: 1
  precision: 0.02
  max_time_s: 0.25
  max_iters: 1000
  retries: 2
profiler:
  name: none
executor:
  name: local
  workers: 1
shape:
  n: 1024
dtype: float32
check:
  rtol: null
  atol: null
seed: 0
timeout_s: 60.0
compile_timeout_s: 600.0
max_points: 100000
output_dir: outputs
baseline: torch
description: A stored run of format 1
sweep:
  kernel:
  - scale
  - mat-vec
  shape.m:
  - 2
  - 13
