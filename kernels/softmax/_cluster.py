"""A row in the registers of a thread-block cluster, for softmax and RMSNorm in TileLang.

The blocks take turns at the row's 16-byte vectors. Each warp reduces what it holds to a pair of
numbers, and posts that to an inbox in the shared memory of every block. A block's barrier counts
the bytes that arrive, so the one exchange needs no fence and no trip to global memory.

A kernel calls `enter`, `load`, `exchange` and `leave`, in that order.
"""

# mypy: allow-untyped-defs

import math
from typing import Any

import tilelang
import tilelang.language as T
import torch

from ._tiles import Tiles

_SPARE_REGISTERS = 16

_PRELUDE = r"""
__device__ __forceinline__ unsigned in_shared(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
__device__ __forceinline__ unsigned in_block(const void* pointer, int rank) {
  unsigned address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(in_shared(pointer)), "r"(rank));
  return address;
}
__device__ __forceinline__ void open_inbox(void* barrier) {
  asm volatile(
      "mbarrier.init.shared::cta.b64 [%0], 1;"
      "fence.mbarrier_init.release.cluster;" ::"r"(in_shared(barrier)) : "memory");
}
__device__ __forceinline__ void expect_bytes(void* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               ::"r"(in_shared(barrier)), "r"(bytes) : "memory");
}
__device__ __forceinline__ void post_pair(void* slot, void* barrier, int rank, float a, float b) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];"
      ::"r"(in_block(slot, rank)), "f"(a), "f"(b), "r"(in_block(barrier, rank)) : "memory");
}
__device__ __forceinline__ void await_bytes(void* barrier) {
  for (unsigned done = 0; !done;) {
    asm volatile(
        "{ .reg .pred p;"
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], 0;"
        "selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(in_shared(barrier)) : "memory");
  }
  __syncwarp();
}
"""

PASS_CONFIGS = {
    # Bounds and barriers are written out, and inferred ones would only add to them.
    tilelang.PassConfigKey.TL_DISABLE_SAFE_MEMORY_ACCESS: True,
    tilelang.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True,
    # Reuse is planned from lifetimes within a block, which other blocks' writes do not respect.
    tilelang.PassConfigKey.TL_DISABLE_SHARED_MEMORY_REUSE: True,
}


class Cluster:
    """Which thread holds which columns of a row of length `n`."""

    def __init__(self, n: int, dtype: torch.dtype, tiles: Tiles) -> None:
        self.n, self.threads, self.splits = n, tiles.threads, tiles.splits
        # Narrower vectors keep every row aligned where its length is odd.
        self.width = math.gcd(n, 16 // dtype.itemsize)
        self.vectors = -(-n // (self.splits * self.threads * self.width))
        self.values = self.vectors * self.width  # of one thread
        self.warps = self.splits * self.threads // 32
        self.pairs = -(-self.warps // 32)  # that one lane collects
        # Unless it is held to this, the compiler spends an SM's registers on one block.
        per_thread = -(-(self.values + _SPARE_REGISTERS) // 8) * 8
        self.blocks_per_sm = max(min(65536 // per_thread, 1024) // self.threads, 1)

    def launch(self, m: int) -> Any:
        blocks, size = m * self.splits, self.splits
        return T.Kernel(blocks, threads=self.threads, cluster_dims=size, prelude=_PRELUDE)

    def thread(self) -> Any:
        """This thread's number in the cluster."""
        return T.get_block_binding() % self.splits * self.threads + T.get_thread_binding()

    def column(self, vector: Any) -> Any:
        return (vector * self.splits * self.threads + self.thread()) * self.width

    def has(self, vector: Any) -> Any:
        """Whether this thread's vector of that number lies within the row."""
        return T.Or(vector < self.vectors - 1, self.column(vector) < self.n)


@T.macro
def enter(cluster, barrier):
    T.annotate_min_blocks_per_sm(cluster.blocks_per_sm)
    if T.get_thread_binding() == 0:
        T.call_extern("handle", "open_inbox", T.address_of(barrier[0]))
    T.sync_threads()
    if T.get_thread_binding() == 0:
        T.call_extern("handle", "expect_bytes", T.address_of(barrier[0]), 8 * cluster.warps)
    T.cluster_arrive_relaxed()


@T.macro
def load(cluster, matrix, row, values, padding):
    for j in T.unroll(cluster.width):
        values[cluster.values - cluster.width + j] = padding
    for i in T.unroll(cluster.vectors):
        if cluster.has(i):
            for j in T.vectorized(cluster.width):
                values[i * cluster.width + j] = matrix[row, cluster.column(i) + j]


@T.macro
def exchange(cluster, barrier, first, second, pairs, padding):
    """Post this warp's pair, and spread those of all warps over each warp's lanes."""
    inbox = T.alloc_shared((32 * cluster.pairs, 2), "float32")
    lane = T.get_thread_binding() % 32
    T.cluster_wait()  # Every block has started, and has opened its inbox.
    if lane < cluster.splits:
        slot = T.address_of(inbox[cluster.thread() // 32, 0])
        T.call_extern("handle", "post_pair", slot, T.address_of(barrier[0]), lane, first, second)
    T.call_extern("handle", "await_bytes", T.address_of(barrier[0]))
    T.cluster_arrive_relaxed()
    for i in T.unroll(cluster.pairs):
        pairs[i, 0] = padding
        pairs[i, 1] = 0
        if i * 32 + lane < cluster.warps:
            for j in T.vectorized(2):
                pairs[i, j] = inbox[i * 32 + lane, j]


@T.macro
def leave():
    T.cluster_wait()  # No block leaves while a pair is on its way.
