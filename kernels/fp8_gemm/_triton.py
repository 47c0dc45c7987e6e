"""Float8 matrix product in Triton. Each program sums one output tile over its split of k.

The scales do not change along k, so they multiply the finished sums. The matrix units bound a large
product, less the time for which promotion makes them wait, and DRAM bounds a thin one.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from ..gemm._product import Plan
from ..gemm._triton import corner
from ..gemm._triton_splits import add_splits, new_sums, span_of_split, store_sums
from .problem import Fp8Gemm


@triton.jit
def _load(matrix, rows, height, start, K: tl.constexpr, BLOCK_K: tl.constexpr):
    terms = (start + tl.arange(0, BLOCK_K))[None, :]
    rows = rows.to(tl.int64)[:, None]
    return tl.load(matrix + rows * K + terms, (rows < height) & (terms < K), 0.0)


@triton.jit
def _fp8_gemm(
    a, b, out, scale_a, scale_b, m, N: tl.constexpr, K: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    PROMOTED: tl.constexpr, BULK: tl.constexpr, SPLITS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    row, column = corner(m, N, BLOCK_M, BLOCK_N)
    first, end = span_of_split(K, BLOCK_K, SPLITS)
    rows, columns = row + tl.arange(0, BLOCK_M), column + tl.arange(0, BLOCK_N)
    # Loaded here, they arrive while the loop runs.
    row_scales = tl.load(scale_a + rows, rows < m)
    column_scales = tl.load(scale_b + columns, columns < N)
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(first, end, BLOCK_K):
        left = a.load([row, start]) if BULK else _load(a, rows, m, start, K, BLOCK_K)
        right = b.load([column, start]) if BULK else _load(b, columns, N, start, K, BLOCK_K)
        if PROMOTED:
            # Without that argument, Triton may fold the addition back into the product.
            sums += tl.dot(left, right.T, max_num_imprecise_acc=BLOCK_K)
        else:
            sums = tl.dot(left, right.T, sums)
    sums = sums * row_scales[:, None] * column_scales[None, :]
    if BULK and SPLITS == 1:
        out.store([row, column], sums.to(out.dtype))
    else:
        store_sums(out, sums, row, column, m, N, OVERLAP)


def build(
    problem: Fp8Gemm, plan: Plan, bulk: bool, overlap: bool
) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    tiles, splits, overlap = plan.tiles, plan.splits, overlap and plan.splits > 1
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    boxes = [[block_m, block_k], [block_n, block_k], [block_m, block_n]]

    def call(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        (m, k), n = a.shape, b.shape[1]
        out = a.new_empty(m, n, dtype=problem.dtype)
        sums = new_sums(out, splits)
        matrices = [a.contiguous(), b.T.contiguous(), sums]
        if in_bulk := bulk and all(matrix.data_ptr() % 16 == 0 for matrix in matrices):
            copied = 3 if splits == 1 else 2
            matrices[:copied] = map(TensorDescriptor.from_tensor, matrices[:copied], boxes)
        _fp8_gemm[triton.cdiv(m, block_m) * triton.cdiv(n, block_n), splits](
            *matrices, scale_a.contiguous(), scale_b.contiguous(), m, n, k,
            block_m, block_n, block_k, problem.accumulation == "promoted", in_bulk, splits, overlap,
            num_stages=tiles.stages, num_warps=tiles.warps,
        )  # fmt: skip
        if splits > 1:
            add_splits(sums, out, problem.gpu.sms, overlap)
        return out

    return call
