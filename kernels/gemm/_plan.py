"""Chooses the portable kernels' tiles, and how many blocks share each sum, by estimating the time.

Large tiles reload the least, but few of them leave SMs idle, as does a last wave that is nearly
empty. Splitting k fills those SMs, at the price of a second launch that adds the partial sums.
"""

from itertools import product

from kernsweep import Unsupported

from ._product import PROMOTED_TERMS, Options, Plan, Product, ceil
from ._tiles import (
    SPARE_SHARED_BYTES,
    Tiles,
    require_fit,
    require_sizes,
    shared_misfit,
    warps_misfit,
)

_HEIGHTS, _WIDTHS = (128, 64, 32, 16), (256, 128, 64)
# Each promoted sum takes two of a thread's 255 registers.
_MAX_PROMOTED_SUMS_PER_THREAD = 64

# The rates of one SM of an H200, roughly. They only rank tiles, so other GPUs use them too.
_FLOPS_PER_US = 14e6  # with operands of one byte
_LOADED_BYTES_PER_US, _STORED_BYTES_PER_US, _DRAM_BYTES_PER_US = 115e3, 30e3, 30e3
_FILL_US, _SECOND_LAUNCH_US = 1.0, 1.5
# Tiles under 64 rows cannot use the warpgroups' instructions. Unaligned rows load by the element.
_SHORT_TILE_SLOWDOWN, _UNALIGNED_SLOWDOWN = 2.5, 4

# A stage is large enough to pay for its barriers, and a pipeline hides the latency of DRAM.
_STAGE_BYTES, _PIPELINE_BYTES = 32 << 10, 200 << 10


def choose_plan(work: Product, options: Options, *, tilelang: bool) -> Plan:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    require_sizes(options.block_m, options.block_n, options.block_k, options.stages, options.warps)
    work.require_terms(options.block_k)
    plans = []
    for rows, columns in _output_tiles(work, options, least_warps=4 if tilelang else 1):
        count = ceil(work.m, rows) * ceil(work.n, columns)
        # Two small tiles can share an SM, so that one loads while the other stores. With the copy
        # engine, TileLang's blocks claim all the registers, whatever the tile.
        per_sm = 2 if rows + columns <= 192 and not (tilelang and work.has_bulk_copies) else 1
        for splits in work.splits_to_try(count, options.split_k):
            resident = per_sm if count * splits > work.gpu.sms else 1
            terms, stages = _pipeline(work, options, rows + columns, splits, resident)
            tiles = Tiles(rows, columns, terms, stages, options.warps or _warps(rows, columns))
            plans.append((_estimate_us(work, tiles, splits, per_sm), Plan(tiles, splits)))
    ranked = [plan for _, plan in sorted(plans, key=lambda timed: timed[0])]
    best = next(
        (plan for plan in ranked if not shared_misfit(plan.tiles, work.itemsize, work.gpu)),
        ranked[0],
    )
    tiles = require_fit(best.tiles, work.itemsize, work.gpu)
    if not _has_registers(work, tiles.block_m * tiles.block_n, tiles.warps):
        raise Unsupported(
            f"the promoted sums of a {tiles.block_m}×{tiles.block_n} tile do not fit in the "
            f"registers of {tiles.warps} warps"
        )
    return best


def _estimate_us(work: Product, tiles: Tiles, splits: int, per_sm: int) -> float:
    rows, columns = tiles.block_m, tiles.block_n
    m, n, k, itemsize, sms = work.m, work.n, work.k, work.itemsize, work.gpu.sms
    waves = ceil(ceil(m, rows) * ceil(n, columns) * splits, sms)
    terms = ceil(k, tiles.block_k * splits) * tiles.block_k

    multiply_us = 2 * rows * columns * terms * itemsize / _FLOPS_PER_US
    multiply_us *= 1 if rows >= 64 else _SHORT_TILE_SLOWDOWN
    load_us = (rows + columns) * terms * itemsize / _LOADED_BYTES_PER_US
    load_us *= 1 if work.is_aligned else _UNALIGNED_SLOWDOWN
    dram_us = (m + n) * k * itemsize / (sms * _DRAM_BYTES_PER_US)
    # The three overlap, though not perfectly: the time is a little over the longest of them.
    loop_us: float = ((waves * multiply_us) ** 3 + (waves * load_us) ** 3 + dram_us**3) ** (1 / 3)

    stored_bytes = min(rows, m) * min(columns, n) * (2 if splits == 1 else 4)
    first_us = ceil(waves, per_sm) * _FILL_US + loop_us
    first_us += waves * stored_bytes / _STORED_BYTES_PER_US
    if splits == 1:
        return first_us
    return first_us + _SECOND_LAUNCH_US + 4 * splits * m * n / (sms * _LOADED_BYTES_PER_US)


def _output_tiles(work: Product, options: Options, least_warps: int) -> list[tuple[int, int]]:
    """The candidates. If the options rule out all, one stays, for `require_fit` to say why."""
    # Only a warpgroup's instructions multiply float8 at full speed, and they take 64 rows.
    heights = [rows for rows in _HEIGHTS if rows >= 64 or work.itemsize > 1]
    tiles = list(
        product(
            [options.block_m] if options.block_m else heights,
            [options.block_n] if options.block_n else _WIDTHS if work.n > 32 else (*_WIDTHS, 32),
        )
    )

    def suits(rows: int, columns: int) -> bool:
        warps = options.warps or max(_warps(rows, columns), least_warps)
        fits = _has_registers(work, rows * columns, warps) and not warps_misfit(
            rows, columns, warps
        )
        # Each load of an unaligned element holds a register.
        return fits and (work.is_aligned or rows * columns <= 128 * 128)

    return [tile for tile in tiles if suits(*tile)] or [min(tiles)]


def _has_registers(work: Product, sums: int, warps: int) -> bool:
    return not work.promoted or sums <= 32 * warps * _MAX_PROMOTED_SUMS_PER_THREAD


def _warps(rows: int, columns: int) -> int:
    """Two warpgroups, where the tile has room for them, fill each other's waits."""
    if rows * columns >= 128 * 128 or (rows >= 128 and columns >= 64):
        return 8
    return min(rows * columns // (16 * 16), 4)


def _pipeline(
    work: Product, options: Options, sides: int, splits: int, resident: int
) -> tuple[int, int]:
    """`block_k` and `stages`: small tiles get more of both, to keep as many bytes in flight."""
    room_bytes = min(work.gpu.shared_bytes - SPARE_SHARED_BYTES, _PIPELINE_BYTES) // resident
    term_bytes, terms = sides * work.itemsize, ceil(work.k, splits)
    # Such tiles go to the matrix units as they lie in memory, and hold no registers.
    is_direct = work.is_aligned and work.itemsize <= 2
    if not (block_k := options.block_k):
        block_k = 128 // work.itemsize if work.is_aligned else 32
        most = min(_STAGE_BYTES, room_bytes // (options.stages or 4)) // term_bytes
        most = min(most, PROMOTED_TERMS if work.promoted else 256, terms // 4)
        while is_direct and 2 * block_k <= most:
            block_k *= 2
    most_stages = min(12 if is_direct else 4, ceil(terms, block_k) + 1)
    return block_k, options.stages or min(max(room_bytes // (block_k * term_bytes), 1), most_stages)
