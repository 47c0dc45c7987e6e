# cuda where torch sees a GPU, else cpu.
name: auto
