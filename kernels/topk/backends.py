"""Top-k's backends. Each compiler is imported only when its backend is built."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from kernsweep import Staged, added

from .problem import TopK

Select = Callable[[Tensor, Tensor, Tensor], Tensor]

_SPLITS = (1, 2, 4, 8, 16, 32, 64, 128)  # blocks that share the filtering of one row


def _fits(problem: TopK, threads: int | None, splits: int | None) -> bool:
    """Whole warps, and thousands of scores for each block."""
    warps_fit = threads is None or (32 <= threads <= 1024 and threads.bit_count() == 1)
    return warps_fit and (splits is None or 1 <= splits <= max(problem.seq_len // 4096, 1))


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


@TopK.backend("triton", space={"threads": [32, 64, 128, 256, 512], "splits": _SPLITS}, where=_fits)
def build_triton(
    problem: TopK, threads: int | None = added(None), splits: int | None = added(None)
) -> Select:
    from ._triton import build

    return _with_output(problem, partial(build, threads=threads, splits=splits))


@TopK.backend(
    "tilelang",
    space={
        "threads": [32, 64, 128, 256, 512, 1024],
        "splits": _SPLITS,
        "sample": [1024, 2048, 4096, 8192, 16384],
    },
    where=_fits,
)
def build_tilelang(
    problem: TopK,
    threads: int | None = added(None),
    splits: int | None = added(None),
    sample: int | None = added(None),
) -> Select:
    from ._tilelang import build

    tuned = partial(build, threads=threads, splits=splits, sample=sample)
    return _with_output(problem, tuned)


def _with_output(problem: TopK, build: Callable[..., Callable[..., None]]) -> Select:
    sizes = problem.batch, problem.seq_len, problem.k
    launch = build(*sizes, problem.dtype, problem.device, problem.gpu.sms)

    def allocate() -> Tensor:
        return torch.empty(problem.batch, problem.k, dtype=torch.int32, device=problem.device)

    ready = allocate() if problem.mode == "impl" else None

    def select(scores: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        out = allocate() if ready is None else ready
        launch(scores.contiguous(), starts, ends, out)
        return out

    return select
