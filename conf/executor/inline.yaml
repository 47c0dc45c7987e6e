# No worker: kernels run in the calling process, so pdb works and a crash ends the sweep.
name: inline
