"""What the choice of a product's tiles depends on, and what it gives."""

from dataclasses import dataclass

from kernsweep import GpuSpec, Unsupported

from ._tiles import Tiles

_MAX_SPLITS = 128
_LEAST_SPLIT_TERMS = 256
# The matrix units keep few bits of a float8 sum, so it is taken from them after this many terms.
PROMOTED_TERMS = 128


@dataclass(frozen=True)
class Product:
    m: int
    n: int
    k: int
    itemsize: int  # of the operands
    gpu: GpuSpec
    transpose_a: bool
    transpose_b: bool
    promoted: bool = False  # whether each step's sums are added up outside the matrix units

    @property
    def row_lengths(self) -> tuple[int, int]:
        """Those of the rows in which `a` and `b` lie in memory."""
        return self.m if self.transpose_a else self.k, self.k if self.transpose_b else self.n

    @property
    def is_aligned(self) -> bool:
        """Whether the rows of the operands and of the output are multiples of 16 bytes."""
        operands = all(length * self.itemsize % 16 == 0 for length in self.row_lengths)
        return operands and self.n * max(self.itemsize, 2) % 16 == 0

    @property
    def has_bulk_copies(self) -> bool:
        """Whether the copy engine can move the tiles."""
        return self.is_aligned and self.gpu.capability >= 90

    def splits_to_try(self, tiles: int, wanted: int | None) -> range:
        """The numbers of blocks that may share a tile's sum: up to as many as fill the SMs."""
        if wanted is None:
            most = min(self.gpu.sms // tiles, ceil(self.k, _LEAST_SPLIT_TERMS), _MAX_SPLITS)
            return range(1, max(most, 1) + 1)
        if not 1 <= wanted <= _MAX_SPLITS:
            raise Unsupported(f"split_k={wanted} is not from 1 to {_MAX_SPLITS}")
        return range(wanted, wanted + 1)

    def require_terms(self, block_k: int | None) -> None:
        if block_k and block_k * self.itemsize < 32:
            raise Unsupported(f"block_k={block_k}: float8 takes 32 terms at a time")
        if block_k and self.promoted and block_k > PROMOTED_TERMS:
            raise Unsupported(f"block_k={block_k}: sums are promoted every {PROMOTED_TERMS} terms")


@dataclass(frozen=True)
class Options:
    """A backend's options. Those that are None are left to the plan."""

    block_m: int | None
    block_n: int | None
    block_k: int | None
    stages: int | None
    warps: int | None
    split_k: int | None
    specialize: bool | None = False
    multicast: bool | None = None

    @property
    def tiles(self) -> Tiles | None:
        """The tiles, if the options leave nothing of them open."""
        given = {name: getattr(self, name) for name in Tiles.__dataclass_fields__}
        return None if None in given.values() else Tiles(**given)


@dataclass(frozen=True)
class Plan:
    tiles: Tiles
    splits: int  # how many blocks share the sum of one tile
    specialized: bool = False  # whether it is for the kernel in `_hopper`
    multicast: bool = False  # whether pairs of that kernel's blocks share their loads of b


def adding_block(size: int, sms: int) -> tuple[int, int]:
    """The threads of a block that adds up the splits' parts, and the sums of each thread.

    Blocks that start early gather on the idle SMs. Few large ones fit on one, so most must spread.
    """
    for each in (4, 2, 1):
        if size % each == 0 and 2 * size >= 1024 * each * sms:
            return 1024, each
    return 512, 1


def ceil(size: int, step: int) -> int:
    return -(-size // step)
