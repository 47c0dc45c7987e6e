"""How the kernels that reduce each row of a matrix, softmax and RMSNorm, share out its rows."""

from dataclasses import dataclass
from typing import Any

# In float32 this is half of an SM's registers. A longer row is read twice, or shared.
_MAX_COLUMNS = 32768
_MAX_VALUES_PER_THREAD = 64
# A smaller part of a row is not worth the meeting of its blocks.
_LEAST_PART = 4096
# An SM holds three blocks with such a part, so that some load while others wait for their cluster.
_USUAL_PART = 16384
# RMSNorm keeps as much of its weight in shared memory.
_MAX_PART_BYTES = 64 << 10

SPACE = {
    "rows": [1, 2, 4, 8, 16, 32],
    "columns": [1 << bits for bits in range(7, 16)],
    "threads": [32, 64, 128, 256, 512, 1024],
    "splits": [1, 2, 4, 8, 16, 32, 64],
}


@dataclass(frozen=True)
class Tiles:
    rows: int
    columns: int
    threads: int
    splits: int = 1  # the blocks that share a row

    def span(self, n: int) -> int:
        """The columns that one block answers for, in whole cache lines."""
        return -(-n // (128 * self.splits)) * 128

    def hold_rows(self, n: int) -> bool:
        return self.splits == 1 and n <= self.columns

    @property
    def launches(self) -> list[dict[str, bool]]:
        """What each launch does with rows that are read twice. Their blocks meet in between."""
        if self.splits == 1:
            return [{"REDUCES": True, "WRITES": True}]
        return [{"REDUCES": True, "WRITES": False}, {"REDUCES": False, "WRITES": True}]


def power_of_two(least: int) -> int:
    return 1 << (max(least, 1) - 1).bit_length()


def choose_tiles(
    problem: Any,
    rows: int | None,
    columns: int | None,
    threads: int | None,
    splits: int | None,
    operands: int = 1,
) -> Tiles:
    """By default a tile holds whole rows where they fit in registers, and several short ones.

    Longer rows are read twice, by several blocks each if they are too few to fill the GPU.
    `operands` counts the matrices that a tile holds at once.
    """
    m, n, sms = problem.m, problem.n, problem.gpu.sms
    is_aligned = n * problem.dtype.itemsize % 16 == 0
    is_long = n > (_MAX_COLUMNS if is_aligned and operands == 1 else _MAX_COLUMNS // 2 // operands)
    if not splits and is_long and m < 2 * sms:
        splits = power_of_two(min(-(-8 * sms // m), n // _LEAST_PART))
    if splits and splits > 1:
        columns = columns or min(max(power_of_two(-(-n // splits)), 128), 8192 // operands)
        return Tiles(rows or 1, columns, threads or min(max(columns // 16, 32), 256), splits)
    if is_long:
        # Each load of an unaligned element holds a register, and so does its address.
        wide, many = (
            (min(power_of_two(n) // 2, 16384), 1024) if is_aligned else (2048, 256 * operands**2)
        )
        return Tiles(rows or 1, columns or wide, threads or many)
    columns = columns or power_of_two(n)
    # An SM must hold two blocks for one to load while the other reduces. On long rows that takes
    # fewer threads, since each has registers of its own besides its share of the row.
    values = columns * operands
    threads = threads or min(max(values // (32 if values <= 8192 else 64), 128), 1024)
    # Every thread gets at least one 16-byte load.
    rows = rows or max(threads * 16 // problem.dtype.itemsize // columns, 1)
    return Tiles(rows, columns, threads)


def choose_cluster_tiles(
    problem: Any, rows: int | None, columns: int | None, threads: int | None, splits: int | None
) -> Tiles:
    """The same where only a cluster can share a row, which then lies whole in its registers."""
    m, n, sms = problem.m, problem.n, problem.gpu.sms
    if not splits and not columns and (rows or 1) == 1 and n > 2 * _LEAST_PART:
        to_hold = power_of_two(-(-n // _USUAL_PART))
        to_fill = power_of_two(min(sms // m, n // _LEAST_PART) + 1) // 2
        # A cluster of 16 takes a whole GPC, and a GPU may have few that are large enough.
        splits = min(max(to_hold, min(to_fill, 16 if m <= 4 else 8)), _largest_cluster(problem))
        if n > splits * _largest_part(problem, threads or 1024):
            splits = 1
    if not splits or splits == 1:
        return choose_tiles(problem, rows, columns, threads, 1)
    part = power_of_two(-(-n // splits))
    # With a block or two to an SM, more threads shorten the wait. With many, they cost registers.
    each = 32 if m * splits <= 2 * sms else 64
    threads = threads or min(max(part // each, 128), 512)
    return Tiles(rows or 1, columns or part, threads, splits)


def _largest_part(problem: Any, threads: int) -> int:
    return min(_MAX_PART_BYTES // problem.dtype.itemsize, threads * _MAX_VALUES_PER_THREAD)


def _largest_cluster(problem: Any) -> int:
    """Clusters came with Hopper. Only the data centre's GPUs go beyond the portable size of 8."""
    capability = problem.gpu.capability
    return 1 if capability < 90 else 16 if capability < 110 else 8


def fits(problem: Any, **options: Any) -> bool:
    """The `where` of the Triton kernels: a tile fills its threads, and is no wider than need be."""
    return are_powers_of_two(options) and _is_sound(problem, choose_tiles(problem, **options))


def fits_cluster(problem: Any, **options: int | None) -> bool:
    """The `where` of the TileLang kernels: also, a cluster can be launched and holds one row."""
    if not are_powers_of_two(options):
        return False
    tiles = choose_cluster_tiles(problem, **options)
    room = _largest_part(problem, tiles.threads)
    holds_row = tiles.rows == 1 and problem.n / tiles.splits <= tiles.columns <= room
    can_share = tiles.splits == 1 or (holds_row and tiles.splits <= _largest_cluster(problem))
    return can_share and _is_sound(problem, tiles)


def are_powers_of_two(options: dict[str, int | None]) -> bool:
    return all(size is None or (size > 0 and size.bit_count() == 1) for size in options.values())


def _is_sound(problem: Any, tiles: Tiles) -> bool:
    each = tiles.rows * tiles.columns / tiles.threads
    is_narrow = tiles.columns < 2 * max(-(-problem.n // tiles.splits), 128)
    is_busy = tiles.splits == 1 or 128 * tiles.splits <= problem.n
    has_room = 32 <= tiles.threads <= 1024 and 1 <= each <= _MAX_VALUES_PER_THREAD
    return is_narrow and is_busy and has_room
