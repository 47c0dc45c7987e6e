# @package _global_
description: Do the built-in kernels compile for each architecture, within its shared memory?
sweep:
  kernel: [add, attention, cross-entropy, fp8-gemm, gemm, qkv-gemm, rmsnorm, softmax, topk]
  shape: [null, llama3-8b, deepseek-v3.2]
  backend: [triton, tilelang, cuda]
  dtype: [float16, bfloat16, float32]
  device: [sm80, sm86, sm89, sm90, sm100, sm120]
exclude:
  - {kernel: attention, backend: tilelang, dtype: float32} # It takes halves only.
  - {kernel: fp8-gemm, dtype: float32}
expect: # sm80 and sm86 skip fp8-gemm, since they have no float8.
  - where: {kernel: [add, attention, cross-entropy, gemm, qkv-gemm, rmsnorm, softmax, topk]}
    status: compiled
