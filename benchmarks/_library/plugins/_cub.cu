// CUB's DeviceBatchedTopK. It picks its kernel by ROW_LENGTH and CHOSEN, which are constants.
#include <cub/device/device_batched_topk.cuh>
#include <cuda/iterator>

template <class T> static auto rows_of(T* matrix, int length) {
  return cuda::make_strided_iterator(cuda::make_counting_iterator(matrix), length);
}

static cudaError_t max_pairs(void* workspace, size_t& bytes, const float* scores, int* indices,
                             float* values, int64_t batch, cudaStream_t stream) {
  namespace execution = cuda::execution;
  auto any_order = execution::require(execution::determinism::not_guaranteed,
                                      execution::tie_break::unspecified,
                                      execution::output_ordering::unsorted);
  auto columns = cuda::make_constant_iterator(cuda::make_counting_iterator(0));
  return cub::DeviceBatchedTopK::MaxPairs(
      workspace, bytes, rows_of(scores, ROW_LENGTH), rows_of(values, CHOSEN), columns,
      rows_of(indices, CHOSEN), cuda::args::constant<ROW_LENGTH>{}, cuda::args::constant<CHOSEN>{},
      cuda::args::immediate{batch}, cuda::std::execution::env{any_order, cuda::stream_ref{stream}});
}

extern "C" cudaError_t top_k(void* workspace, size_t bytes, const float* scores, int* indices,
                             float* values, int batch, cudaStream_t stream) {
  return max_pairs(workspace, bytes, scores, indices, values, batch, stream);
}

// Given no workspace, CUB only says how large one must be. An error here comes again in `top_k`.
extern "C" size_t workspace_bytes(int batch, cudaStream_t stream) {
  size_t bytes = 0;
  max_pairs(nullptr, bytes, nullptr, nullptr, nullptr, batch, stream);
  return bytes;
}
