"""The tiles of the portable matrix products: the spaces to search, and which tiles cannot work."""

from collections.abc import Iterable
from dataclasses import dataclass

from kernsweep import GpuSpec, Kernel, Unsupported

# The pipeline's barriers, and the alignment of its buffers.
SPARE_SHARED_BYTES = 1024

# The matrix units take 16 rows and 16 terms at a time; the copy engine moves at most 256 of each.
_MIN_BLOCK, _MAX_BLOCK = 16, 256
_MAX_WARPS = 16
# Powers of two under a thread's 255 registers and a block's 65,536.
_MAX_SUMS_PER_THREAD, _MAX_SUMS = 128, 32768

SPACE: dict[str, Iterable[int]] = {
    "block_m": (16, 32, 64, 128, 256),
    "block_n": (16, 32, 64, 128, 256),
    "block_k": (32, 64, 128, 256),
    "stages": range(2, 9),
    "warps": (2, 4, 8),
}
# On Hopper, TileLang moves registers between warpgroups, which is defined only for whole ones.
TILELANG_SPACE = SPACE | {"warps": (4, 8)}


@dataclass(frozen=True)
class Tiles:
    block_m: int
    block_n: int
    block_k: int
    stages: int
    warps: int


def fits(problem: Kernel, **options: int | None) -> bool:
    """The `where` of a product's tiles. It raises Unsupported with the reason."""
    if len(given := {name: v for name, v in options.items() if v is not None}) == len(options):
        require_fit(Tiles(**given), problem.dtype.itemsize, problem.gpu)
    return True


def require_fit(tiles: Tiles, itemsize: int, gpu: GpuSpec) -> Tiles:
    """Returns the tiles, or raises Unsupported if they cannot work."""
    block_m, block_n, block_k, stages, warps = vars(tiles).values()
    require_sizes(block_m, block_n, block_k, stages, warps)
    if reason := warps_misfit(block_m, block_n, warps) or shared_misfit(tiles, itemsize, gpu):
        raise Unsupported(reason)
    return tiles


def shared_misfit(tiles: Tiles, itemsize: int, gpu: GpuSpec) -> str | None:
    """Why the stages do not fit in shared memory, if they do not."""
    needed_bytes = tiles.stages * (tiles.block_m + tiles.block_n) * tiles.block_k * itemsize
    if needed_bytes <= (room_bytes := gpu.shared_bytes - SPARE_SHARED_BYTES):
        return None
    return (
        f"{tiles.block_m}×{tiles.block_n}×{tiles.block_k} tiles with stages={tiles.stages} need "
        f"{needed_bytes >> 10} KiB of shared memory, and a block on "
        f"{gpu.architecture} has {room_bytes >> 10} KiB for them"
    )


def warps_misfit(block_m: int, block_n: int, warps: int) -> str | None:
    """Why these warps cannot share out an output tile, if they cannot."""
    sums, tile = block_m * block_n, f"a {block_m}×{block_n} tile"
    if sums < warps * 16 * 16:
        return f"{warps} warps cannot split {tile}: each needs at least 16×16 of it"
    if sums > min(32 * warps * _MAX_SUMS_PER_THREAD, _MAX_SUMS):
        return f"the sums of {tile} do not fit in the registers of {warps} warps"
    return None


def require_sizes(
    block_m: int | None,
    block_n: int | None,
    block_k: int | None,
    stages: int | None,
    warps: int | None,
) -> None:
    for name, size in (("block_m", block_m), ("block_n", block_n), ("block_k", block_k)):
        _require_power_of_two(name, size, _MIN_BLOCK, _MAX_BLOCK)
    _require_power_of_two("warps", warps, 1, _MAX_WARPS)
    if stages is not None and stages < 1:
        raise Unsupported(f"stages={stages} is less than 1")


def _require_power_of_two(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and (not least <= value <= most or value.bit_count() != 1):
        raise Unsupported(f"{name}={value} is not a power of two from {least} to {most}")
