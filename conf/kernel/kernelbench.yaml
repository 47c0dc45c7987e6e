# @package _global_
kernel:
  name: kernelbench
  problem: null # a file, or a folder of them
  candidate: null # a file, or a folder whose files pair with the problems by name
timeout_s: 300 # Some problems draw gigabytes of inputs.
