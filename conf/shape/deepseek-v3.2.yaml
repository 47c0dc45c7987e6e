# hidden_size 7168, intermediate_size 18432, moe_intermediate_size 2048, q_lora_rank 1536,
# kv_lora_rank 512, index_topk 2048, vocab_size 129280, max_position_embeddings 163840.
source: config.json of deepseek-ai/DeepSeek-V3.2 on Hugging Face
kernels:
  topk:
    decode-longest: {batch: 1, seq_len: 163840, k: 2048}
    decode-batch: {batch: 64, seq_len: 32768, k: 2048}
    prefill: {batch: 1024, seq_len: 32768, k: 2048}
  gemm:
    query-down: {m: 4096, n: 1536, k: 7168}
    dense-down: {m: 4096, n: 7168, k: 18432}
    expert-gate-up: {m: 128, n: 4096, k: 7168}
    expert-down: {m: 128, n: 7168, k: 2048}
  rmsnorm:
    hidden: {m: 4096, n: 7168}
    latent: {m: 4096, n: 512}
  softmax:
    logits: {m: 64, n: 129280}
  cross-entropy:
    training: {tokens: 4096, vocab: 129280}
