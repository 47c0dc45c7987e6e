"""Add's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable

from torch import Tensor

from .problem import Add


@Add.backend("triton")
def build_triton(problem: Add) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import add

    return add


@Add.backend("tilelang")
def build_tilelang(problem: Add) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build

    return build(problem.n, problem.dtype)
