name: cpu
default_timer: wall
