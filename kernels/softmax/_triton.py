"""Softmax in Triton. A program keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: first for its maximum and its sum, which is rescaled
whenever the maximum grows, and then for the quotients. Memory bandwidth bounds both.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor

from ._tiles import Tiles

# A finite start keeps a stretch of -inf from giving exp(-inf + inf).
_LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def _softmax(x, out, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    at = rows * N + columns
    if N <= COLUMNS:
        inside = (rows < m) & (columns < N)
        values = tl.load(x + at, inside, -float("inf")).to(tl.float32)
        powers = tl.exp(values - tl.max(values, 1, keep_dims=True))
        tl.store(out + at, powers * (1 / tl.sum(powers, 1, keep_dims=True)), inside)
    else:
        peak = tl.full((ROWS, 1), _LOWEST, tl.float32)
        total = tl.zeros((ROWS, 1), tl.float32)
        for start in range(0, N, COLUMNS):
            inside = (rows < m) & (start + columns < N)
            values = tl.load(x + at + start, inside, -float("inf")).to(tl.float32)
            higher = tl.maximum(peak, tl.max(values, 1, keep_dims=True))
            total *= tl.exp(peak - higher)
            total += tl.sum(tl.exp(values - higher), 1, keep_dims=True)
            peak = higher
        for start in range(0, N, COLUMNS):
            inside = (rows < m) & (start + columns < N)
            values = tl.load(x + at + start, inside).to(tl.float32)
            tl.store(out + at + start, tl.exp(values - peak) * (1 / total), inside)


def build(tiles: Tiles) -> Callable[[Tensor], Tensor]:
    def call(x: Tensor) -> Tensor:
        m, n = x.shape
        out = x.new_empty(m, n)
        _softmax[(triton.cdiv(m, tiles.rows),)](
            x.contiguous(), out, m, n, tiles.rows, tiles.columns, num_warps=tiles.threads // 32
        )
        return out

    return call
