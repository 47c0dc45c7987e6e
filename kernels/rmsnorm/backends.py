"""RMSNorm's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import rms_norm

from ..softmax._tiles import choose_tiles
from .problem import RmsNorm


@RmsNorm.backend("torch")
def build_torch(problem: RmsNorm) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, weight: rms_norm(x, (problem.n,), weight, problem.eps)


@RmsNorm.backend("triton")
def build_triton(problem: RmsNorm) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build

    return build(problem.eps, choose_tiles(problem.n, problem.dtype.itemsize))


@RmsNorm.backend("tilelang")
def build_tilelang(problem: RmsNorm) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build

    tiles = choose_tiles(problem.n, problem.dtype.itemsize)
    return build(problem.m, problem.n, problem.eps, problem.dtype, tiles)
