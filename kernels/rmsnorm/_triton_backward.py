"""RMSNorm's backward pass in Triton, from the input and the factor that scaled each row.

With `u = x * scale`, the gradients are `dx = scale * (dy * w - u * mean(dy * w * u))` and the sum
of `dy * u` over the rows. A program walks over rows, and keeps its part of that sum in registers.
A last launch adds the parts in a fixed order, so every call gives the same bits. Rows too long for
registers are read once more, by a first launch, for their means. Memory bandwidth bounds it.
"""

# mypy: allow-untyped-defs

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..softmax._tiles import power_of_two
from ._tiles import BackwardTiles


@triton.jit
def _row_dots(x, weight, dy, dots, N: tl.constexpr, COLUMNS: tl.constexpr):
    stretches: tl.constexpr = (N + COLUMNS - 1) // COLUMNS
    program = tl.program_id(0).to(tl.int64)
    columns = program % stretches * COLUMNS + tl.arange(0, COLUMNS)
    at = program // stretches * N + columns
    products = tl.load(x + at, columns < N, 0.0).to(tl.float32) * tl.load(dy + at, columns < N, 0.0)
    tl.store(dots + program, tl.sum(products * tl.load(weight + columns, columns < N, 0.0)))


@triton.jit
def _rmsnorm_backward(
    x, weight, scales, dy, dots, dx, parts, m, N: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, STEPS: tl.constexpr, STAGES: tl.constexpr, HOLDS_WEIGHT: tl.constexpr,
):  # fmt: skip
    program = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    if HOLDS_WEIGHT:
        weights = tl.load(weight + columns, columns < N, 0.0)
    part = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in tl.range(STEPS, num_stages=STAGES, disable_licm=not HOLDS_WEIGHT):
        rows = (step * tl.num_programs(0) + program) * ROWS + tl.arange(0, ROWS)[:, None]
        at = rows * N + columns
        inside = (rows < m) & (columns < N)
        scale = tl.load(scales + rows, rows < m, 0.0)
        normed = tl.load(x + at, inside, 0.0).to(tl.float32) * scale
        upstream = tl.load(dy + at, inside, 0.0).to(tl.float32)
        part += upstream * normed
        if not HOLDS_WEIGHT:
            weights = tl.load(weight + columns, columns < N, 0.0)
        weighted = upstream * weights
        if dots is None:
            dot = tl.sum(weighted * normed, 1, keep_dims=True)
        else:
            dot = tl.load(dots + rows, rows < m, 0.0) * scale
        tl.store(dx + at, scale * (weighted - normed * (dot / N)), inside)
    tl.store(parts + program * N + columns, tl.sum(part, 0, keep_dims=True), columns < N)


@triton.jit
def _add_parts(parts, out, count, N: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = tl.arange(0, ROWS).to(tl.int64)[:, None]
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    values = tl.load(parts + rows * N + columns, (rows < count) & (columns < N), 0.0)
    tl.store(out + columns, tl.sum(values, 0), columns < N)


def _gradients(
    x: Tensor, weight: Tensor, scales: Tensor, dy: Tensor, tiles: BackwardTiles
) -> tuple[Tensor, Tensor]:
    m, n = x.shape
    stretches, dots = triton.cdiv(n, tiles.columns), None
    if stretches > 1:
        dots = scales.new_empty(m, stretches)
        _row_dots[(m * stretches,)](x, weight, dy, dots, n, tiles.columns)
        dots = dots.sum(1)
    dx, dweight = torch.empty_like(x), torch.empty_like(weight)
    parts = dweight if tiles.programs == 1 else scales.new_empty(tiles.programs, n)
    _rmsnorm_backward[(tiles.programs, stretches)](
        x, weight, scales, dy, dots, dx, parts, m, n, tiles.rows, tiles.columns, tiles.steps,
        tiles.stages, tiles.holds_weight, num_warps=tiles.threads // 32,
        maxnreg=128,  # so that an SM holds 512 threads
    )  # fmt: skip
    if tiles.programs > 1:
        rows = power_of_two(tiles.programs)
        columns = max(4096 // rows, 16)
        grid = (triton.cdiv(n, columns),)
        _add_parts[grid](parts, dweight, tiles.programs, n, rows, columns, num_warps=8)
    return dx, dweight


def with_backward(
    rmsnorm: Callable[[Tensor, Tensor, Tensor], Tensor], tiles: BackwardTiles
) -> Callable[[Tensor, Tensor], Tensor]:
    class RmsNorm(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
            scales = x.new_empty(len(x), dtype=torch.float32)
            context.save_for_backward(x, weight, scales)
            return rmsnorm(x, weight, scales)

        @staticmethod
        @once_differentiable
        def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
            x, weight, scales = context.saved_tensors
            return _gradients(x.contiguous(), weight.contiguous(), scales, dy.contiguous(), tiles)

    return RmsNorm.apply
