"""Chooses the Hopper kernel's tiles, splits and clusters, by estimating the time of each choice."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from kernsweep import Unsupported

from .._product import PROMOTED_TERMS, Options, Plan, Product, ceil
from .._tiles import Tiles

_HEIGHTS, _SWAPPED_HEIGHTS = (64, 128), (8, 16, 32, 48, 80, 96, 112, 144, 160, 192, 224)
# The copy engine is slow on parts of cache lines, so only a transposed b has the widths between.
_WIDTHS, _TRANSPOSED_WIDTHS = (64, 128, 192, 256), (96, 160)
_MAX_SUMS_PER_THREAD, _MAX_PROMOTED_SUMS_PER_THREAD = 128, 96
_MAX_STAGES, _SMALL_STAGE_BYTES = 16, 40 << 10
_SPARE_SHARED_BYTES = 3 << 10  # barriers, scales and alignment
_LINE_BYTES = 128

R = {
    "power": 0.1,
    "cycle": 0.000502,
    "line": 0.0011,
    "beyond": 0.00175,
    "l2": 20800000.0,
    "dram": 4590000.0,
    "fixed": 2.21,
    "step": 0.123,
    "read": 0.341,
    "stage": 52000.0,
    "part": 126000.0,
    "second": 0.499,
    "add": 2230000.0,
    "pair": 0.288,
    "p": 9.49,
    "shared": 0.861,
    "shallow": 0.0886,
    "promote": 0.125,
    "again": 1.22,
    "l2ragged": 1.95,
    "narrow": 0.0848,
    "swap": 0.0648,
}


def choose_hopper_plan(work: Product, options: Options) -> Plan:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    if work.gpu.architecture != "sm90":
        raise Unsupported(f"specialized warps need sm90, not {work.gpu.architecture}")
    if work.itemsize > 2:
        raise Unsupported("specialized warps take no float32")
    if row_strides(work) != work.row_lengths and not _is_worth_aligning(work):
        raise Unsupported("specialized warps need rows of whole 16 bytes, but for large products")
    work.require_terms(options.block_k)
    if options.block_k not in (None, 32, 64, 128, 256):
        raise Unsupported(f"block_k={options.block_k} is not a power of two from 32 to 256")
    if not (plans := list(_candidates(work, options))):
        raise Unsupported("specialized warps have no tile of these sizes and warps")
    best = min(plans, key=lambda plan: _estimate_us(work, plan))
    tiles = best.tiles
    # A stage is given back only once the next is in use.
    if not 2 <= tiles.stages <= (most := _most_stages(work, tiles, best.splits)):
        raise Unsupported(
            f"specialized warps need 2 stages or more, and shared memory holds {most} of "
            f"{tiles.block_m}×{tiles.block_n}×{tiles.block_k} tiles"
        )
    return best


def row_strides(work: Product) -> tuple[int, ...]:
    """Those of `a` and `b`, as the kernel takes them. An operand with unaligned rows is copied."""
    line = _LINE_BYTES // work.itemsize
    return tuple(
        length if length * work.itemsize % 16 == 0 else ceil(length, line) * line
        for length in work.row_lengths
    )


def is_staged(work: Product, splits: int) -> bool:
    """Whether results leave through shared memory and the copy engine, or else from registers."""
    return splits == 1 and work.n % 8 == 0


def _is_worth_aligning(work: Product) -> bool:
    """Whether the elements are used often enough to pay for a copy and its launch."""
    return work.itemsize == 2 and min(work.m, work.n) >= 128 and work.m * work.n * work.k >= 1 << 28


def _candidates(work: Product, options: Options) -> Iterator[Plan]:
    heights = _HEIGHTS if work.transpose_a else (*_HEIGHTS, *_SWAPPED_HEIGHTS)
    widths = (*_WIDTHS, *_TRANSPOSED_WIDTHS) if work.transpose_b else _WIDTHS
    for rows, columns, multicast in product(heights, widths, (False, True)):
        warps = options.warps or (4 if _shared_out(rows, columns) == 64 else 8)
        is_wanted = options.block_m in (None, rows) and options.block_n in (None, columns)
        is_wanted = is_wanted and options.multicast in (None, multicast)
        if not (is_wanted and _has_warps_for(work, rows, columns, warps)):
            continue
        cluster = 2 if multicast else 1
        count = ceil(work.m, rows * cluster) * cluster * ceil(work.n, columns)
        for splits in work.splits_to_try(count, options.split_k):
            terms = options.block_k or _default_terms(work, rows + columns, splits)
            tiles = Tiles(rows, columns, terms, 1, warps)
            stages = min(_most_stages(work, tiles, splits), _MAX_STAGES)
            if stages >= 2:
                given = stages if options.stages is None else options.stages
                yield Plan(replace(tiles, stages=given), splits, True, multicast)


def _default_terms(work: Product, sides: int, splits: int) -> int:
    """A cache line of each row and column; or more, where a step would not pay for its barriers."""
    terms = _LINE_BYTES // work.itemsize
    most = min(_SMALL_STAGE_BYTES // (sides * work.itemsize), work.k // (4 * splits))
    while 2 * terms <= min(most, PROMOTED_TERMS if work.promoted else 256):
        terms *= 2
    return terms


def is_swapped(rows: int) -> bool:
    """Whether a tile of this height is computed as its transpose."""
    return rows not in _HEIGHTS


def _shared_out(rows: int, columns: int) -> int:
    """The side of a tile that the warpgroups share out, 64 at a time."""
    return columns if is_swapped(rows) else rows


def _has_warps_for(work: Product, rows: int, columns: int, warps: int) -> bool:
    if warps not in (4, 8) or _shared_out(rows, columns) % (16 * warps):
        return False
    # The kernel promotes a tile with more sums in two halves, unless it is swapped.
    most = (
        _MAX_PROMOTED_SUMS_PER_THREAD
        if work.promoted and is_swapped(rows)
        else _MAX_SUMS_PER_THREAD
    )
    return rows * columns <= 32 * warps * most


def _most_stages(work: Product, tiles: Tiles, splits: int) -> int:
    staged_bytes = 2 * tiles.block_m * tiles.block_n if is_staged(work, splits) else 0
    stage_bytes = (tiles.block_m + tiles.block_n) * tiles.block_k * work.itemsize
    return (work.gpu.shared_bytes - _SPARE_SHARED_BYTES - staged_bytes) // stage_bytes


def _estimate_us(work: Product, plan: Plan) -> float:
    rows, columns, terms, stages, _ = vars(plan.tiles).values()
    m, n, k, splits, cluster = work.m, work.n, work.k, plan.splits, 2 if plan.multicast else 1
    height = ceil(m, rows * cluster) * rows * cluster
    tiles = height // rows * ceil(n, columns) * splits
    waves, steps = ceil(tiles, work.gpu.sms), ceil(k, terms * splits)
    lines = steps * terms * work.itemsize / _LINE_BYTES  # of each row and column of a tile

    side = _shared_out(rows, columns)
    other = rows * columns / side
    multiply_us = (
        lines
        * side
        / 64
        * (max(2 * other, 64 + other) + R["read"] * (64 + other))
        * R["cycle"]
        * (1 + R["swap"] * is_swapped(rows))
        + steps * R["promote"] * work.promoted
    )
    ra, rb = (stride * work.itemsize % _LINE_BYTES > 0 for stride in row_strides(work))
    copy_us = lines * (rows + columns) * R["line"] + lines * min(height - m, rows) * R["beyond"]
    l2_us = (
        tiles
        * lines
        * (rows * (1 + R["l2ragged"] * ra) + columns / cluster * (1 + R["l2ragged"] * rb))
        * _LINE_BYTES
        / R["l2"]
    )
    dram_us = (m + n) * k * work.itemsize / R["dram"] * (1 + R["narrow"] * 64 / columns)
    bounds_us = (
        waves * multiply_us,
        waves * copy_us,
        waves * steps * (R["step"] + R["shared"] * 0.1 * plan.multicast),
        l2_us,
        dram_us,
    )
    loop_us: float = sum(bound ** R["p"] for bound in bounds_us) ** (1 / R["p"])
    loop_us += R["power"] * l2_us
    loop_us *= 1 + R["shallow"] * 10 ** max(3 - stages, 0) * (stages < 4)

    sums = min(rows, m) * min(columns, n)
    total_us = R["fixed"] + R["pair"] * plan.multicast + loop_us
    if splits == 1:
        return total_us + (1 + R["again"] * (waves - 1)) * 2 * sums / R["stage"]
    return total_us + waves * 4 * sums / R["part"] + R["second"] + 4 * splits * m * n / R["add"]
