"""Float8 matrix product in TileLang. Each block sums one output tile over its split of k.

The scales do not change along k, so they multiply the finished sums. The matrix units bound a large
product: while one warpgroup promotes its sums, the other keeps them busy. DRAM bounds a thin one.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ..gemm._plan import Plan
from ..gemm._tilelang_splits import add_splits
from .problem import Fp8Gemm

_BAND = 8
_E4M3, _BY_ROWS = "float8_e4m3fn", T.GemmWarpPolicy.FullRow


def build(
    problem: Fp8Gemm, plan: Plan, bulk: bool, overlap: bool
) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    m, n, k, tiles, splits = problem.m, problem.n, problem.k, plan.tiles, plan.splits
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    element, promoted = str(problem.dtype).removeprefix("torch."), problem.accumulation != "fast"
    grid = (-(-m // block_m), -(-n // block_n), splits)
    steps = -(-k // (block_k * splits))
    # The copy engine stores the tile from shared memory that the operands have left.
    bulk_store = bulk and 2 * block_m * block_n <= tiles.stages * (block_m + block_n) * block_k
    # Promotion takes a second register for each sum. The halves of the widest tiles share those.
    width = block_n // 2 if promoted and block_m * block_n > 96 * 32 * tiles.warps else block_n
    offsets = tuple(range(0, block_n, width))

    @T.macro
    def add_product(left, right, sums, latest):
        if promoted:
            T.gemm(left, right, latest, transpose_B=True, policy=_BY_ROWS, clear_accum=True)
            for i, j in T.Parallel(block_m, width):
                sums[i, j] += latest[i, j]
        else:
            T.gemm(left, right, sums, transpose_B=True, policy=_BY_ROWS)

    @T.macro
    def store(sums, out, split, top, first):
        if splits > 1:
            T.copy(sums, out[split, top, first])
        elif bulk_store:
            staged = T.alloc_shared((block_m, width), element)
            T.copy(sums, staged)
            T.copy(staged, out[top, first])
        else:
            T.copy(sums, out[top, first])

    @T.macro
    def multiply(a, b, scale_a, scale_b, out):
        with T.Kernel(*grid, threads=32 * tiles.warps) as (row, column, split):
            left = T.alloc_shared((block_m, block_k), _E4M3)
            right = T.alloc_shared((block_n, block_k), _E4M3)
            halves = {at: T.alloc_fragment((block_m, width), "float32") for at in offsets}
            latest = T.alloc_fragment((block_m, width), "float32")
            row_scales = T.alloc_fragment((block_m,), "float32")
            own_scales = T.alloc_fragment((block_n,), "float32")
            column_scales = T.alloc_shared((block_n,), "float32")
            T.use_swizzle(_BAND)

            # These arrive while the loop runs. Until it ends, a column's is with one thread only.
            T.copy(scale_a[row * block_m], row_scales)
            T.copy(scale_b[column * block_n], own_scales)
            for sums in halves.values():
                T.clear(sums)
            # T.copy reads zeros beyond an edge, and writes nothing there.
            for step in T.Pipelined(steps, num_stages=tiles.stages):
                start = (split * steps + step) * block_k
                T.copy(a[row * block_m, start], left, disable_tma=not bulk)
                T.copy(b[column * block_n, start], right, disable_tma=not bulk)
                for at, sums in halves.items():
                    add_product(left, right[at : at + width, :], sums, latest)
            if splits > 1 and overlap:
                T.pdl_trigger()
            T.copy(own_scales, column_scales)
            for at, sums in halves.items():
                for i, j in T.Parallel(block_m, width):
                    sums[i, j] *= row_scales[i] * column_scales[at + j]
                store(sums, out, split, row * block_m, column * block_n + at)

    a_type, b_type = T.Tensor((m, k), _E4M3), T.Tensor((n, k), _E4M3)
    rows_type, columns_type = T.Tensor((m,), "float32"), T.Tensor((n,), "float32")
    out_type, parts_type = T.Tensor((m, n), element), T.Tensor((splits, m, n), "float32")

    def fp8_gemm(a: a_type, b: b_type, scale_a: rows_type, scale_b: columns_type, out: out_type):
        multiply(a, b, scale_a, scale_b, out)

    def split_fp8_gemm(
        a: a_type, b: b_type, scale_a: rows_type, scale_b: columns_type, out: out_type,
        parts: parts_type,
    ):  # fmt: skip
        multiply(a, b, scale_a, scale_b, parts)
        add_splits(parts, out, problem.gpu.sms, overlap)

    compiled = tilelang.compile(T.prim_func(fp8_gemm if splits == 1 else split_fp8_gemm))

    def call(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        out = a.new_empty(m, n, dtype=problem.dtype)
        parts = [a.new_empty(splits, m, n, dtype=torch.float32)] if splits > 1 else []
        scales = (scale.contiguous().view(-1) for scale in (scale_a, scale_b))
        compiled(a.contiguous(), b.T.contiguous(), *scales, out, *parts)
        return out

    return call
