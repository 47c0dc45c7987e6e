"""Radix selection in Triton, from a row, a sample of it, or a list of keys.

Each round histograms a digit of the order-preserving keys, and descends into the bucket that holds
the k-th. The rounds' latency bounds it. Digits are narrow: tl.histogram costs more with each bin.
"""

# mypy: allow-untyped-defs, disable-error-code="annotation-unchecked"

import triton
import triton.language as tl

from ._plan import RUN

_RUN = tl.constexpr(RUN)


@triton.jit
def load_keys(source, at, mask):
    """Unsigned integers that order as the scores do, with every NaN on top."""
    values = tl.load(source + at, mask=mask)
    if values.dtype == tl.int32:
        keys = values
    elif values.dtype == tl.float32:
        bits = values.to(tl.int32, bitcast=True)
        keys = tl.where(values != values, -1, bits ^ ((bits >> 31) | -0x80000000))
    else:
        infinity: tl.constexpr = 0x7C00 if values.dtype == tl.float16 else 0x7F80
        bits = values.to(tl.int16, bitcast=True).to(tl.int32)
        keys = tl.where((bits & 0x7FFF) > infinity, 0xFFFF, (bits ^ ((bits >> 15) | 0x8000)))
        keys &= 0xFFFF
    return keys.to(tl.uint32, bitcast=True)


@triton.jit
def _load_tile(source, base, count, spread, TILE: tl.constexpr):
    """Keys from `base` on. With `spread`, they are runs that lie that far apart."""
    at = base + tl.arange(0, TILE)
    valid = at < count
    if spread is not None:
        at = at // _RUN * spread + at % _RUN
    return load_keys(source, at, valid), valid


@triton.jit
def descend(source, count, spread, rank, slack, TILE: tl.constexpr, BITS: tl.constexpr):
    """Find the bucket of the rank-th largest key: its floor, its size, and an excess.

    The excess is how many too many keys reach the floor. It is over `slack` only if the
    bucket is down to a single key.
    """
    lowest = tl.full([TILE], 0xFFFFFFFF, tl.uint32)
    highest = tl.zeros([TILE], tl.uint32)
    base = 0
    while base < count:
        keys, valid = _load_tile(source, base, count, spread, TILE)
        lowest = tl.where(valid, tl.minimum(lowest, keys), lowest)
        highest = tl.where(valid, tl.maximum(highest, keys), highest)
        base += TILE
    # Digits are taken from the distance to the lowest key, so no round is spent on shared bits.
    floor = tl.min(lowest)
    span = tl.max(highest) - floor
    # The float's exponent is the bit length of span, or one more if the conversion rounds up.
    width = tl.minimum((span.to(tl.float32).to(tl.int32, bitcast=True) >> 23) - 126, 32)

    bins = tl.arange(0, 1 << BITS)
    size = tl.full([], 0, tl.int32) + count
    excess = count - rank
    while (width > 0) & (excess > slack):
        width = tl.maximum(width - BITS, 0)
        shift = width.to(tl.uint32)
        counts = tl.zeros([1 << BITS], tl.int32)
        base = 0
        while base < count:
            keys, valid = _load_tile(source, base, count, spread, TILE)
            offsets = keys - floor
            inside = valid & (keys >= floor) & (offsets <= span)
            digits = (offsets >> shift).to(tl.int32) & ((1 << BITS) - 1)
            counts += tl.histogram(digits, 1 << BITS, mask=inside)
            base += TILE
        # Dropping the buckets below a digit leaves `spare` keys beyond the rank.
        spare = excess - (tl.cumsum(counts) - counts)
        digit = tl.max(tl.where(spare >= 0, bins, 0))
        excess = tl.min(tl.where(spare >= 0, spare, excess))
        size = tl.sum(tl.where(bins == digit, counts, 0))
        floor += digit.to(tl.uint32) << shift
        span = (tl.full([], 1, tl.uint32) << shift) - 1
    return floor, size, excess


@triton.jit
def number(hits, DEPTH: tl.constexpr):
    """Distinct slots from 0 up for the hits of a tile, and how many there are.

    Folded to DEPTH rows, a thread holds a column, so only columns' totals cross threads.
    """
    ones = tl.reshape(hits.to(tl.int32), [DEPTH, hits.shape[0] // DEPTH])
    totals = tl.sum(ones, 0)
    slots = (tl.cumsum(totals) - totals)[None, :] + tl.cumsum(ones, 0) - ones
    return tl.reshape(slots, hits.shape), tl.sum(totals)


@triton.jit
def select(
    source,
    indices,
    first,
    count,
    out,
    K: tl.constexpr,
    DEPTH: tl.constexpr,
    THREADS: tl.constexpr,
    BITS: tl.constexpr,
):
    """Write the indices of the K largest: `indices[position]`, or else `first + position`."""
    floor, _, excess = descend(source, count, None, K, 0, DEPTH * THREADS, BITS)
    written = 0
    # With an excess, a second sweep takes as many of the keys equal to the floor as still fit.
    sweep = 0
    while (sweep < 2) & (written < K):
        base = 0
        while (base < count) & (written < K):
            at = base + tl.arange(0, DEPTH * THREADS)
            keys = load_keys(source, at, at < count)
            tied = (keys == floor) & (excess > 0)
            hits = (at < count) & (keys >= floor) & (tied == (sweep > 0))
            chosen = first + at if indices is None else tl.load(indices + at, mask=hits)
            slots, total = number(hits, DEPTH)
            tl.store(out + written + slots, chosen, mask=hits & (written + slots < K))
            written += total
            base += DEPTH * THREADS
        sweep += 1
