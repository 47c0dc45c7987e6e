"""The float8 product's backends. They choose their tiles and splits as `gemm` does."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from kernsweep import Unsupported, added

from ..gemm._plan import Product, can_overlap, choose_plan
from ..gemm._tiles import BETWEEN_WIDTHS, Tiles, require_fit, tiles_in
from .problem import Fp8Gemm

Call = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_PROMOTED_TERMS = 128
# In Triton, each promoted sum takes two of a thread's 255 registers.
_MAX_PROMOTED_SUMS_PER_THREAD = 64
# A warpgroup's instructions take 64 rows and 32 terms.
_MIN_BLOCK_M, _MIN_BLOCK_K = 64, 32

_SPACE = {
    "block_m": (64, 128, 256),
    "block_n": (32, 64, 128, 256),
    "block_k": (64, 128, 256),
    "stages": range(2, 9),
    "warps": (4, 8),
}
_TILELANG_SPACE = _SPACE | {"block_n": sorted((*_SPACE["block_n"], *BETWEEN_WIDTHS))}


def _fits(problem: Fp8Gemm, **options: int | None) -> bool:
    _require_float8(problem)
    if tiles := tiles_in(options):
        _require_terms(problem, require_fit(tiles, 1, problem.gpu, any_width=True))
    return True


def _fits_triton(problem: Fp8Gemm, **options: int | None) -> bool:
    if tiles := tiles_in(options):
        _require_registers(problem, require_fit(tiles, 1, problem.gpu))
    return _fits(problem, **options)


@Fp8Gemm.backend("torch")
def build_torch(problem: Fp8Gemm) -> Call:
    """`torch._scaled_mm` on a GPU, and the reference elsewhere."""
    if problem.device.type != "cuda":
        return problem.reference
    _require_float8(problem)
    if problem.n % 16 or problem.k % 16:
        raise Unsupported("torch._scaled_mm needs n and k to be multiples of 16")
    fast = problem.accumulation == "fast"

    def call(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        return torch._scaled_mm(
            a, b, scale_a, scale_b, out_dtype=problem.dtype, use_fast_accum=fast
        )

    return call


@Fp8Gemm.backend("triton", space=_SPACE, where=_fits_triton)
def build_triton(
    problem: Fp8Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
) -> Call:
    from ._triton import build

    work = _product(problem, tilelang=False)
    if problem.accumulation == "promoted":
        work = replace(work, max_sums=32 * (warps or 8) * _MAX_PROMOTED_SUMS_PER_THREAD)
    plan = choose_plan(work, block_m, block_n, block_k, stages, warps, split_k)
    _require_terms(problem, plan.tiles)
    _require_registers(problem, plan.tiles)
    return build(problem, plan, work.has_bulk_copies, can_overlap(problem))


@Fp8Gemm.backend("tilelang", space=_TILELANG_SPACE, where=_fits)
def build_tilelang(
    problem: Fp8Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
) -> Call:
    from ._tilelang import build

    work = _product(problem, tilelang=True)
    plan = choose_plan(work, block_m, block_n, block_k, stages, warps, split_k)
    _require_terms(problem, plan.tiles)
    return build(problem, plan, work.has_bulk_copies, can_overlap(problem))


def _product(problem: Fp8Gemm, *, tilelang: bool) -> Product:
    _require_float8(problem)
    m, n, k = problem.m, problem.n, problem.k
    aligned = k % 16 == 0 and n % 8 == 0
    work = Product(m, n, k, 1, aligned, problem.gpu, tilelang, min_block_m=_MIN_BLOCK_M)
    return work if problem.accumulation == "fast" else replace(work, max_block_k=_PROMOTED_TERMS)


def _require_float8(problem: Fp8Gemm) -> None:
    if problem.gpu.capability < 89:
        raise Unsupported(f"{problem.gpu.architecture} cannot multiply float8: that takes sm89")


def _require_terms(problem: Fp8Gemm, tiles: Tiles) -> None:
    if tiles.block_k < _MIN_BLOCK_K:
        raise Unsupported(f"block_k={tiles.block_k}: float8 takes {_MIN_BLOCK_K} terms at a time")
    if problem.accumulation == "promoted" and tiles.block_k > _PROMOTED_TERMS:
        raise Unsupported(
            f"block_k={tiles.block_k}: sums are promoted every {_PROMOTED_TERMS} terms"
        )


def _require_registers(problem: Fp8Gemm, tiles: Tiles) -> None:
    most_sums = 32 * tiles.warps * _MAX_PROMOTED_SUMS_PER_THREAD
    if problem.accumulation == "promoted" and tiles.block_m * tiles.block_n > most_sums:
        raise Unsupported(
            f"the promoted sums of a {tiles.block_m}×{tiles.block_n} tile do not fit in the "
            f"registers of {tiles.warps} warps"
        )
