"""The float8 product's backends. They choose their tiles and splits as `gemm` does."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from kernsweep import Unsupported, added

from ..gemm._choice import BOTH_KERNELS_SPACE, can_overlap, tilelang_plan
from ..gemm._plan import choose_plan
from ..gemm._product import Options, Product
from ..gemm._tiles import SPACE
from .problem import Fp8Gemm

Call = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_LARGE_TILES: dict[str, Iterable[int]] = {"block_n": (64, 128, 256), "block_k": (64, 128, 256)}
_TRITON_SPACE = SPACE | _LARGE_TILES | {"block_m": (64, 128, 256), "warps": (4, 8)}
_TILELANG_SPACE = BOTH_KERNELS_SPACE | _LARGE_TILES | {"block_n": (64, 128, 192, 256)}


def _fits_triton(problem: Fp8Gemm, **given: Any) -> bool:
    work = _product(problem)
    if (options := Options(**given)).tiles:
        choose_plan(work, options, tilelang=False)
    return True


def _fits_tilelang(problem: Fp8Gemm, **given: Any) -> bool:
    work = _product(problem)
    if (options := Options(**given)).tiles:
        tilelang_plan(work, options)
    return True


@Fp8Gemm.backend("torch")
def build_torch(problem: Fp8Gemm) -> Call:
    """`torch._scaled_mm` on a GPU, and the reference elsewhere."""
    if problem.device.type != "cuda":
        return problem.reference
    fast = not _product(problem).promoted
    if problem.n % 16 or problem.k % 16:
        raise Unsupported("torch._scaled_mm needs n and k to be multiples of 16")

    def call(a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        return torch._scaled_mm(
            a, b, scale_a, scale_b, out_dtype=problem.dtype, use_fast_accum=fast
        )

    return call


@Fp8Gemm.backend("triton", space=_TRITON_SPACE, where=_fits_triton)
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

    work, options = _product(problem), Options(block_m, block_n, block_k, stages, warps, split_k)
    plan = choose_plan(work, options, tilelang=False)
    return build(problem, plan, work.has_bulk_copies, can_overlap(problem))


@Fp8Gemm.backend("tilelang", space=_TILELANG_SPACE, where=_fits_tilelang)
def build_tilelang(
    problem: Fp8Gemm,
    block_m: int | None = None,
    block_n: int | None = None,
    block_k: int | None = None,
    stages: int | None = None,
    warps: int | None = None,
    split_k: int | None = added(None),
    specialize: bool | None = added(None),
    multicast: bool | None = added(None),
) -> Call:
    from ._tilelang import build

    work = _product(problem)
    options = Options(block_m, block_n, block_k, stages, warps, split_k, specialize, multicast)
    return build(problem, work, tilelang_plan(work, options), can_overlap(problem))


def _product(problem: Fp8Gemm) -> Product:
    if problem.gpu.capability < 89:
        raise Unsupported(f"{problem.gpu.architecture} cannot multiply float8: that takes sm89")
    promoted = problem.accumulation == "promoted"
    return Product(problem.m, problem.n, problem.k, 1, problem.gpu, False, True, promoted)
