"""Float8 matrix product in TileLang. Each block sums one output tile over its split of k.

The scales do not change along k, so they multiply the finished sums. The matrix units bound a large
product: while one warpgroup promotes its sums, the other keeps them busy. DRAM bounds a thin one.
On Hopper, `gemm`'s specialized kernel does the same work.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ..gemm._hopper import _tilelang as hopper
from ..gemm._product import Plan, Product
from ..gemm._tilelang_loads import load_settings
from ..gemm._tilelang_splits import add_splits
from .problem import Fp8Gemm

_BAND = 8
_E4M3, _BY_ROWS = "float8_e4m3fn", T.GemmWarpPolicy.FullRow


def multiplier(work: Product, plan: Plan, overlap: bool) -> Callable[..., None]:
    """The macro that launches the kernel. With splits, `out` is their parts."""
    tiles, splits, bulk = plan.tiles, plan.splits, work.has_bulk_copies
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    grid = (-(-work.m // block_m), -(-work.n // block_n), splits)
    steps = -(-work.k // (block_k * splits))

    @T.macro
    def multiply(a, b, out, scale_a, scale_b):
        with T.Kernel(*grid, threads=32 * tiles.warps) as (row, column, split):
            left = T.alloc_shared((block_m, block_k), _E4M3)
            right = T.alloc_shared((block_n, block_k), _E4M3)
            sums = T.alloc_fragment((block_m, block_n), "float32")
            latest = T.alloc_fragment((block_m, block_n), "float32")
            top, first = row * block_m, column * block_n
            T.use_swizzle(_BAND)

            T.clear(sums)
            # Loads read zeros beyond an edge, and stores write nothing there.
            for step in T.Pipelined(steps, num_stages=tiles.stages):
                start = (split * steps + step) * block_k
                T.copy(a[top, start], left, **load_settings(a, bulk))
                T.copy(b[first, start], right, **load_settings(b, bulk))
                if work.promoted:
                    T.gemm(left, right, latest, False, True, _BY_ROWS, clear_accum=True)
                    for i, j in T.Parallel(block_m, block_n):
                        sums[i, j] += latest[i, j]
                else:
                    T.gemm(left, right, sums, False, True, _BY_ROWS)
            for i, j in T.Parallel(block_m, block_n):
                sums[i, j] *= scale_a[top + i] * scale_b[first + j]
            if splits == 1:
                T.copy(sums, out[top, first])
            else:
                if overlap:
                    T.pdl_trigger()
                T.copy(sums, out[split, top, first])

    return multiply


def build(
    problem: Fp8Gemm, work: Product, plan: Plan, overlap: bool
) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    m, n, k, splits = problem.m, problem.n, problem.k, plan.splits
    element = str(problem.dtype).removeprefix("torch.")
    multiply = (hopper.multiplier if plan.specialized else multiplier)(work, plan, overlap)
    a_type, b_type = T.Tensor((m, k), _E4M3), T.Tensor((n, k), _E4M3)
    rows_type, columns_type = T.Tensor((m,), "float32"), T.Tensor((n,), "float32")
    out_type, parts_type = T.Tensor((m, n), element), T.Tensor((splits, m, n), "float32")

    def fp8_gemm(a: a_type, b: b_type, scale_a: rows_type, scale_b: columns_type, out: out_type):
        multiply(a, b, out, scale_a, scale_b)

    def split_fp8_gemm(
        a: a_type, b: b_type, scale_a: rows_type, scale_b: columns_type, out: out_type,
        parts: parts_type,
    ):  # fmt: skip
        multiply(a, b, parts, scale_a, scale_b)
        add_splits(parts, out, problem.gpu.sms, overlap)

    program = T.prim_func(fp8_gemm if splits == 1 else split_fp8_gemm)
    compiled = tilelang.compile(program, pass_configs=hopper.SETTINGS if plan.specialized else None)

    def call(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        out = a.new_empty(m, n, dtype=problem.dtype)
        parts = [a.new_empty(splits, m, n, dtype=torch.float32)] if splits > 1 else []
        scales = (scale.contiguous().view(-1) for scale in (scale_a, scale_b))
        compiled(a.contiguous(), b.T.contiguous(), *scales, out, *parts)
        return out

    return call
