"""The tiles of a matrix product: the spaces to search, and which tiles cannot work."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernsweep import GpuSpec, Kernel, Unsupported

# The pipeline's barriers, and the alignment of its buffers.
SPARE_SHARED_BYTES = 1024

# The matrix units take 16 rows and 16 terms at a time; the copy engine moves at most 256 of each.
_MIN_BLOCK, _MAX_BLOCK = 16, 256
_MAX_WARPS = 16
# Powers of two under a thread's 255 registers and a block's 65,536.
_MAX_SUMS_PER_THREAD, _MAX_SUMS = 128, 32768

# Triton's tiles are powers of two. TileLang's may have these widths too, which can fill a wave.
BETWEEN_WIDTHS = (96, 192)

SPACE: dict[str, Iterable[int]] = {
    "block_m": (16, 32, 64, 128, 256),
    "block_n": (16, 32, 64, 128, 256),
    "block_k": (32, 64, 128, 256),
    "stages": range(2, 9),
    "warps": (2, 4, 8),
}
# On Hopper, TileLang moves registers between warpgroups, which is defined only for whole ones.
TILELANG_SPACE = SPACE | {"warps": (4, 8)}
ANY_WIDTH_SPACE = TILELANG_SPACE | {"block_n": sorted((*SPACE["block_n"], *BETWEEN_WIDTHS))}


@dataclass(frozen=True)
class Tiles:
    block_m: int
    block_n: int
    block_k: int
    stages: int
    warps: int


def fits(problem: Kernel, **options: int | None) -> bool:
    """The `where` of a product's tiles. It raises Unsupported with the reason."""
    if tiles := tiles_in(options):
        require_fit(tiles, problem.dtype.itemsize, problem.gpu)
    return True


def fits_any_width(problem: Kernel, **options: int | None) -> bool:
    if tiles := tiles_in(options):
        require_fit(tiles, problem.dtype.itemsize, problem.gpu, any_width=True)
    return True


def tiles_in(options: Mapping[str, int | None]) -> Tiles | None:
    """The tiles that a backend's options give, or None if they leave any choice open."""
    given = {name: value for name in SPACE if (value := options[name]) is not None}
    return Tiles(**given) if len(given) == len(SPACE) else None


def require_fit(tiles: Tiles, itemsize: int, gpu: GpuSpec, *, any_width: bool = False) -> Tiles:
    """Returns the tiles, or raises Unsupported if they cannot work."""
    block_m, block_n, block_k, stages, warps = vars(tiles).values()
    require_sizes(block_m, block_n, block_k, stages, warps, any_width=any_width)
    if reason := warps_misfit(block_m, block_n, warps):
        raise Unsupported(reason)
    needed_bytes = stages * (block_m + block_n) * block_k * itemsize
    if needed_bytes > (room_bytes := gpu.shared_bytes - SPARE_SHARED_BYTES):
        raise Unsupported(
            f"{block_m}×{block_n}×{block_k} tiles with stages={stages} need "
            f"{needed_bytes >> 10} KiB of shared memory, and a block on "
            f"{gpu.architecture} has {room_bytes >> 10} KiB for them"
        )
    return tiles


def warps_misfit(block_m: int, block_n: int, warps: int) -> str | None:
    """Why these warps cannot share out an output tile, if they cannot."""
    sums, tile = block_m * block_n, f"a {block_m}×{block_n} tile"
    if sums < warps * 16 * 16:
        return f"{warps} warps cannot split {tile}: each needs at least 16×16 of it"
    if block_n in BETWEEN_WIDTHS and block_m < warps * 16:
        return f"{warps} warps cannot split {tile}: at that width, each needs 16 whole rows"
    if sums > min(32 * warps * _MAX_SUMS_PER_THREAD, _MAX_SUMS):
        return f"the sums of {tile} do not fit in the registers of {warps} warps"
    return None


def require_sizes(
    block_m: int | None,
    block_n: int | None,
    block_k: int | None,
    stages: int | None,
    warps: int | None,
    *,
    any_width: bool,
) -> None:
    _require_power_of_two("block_m", block_m, _MIN_BLOCK, _MAX_BLOCK)
    if not (any_width and block_n in BETWEEN_WIDTHS):
        _require_power_of_two("block_n", block_n, _MIN_BLOCK, _MAX_BLOCK)
    _require_power_of_two("block_k", block_k, _MIN_BLOCK, _MAX_BLOCK)
    _require_power_of_two("warps", warps, 1, _MAX_WARPS)
    if stages is not None and stages < 1:
        raise Unsupported(f"stages={stages} is less than 1")


def _require_power_of_two(name: str, value: int | None, least: int, most: int) -> None:
    if value is not None and (not least <= value <= most or value.bit_count() != 1):
        raise Unsupported(f"{name}={value} is not a power of two from {least} to {most}")
