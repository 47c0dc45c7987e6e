"""The filter of the Triton top-k: a bound from a sample of a row, and one pass that applies it.

The pass reads each score once, so memory bounds it where rows are many.
"""

# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl

from . import _plan
from ._triton_select import descend, load_keys, number

_RUN = tl.constexpr(_plan.RUN)
_MARGIN = tl.constexpr(_plan.MARGIN)
_SLACK = tl.constexpr(_plan.SLACK)


@triton.jit
def find_bounds(
    row,
    length,
    K: tl.constexpr,
    SAMPLE: tl.constexpr,
    TILE: tl.constexpr,
    THREADS: tl.constexpr,
    BITS: tl.constexpr,
):
    """A bound for each thread, such that a little over K of the row's keys reach theirs."""
    mean = K * (SAMPLE / length.to(tl.float32))
    rank = tl.minimum((mean + _MARGIN * (tl.sqrt(mean) + 1)).to(tl.int32), SAMPLE)
    slack = rank // _SLACK
    floor, size, excess = descend(row, SAMPLE, length // (SAMPLE // _RUN), rank, slack, TILE, BITS)
    # Keys tied at the bound could flood the list. Any of them will do, so only as large a part of
    # the threads keeps them as the sample needed.
    unneeded = tl.arange(0, THREADS) * size >= (size - excess) * THREADS
    return floor + (unneeded & (excess > slack) & (floor < 0xFFFFFFFF)).to(tl.uint32)


@triton.jit
def filter_keys(
    row,
    base,
    end,
    bounds,
    keys_out,
    indices_out,
    cursor,
    CAPACITY: tl.constexpr,
    DEPTH: tl.constexpr,
    THREADS: tl.constexpr,
):
    """Append the keys that reach their thread's bound, and count them, fitting or not.

    Programs that share a row reserve their slots at `cursor`; one on its own passes None.
    """
    bounds = tl.reshape(tl.broadcast_to(bounds[None, :], [DEPTH, THREADS]), [DEPTH * THREADS])
    found = 0
    while base < end:
        at = base + tl.arange(0, DEPTH * THREADS)
        keys = load_keys(row, at, at < end)
        hits = (at < end) & (keys >= bounds)
        slots, total = number(hits, DEPTH)
        first = found if cursor is None else tl.atomic_add(cursor, total, sem="relaxed")
        if first + total <= CAPACITY:
            tl.store(keys_out + first + slots, keys.to(tl.int32, bitcast=True), mask=hits)
            tl.store(indices_out + first + slots, at, mask=hits)
        found += total
        base += DEPTH * THREADS
    return found
