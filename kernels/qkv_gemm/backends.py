"""The sharded product's backends: a launch for each shard in torch, and one for all otherwise."""

from collections.abc import Callable

import torch
from torch import Tensor

from ._tiles import choose_tiles
from .problem import QkvGemm


@QkvGemm.backend("torch")
def build_torch(problem: QkvGemm) -> Callable[[Tensor, Tensor], Tensor]:
    def call(a: Tensor, b: Tensor) -> Tensor:
        out = a.new_empty(problem.shards, problem.m, problem.n // problem.shards)
        # Writing in place spares the baseline a last launch that would stack the shards.
        for shard, product in zip(b, out, strict=True):
            torch.mm(a, shard, out=product)
        return out

    return call


@QkvGemm.backend("triton")
def build_triton(problem: QkvGemm) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build

    width = problem.n // problem.shards
    return build(choose_tiles(problem.m, width, problem.k, problem.dtype.itemsize))


@QkvGemm.backend("tilelang")
def build_tilelang(problem: QkvGemm) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build

    width = problem.n // problem.shards
    tiles = choose_tiles(problem.m, width, problem.k, problem.dtype.itemsize)
    return build(problem.m, width, problem.k, problem.shards, problem.dtype, tiles)
