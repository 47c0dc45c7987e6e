"""How both sharded kernels size their tiles."""

from ..gemm._tiles import Tiles


def choose_tiles(m: int, width: int, k: int, itemsize: int) -> Tiles:
    """Tiles that just cover a small shard. The largest take 96 KiB, which any GPU from sm80 has."""
    block_m, block_n, block_k = _cover(m, 128), _cover(width, 128), _cover(k, 128 // itemsize)
    # Each warp needs at least 16×16 of the output.
    warps = min(block_m * block_n // (16 * 16), 4)
    return Tiles(block_m, block_n, block_k, stages=min(-(-k // block_k), 3), warps=warps)


def _cover(size: int, most: int) -> int:
    return min(max(1 << (size - 1).bit_length(), 16), most)
