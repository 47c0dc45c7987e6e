# The host's clock. On cuda it includes the launch and a synchronisation.
name: wall
cache: warm
subtract: true
warmup: null
iters: null
inner: 1
precision: 0.02
max_time_s: 0.25
max_iters: 1000
retries: 2
