# hidden_size 4096, intermediate_size 14336, num_attention_heads 32, num_key_value_heads 8,
# vocab_size 128256, max_position_embeddings 8192. Decode is 16 sequences; prefill is 4,096 tokens.
source: config.json of meta-llama/Meta-Llama-3-8B on Hugging Face
kernels:
  gemm:
    qkv-decode: {m: 16, n: 6144, k: 4096}
    qkv-prefill: {m: 4096, n: 6144, k: 4096}
    attention-out: {m: 4096, n: 4096, k: 4096}
    gate-up: {m: 4096, n: 28672, k: 4096}
    down: {m: 4096, n: 4096, k: 14336}
  rmsnorm:
    decode: {m: 16, n: 4096}
    prefill: {m: 4096, n: 4096}
  softmax:
    logits: {m: 16, n: 128256}
  attention:
    prefill: {batch: 1, heads: 32, kv_heads: 8, seq_len: 4096, head_dim: 128, kernel.causal: true}
    longest: {batch: 1, heads: 32, kv_heads: 8, seq_len: 8192, head_dim: 128, kernel.causal: true}
  cross-entropy:
    training: {tokens: 4096, vocab: 128256}
