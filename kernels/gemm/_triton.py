"""Matrix product in Triton. Each program sums one output tile over its split of k, in float32.

Loads run several stages ahead of the products, through the copy engine where the GPU has one and
rows are aligned. The matrix units bound a large product, provided that L2 serves most of those
loads, and DRAM bounds a thin one.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from ._product import Plan
from ._triton_splits import add_splits, new_sums, span_of_split, store_sums
from .problem import Gemm

_BAND = tl.constexpr(16)


@triton.jit
def corner(m, n, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr):
    """Tiles go down the columns of a band of rows, so those in flight share operands in L2."""
    band_tiles = _BAND * tl.cdiv(n, BLOCK_N)
    top = tl.program_id(0) // band_tiles * _BAND
    place = tl.program_id(0) % band_tiles
    height = tl.minimum(tl.cdiv(m, BLOCK_M) - top, _BAND)
    return (top + place % height) * BLOCK_M, place // height * BLOCK_N


@triton.jit
def _gemm_bulk(
    a, b, out, m, n, k, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    TRANSPOSE_A: tl.constexpr, TRANSPOSE_B: tl.constexpr,
    SPLITS: tl.constexpr = 1, OVERLAP: tl.constexpr = False,
):  # fmt: skip
    row, column = corner(m, n, BLOCK_M, BLOCK_N)
    first, end = span_of_split(k, BLOCK_K, SPLITS)
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    # The copy engine reads zeros beyond an edge, and writes nothing there.
    for start in range(first, end, BLOCK_K):
        left = a.load([start, row]).T if TRANSPOSE_A else a.load([row, start])
        right = b.load([column, start]).T if TRANSPOSE_B else b.load([start, column])
        sums = tl.dot(left, right, sums)
    if SPLITS == 1:
        out.store([row, column], sums.to(out.dtype))
    else:
        # n is a multiple of 8 here. Triton must see that to store 16 bytes at a time.
        store_sums(out, sums, row, column, m, n // 8 * 8, OVERLAP)


@triton.jit
def _gemm_masked(
    a, b, out, m, N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    TRANSPOSE_A: tl.constexpr, TRANSPOSE_B: tl.constexpr,
    SPLITS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """The rows' lengths are constants, so that loads are as wide as their alignment allows."""
    row, column = corner(m, N, BLOCK_M, BLOCK_N)
    first, end = span_of_split(K, BLOCK_K, SPLITS)
    rows = (row + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (column + tl.arange(0, BLOCK_N))[None, :]
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(first, end, BLOCK_K):
        terms = start + tl.arange(0, BLOCK_K)
        across, down = terms[None, :], terms.to(tl.int64)[:, None]
        in_a = a + across.to(tl.int64) * m + rows if TRANSPOSE_A else a + rows * K + across
        in_b = b + columns.to(tl.int64) * K + down if TRANSPOSE_B else b + down * N + columns
        left = tl.load(in_a, (rows < m) & (across < K), 0.0)
        right = tl.load(in_b, (down < K) & (columns < N), 0.0)
        sums = tl.dot(left, right, sums)
    store_sums(out, sums, row, column, m, N, OVERLAP)


def build(
    problem: Gemm, plan: Plan, bulk: bool, overlap: bool
) -> Callable[[Tensor, Tensor], Tensor]:
    tiles, splits, overlap = plan.tiles, plan.splits, overlap and plan.splits > 1
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    boxes = [*map(list, problem.stored_shapes(block_m, block_n, block_k)), [block_m, block_n]]

    def call(a: Tensor, b: Tensor) -> Tensor:
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n)
        sums = new_sums(out, splits)
        matrices = [*problem.stored(a, b), sums]
        kernel = _gemm_masked
        if bulk and all(matrix.data_ptr() % 16 == 0 for matrix in matrices):
            kernel, copied = _gemm_bulk, 3 if splits == 1 else 2
            matrices[:copied] = map(TensorDescriptor.from_tensor, matrices[:copied], boxes)
        kernel[triton.cdiv(m, block_m) * triton.cdiv(n, block_n), splits](
            *matrices, m, n, k, block_m, block_n, block_k, problem.transpose_a, problem.transpose_b,
            splits, overlap, num_stages=tiles.stages, num_warps=tiles.warps,
        )  # fmt: skip
        if splits > 1:
            add_splits(sums, out, problem.gpu.sms, overlap)
        return out

    return call
