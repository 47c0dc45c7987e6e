"""Vector addition in Triton. Each thread moves 16 bytes of each vector; memory bounds it."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_WARPS = 8


@triton.jit
def _add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


def add(x: Tensor, y: Tensor) -> Tensor:
    out = torch.empty_like(x)
    block = 32 * _WARPS * 16 // x.itemsize
    _add[(triton.cdiv(len(x), block),)](x, y, out, len(x), BLOCK=block, num_warps=_WARPS)
    return out
