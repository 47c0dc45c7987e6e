"""Matrix product in TileLang. Each block sums one output tile over its split of k, in float32.

Tiles of both operands pass through shared memory, several stages ahead of the products. The matrix
units bound a large product, provided that L2 serves most of those loads, and DRAM a thin one.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ._plan import Plan
from ._tilelang_splits import add_splits
from .problem import Gemm

_BAND = 8


def build(
    problem: Gemm, plan: Plan, bulk: bool, overlap: bool
) -> Callable[[Tensor, Tensor], Tensor]:
    m, n, k, tiles, splits = problem.m, problem.n, problem.k, plan.tiles, plan.splits
    transpose_a, transpose_b = problem.transpose_a, problem.transpose_b
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    a_shape, b_shape = problem.stored_shapes(m, n, k)
    left_shape, right_shape = problem.stored_shapes(block_m, block_n, block_k)
    element = str(problem.dtype).removeprefix("torch.")
    grid = (-(-m // block_m), -(-n // block_n), splits)
    steps = -(-k // (block_k * splits))
    # The copy engine writes whole lines, from shared memory that the operands have left. Against
    # stores from registers, that saves 9% at bfloat16 4096³ on an H200.
    bulk_store = bulk and block_m * block_n <= tiles.stages * (block_m + block_n) * block_k

    @T.macro
    def multiply(a: T.Tensor, b: T.Tensor, out: T.Tensor) -> None:
        with T.Kernel(*grid, threads=32 * tiles.warps) as (row, column, split):
            left = T.alloc_shared(left_shape, element)
            right = T.alloc_shared(right_shape, element)
            sums = T.alloc_fragment((block_m, block_n), "float32")
            # Blocks go band by band, so those in flight share operands in L2.
            T.use_swizzle(_BAND)

            T.clear(sums)
            # T.copy reads zeros beyond an edge, and writes nothing there.
            for step in T.Pipelined(steps, num_stages=tiles.stages):
                start = (split * steps + step) * block_k
                if transpose_a:
                    T.copy(a[start, row * block_m], left, disable_tma=not bulk)
                else:
                    T.copy(a[row * block_m, start], left, disable_tma=not bulk)
                if transpose_b:
                    T.copy(b[column * block_n, start], right, disable_tma=not bulk)
                else:
                    T.copy(b[start, column * block_n], right, disable_tma=not bulk)
                T.gemm(left, right, sums, transpose_a, transpose_b, policy=T.GemmWarpPolicy.FullRow)
            if splits > 1:
                if overlap:
                    T.pdl_trigger()
                T.copy(sums, out[split, row * block_m, column * block_n])
            elif bulk_store:
                staged = T.alloc_shared((block_m, block_n), element)
                T.copy(sums, staged)
                T.copy(staged, out[row * block_m, column * block_n])
            else:
                T.copy(sums, out[row * block_m, column * block_n])

    a_type, b_type, out_type = (T.Tensor(shape, element) for shape in (a_shape, b_shape, (m, n)))

    def gemm(a: a_type, b: b_type, out: out_type):
        multiply(a, b, out)

    def split_gemm(a: a_type, b: b_type, out: out_type, parts: T.Tensor((splits, m, n), "float32")):
        multiply(a, b, parts)
        add_splits(parts, out, problem.gpu.sms, overlap)

    compiled = tilelang.compile(T.prim_func(gemm if splits == 1 else split_gemm))

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = a.new_empty(m, n)
        parts = [a.new_empty(splits, m, n, dtype=torch.float32)] if splits > 1 else []
        compiled(*problem.stored(a, b), out, *parts)
        return out

    return call
