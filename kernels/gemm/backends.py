"""GEMM's backends. An option that is left out is chosen to suit the shape and the device."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from kernsweep import added

from ._choice import BOTH_KERNELS_SPACE, can_overlap, tilelang_plan
from ._plan import choose_plan
from ._product import Options, Product
from ._tiles import SPACE, fits
from .problem import Gemm


def _fits_triton(problem: Gemm, split_k: int | None, **tiles: int | None) -> bool:
    return fits(problem, **tiles)


def _fits_tilelang(problem: Gemm, **given: Any) -> bool:
    """With sizes left out, the builder decides."""
    if (options := Options(**given)).tiles:
        tilelang_plan(_product(problem), options)
    return True


@Gemm.backend("triton", space=SPACE, where=_fits_triton)
def build_triton(
    problem: Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build

    work, options = _product(problem), Options(block_m, block_n, block_k, stages, warps, split_k)
    # For tf32, Triton would transpose b's bulk copies through more shared memory than tiles leave.
    bulk = work.has_bulk_copies and work.itemsize == 2
    return build(problem, choose_plan(work, options, tilelang=False), bulk, can_overlap(problem))


@Gemm.backend("tilelang", space=BOTH_KERNELS_SPACE, where=_fits_tilelang)
def build_tilelang(
    problem: Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
    specialize: bool | None = added(None),
    multicast: bool | None = added(None),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build

    work = _product(problem)
    options = Options(block_m, block_n, block_k, stages, warps, split_k, specialize, multicast)
    return build(problem, work, tilelang_plan(work, options), can_overlap(problem))


def _product(problem: Gemm) -> Product:
    sizes, transposes = (
        (problem.m, problem.n, problem.k),
        (problem.transpose_a, problem.transpose_b),
    )
    return Product(*sizes, problem.dtype.itemsize, problem.gpu, *transposes)
