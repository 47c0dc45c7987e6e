"""Softmax in Triton. A program keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: first for its maximum and its sum, which is rescaled
whenever the maximum grows, and then for the quotients. Where such rows are few, several programs
share each, and the two readings are two launches. Memory bandwidth bounds all of these.
"""

from collections.abc import Callable

import torch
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
    inside = (rows < m) & (columns < N)
    values = tl.load(x + at, inside, -float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values, 1, keep_dims=True))
    tl.store(out + at, powers * (1 / tl.sum(powers, 1, keep_dims=True)), inside)


@triton.jit
def _softmax_long(
    x, out, peaks, totals, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    SPAN: tl.constexpr, SPLITS: tl.constexpr, REDUCES: tl.constexpr, WRITES: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    split = tl.program_id(1)
    columns = split * SPAN + tl.arange(0, COLUMNS)[None, :]
    end = tl.minimum((split + 1) * SPAN, N)
    at = rows * N + columns
    if REDUCES:
        peak = tl.full((ROWS, 1), _LOWEST, tl.float32)
        total = tl.zeros((ROWS, 1), tl.float32)
        for start in range(0, SPAN, COLUMNS):
            inside = (rows < m) & (start + columns < end)
            values = tl.load(x + at + start, inside, -float("inf")).to(tl.float32)
            higher = tl.maximum(peak, tl.max(values, 1, keep_dims=True))
            total *= tl.exp(peak - higher)
            total += tl.sum(tl.exp(values - higher), 1, keep_dims=True)
            peak = higher
    else:
        parts = rows * SPLITS + tl.arange(0, SPLITS)[None, :]
        part_peaks = tl.load(peaks + parts, rows < m, 0.0)
        peak = tl.max(part_peaks, 1, keep_dims=True)
        part_totals = tl.load(totals + parts, rows < m, 1.0) * tl.exp(part_peaks - peak)
        total = tl.sum(part_totals, 1, keep_dims=True)
    if WRITES:
        # Backwards, since what was read last is the likeliest to be in L2 still.
        for step in range(0, SPAN, COLUMNS):
            start = (SPAN - 1) // COLUMNS * COLUMNS - step
            inside = (rows < m) & (start + columns < end)
            values = tl.load(x + at + start, inside, eviction_policy="evict_first").to(tl.float32)
            tl.store(out + at + start, tl.exp(values - peak) * (1 / total), inside)
    else:
        tl.store(peaks + rows * SPLITS + split, peak, rows < m)
        tl.store(totals + rows * SPLITS + split, total, rows < m)


def build(tiles: Tiles) -> Callable[[Tensor], Tensor]:
    rows, columns, splits, warps = tiles.rows, tiles.columns, tiles.splits, tiles.threads // 32

    def call(x: Tensor) -> Tensor:
        m, n = x.shape
        x, out = x.contiguous(), x.new_empty(m, n)
        grid = (triton.cdiv(m, rows), splits)
        if tiles.hold_rows(n):
            _softmax[grid](x, out, m, n, rows, columns, num_warps=warps)
            return out
        peaks, totals = x.new_empty(2, m, splits, dtype=torch.float32)
        for launch in tiles.launches:
            _softmax_long[grid](
                x, out, peaks, totals, m, n, rows, columns, tiles.span(n), splits, **launch,
                num_warps=warps,
            )  # fmt: skip
        return out

    return call
