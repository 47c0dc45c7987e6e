// FlashInfer's default top-k: a block filters each row, or several share a radix select.
#include <flashinfer/math.cuh>  // topk.cuh uses it, and does not include it.
#include <flashinfer/topk.cuh>

namespace sampling = flashinfer::sampling;

// TopKDispatch makes this choice too, but would also compile the kernels that sort the output.
extern "C" cudaError_t top_k(float* scores, int* indices, float* values, void* row_states, int batch,
                             int seq_len, int k, cudaStream_t stream) {
  constexpr bool deterministic = false;
  constexpr auto ties = sampling::TopKTieBreak::None;
  if (sampling::ShouldUseFilteredTopK<float>(batch, k, seq_len, deterministic, ties))
    return sampling::FilteredTopK<float, int>(scores, indices, values, nullptr, batch, k, seq_len,
                                              deterministic, ties, stream);
  auto* states = static_cast<sampling::RadixRowState*>(row_states);
  return sampling::RadixTopKMultiCTA<float, int>(scores, indices, values, nullptr, batch, k,
                                                 seq_len, states, deterministic, stream);
}
