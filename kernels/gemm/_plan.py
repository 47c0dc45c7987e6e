"""Chooses a product's tiles, and how many blocks share the sum of each, by estimating their time.

Large tiles reload the least, but few of them leave SMs idle, as does a last wave that is nearly
empty. Splitting k fills those SMs, at the price of a second launch that adds the partial sums.
"""

from dataclasses import dataclass
from itertools import product

from kernsweep import GpuSpec, Kernel, Unsupported

from ._tiles import (
    BETWEEN_WIDTHS,
    SPARE_SHARED_BYTES,
    Tiles,
    require_fit,
    require_sizes,
    warps_misfit,
)

_HEIGHTS, _WIDTHS = (128, 64, 32, 16), (256, 128, 64, 32)
_MAX_SPLITS = 128

# Hopper's rates for one SM, roughly. They only rank tiles, so other GPUs use them too.
_FLOPS_PER_US = 14e6  # with operands of one byte
_LOADED_BYTES_PER_US, _STORED_BYTES_PER_US, _DRAM_BYTES_PER_US = 115e3, 30e3, 30e3
_FILL_US, _SECOND_LAUNCH_US = 1.0, 1.5
# Tiles under 64 rows cannot use the warpgroups' instructions. Unaligned rows load by the element.
_SHORT_TILE_SLOWDOWN, _UNALIGNED_SLOWDOWN = 2.5, 4

# A stage is large enough to pay for its barriers, and a pipeline hides the latency of DRAM.
_STAGE_BYTES, _PIPELINE_BYTES = 32 << 10, 200 << 10


@dataclass(frozen=True)
class Product:
    """What the choice depends on."""

    m: int
    n: int
    k: int
    itemsize: int  # of the operands
    aligned: bool  # whether all rows start at multiples of 16 bytes
    gpu: GpuSpec
    tilelang: bool  # or else Triton
    min_block_m: int = 16
    max_block_k: int = 256
    max_sums: int = 128 * 256

    @property
    def has_bulk_copies(self) -> bool:
        """Whether the copy engine can move the tiles."""
        return self.aligned and self.gpu.capability >= 90

    @property
    def is_direct(self) -> bool:
        """Whether tiles go to the matrix units as they lie in memory, and hold no registers."""
        return self.aligned and self.itemsize <= 2


@dataclass(frozen=True)
class Plan:
    tiles: Tiles
    splits: int  # how many blocks share the sum of one tile


def choose_plan(
    work: Product,
    block_m: int | None,
    block_n: int | None,
    block_k: int | None,
    stages: int | None,
    warps: int | None,
    splits: int | None,
) -> Plan:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    require_sizes(block_m, block_n, block_k, stages, warps, any_width=work.tilelang)
    if splits is not None and not 1 <= splits <= _MAX_SPLITS:
        raise Unsupported(f"split_k={splits} is not from 1 to {_MAX_SPLITS}")

    plans = []
    for rows, columns in _output_tiles(work, block_m, block_n, warps):
        count = _ceil(work.m, rows) * _ceil(work.n, columns)
        most_splits = min(max(work.gpu.sms // count, 1), _ceil(work.k, 256), _MAX_SPLITS)
        for parts in [splits] if splits else range(1, most_splits + 1):
            terms, depth = _pipeline(work, rows, columns, parts, block_k, stages)
            tiles = Tiles(rows, columns, terms, depth, warps or _warps(rows, columns))
            plans.append(Plan(tiles, parts))
    best = min(plans, key=lambda plan: _estimate_us(work, plan))
    require_fit(best.tiles, work.itemsize, work.gpu, any_width=work.tilelang)
    return best


def can_overlap(problem: Kernel) -> bool:
    """Whether a launch can start before the one ahead of it ends. The interpreter's cannot."""
    return problem.gpu.capability >= 90 and problem.device.type != "cpu"


def _estimate_us(work: Product, plan: Plan) -> float:
    rows, columns, block_k = plan.tiles.block_m, plan.tiles.block_n, plan.tiles.block_k
    m, n, k, itemsize, sms = work.m, work.n, work.k, work.itemsize, work.gpu.sms
    waves = _ceil(_ceil(m, rows) * _ceil(n, columns) * plan.splits, sms)
    terms = _ceil(k, block_k * plan.splits) * block_k

    multiply_us = 2 * rows * columns * terms * itemsize / _FLOPS_PER_US
    multiply_us *= 1 if rows >= 64 else _SHORT_TILE_SLOWDOWN
    load_us = (rows + columns) * terms * itemsize / _LOADED_BYTES_PER_US
    load_us *= 1 if work.aligned else _UNALIGNED_SLOWDOWN
    dram_us = (m + n) * k * itemsize / (sms * _DRAM_BYTES_PER_US)
    # The three overlap, though not perfectly: the time is a little over the longest of them.
    loop_us: float = ((waves * multiply_us) ** 3 + (waves * load_us) ** 3 + dram_us**3) ** (1 / 3)

    stored_bytes = min(rows, m) * min(columns, n) * (2 if plan.splits == 1 else 4)
    fills = _ceil(waves, _blocks_per_sm(work, rows, columns))
    first_us = fills * _FILL_US + loop_us + waves * stored_bytes / _STORED_BYTES_PER_US
    if plan.splits == 1:
        return first_us
    return first_us + _SECOND_LAUNCH_US + 4 * plan.splits * m * n / (sms * _LOADED_BYTES_PER_US)


def _output_tiles(
    work: Product, block_m: int | None, block_n: int | None, warps: int | None
) -> list[tuple[int, int]]:
    """The candidates. If the options rule out all, they stay, for `require_fit` to say why."""
    any_width = work.tilelang and work.is_direct and work.gpu.capability == 90
    widths = (*_WIDTHS, *BETWEEN_WIDTHS) if any_width else _WIDTHS
    heights = [block_m] if block_m else [rows for rows in _HEIGHTS if rows >= work.min_block_m]
    tiles = list(product(heights, [block_n] if block_n else widths))
    most_sums = work.max_sums if work.aligned else min(work.max_sums, 128 * 128)

    def suits(rows: int, columns: int) -> bool:
        own_warps = warps or max(_warps(rows, columns), 4 if work.tilelang else 1)
        return rows * columns <= most_sums and not warps_misfit(rows, columns, own_warps)

    return [tile for tile in tiles if suits(*tile)] or [min(tiles)]


def _warps(rows: int, columns: int) -> int:
    """Two warpgroups, where the tile has room for them, fill each other's waits."""
    if rows * columns >= 128 * 128 or (rows >= 128 and columns >= 64):
        return 8
    return 4 if columns in BETWEEN_WIDTHS else min(rows * columns // (16 * 16), 4)


def _blocks_per_sm(work: Product, rows: int, columns: int) -> int:
    """Two small tiles can share an SM, so that one loads while the other stores."""
    if work.tilelang and work.has_bulk_copies:
        return 1  # Its blocks then claim all the registers, whatever the tile.
    return 2 if rows + columns <= 192 else 1


def _pipeline(
    work: Product, rows: int, columns: int, splits: int, block_k: int | None, stages: int | None
) -> tuple[int, int]:
    """`block_k` and `stages`: small tiles get more of both, to keep as many bytes in flight."""
    room_bytes = min(work.gpu.shared_bytes - SPARE_SHARED_BYTES, _PIPELINE_BYTES)
    blocks = _ceil(work.m, rows) * _ceil(work.n, columns) * splits
    if blocks > work.gpu.sms:
        room_bytes //= _blocks_per_sm(work, rows, columns)
    term_bytes, terms = (rows + columns) * work.itemsize, _ceil(work.k, splits)
    if not block_k:
        block_k = 128 // work.itemsize if work.aligned else 32
        most = min(_STAGE_BYTES, room_bytes // (stages or 4)) // term_bytes
        while work.is_direct and 2 * block_k <= min(most, work.max_block_k, terms // 4):
            block_k *= 2
    most_stages = min(12 if work.is_direct else 4, _ceil(terms, block_k) + 1)
    return block_k, stages or min(max(room_bytes // (block_k * term_bytes), 1), most_stages)


def _ceil(size: int, step: int) -> int:
    return -(-size // step)
