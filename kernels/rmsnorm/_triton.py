"""RMSNorm in Triton. A program keeps whole rows in registers, so memory is crossed once.

A row too long for that is read twice: for its sum of squares, and then to be scaled. Where such
rows are few, several programs share each, and the two readings are two launches. The weight comes
from cache, and memory bandwidth bounds all of these.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..softmax._tiles import Tiles


@triton.jit
def _rmsnorm(
    x, weight, out, scales, m, eps, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    columns = tl.arange(0, COLUMNS)[None, :]
    at = rows * N + columns
    inside = (rows < m) & (columns < N)
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(values * values, 1, keep_dims=True) / N + eps)
    tl.store(out + at, values * scale * tl.load(weight + columns, columns < N), inside)
    if scales is not None:
        tl.store(scales + rows, scale, rows < m)


@triton.jit
def _rmsnorm_long(
    x, weight, out, scales, sums, m, eps, N: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, SPAN: tl.constexpr, SPLITS: tl.constexpr, REDUCES: tl.constexpr,
    WRITES: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    split = tl.program_id(1)
    columns = split * SPAN + tl.arange(0, COLUMNS)[None, :]
    end = tl.minimum((split + 1) * SPAN, N)
    at = rows * N + columns
    if REDUCES:
        total = tl.zeros((ROWS, 1), tl.float32)
        for start in range(0, SPAN, COLUMNS):
            inside = (rows < m) & (start + columns < end)
            values = tl.load(x + at + start, inside, 0.0).to(tl.float32)
            total += tl.sum(values * values, 1, keep_dims=True)
    else:
        parts = tl.load(sums + rows * SPLITS + tl.arange(0, SPLITS)[None, :], rows < m, 0.0)
        total = tl.sum(parts, 1, keep_dims=True)
    if WRITES:
        scale = tl.rsqrt(total / N + eps)
        # Backwards, since what was read last is the likeliest to be in L2 still.
        for step in range(0, SPAN, COLUMNS):
            start = (SPAN - 1) // COLUMNS * COLUMNS - step
            inside = (rows < m) & (start + columns < end)
            values = tl.load(x + at + start, inside, eviction_policy="evict_first").to(tl.float32)
            weights = tl.load(weight + start + columns, start + columns < end)
            tl.store(out + at + start, values * scale * weights, inside)
        if scales is not None:
            tl.store(scales + rows, scale, (rows < m) & (split == 0))
    else:
        tl.store(sums + rows * SPLITS + split, total, rows < m)


def build(eps: float, tiles: Tiles) -> Callable[..., Tensor]:
    """The call also leaves each row's factor in `scales`, if given, for a backward pass."""
    rows, columns, splits, warps = tiles.rows, tiles.columns, tiles.splits, tiles.threads // 32

    def call(x: Tensor, weight: Tensor, scales: Tensor | None = None) -> Tensor:
        m, n = x.shape
        x, weight, out = x.contiguous(), weight.contiguous(), x.new_empty(m, n)
        grid = (triton.cdiv(m, rows), splits)
        if tiles.hold_rows(n):
            _rmsnorm[grid](x, weight, out, scales, m, eps, n, rows, columns, num_warps=warps)
            return out
        sums = x.new_empty(m, splits, dtype=torch.float32)
        for launch in tiles.launches:
            _rmsnorm_long[grid](
                x, weight, out, scales, sums, m, eps, n, rows, columns, tiles.span(n), splits,
                **launch, num_warps=warps,
            )  # fmt: skip
        return out

    return call
