# The device's own record: from the start of a call's first kernel to the end of its last.
name: cupti
needs_cuda: true
cache: cold
gate: true
warmup: null
iters: null
inner: 1
precision: 0.01
max_time_s: 0.25
max_iters: 1000
retries: 2
