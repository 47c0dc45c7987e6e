# The call captured in a CUDA graph, and its replay timed as events.yaml describes.
defaults:
  - events
  - _self_
name: graph
