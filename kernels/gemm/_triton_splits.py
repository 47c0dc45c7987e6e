"""A sum over k that several programs share, in Triton.

Each stores its part in float32, and a second launch adds the parts in a fixed order. So the result
is the same on every run, and no memory needs clearing. With `overlap`, that launch starts while
the first still runs, and waits for it on the GPU. The latency of L2 bounds it.
"""

# mypy: allow-untyped-defs
import torch
import triton
import triton.language as tl
from torch import Tensor

# Blocks that start early gather on the idle SMs. Few of this size fit on one, so most must spread.
_WARPS = 32
_MAX_SUMS = 16 * 32 * _WARPS


@triton.jit
def span_of_split(k, BLOCK_K: tl.constexpr, SPLITS: tl.constexpr, OVERLAP: tl.constexpr):
    """Where this program's terms start and end. The last splits may get fewer, or none."""
    first, end = 0, k
    if SPLITS > 1:
        if OVERLAP:
            tl.extra.cuda.gdc_launch_dependents()
        terms = tl.cdiv(k, BLOCK_K * SPLITS) * BLOCK_K
        first = tl.program_id(1) * terms
        end = tl.minimum(first + terms, k)
    return first, end


@triton.jit
def store_sums(out, sums, row, column, m, n):
    """Stores a tile in this split's matrix of `out [splits, m, n]`."""
    rows = (row + tl.arange(0, sums.shape[0]))[:, None]
    columns = (column + tl.arange(0, sums.shape[1]))[None, :]
    above = tl.program_id(1).to(tl.int64) * m
    tl.store(out + (above + rows) * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def _add_splits(
    parts, out, size, SPLITS: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    places = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    splits = tl.arange(0, HEIGHT).to(tl.int64)[:, None]
    if OVERLAP:
        tl.extra.cuda.gdc_wait()
    values = tl.load(parts + splits * size + places, (splits < SPLITS) & (places < size), 0.0)
    tl.store(out + places, tl.sum(values, 0), places < size)


def new_sums(out: Tensor, splits: int) -> Tensor:
    """Where the first launch stores its tiles."""
    return out if splits == 1 else out.new_empty(splits, *out.shape, dtype=torch.float32)


def add_splits(parts: Tensor, out: Tensor, sms: int, overlap: bool) -> None:
    splits, size = len(parts), out.numel()
    height = triton.next_power_of_2(splits)
    width = min(max(triton.next_power_of_2(triton.cdiv(size, sms)), 32), _MAX_SUMS // height)
    _add_splits[(triton.cdiv(size, width),)](
        parts, out, size, splits, height, width, overlap,
        num_warps=_WARPS, **{"launch_pdl": True} if overlap else {},
    )  # fmt: skip
