# Worker processes on this machine.
name: local
workers: 1 # at once, on devices other than cuda
