"""The order in which blocks that stay on their SMs take the output tiles.

Tiles go down the columns of a band of rows, so those in flight share operands in L2. A cluster
takes two tiles at a time, one above the other.
"""

import tilelang.language as T

from .._product import Plan

_BAND_ROWS = 2048


class Order:
    """Its methods take a kernel's variables. A lone block counts as a cluster of one."""

    def __init__(self, m: int, n: int, plan: Plan, sms: int) -> None:
        self.cluster, self._tiles = 2 if plan.multicast else 1, plan.tiles
        height = self.cluster * plan.tiles.block_m
        self._rows, self._columns = -(-m // height), -(-n // plan.tiles.block_n)
        self._band = min(_BAND_ROWS // height, self._rows)
        self._count = self._rows * self._columns * plan.splits
        self._clusters = min(self._count, sms // self.cluster)
        self.blocks = self._clusters * self.cluster

    def waves(self, block: int) -> int:
        """The number of tiles that a block takes."""
        return (self._count + self._clusters - 1 - block // self.cluster) // self._clusters

    def corner(self, block: int, wave: int) -> tuple[int, int, int]:
        """A tile's split, first row and first column."""
        index, in_band = wave * self._clusters + block // self.cluster, self._band * self._columns
        split, index = index // (self._rows * self._columns), index % (self._rows * self._columns)
        top, place = index // in_band * self._band, index % in_band
        # The last band may be lower. Constant divisors let the compiler bound the results.
        last = self._rows % self._band or self._band
        is_whole = top + self._band <= self._rows
        row = top + T.Select(is_whole, place % self._band, place % last)
        column = T.Select(is_whole, place // self._band, place // last)
        first_row = (row * self.cluster + block % self.cluster) * self._tiles.block_m
        return split, first_row, column * self._tiles.block_n
