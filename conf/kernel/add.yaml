# @package _global_
kernel:
  name: add
shape:
  n: 1048576
