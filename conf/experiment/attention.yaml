description: Is the Hopper attention right, and level with cuDNN?
baseline: cudnn
cases:
  awkward-0: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 140, shape.kv_heads: 35, shape.seq_len: 200, shape.head_dim: 128, options.queries: 128, backend: tilelang}
  awkward-1: {kernel: attention, dtype: fp16, kernel.causal: false, shape.batch: 1, shape.heads: 140, shape.kv_heads: 70, shape.seq_len: 200, shape.head_dim: 40, options.queries: 192, backend: tilelang}
  awkward-2: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 70, shape.kv_heads: 7, shape.seq_len: 130, shape.head_dim: 256, options.queries: 128, backend: tilelang}
  awkward-3: {kernel: attention, dtype: fp16, kernel.causal: false, shape.batch: 1, shape.heads: 2, shape.kv_heads: 1, shape.seq_len: 50, shape.head_dim: 24, backend: tilelang}
  awkward-4: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 2, shape.kv_heads: 1, shape.seq_len: 150, shape.head_dim: 64, options.specialize: false, backend: tilelang}
  awkward-5: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 5, shape.heads: 18, shape.kv_heads: 6, shape.seq_len: 2001, shape.head_dim: 64, options.queries: 192, backend: tilelang}
  awkward-6: {kernel: attention, dtype: fp16, kernel.causal: false, shape.batch: 3, shape.heads: 10, shape.kv_heads: 5, shape.seq_len: 1001, shape.head_dim: 80, options.queries: 128, options.stages: 3, backend: tilelang}
  awkward-7: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 33, shape.kv_heads: 11, shape.seq_len: 777, shape.head_dim: 192, options.stages: 1, backend: tilelang}
  awkward-8: {kernel: attention, dtype: fp16, kernel.causal: true, shape.batch: 1, shape.heads: 1, shape.kv_heads: 1, shape.seq_len: 1, shape.head_dim: 8, backend: tilelang}
  awkward-9: {kernel: attention, dtype: fp16, kernel.causal: true, shape.batch: 1, shape.heads: 3, shape.kv_heads: 3, shape.seq_len: 333, shape.head_dim: 36, backend: tilelang}
  target-512-cudnn: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, backend: cudnn}
  target-512-torch: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, backend: torch}
  target-512-default: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, backend: tilelang}
  target-512-portable: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, options.specialize: false, backend: tilelang}
  target-512-free: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, options.turns: false, backend: tilelang}
  target-512-q192: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, options.queries: 192, backend: tilelang}
  target-512-stages2: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 8, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 512, shape.head_dim: 64, options.stages: 2, backend: tilelang}
  target-2048-cudnn: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 2048, shape.head_dim: 128, backend: cudnn}
  target-2048-torch: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 2048, shape.head_dim: 128, backend: torch}
  target-2048-default: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 2048, shape.head_dim: 128, backend: tilelang}
  target-2048-portable: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 2048, shape.head_dim: 128, options.specialize: false, backend: tilelang}
  target-2048-free: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 2048, shape.head_dim: 128, options.turns: false, backend: tilelang}
  target-8192-cudnn: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 8192, shape.head_dim: 128, backend: cudnn}
  target-8192-torch: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 8192, shape.head_dim: 128, backend: torch}
  target-8192-default: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 8192, shape.head_dim: 128, backend: tilelang}
  target-8192-portable: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 1, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 8192, shape.head_dim: 128, options.specialize: false, backend: tilelang}
  full-4096-cudnn: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 4, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 4096, shape.head_dim: 128, backend: cudnn}
  full-4096-default: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 4, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 4096, shape.head_dim: 128, backend: tilelang}
  full-4096-keys176: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 4, shape.heads: 32, shape.kv_heads: 8, shape.seq_len: 4096, shape.head_dim: 128, options.keys: 176, backend: tilelang}
  narrow-4096-cudnn: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 4, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 4096, shape.head_dim: 64, backend: cudnn}
  narrow-4096-default: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 4, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 4096, shape.head_dim: 64, backend: tilelang}
  narrow-4096-q128: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 4, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 4096, shape.head_dim: 64, options.queries: 128, backend: tilelang}
  wide-4096-cudnn: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 2, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 4096, shape.head_dim: 256, backend: cudnn}
  wide-4096-default: {kernel: attention, dtype: bf16, kernel.causal: true, shape.batch: 2, shape.heads: 16, shape.kv_heads: 16, shape.seq_len: 4096, shape.head_dim: 256, backend: tilelang}
  odd-3000-cudnn: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 2, shape.heads: 12, shape.kv_heads: 12, shape.seq_len: 3000, shape.head_dim: 96, backend: cudnn}
  odd-3000-default: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 2, shape.heads: 12, shape.kv_heads: 12, shape.seq_len: 3000, shape.head_dim: 96, backend: tilelang}
  small-cudnn: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 1, shape.heads: 8, shape.kv_heads: 8, shape.seq_len: 256, shape.head_dim: 64, backend: cudnn}
  small-default: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 1, shape.heads: 8, shape.kv_heads: 8, shape.seq_len: 256, shape.head_dim: 64, backend: tilelang}
  small-portable: {kernel: attention, dtype: bf16, kernel.causal: false, shape.batch: 1, shape.heads: 8, shape.kv_heads: 8, shape.seq_len: 256, shape.head_dim: 64, options.specialize: false, backend: tilelang}

