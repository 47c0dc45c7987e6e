"""How the kernels that reduce each row of a matrix, softmax and RMSNorm, share out its rows."""

from dataclasses import dataclass

# In float32 this is half of an SM's registers. A longer row is read twice.
_MAX_COLUMNS = 32768


@dataclass(frozen=True)
class Tiles:
    rows: int
    columns: int
    threads: int


def choose_tiles(n: int, itemsize: int) -> Tiles:
    """A tile holds whole rows where they fit in registers, and several if they are short."""
    if n > _MAX_COLUMNS:
        return Tiles(rows=1, columns=16384, threads=1024)
    columns = 1 << (n - 1).bit_length()
    # An SM must hold two blocks for one to load while the other reduces. On long rows that takes
    # fewer threads, since each has registers of its own besides its share of the row.
    threads = max(columns // (32 if columns <= 8192 else 64), 128)
    # Every thread gets at least one 16-byte load.
    return Tiles(max(threads * 16 // itemsize // columns, 1), columns, threads)
