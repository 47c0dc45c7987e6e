"""Chooses the Hopper kernel's tiles, splits and clusters, by estimating the time of each choice."""

from collections.abc import Iterator
from itertools import product

from kernsweep import Unsupported

from .._product import Options, Plan, Product, ceil
from .._tiles import Tiles

_HEIGHTS, _OTHER_HEIGHTS = (64, 128, 256), (8, 16, 24, 32, 48, 80, 96, 112, 144, 160, 192, 224)
_WIDTHS = (64, 128, 192, 256)
_MAX_SUMS_PER_THREAD = 160
_MAX_STAGES, _LEAST_DEFAULT_STAGES = 16, 3
_SPARE_SHARED_BYTES = 3 << 10  # barriers, scales and alignment
_LINE_BYTES = 128

R = dict(
    cycle=1 / 1800,
    line=1e-3,
    ragged=0.9,
    beyond=2e-3,
    l2=12e6,
    dram=4.2e6,
    fixed=2.0,
    stage=30e3,
    part=30e3,
    second=1.5,
    add=10e6,
    pair=0.4,
    p=4.0,
    swap=1.0,
    shared=0.5,
    shallow=0.05,
    promote=0.1,
)


def choose_hopper_plan(work: Product, options: Options) -> Plan:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    if work.gpu.architecture != "sm90":
        raise Unsupported(f"specialized warps need sm90, not {work.gpu.architecture}")
    if work.itemsize > 2 or not work.is_aligned:
        raise Unsupported("specialized warps take no float32, and only rows of whole 16 bytes")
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


def _candidates(work: Product, options: Options) -> Iterator[Plan]:
    heights = _HEIGHTS if work.transpose_a else (*_HEIGHTS, *_OTHER_HEIGHTS)
    terms = options.block_k or _LINE_BYTES // work.itemsize
    for rows, columns in product(heights, _WIDTHS):
        warps = options.warps or (4 if _shared_out(rows, columns) == 64 else 8)
        is_wanted = options.block_m in (None, rows) and options.block_n in (None, columns)
        if not (is_wanted and _has_warps_for(work, rows, columns, warps)):
            continue
        for multicast in (False, True) if options.multicast is None else (options.multicast,):
            cluster = 2 if multicast else 1
            count = ceil(work.m, rows * cluster) * cluster * ceil(work.n, columns)
            for splits in work.splits_to_try(count, options.split_k):
                stages = options.stages
                if stages is None:
                    most = _most_stages(work, Tiles(rows, columns, terms, 1, warps), splits)
                    stages = min(most, _MAX_STAGES)
                    if stages < 2 and not (options.block_m and options.block_n):
                        continue
                yield Plan(Tiles(rows, columns, terms, stages, warps), splits, True, multicast)


def is_swapped(rows: int) -> bool:
    """Whether a tile of this height is computed as its transpose."""
    return rows not in _HEIGHTS


def _shared_out(rows: int, columns: int) -> int:
    """The side of a tile that the warpgroups share out, 64 at a time."""
    return columns if is_swapped(rows) else rows


def _has_warps_for(work: Product, rows: int, columns: int, warps: int) -> bool:
    if warps not in (4, 8) or _shared_out(rows, columns) % (16 * warps):
        return False
    most = _MAX_SUMS_PER_THREAD
    if work.promoted:  # See `width` in the kernel.
        most = 96 if is_swapped(rows) else 128
    return rows * columns <= 32 * warps * most


def _most_stages(work: Product, tiles: Tiles, splits: int) -> int:
    staged_bytes = 2 * tiles.block_m * tiles.block_n if splits == 1 else 0
    stage_bytes = (tiles.block_m + tiles.block_n) * tiles.block_k * work.itemsize
    return (work.gpu.shared_bytes - _SPARE_SHARED_BYTES - staged_bytes) // stage_bytes


def _estimate_us(work: Product, plan: Plan) -> float:
    rows, columns, splits = plan.tiles.block_m, plan.tiles.block_n, plan.splits
    m, n, k, cluster = work.m, work.n, work.k, 2 if plan.multicast else 1
    height = ceil(m, rows * cluster) * rows * cluster
    tiles = height // rows * ceil(n, columns) * splits
    waves = ceil(tiles, work.gpu.sms)
    # A step takes a cache line of each row and column.
    steps = ceil(k, plan.tiles.block_k * splits) * plan.tiles.block_k * work.itemsize / _LINE_BYTES

    side = _shared_out(rows, columns)
    other = rows * columns / side
    multiply_us = (
        side / 64 * max(2 * other, 64 + other) * R["cycle"] * (1 + R["promote"] * work.promoted)
    )
    a_lines, b_lines = (
        size * (1 + R["ragged"] * (length % _LINE_BYTES > 0))
        for size, length in zip((rows, columns), work.row_bytes, strict=False)
    )
    copy_us = (
        a_lines
        + b_lines * (1 - R["shared"] * plan.multicast * (work.row_bytes[1] % _LINE_BYTES > 0))
    ) * R["line"] + min(height - m, rows) * R["beyond"]
    l2_us = tiles * steps * (a_lines + b_lines / cluster) * _LINE_BYTES / R["l2"]
    dram_us = (m + n) * k * work.itemsize / R["dram"]
    bounds_us = (waves * steps * multiply_us, waves * steps * copy_us, l2_us, dram_us)
    # These overlap, though not perfectly: the time is a little over the longest of them.
    loop_us: float = sum(bound ** R["p"] for bound in bounds_us) ** (1 / R["p"])
    loop_us *= 1 + R["shallow"] * (plan.tiles.stages < 4)

    sums = min(rows, m) * min(columns, n) * (R["swap"] if is_swapped(rows) else 1)
    total_us = R["fixed"] + R["pair"] * plan.multicast + loop_us
    if splits == 1:
        return total_us + (1 + R.get("again", 0.3) * (waves - 1)) * 2 * sums / R["stage"]
    return total_us + waves * 4 * sums / R["part"] + R["second"] + 4 * splits * m * n / R["add"]
