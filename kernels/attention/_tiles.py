"""How the portable attention kernels size their tiles."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch

from kernsweep import Unsupported

from .problem import Attention

# A longer row of q, k or v would leave no room for tiles in shared memory.
_MAX_HEAD_BYTES = 512
# Three quarters of a thread's 255 registers, and of a block's 65,536.
_MAX_SUMS_PER_THREAD, _MAX_SUMS = 192, 49152

SPACE: dict[str, Iterable[int]] = {
    "queries": (32, 64, 128, 256),
    "keys": (16, 32, 64, 128, 256),
    "stages": range(1, 5),
    "warps": (2, 4, 8, 16),
}
# On Hopper, TileLang moves registers between warpgroups, which is defined only for whole ones.
TILELANG_SPACE = SPACE | {
    "queries": (32, 64, 128, 192, 256),
    "keys": (16, 32, 64, 96, 128, 192, 256),
    "warps": (4, 8, 12, 16),
    "specialize": (True, False),
    "turns": (True, False),
}


@dataclass(frozen=True)
class Tiles:
    queries: int
    keys: int
    width: int  # head_dim, padded
    stages: int
    warps: int


def fits(problem: Attention, **options: int | None) -> bool:
    """The Triton kernel's `where`. With options left out, the builder decides."""
    if len(given := _given(options)) == len(options):
        _require_fit(Tiles(width=padded_width(problem), **given), problem)
    return True


def choose_tiles(problem: Attention, **options: int | None) -> Tiles:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    tiles, given = _default_tiles(problem), _given(options)
    return _require_fit(replace(tiles, **given), problem) if given else tiles


def require_one_layout(tiles: Tiles) -> Tiles:
    """Under TileLang, several warpgroups lay out the two products alike only with 64 rows each."""
    if tiles.warps > 4 and tiles.queries != 16 * tiles.warps:
        raise Unsupported(f"under TileLang, {tiles.warps} warps take {16 * tiles.warps} queries")
    return tiles


def _require_fit(tiles: Tiles, problem: Attention) -> Tiles:
    for name, least in (("queries", 16), ("keys", 16), ("warps", 1)):
        if (size := getattr(tiles, name)) < least or size.bit_count() != 1:
            raise Unsupported(f"{name}={size} is not a power of two from {least} up")
    if tiles.stages < 1:
        raise Unsupported(f"stages={tiles.stages} is less than 1")
    tile = f"{tiles.queries} queries by {tiles.keys} keys"
    if tiles.queries < 16 * tiles.warps:
        raise Unsupported(f"{tiles.warps} warps cannot split {tile}: each needs 16 queries")
    sums = tiles.queries * (tiles.keys + tiles.width)
    if sums > min(32 * tiles.warps * _MAX_SUMS_PER_THREAD, _MAX_SUMS):
        raise Unsupported(f"the sums of {tile} do not fit in the registers of {tiles.warps} warps")
    rows = tiles.queries + 2 * tiles.stages * tiles.keys
    if rows * tiles.width * problem.dtype.itemsize > problem.gpu.shared_bytes:
        raise Unsupported(f"{tile} with stages={tiles.stages} do not fit in shared memory")
    return tiles


def _given(options: dict[str, int | None]) -> dict[str, int]:
    return {name: value for name, value in options.items() if value is not None}


def padded_width(problem: Attention) -> int:
    return max(1 << (problem.head_dim - 1).bit_length(), 16)


def _default_tiles(problem: Attention) -> Tiles:
    """Large tiles fill Hopper's shared memory; the rest fit the 99 KiB of any GPU from sm80."""
    width = padded_width(problem)
    head_bytes = width * problem.dtype.itemsize
    if head_bytes > _MAX_HEAD_BYTES:
        most = _MAX_HEAD_BYTES // problem.dtype.itemsize
        raise Unsupported(f"head_dim={problem.head_dim} is over the {most} that fit in a tile")
    if head_bytes == _MAX_HEAD_BYTES or problem.dtype is torch.float32:
        return Tiles(queries=64, keys=32, width=width, stages=1, warps=4)
    if problem.gpu.architecture == "sm90":
        return Tiles(queries=128, keys=128, width=width, stages=3, warps=8)
    return Tiles(queries=64, keys=64, width=width, stages=2, warps=4)
