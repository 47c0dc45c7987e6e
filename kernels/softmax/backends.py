"""Softmax's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable

from torch import Tensor

from kernsweep import added

from ._tiles import SPACE, choose_cluster_tiles, choose_tiles, fits, fits_cluster
from .problem import Softmax


@Softmax.backend("triton", space=SPACE, where=fits)
def build_triton(
    problem: Softmax,
    rows: int | None = added(None),
    columns: int | None = added(None),
    threads: int | None = added(None),
    splits: int | None = added(None),
) -> Callable[[Tensor], Tensor]:
    from ._triton import build
    from ._triton_backward import with_backward

    call = build(choose_tiles(problem, rows, columns, threads, splits))
    if not problem.needs_gradients:
        return call
    return with_backward(call, choose_tiles(problem, rows, columns, threads, splits, operands=2))


@Softmax.backend("tilelang", space=SPACE, where=fits_cluster)
def build_tilelang(
    problem: Softmax,
    rows: int | None = added(None),
    columns: int | None = added(None),
    threads: int | None = added(None),
    splits: int | None = added(None),
) -> Callable[[Tensor], Tensor]:
    from ._tilelang import build
    from ._tilelang_cluster import build as build_cluster

    tiles = choose_cluster_tiles(problem, rows, columns, threads, splits)
    chosen = build if tiles.splits == 1 else build_cluster
    return chosen(problem.m, problem.n, problem.dtype, tiles)
