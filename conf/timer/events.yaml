# CUDA events around each call, behind a gate, after a cache flush, less their own overhead.
name: events
needs_cuda: true
cache: cold
gate: true
subtract: true
warmup: null # up to 5 calls within 10 ms
iters: null # a fixed number of samples; null lets the stop rule decide
inner: 1 # calls per sample
precision: 0.01 # stop when the median's 95% interval is within this share of it
max_time_s: 0.25
max_iters: 1000
retries: 2 # of a throttled measurement
