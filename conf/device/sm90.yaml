# Compiles Triton and TileLang for Hopper. Nothing runs, so no GPU is needed.
name: sm90
default_timer: none
