# The device's default: events on cuda, wall on cpu.
name: auto
