"""How both attention kernels size their tiles."""

from dataclasses import dataclass

import torch

from kernsweep import Unsupported

from .problem import Attention

# A longer row of q, k or v would leave no room for tiles in shared memory.
_MAX_HEAD_BYTES = 512


@dataclass(frozen=True)
class Tiles:
    queries: int
    keys: int
    width: int  # head_dim, padded to a power of two
    stages: int
    warps: int


def choose_tiles(problem: Attention) -> Tiles:
    """Large tiles fill Hopper's shared memory; the rest fit the 99 KiB of any GPU from sm80."""
    width = max(1 << (problem.head_dim - 1).bit_length(), 16)
    head_bytes = width * problem.dtype.itemsize
    if head_bytes > _MAX_HEAD_BYTES:
        most = _MAX_HEAD_BYTES // problem.dtype.itemsize
        raise Unsupported(f"head_dim={problem.head_dim} is over the {most} that fit in a tile")
    if head_bytes == _MAX_HEAD_BYTES or problem.dtype is torch.float32:
        return Tiles(queries=64, keys=32, width=width, stages=1, warps=4)
    if _is_hopper(problem):
        return Tiles(queries=128, keys=128, width=width, stages=3, warps=8)
    return Tiles(queries=64, keys=64, width=width, stages=2, warps=4)


def _is_hopper(problem: Attention) -> bool:
    if problem.device.type == "cuda":
        return torch.cuda.get_device_capability(problem.device)[0] == 9
    return problem.target in ("sm90", None)  # Triton's interpreter stands in for an H100.
