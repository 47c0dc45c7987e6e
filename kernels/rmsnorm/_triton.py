"""RMSNorm in Triton. A program keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: for its sum of squares, and then to be scaled. The weight
comes from cache, and memory bandwidth bounds both.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor

from ..softmax._tiles import Tiles


@triton.jit
def _rmsnorm(x, weight, out, m, eps, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    at = rows * N + columns
    if N <= COLUMNS:
        inside = (rows < m) & (columns < N)
        values = tl.load(x + at, inside, 0.0).to(tl.float32)
        scale = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / N + eps)
        tl.store(out + at, values * scale * tl.load(weight + columns, columns < N), inside)
    else:
        squares = tl.zeros((ROWS, 1), tl.float32)
        for start in range(0, N, COLUMNS):
            values = tl.load(x + at + start, (rows < m) & (start + columns < N), 0.0).to(tl.float32)
            squares += tl.sum(values * values, 1, keep_dims=True)
        scale = tl.rsqrt(squares / N + eps)
        for start in range(0, N, COLUMNS):
            inside = (rows < m) & (start + columns < N)
            values = tl.load(x + at + start, inside).to(tl.float32)
            weights = tl.load(weight + start + columns, start + columns < N)
            tl.store(out + at + start, values * scale * weights, inside)


def build(eps: float, tiles: Tiles) -> Callable[[Tensor, Tensor], Tensor]:
    def call(x: Tensor, weight: Tensor) -> Tensor:
        m, n = x.shape
        out = x.new_empty(m, n)
        _rmsnorm[(triton.cdiv(m, tiles.rows),)](
            x.contiguous(), weight.contiguous(), out, m, eps, n, tiles.rows, tiles.columns,
            num_warps=tiles.threads // 32,
        )  # fmt: skip
        return out

    return call
