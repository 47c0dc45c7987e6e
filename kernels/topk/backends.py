"""Top-k's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from kernsweep import Staged

from .problem import TopK

Select = Callable[[Tensor, Tensor, Tensor], Tensor]


@TopK.backend("torch")
def build_torch(problem: TopK) -> Staged:
    """On full rows this times `torch.topk` alone: no mask, and no cast of its int64 indices."""
    shape, device = (problem.batch, problem.k), problem.device
    ready: Any = None
    if problem.mode == "impl":
        ready = [torch.empty(shape, dtype=t, device=device) for t in (problem.dtype, torch.int64)]

    def prepare(scores: Tensor, starts: Tensor, ends: Tensor) -> tuple[Any, ...]:
        full = problem.k <= problem.seq_len and bool((ends - starts == problem.seq_len).all())
        return scores, starts, ends, full

    def call(scores: Tensor, starts: Tensor, ends: Tensor, full: bool) -> Tensor:
        if full:
            return torch.topk(scores, problem.k, sorted=False, out=ready)[1]
        return problem.reference(scores, starts, ends)

    return Staged(call, prepare=prepare, finish=Tensor.int)


@TopK.backend("triton")
def build_triton(problem: TopK) -> Select:
    from ._triton import build

    return _with_output(problem, build)


@TopK.backend("tilelang")
def build_tilelang(problem: TopK) -> Select:
    from ._tilelang import build

    return _with_output(problem, build)


def _with_output(problem: TopK, build: Callable[..., Callable[..., None]]) -> Select:
    launch = build(problem.batch, problem.seq_len, problem.k, problem.dtype, problem.device)

    def allocate() -> Tensor:
        return torch.empty(problem.batch, problem.k, dtype=torch.int32, device=problem.device)

    ready = allocate() if problem.mode == "impl" else None

    def select(scores: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        out = allocate() if ready is None else ready
        launch(scores.contiguous(), starts, ends, out)
        return out

    return select
