// FlashInfer's cluster top-k: the blocks of a cluster share a radix select over one row.
#include <flashinfer/fast_topk_clusters_exact.cuh>

// A row has `blocks` blocks. Each keeps `cached` candidates in shared memory, and the rest in
// `overflow`.
extern "C" void top_k(const float* scores, int* indices, int* overflow, int batch, int seq_len,
                      int k, int blocks, int cached, cudaStream_t stream) {
  flashinfer::sampling::launch_fast_topk_clusters_exact<float, int>(
      scores, indices, /*output_values=*/nullptr, seq_len, /*pre_hist=*/nullptr, overflow,
      /*overflow_stride=*/seq_len / blocks, batch, /*logit_stride=*/seq_len, /*indices_stride=*/k,
      cached, blocks, /*pdl_enabled=*/false, k, stream);
}
