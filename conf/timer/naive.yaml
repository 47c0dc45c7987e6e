# The usual hand-written loop. `timer=events,naive -m` shows its error.
defaults:
  - events
  - _self_
warmup: 5
iters: 50
gate: false
cache: warm
subtract: false
