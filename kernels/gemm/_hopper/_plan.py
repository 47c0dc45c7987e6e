"""Chooses the Hopper kernel's tiles, splits and clusters: those with the least estimated time."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from kernsweep import Unsupported

from .._product import PROMOTED_TERMS, Options, Plan, Product
from .._tiles import Tiles
from ._estimate import count_tiles, estimate_us
from ._layout import (
    HEIGHTS,
    LINE_BYTES,
    SWAPPED_HEIGHTS,
    WARPGROUP_ROWS,
    is_staged,
    is_swapped,
    row_strides,
    sums_shape,
)

# The copy engine is slow on parts of cache lines, so only a transposed b has the widths between.
_WIDTHS, _TRANSPOSED_WIDTHS = (64, 128, 192, 256), (96, 160)
# Of one thread. The kernel promotes a tile with more than the second in halves, unless swapped.
_MAX_SUMS, MAX_PROMOTED_SUMS = 128, 96
_MAX_STAGES, _SMALL_STAGE_BYTES = 16, 40 << 10
_SPARE_SHARED_BYTES = 3 << 10  # barriers, scales and alignment


def choose_hopper_plan(work: Product, options: Options) -> Plan:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    if work.gpu.architecture != "sm90":
        raise Unsupported(f"specialized warps need sm90, not {work.gpu.architecture}")
    if work.itemsize > 2:
        raise Unsupported("specialized warps take no float32")
    if row_strides(work) != work.row_lengths and not _is_worth_aligning(work):
        raise Unsupported("specialized warps need operands whose rows are multiples of 16 bytes")
    work.require_terms(options.block_k)
    if options.block_k not in (None, 32, 64, 128, 256):
        raise Unsupported(f"block_k={options.block_k} is not a power of two from 32 to 256")
    if options.stages is not None and options.stages < 2:
        # A stage is given back only once the next is in use.
        raise Unsupported("specialized warps need 2 stages or more")
    if not (plans := list(_candidates(work, options))):
        raise Unsupported("specialized warps have no tile of these sizes and stages that fits")
    return min(plans, key=lambda plan: estimate_us(work, plan))


def _is_worth_aligning(work: Product) -> bool:
    """Whether the elements are used often enough to pay for a copy and its launch."""
    return work.itemsize == 2 and min(work.m, work.n) >= 128 and work.m * work.n * work.k >= 1 << 28


def _candidates(work: Product, options: Options) -> Iterator[Plan]:
    heights = HEIGHTS if work.transpose_a else (*HEIGHTS, *SWAPPED_HEIGHTS)
    widths = (*_WIDTHS, *_TRANSPOSED_WIDTHS) if work.transpose_b else _WIDTHS
    for rows, columns, multicast in product(
        (size for size in heights if options.block_m in (None, size)),
        (size for size in widths if options.block_n in (None, size)),
        (False, True) if options.multicast is None else (options.multicast,),
    ):
        if not (warps := _warps(work, rows, columns, options.warps)):
            continue
        count = count_tiles(work, rows, columns, multicast)
        for splits in work.splits_to_try(count, options.split_k):
            terms = options.block_k or _default_terms(work, rows + columns, splits)
            tiles = Tiles(rows, columns, terms, 1, warps)
            most = _most_stages(work, tiles, splits)
            if 2 <= (stages := options.stages or min(most, _MAX_STAGES)) <= most:
                yield Plan(replace(tiles, stages=stages), splits, True, multicast)


def _warps(work: Product, rows: int, columns: int, wanted: int | None) -> int | None:
    """Those of one or two warpgroups, or None if they cannot share out the tile and hold it."""
    shared_out, _ = sums_shape(rows, columns)
    warps = (4 if shared_out == WARPGROUP_ROWS else 8) if wanted is None else wanted
    most_sums = MAX_PROMOTED_SUMS if work.promoted and is_swapped(rows) else _MAX_SUMS
    is_even = warps in (4, 8) and shared_out % (16 * warps) == 0
    return warps if is_even and rows * columns <= 32 * warps * most_sums else None


def _default_terms(work: Product, sides: int, splits: int) -> int:
    """A cache line of each row and column; or more, where a step would not pay for its barriers."""
    terms = LINE_BYTES // work.itemsize
    most = min(_SMALL_STAGE_BYTES // (sides * work.itemsize), work.k // (4 * splits))
    while 2 * terms <= min(most, PROMOTED_TERMS if work.promoted else 256):
        terms *= 2
    return terms


def _most_stages(work: Product, tiles: Tiles, splits: int) -> int:
    staged_bytes = 2 * tiles.block_m * tiles.block_n if is_staged(work, splits) else 0
    stage_bytes = (tiles.block_m + tiles.block_n) * tiles.block_k * work.itemsize
    return (work.gpu.shared_bytes - _SPARE_SHARED_BYTES - staged_bytes) // stage_bytes
