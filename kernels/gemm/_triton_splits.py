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

from ._product import adding_block


@triton.jit
def span_of_split(k, BLOCK_K: tl.constexpr, SPLITS: tl.constexpr):
    """Where this program's terms start and end. The last splits may get fewer, or none."""
    first, end = 0, k
    if SPLITS > 1:
        terms = tl.cdiv(k, BLOCK_K * SPLITS) * BLOCK_K
        first = tl.program_id(1) * terms
        end = tl.minimum(first + terms, k)
    return first, end


@triton.jit
def store_sums(out, sums, row, column, m, n, OVERLAP: tl.constexpr):
    """Stores a tile in this split's matrix of `out [splits, m, n]`."""
    if OVERLAP:
        tl.extra.cuda.gdc_launch_dependents()
    rows = (row + tl.arange(0, sums.shape[0]))[:, None]
    columns = (column + tl.arange(0, sums.shape[1]))[None, :]
    above = tl.program_id(1).to(tl.int64) * m
    tl.store(out + (above + rows) * n + columns, sums, (rows < m) & (columns < n))


@triton.jit
def _add_splits(parts, out, size, SPLITS: tl.constexpr, WIDTH: tl.constexpr, OVERLAP: tl.constexpr):
    places = tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)
    sums, part = tl.zeros((WIDTH,), tl.float32), parts + places
    if OVERLAP:
        tl.extra.cuda.gdc_wait()
    for _ in tl.static_range(SPLITS):
        sums += tl.load(part, places < size)
        part += size
    tl.store(out + places, sums, places < size)


def new_sums(out: Tensor, splits: int) -> Tensor:
    """Where the first launch stores its tiles."""
    return out if splits == 1 else out.new_empty(splits, *out.shape, dtype=torch.float32)


def add_splits(parts: Tensor, out: Tensor, sms: int, overlap: bool) -> None:
    splits, size = len(parts), out.numel()
    threads, each = adding_block(size, sms)
    _add_splits[(triton.cdiv(size, threads * each),)](
        parts, out, size, splits, threads * each, overlap,
        num_warps=threads // 32, **{"launch_pdl": True} if overlap else {},
    )  # fmt: skip
