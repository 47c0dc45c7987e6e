"""Attention's backends: SDPA as torch dispatches it, two of its kernels by name, and our own."""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from kernsweep import Unsupported, added

from ._hopper._tiles import HopperTiles, choose_hopper_tiles
from ._tiles import SPACE, TILELANG_SPACE, Tiles, choose_tiles, fits, require_one_layout
from .problem import Attention

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


@Attention.backend("torch")
def build_torch(problem: Attention) -> Attend:
    return partial(
        torch.nn.functional.scaled_dot_product_attention,
        is_causal=problem.causal,
        enable_gqa=problem.kv_heads != problem.heads,
    )


@Attention.backend("flash")
def build_flash(problem: Attention) -> Attend:
    return _forced(problem, SDPBackend.FLASH_ATTENTION)


@Attention.backend("cudnn")
def build_cudnn(problem: Attention) -> Attend:
    return _forced(problem, SDPBackend.CUDNN_ATTENTION)


@Attention.backend("triton", space=SPACE, where=fits)
def build_triton(
    problem: Attention,
    queries: int | None = added(None),
    keys: int | None = added(None),
    stages: int | None = added(None),
    warps: int | None = added(None),
) -> Attend:
    from ._triton import build

    return build(
        problem.causal,
        choose_tiles(problem, queries=queries, keys=keys, stages=stages, warps=warps),
    )


def _tilelang_tiles(
    problem: Attention, specialize: bool | None, turns: bool | None, **sizes: int | None
) -> Tiles:
    """Unless `specialize` decides, the Hopper kernel takes whatever it can."""
    if specialize is None or specialize:
        try:
            return choose_hopper_tiles(problem, turns=turns, **sizes)
        except Unsupported:
            if specialize or turns:
                raise
    if turns:
        raise Unsupported("only specialized warps take turns")
    return require_one_layout(choose_tiles(problem, **sizes))


def _fits_tilelang(
    problem: Attention, specialize: bool | None, turns: bool | None, **sizes: int | None
) -> bool:
    """With sizes left out, the builder decides."""
    if None not in sizes.values():
        _tilelang_tiles(problem, specialize, turns, **sizes)
    return True


@Attention.backend("tilelang", space=TILELANG_SPACE, where=_fits_tilelang)
def build_tilelang(
    problem: Attention,
    queries: int | None = added(None),
    keys: int | None = added(None),
    stages: int | None = added(None),
    warps: int | None = added(None),
    specialize: bool | None = added(None),
    turns: bool | None = added(None),
) -> Attend:
    from ._hopper._tilelang import compile_specialized
    from ._tilelang import compile_portable

    if problem.dtype is torch.float32:
        raise Unsupported("the TileLang kernel takes float16 and bfloat16 only")
    tiles = _tilelang_tiles(
        problem, specialize, turns, queries=queries, keys=keys, stages=stages, warps=warps
    )
    if isinstance(tiles, HopperTiles):
        compiled = compile_specialized(problem, tiles)
    else:
        compiled = compile_portable(problem, tiles)

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        out = q.new_empty(q.shape)
        compiled(*(x.contiguous().flatten(0, 1) for x in (q, k, v, out)))
        return out

    return call


def _forced(problem: Attention, backend: SDPBackend) -> Attend:
    if problem.target:
        raise Unsupported(f"device={problem.target} only compiles Triton and TileLang kernels")
    attend = build_torch(problem)

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return attend(q, k, v)

    # Only a call shows whether SDPA accepts the problem. It gives its reasons as warnings.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            call(*problem.inputs())
        except RuntimeError as error:
            if not str(error).startswith(("No available kernel", "No viable backend")):
                raise
            notes = (str(note.message).partition(" (Triggered")[0] for note in caught)
            reasons = (n for n in notes if not n.endswith(("because:", "runtime disabled.")))
            refusal = f"SDPA's {backend.name} cannot run this on {problem.device.type}."
            raise Unsupported(" ".join((refusal, *reasons))) from None
    return call
