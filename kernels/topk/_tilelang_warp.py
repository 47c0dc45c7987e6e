"""What one thread or warp of the TileLang top-k does: order scores, add up counts, claim slots.

The smallest steps are CUDA functions. TileLang has no word for some, and its passes would
simplify the others again at each use.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import tilelang.language as T

Buffer: TypeAlias = Any
Value: TypeAlias = Any  # an expression in the kernel, or a constant

# Narrow scores are widened to float32, whose last bits then say nothing.
KEY_BITS = {"float32": 32, "float16": 19, "bfloat16": 16}

PRELUDE = r"""
#define INLINE __device__ __forceinline__

// Adding zero turns -0 into 0, and every NaN into 0x7fffffff.
INLINE unsigned to_key(float score, int key_bits) {
  int bits = __float_as_int(__fadd_rn(score, 0.0f));
  return (bits ^ (bits >> 31 | 0x80000000u)) >> (32 - key_bits);
}
INLINE float to_score(unsigned key, int key_bits) {
  int bits = key << (32 - key_bits);
  return __int_as_float(bits < 0 ? bits & 0x7fffffff : ~bits);
}
// True if either is NaN. The simplifier would turn this into >=, which is not.
INLINE bool reaches(float score, float bound) { return !(score < bound); }
// Keeps a mask of hits in one register. Or else each of its bits is held, or computed twice.
INLINE unsigned packed(unsigned hits) {
  asm("" : "+r"(hits));
  return hits;
}
INLINE unsigned low_bits(int count) { return count < 32 ? (1u << count) - 1 : ~0u; }

INLINE int warp_sum(int value) { return __reduce_add_sync(~0u, value); }
// The sum over the lanes before this one.
INLINE int warp_prefix(int value) {
  int sum = value;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    int before = __shfl_up_sync(~0u, sum, step);
    if (threadIdx.x % 32 >= step) sum += before;
  }
  return sum - value;
}
// The first of the slots for all lanes' hits. Atomics on one address take turns, so it is one.
INLINE int warp_reserve(int* counter, unsigned hits) {
  int total = warp_sum(__popc(hits)), first = 0;
  if (threadIdx.x % 32 == 0 && total > 0) first = atomicAdd(counter, total);
  return __shfl_sync(~0u, first, 0);
}
// Stores the indices of the lanes that hit side by side from `slot`, and returns the next slot.
INLINE int warp_append(int* out, int slot, int limit, bool hit, int index) {
  asm("" : "+l"(out));  // Or else the row's address is computed anew for each store.
  __builtin_assume(__isGlobal(out));
  unsigned lanes = __ballot_sync(~0u, hit);
  int own = slot + __popc(lanes & ((1u << threadIdx.x % 32) - 1));
  if (hit && own < limit) out[own] = index;
  return slot + __popc(lanes);
}

// Counts a block in, after its stores and before its loads, and returns how many came earlier.
INLINE int arrive(int* counter) {
  int earlier;
  asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], 1;" : "=r"(earlier) : "l"(counter) : "memory");
  return earlier;
}
INLINE void prefetch_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
"""


def cuda(result_type: str, name: str) -> Callable[..., Value]:
    return lambda *arguments: T.call_extern(result_type, name, *arguments)


popcount = cuda("int32", "__popc")
warp_sum = cuda("int32", "warp_sum")
warp_prefix = cuda("int32", "warp_prefix")


def to_key(score: Value) -> Value:
    """An unsigned integer that orders as the scores do. NaN is on top, and no score gives 0."""
    return cuda("uint32", "to_key")(T.float32(score), KEY_BITS[str(score.dtype)])


def fetch_add(counter: Value, amount: Value) -> Value:
    return cuda("int32", "atomicAdd")(T.address_of(counter), amount)


def reserve(counter: Value, hits: Value) -> Value:
    return cuda("int32", "warp_reserve")(T.address_of(counter), hits)


def has_bit(hits: Value, j: Value) -> Value:
    return hits & (T.uint32(1) << T.uint32(j)) != 0


@T.macro
def find_hits(tile: Buffer, wanted: Callable[[Value], Value]) -> Value:
    """A bit for each of this thread's elements, set if it is wanted."""
    hits = T.alloc_var("uint32")
    hits = T.uint32(0)
    for j in T.unroll(tile.shape[0]):
        hits |= T.Select(wanted(tile[j]), T.uint32(1) << T.uint32(j), T.uint32(0))
    return cuda("uint32", "packed")(hits)


@T.macro
def write_hits(out: Buffer, row: Value, first: Value, hits: Value, indices: Buffer) -> None:
    """Write the indices of a warp's hits to a row of the output, as far as they fit.

    The lanes' stores lie side by side. Given its own run of slots, each would touch another sector.
    """
    slot = T.alloc_var("int32")
    slot = first
    for j in T.unroll(indices.shape[0]):
        slot = cuda("int32", "warp_append")(
            T.access_ptr(out[row, 0], "w"), slot, out.shape[1], has_bit(hits, j), indices[j]
        )
