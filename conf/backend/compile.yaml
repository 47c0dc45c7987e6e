# The reference under torch.compile.
name: compile
