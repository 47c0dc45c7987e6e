"""Softmax in TileLang. A block keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: first for its maximum and its sum, which is rescaled
whenever the maximum grows, and then for the quotients. Memory bandwidth bounds both.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ._tiles import Tiles

# A finite start keeps a stretch of -inf from giving exp(-inf + inf).
_LOWEST = torch.finfo(torch.float32).min


def build(m: int, n: int, dtype: torch.dtype, tiles: Tiles) -> Callable[[Tensor], Tensor]:
    rows, columns = tiles.rows, tiles.columns
    steps = -(-n // columns)
    element = str(dtype).removeprefix("torch.")

    @T.macro
    def load(x, top, start, values):
        T.copy(x[top, start], values)
        if n % columns:
            for i, j in T.Parallel(rows, columns):
                values[i, j] = T.if_then_else(start + j < n, values[i, j], -T.infinity("float32"))

    @T.macro
    def exponentiate(values, peak):
        for i, j in T.Parallel(rows, columns):
            values[i, j] = T.exp(values[i, j] - peak[i])

    @T.macro
    def store(values, total, out, top, start):
        for i, j in T.Parallel(rows, columns):
            values[i, j] *= 1 / total[i]
        T.copy(values, out[top, start])

    @T.prim_func
    def softmax(x: T.Tensor((m, n), element), out: T.Tensor((m, n), element)):
        with T.Kernel(T.ceildiv(m, rows), threads=tiles.threads) as block:
            values = T.alloc_fragment((rows, columns), "float32")
            peak = T.alloc_fragment((rows,), "float32")
            total = T.alloc_fragment((rows,), "float32")
            if steps == 1:
                load(x, block * rows, 0, values)
                T.reduce_max(values, peak, dim=1)
                exponentiate(values, peak)
                T.reduce_sum(values, total, dim=1)
                store(values, total, out, block * rows, 0)
            else:
                part = T.alloc_fragment((rows,), "float32")
                T.fill(peak, _LOWEST)
                T.clear(total)
                for step in T.serial(steps):
                    load(x, block * rows, step * columns, values)
                    T.reduce_max(values, part, dim=1)
                    for i in T.Parallel(rows):
                        total[i] *= T.exp(T.min(peak[i] - part[i], 0))
                        peak[i] = T.max(peak[i], part[i])
                    exponentiate(values, peak)
                    T.reduce_sum(values, part, dim=1)
                    for i in T.Parallel(rows):
                        total[i] += part[i]
                for step in T.serial(steps):
                    T.copy(x[block * rows, step * columns], values)
                    exponentiate(values, peak)
                    store(values, total, out, block * rows, step * columns)

    # Fast math makes an exponential two instructions, and lets a row share one reciprocal.
    fast_math = {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}
    compiled = tilelang.compile(softmax, pass_configs=fast_math)

    def call(x: Tensor) -> Tensor:
        out = x.new_empty(m, n)
        compiled(x.contiguous(), out)
        return out

    return call
