"""The time that the Hopper kernel takes with a plan, closely enough to rank plans.

The constants are fitted to about 350 timings of 58 problems on an H200, with a cold cache. The
estimates' standard error on those is 7%.
"""

from .._product import Plan, Product, ceil
from ._layout import LINE_BYTES, WARPGROUP_ROWS, is_swapped, row_strides, sums_shape

# Most costs are for a line: 128 bytes along k, of one row of `a` or one column of `b`.
_MULTIPLY_US, _READ_SHARED_US = 7.2e-4, 3.5e-4  # for each column of a warpgroup; for each line
_COPY_US, _BEYOND_EDGE_US = 1.1e-3, 1.4e-3  # The copy engine is slower on rows that do not exist.
_L2_US, _STRADDLING_SLOWDOWN = 6e-6, 2.75  # over all SMs; where rows do not start on a line
_STEP_US, _MULTICAST_STEP_US, _PROMOTION_US = 0.1, 0.18, 0.09
_DRAM_BYTES_PER_US, _NARROW_COLUMNS = 4.75e6, 4  # DRAM is slower on narrow strips of b.
_L2_POWER_SHARE = 0.13  # Even where L2 keeps up, its traffic costs power, and so clock speed.
_SHALLOW_SLOWDOWN = {2: 1.9, 3: 1.09}  # by stages
_SWAPPED_SLOWDOWN = 1.03
_LAUNCH_US, _CLUSTER_LAUNCH_US, _SECOND_LAUNCH_US = 1.75, 2.2, 0.85
_STORE_US, _STORE_PART_US, _ADD_PART_US = 4.5e-5, 2.9e-5, 2e-6  # for each sum


def estimate_us(work: Product, plan: Plan) -> float:
    rows, columns, splits = plan.tiles.block_m, plan.tiles.block_n, plan.splits
    waves = ceil(count_tiles(work, rows, columns, plan.multicast) * splits, work.gpu.sms)
    time_us = (_CLUSTER_LAUNCH_US if plan.multicast else _LAUNCH_US) + _loop_us(work, plan, waves)
    sums = waves * min(rows, work.m) * min(columns, work.n)
    if splits == 1:
        return time_us + sums * _STORE_US
    adding_us = _SECOND_LAUNCH_US + splits * work.m * work.n * _ADD_PART_US
    return time_us + sums * _STORE_PART_US + adding_us


def count_tiles(work: Product, rows: int, columns: int, multicast: bool) -> int:
    return _covered_rows(work, rows, multicast) // rows * ceil(work.n, columns)


def _covered_rows(work: Product, rows: int, multicast: bool) -> int:
    height = 2 * rows if multicast else rows
    return ceil(work.m, height) * height


def _loop_us(work: Product, plan: Plan, waves: int) -> float:
    rows, columns, terms, stages, _ = vars(plan.tiles).values()
    steps = ceil(work.k, terms * plan.splits)
    lines = steps * terms * work.itemsize / LINE_BYTES  # of each row and column of a tile

    shared_out, whole = sums_shape(rows, columns)
    each_us = max(whole, WARPGROUP_ROWS) * _MULTIPLY_US + (WARPGROUP_ROWS + whole) * _READ_SHARED_US
    multiply_us = lines * shared_out / WARPGROUP_ROWS * each_us
    if is_swapped(rows):
        multiply_us *= _SWAPPED_SLOWDOWN
    if work.promoted:
        multiply_us += steps * _PROMOTION_US
    beyond = min(_covered_rows(work, rows, plan.multicast) - work.m, rows)
    copy_us = lines * ((rows + columns) * _COPY_US + beyond * _BEYOND_EDGE_US)
    barriers_us = steps * (_MULTICAST_STEP_US if plan.multicast else _STEP_US)

    of_a, of_b = (
        _STRADDLING_SLOWDOWN if stride * work.itemsize % LINE_BYTES else 1
        for stride in row_strides(work)
    )
    tiles = count_tiles(work, rows, columns, plan.multicast) * plan.splits
    loaded = rows * of_a + columns * of_b / (2 if plan.multicast else 1)
    l2_us = tiles * lines * loaded * _L2_US
    dram_bytes = (work.m + work.n) * work.k * work.itemsize * (1 + _NARROW_COLUMNS / columns)

    bounds_us = [waves * time_us for time_us in (multiply_us, copy_us, barriers_us)]
    bounds_us += [l2_us, dram_bytes / _DRAM_BYTES_PER_US]
    # These overlap, though not perfectly: the time is a little over the longest of them.
    longest_us: float = sum(time_us**10 for time_us in bounds_us) ** 0.1
    return (longest_us + _L2_POWER_SHARE * l2_us) * _SHALLOW_SLOWDOWN.get(stages, 1)
