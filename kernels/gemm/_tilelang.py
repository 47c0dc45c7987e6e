"""Matrix product in TileLang. Each block sums one output tile over its split of k, in float32.

Tiles of both operands pass through shared memory, several stages ahead of the products. The matrix
units bound a large product, provided that L2 serves most of those loads, and DRAM a thin one.
On Hopper, the kernel in `_hopper` takes most problems.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ._hopper import _tilelang as hopper
from ._hopper._layout import row_strides
from ._product import Plan, Product
from ._tilelang_loads import load_settings
from ._tilelang_splits import add_splits
from .problem import Gemm

_BAND = 8


def multiplier(work: Product, plan: Plan, overlap: bool) -> Callable[..., None]:
    """The macro `multiply(a, b, out)`, which launches it. With splits, `out` is their parts."""
    m, n, k, tiles, splits = work.m, work.n, work.k, plan.tiles, plan.splits
    transpose_a, transpose_b = work.transpose_a, work.transpose_b
    bulk = work.has_bulk_copies
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    left_shape = (block_k, block_m) if transpose_a else (block_m, block_k)
    right_shape = (block_n, block_k) if transpose_b else (block_k, block_n)
    grid = (-(-m // block_m), -(-n // block_n), splits)
    steps = -(-k // (block_k * splits))
    # The copy engine writes whole lines, from shared memory that the operands have left. Against
    # stores from registers, that saves 9% at bfloat16 4096³ on an H200.
    bulk_store = bulk and block_m * block_n <= tiles.stages * (block_m + block_n) * block_k

    @T.macro
    def multiply(a: T.Tensor, b: T.Tensor, out: T.Tensor) -> None:
        with T.Kernel(*grid, threads=32 * tiles.warps) as (row, column, split):
            left = T.alloc_shared(left_shape, a.dtype)
            right = T.alloc_shared(right_shape, b.dtype)
            sums = T.alloc_fragment((block_m, block_n), "float32")
            # Blocks go band by band, so those in flight share operands in L2.
            T.use_swizzle(_BAND)

            T.clear(sums)
            # T.copy reads zeros beyond an edge, and writes nothing there.
            for step in T.Pipelined(steps, num_stages=tiles.stages):
                start = (split * steps + step) * block_k
                if transpose_a:
                    T.copy(a[start, row * block_m], left, **load_settings(a, bulk))
                else:
                    T.copy(a[row * block_m, start], left, **load_settings(a, bulk))
                if transpose_b:
                    T.copy(b[column * block_n, start], right, **load_settings(b, bulk))
                else:
                    T.copy(b[start, column * block_n], right, **load_settings(b, bulk))
                T.gemm(left, right, sums, transpose_a, transpose_b, policy=T.GemmWarpPolicy.FullRow)
            if splits > 1:
                if overlap:
                    T.pdl_trigger()
                T.copy(sums, out[split, row * block_m, column * block_n])
            elif bulk_store:
                staged = T.alloc_shared((block_m, block_n), out.dtype)
                T.copy(sums, staged)
                T.copy(staged, out[row * block_m, column * block_n])
            else:
                T.copy(sums, out[row * block_m, column * block_n])

    return multiply


def build(
    problem: Gemm, work: Product, plan: Plan, overlap: bool
) -> Callable[[Tensor, Tensor], Tensor]:
    m, n, splits = problem.m, problem.n, plan.splits
    a_shape, b_shape = problem.stored_shapes(m, n, problem.k)
    element = str(problem.dtype).removeprefix("torch.")
    multiply = (hopper.multiplier if plan.specialized else multiplier)(work, plan, overlap)
    a_stride, b_stride = strides = row_strides(work) if plan.specialized else work.row_lengths
    a_type = T.StridedTensor(a_shape, (a_stride, 1), element)
    b_type = T.StridedTensor(b_shape, (b_stride, 1), element)
    out_type = T.Tensor((m, n), element)

    def gemm(a: a_type, b: b_type, out: out_type):
        multiply(a, b, out)

    def split_gemm(a: a_type, b: b_type, out: out_type, parts: T.Tensor((splits, m, n), "float32")):
        multiply(a, b, parts)
        add_splits(parts, out, problem.gpu.sms, overlap)

    program = T.prim_func(gemm if splits == 1 else split_gemm)
    compiled = tilelang.compile(program, pass_configs=hopper.SETTINGS if plan.specialized else None)

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = a.new_empty(m, n)
        parts = [a.new_empty(splits, m, n, dtype=torch.float32)] if splits > 1 else []
        compiled(*map(_with_stride, problem.stored(a, b), strides), out, *parts)
        return out

    return call


def _with_stride(matrix: Tensor, stride: int) -> Tensor:
    height, length = matrix.shape
    return (
        matrix if stride == length else matrix.new_empty(height, stride)[:, :length].copy_(matrix)
    )
