"""RMSNorm's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import rms_norm

from kernsweep import added

from ..softmax._tiles import SPACE, choose_cluster_tiles, choose_tiles, fits, fits_cluster
from ._tiles import choose_backward_tiles
from .problem import RmsNorm


@RmsNorm.backend("torch")
def build_torch(problem: RmsNorm) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, weight: rms_norm(x, (problem.n,), weight, problem.eps)


def _fits(
    problem: RmsNorm, programs: int | None, stages: int | None, **options: int | None
) -> bool:
    return fits(problem, **options)


@RmsNorm.backend("triton", space=SPACE, where=_fits)
def build_triton(
    problem: RmsNorm,
    rows: int | None = added(None),
    columns: int | None = added(None),
    threads: int | None = added(None),
    splits: int | None = added(None),
    # These two tune the backward pass. They are outside the space, which serves every pass.
    programs: int | None = added(None),
    stages: int | None = added(None),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build
    from ._triton_backward import with_backward

    call = build(problem.eps, choose_tiles(problem, rows, columns, threads, splits))
    if not problem.needs_gradients:
        return call
    return with_backward(call, choose_backward_tiles(problem, programs, stages))


@RmsNorm.backend("tilelang", space=SPACE, where=fits_cluster)
def build_tilelang(
    problem: RmsNorm,
    rows: int | None = added(None),
    columns: int | None = added(None),
    threads: int | None = added(None),
    splits: int | None = added(None),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build
    from ._tilelang_cluster import build as build_cluster

    tiles = choose_cluster_tiles(problem, rows, columns, threads, splits)
    chosen = build if tiles.splits == 1 else build_cluster
    return chosen(problem.m, problem.n, problem.eps, problem.dtype, tiles)
