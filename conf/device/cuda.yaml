name: cuda
default_timer: events
index: 0 # among the devices that CUDA_VISIBLE_DEVICES leaves
