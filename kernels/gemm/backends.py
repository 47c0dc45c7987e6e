"""GEMM's backends. An option that is left out is chosen to suit the shape and the device."""

from collections.abc import Callable

from torch import Tensor

from kernsweep import added

from ._plan import Product, can_overlap, choose_plan
from ._tiles import ANY_WIDTH_SPACE, SPACE, fits, fits_any_width
from .problem import Gemm


@Gemm.backend("triton", space=SPACE, where=fits)
def build_triton(
    problem: Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
    overlap: bool = added(True),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build

    work = _product(problem, tilelang=False)
    plan = choose_plan(work, block_m, block_n, block_k, stages, warps, split_k)
    # For tf32, Triton would transpose b's bulk copies through more shared memory than tiles leave.
    bulk = work.has_bulk_copies and work.itemsize == 2
    return build(problem, plan, bulk, overlap and can_overlap(problem))


@Gemm.backend("tilelang", space=ANY_WIDTH_SPACE, where=fits_any_width)
def build_tilelang(
    problem: Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
    overlap: bool = added(True),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._tilelang import build

    work = _product(problem, tilelang=True)
    plan = choose_plan(work, block_m, block_n, block_k, stages, warps, split_k)
    return build(problem, plan, work.has_bulk_copies, overlap and can_overlap(problem))


def _product(problem: Gemm, *, tilelang: bool) -> Product:
    m, n, k, itemsize = problem.m, problem.n, problem.k, problem.dtype.itemsize
    row_lengths = (m if problem.transpose_a else k, k if problem.transpose_b else n, n)
    aligned = all(size * itemsize % 16 == 0 for size in row_lengths)
    return Product(m, n, k, itemsize, aligned, problem.gpu, tilelang)
