"""Vector addition in TileLang. Each thread moves 16 bytes of each vector; memory bounds it."""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

_THREADS = 256


def build(n: int, dtype: torch.dtype) -> Callable[[Tensor, Tensor], Tensor]:
    block = _THREADS * 16 // dtype.itemsize
    element = str(dtype).removeprefix("torch.")

    @T.prim_func
    def add(x: T.Tensor((n,), element), y: T.Tensor((n,), element), out: T.Tensor((n,), element)):
        with T.Kernel(T.ceildiv(n, block), threads=_THREADS) as tile:
            # TileLang guards the accesses of a last, partial tile.
            for i in T.Parallel(block):
                out[tile * block + i] = x[tile * block + i] + y[tile * block + i]

    compiled = tilelang.compile(add)

    def call(x: Tensor, y: Tensor) -> Tensor:
        out = torch.empty_like(x)
        compiled(x, y, out)
        return out

    return call
