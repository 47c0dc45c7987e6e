"""Softmax's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable

from torch import Tensor

from ._tiles import choose_tiles
from .problem import Softmax


@Softmax.backend("triton")
def build_triton(problem: Softmax) -> Callable[[Tensor], Tensor]:
    from ._triton import build

    return build(choose_tiles(problem.n, problem.dtype.itemsize))


@Softmax.backend("tilelang")
def build_tilelang(problem: Softmax) -> Callable[[Tensor], Tensor]:
    from ._tilelang import build

    tiles = choose_tiles(problem.n, problem.dtype.itemsize)
    return build(problem.m, problem.n, problem.dtype, tiles)
