"""Softmax's backward pass in Triton: `dx = y * (dy - sum(y * dy))`, from the saved output `y`.

Rows are shared out as in the forward pass: held in registers, or else read twice, by several
programs where they are few. Memory bandwidth bounds it.
"""

# mypy: allow-untyped-defs

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ._tiles import Tiles


@triton.jit
def _softmax_backward(y, dy, dx, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    # Backwards, since the forward pass has left the last rows in L2.
    rows = ((tl.num_programs(0) - 1 - tl.program_id(0)).to(tl.int64) * ROWS + tl.arange(0, ROWS))[
        :, None
    ]
    columns = tl.arange(0, COLUMNS)[None, :]
    at = rows * N + columns
    inside = (rows < m) & (columns < N)
    outputs = tl.load(y + at, inside, 0.0).to(tl.float32)
    upstream = tl.load(dy + at, inside, 0.0).to(tl.float32)
    dot = tl.sum(outputs * upstream, 1, keep_dims=True)
    tl.store(dx + at, outputs * (upstream - dot), inside)


@triton.jit
def _softmax_backward_long(
    y, dy, dx, dots, m, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    SPAN: tl.constexpr, SPLITS: tl.constexpr, REDUCES: tl.constexpr, WRITES: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None]
    split = tl.program_id(1)
    columns = split * SPAN + tl.arange(0, COLUMNS)[None, :]
    end = tl.minimum((split + 1) * SPAN, N)
    at = rows * N + columns
    if REDUCES:
        products = tl.zeros((ROWS, COLUMNS), tl.float32)
        for start in range(0, SPAN, COLUMNS):
            inside = (rows < m) & (start + columns < end)
            outputs = tl.load(y + at + start, inside, 0.0).to(tl.float32)
            products += outputs * tl.load(dy + at + start, inside, 0.0)
        dot = tl.sum(products, 1, keep_dims=True)
    else:
        parts = tl.load(dots + rows * SPLITS + tl.arange(0, SPLITS)[None, :], rows < m, 0.0)
        dot = tl.sum(parts, 1, keep_dims=True)
    if WRITES:
        # Backwards, since what was read last is the likeliest to be in L2 still.
        for step in range(0, SPAN, COLUMNS):
            start = (SPAN - 1) // COLUMNS * COLUMNS - step
            inside = (rows < m) & (start + columns < end)
            outputs = tl.load(y + at + start, inside, eviction_policy="evict_first").to(tl.float32)
            upstream = tl.load(dy + at + start, inside, eviction_policy="evict_first")
            tl.store(dx + at + start, outputs * (upstream - dot), inside)
    else:
        tl.store(dots + rows * SPLITS + split, dot, rows < m)


def _gradient(y: Tensor, dy: Tensor, tiles: Tiles) -> Tensor:
    rows, columns, splits, warps = tiles.rows, tiles.columns, tiles.splits, tiles.threads // 32
    m, n = y.shape
    dx, grid = torch.empty_like(y), (triton.cdiv(m, rows), splits)
    if tiles.hold_rows(n):
        _softmax_backward[grid](y, dy, dx, m, n, rows, columns, num_warps=warps)
        return dx
    dots = y.new_empty(m, splits, dtype=torch.float32)
    for launch in tiles.launches:
        _softmax_backward_long[grid](
            y, dy, dx, dots, m, n, rows, columns, tiles.span(n), splits, **launch, num_warps=warps
        )
    return dx


def with_backward(softmax: Callable[[Tensor], Tensor], tiles: Tiles) -> Callable[[Tensor], Tensor]:
    class Softmax(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor) -> Tensor:
            y = softmax(x)
            context.save_for_backward(y)
            return y

        @staticmethod
        @once_differentiable
        def backward(context: Any, dy: Tensor) -> Tensor:
            return _gradient(context.saved_tensors[0], dy.contiguous(), tiles)

    return Softmax.apply
