"""How the Hopper kernel lays out a product: its operands, its warpgroups and its results."""

from .._product import Product, ceil

LINE_BYTES = 128
# A warpgroup multiplies 64 rows by any multiple of 8 columns.
WARPGROUP_ROWS = 64
HEIGHTS, SWAPPED_HEIGHTS = (64, 128), (8, 16, 32, 48, 80, 96, 112, 144, 160, 192, 224)


def is_swapped(rows: int) -> bool:
    """Whether a tile of this height is computed as its transpose, with the operands swapped."""
    return rows in SWAPPED_HEIGHTS


def sums_shape(rows: int, columns: int) -> tuple[int, int]:
    """A tile as the warpgroups hold it. They share out its first side."""
    return (columns, rows) if is_swapped(rows) else (rows, columns)


def row_strides(work: Product) -> tuple[int, ...]:
    """Those of `a` and `b`, as the kernel takes them. An operand with unaligned rows is copied."""
    line = LINE_BYTES // work.itemsize
    return tuple(
        length if length * work.itemsize % 16 == 0 else ceil(length, line) * line
        for length in work.row_lengths
    )


def is_staged(work: Product, splits: int) -> bool:
    """Whether results leave through shared memory and the copy engine, or else from registers."""
    return splits == 1 and work.n % 8 == 0
