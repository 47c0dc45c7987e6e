"""RMSNorm in TileLang. A block keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: for its sum of squares, and then to be scaled. The weight
comes from cache, and memory bandwidth bounds both.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ..softmax._tiles import Tiles


def build(
    m: int, n: int, eps: float, dtype: torch.dtype, tiles: Tiles
) -> Callable[[Tensor, Tensor], Tensor]:
    rows, columns = tiles.rows, tiles.columns
    steps = -(-n // columns)
    element = str(dtype).removeprefix("torch.")

    @T.prim_func
    def rmsnorm(
        x: T.Tensor((m, n), element),
        weight: T.Tensor((n,), element),
        out: T.Tensor((m, n), element),
    ):
        with T.Kernel(T.ceildiv(m, rows), threads=tiles.threads) as block:
            values = T.alloc_fragment((rows, columns), element)
            weights = T.alloc_fragment((columns,), element)
            squares = T.alloc_fragment((rows, columns), "float32")
            scale = T.alloc_fragment((rows,), "float32")

            T.clear(squares)
            # T.copy reads zeros beyond an edge, and writes nothing there.
            for step in T.serial(steps):
                T.copy(x[block * rows, step * columns], values)
                for i, j in T.Parallel(rows, columns):
                    value = T.float32(values[i, j])
                    squares[i, j] += value * value
            T.reduce_sum(squares, scale, dim=1)
            for i in T.Parallel(rows):
                scale[i] = T.rsqrt(scale[i] / n + eps)
            for step in T.serial(steps):
                if steps > 1:
                    T.copy(x[block * rows, step * columns], values)
                T.copy(weight[step * columns], weights)
                for i, j in T.Parallel(rows, columns):
                    values[i, j] = T.float32(values[i, j]) * scale[i] * T.float32(weights[j])
                T.copy(values, out[block * rows, step * columns])

    compiled = tilelang.compile(rmsnorm)

    def call(x: Tensor, weight: Tensor) -> Tensor:
        out = x.new_empty(m, n)
        compiled(x.contiguous(), weight.contiguous(), out)
        return out

    return call
