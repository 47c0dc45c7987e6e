"""Exact top-k in Triton: filter a row by a sampled bound, then radix-select what is left.

A sample of the row gives a bound that a little over k scores reach. One pass, split over several
programs when rows are few, appends those to a candidate list, and the last program to arrive
selects among them. If the list comes out short or overflows, or the row is small, the same
selection runs on the row itself. Many rows are bound by that one pass; few by the selection.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from ._plan import Plan, plan_filter, power_of_two
from ._triton_filter import filter_keys, find_bounds
from ._triton_select import select


# One compilation serves every alignment. Vectorised loads would also break up `number`'s columns.
@triton.jit(do_not_specialize_on_alignment=["scores", "starts", "ends", "out", "candidates"])
def _topk(
    scores,
    starts,
    ends,
    out,
    candidates,
    counters,
    SEQ_LEN: tl.constexpr,
    K: tl.constexpr,
    SAMPLE: tl.constexpr,
    CAPACITY: tl.constexpr,
    SPLITS: tl.constexpr,
    THREADS: tl.constexpr,
    FILTER_DEPTH: tl.constexpr,
    SELECT_DEPTH: tl.constexpr,
    BITS: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    split = tl.program_id(1)
    start = tl.load(starts + row)
    end = tl.load(ends + row)
    length = end - start
    scores += row * SEQ_LEN
    out += row * K

    unfinished = split == 0
    if CAPACITY > 0:  # noqa: SIM102 (this test is made at compile time)
        if length > CAPACITY:
            # In Triton 3.4, the `min` of two constants is no constant.
            most: tl.constexpr = SELECT_DEPTH * THREADS
            tile: tl.constexpr = most if most < SAMPLE else SAMPLE
            bounds = find_bounds(scores + start, length, K, SAMPLE, tile, THREADS, BITS)
            keys = candidates + row * 2 * CAPACITY
            indices = keys + CAPACITY
            counters += row * 2
            cursor = counters if SPLITS > 1 else None
            share = tl.cdiv(length, SPLITS * 32) * 32
            base = start + split * share
            stop = base + tl.minimum(share, end - base)
            found = filter_keys(
                scores, base, stop, bounds, keys, indices, cursor, CAPACITY, FILTER_DEPTH, THREADS
            )
            # Every thread's candidates must be stored before any are announced or read.
            tl.debug_barrier()
            if SPLITS > 1:
                unfinished = tl.atomic_add(counters + 1, 1, sem="acq_rel") == SPLITS - 1
                if unfinished:
                    # The last to arrive leaves both counters ready for the next launch.
                    found = tl.atomic_xchg(counters, 0, sem="relaxed")
                    tl.store(counters + 1, 0)
            if unfinished & (found >= K) & (found <= CAPACITY):
                select(keys, indices, 0, found, out, K, SELECT_DEPTH, THREADS, BITS)
                unfinished = False

    if unfinished:
        if length > K:
            select(scores + start, None, start, length, out, K, SELECT_DEPTH, THREADS, BITS)
        else:
            for first in range(0, K, THREADS):
                slots = first + tl.arange(0, THREADS)
                tl.store(out + slots, tl.where(slots < length, start + slots, -1), mask=slots < K)


@dataclass(frozen=True)
class _Config:
    plan: Plan
    threads: int
    filter_depth: int
    select_depth: int
    bits: int = 5


def _configure(
    batch: int, seq_len: int, k: int, sms: int, threads: int | None, splits: int | None
) -> _Config:
    if batch <= sms:
        threads = threads or power_of_two(seq_len // 2, 32, 512)
    else:
        threads = threads or power_of_two(seq_len // 8, 32, 256)
    splits = splits or max(1, min(sms // batch, seq_len // 4096))
    # Every split histograms the whole sample, so a small one pays despite its looser bound.
    sample = power_of_two(seq_len // 80, 512 if k <= 512 else 1024, 16384)
    plan = plan_filter(seq_len, k, sample, splits)
    filter_depth = power_of_two(seq_len // (threads * plan.splits), 1, 16)
    return _Config(plan, threads, filter_depth, select_depth=4 if k > threads else 2)


def build(
    batch: int,
    seq_len: int,
    k: int,
    dtype: torch.dtype,
    device: torch.device,
    sms: int,
    threads: int | None = None,
    splits: int | None = None,
) -> Callable[[Tensor, Tensor, Tensor, Tensor], None]:
    """Return `launch(scores, starts, ends, out)`. Its calls share scratch, so must not overlap."""
    config = _configure(batch, seq_len, k, sms, threads, splits)
    plan = config.plan
    candidates = torch.empty(batch, 2, max(plan.capacity, 1), dtype=torch.int32, device=device)
    counters = torch.zeros(batch, 2, dtype=torch.int32, device=device)

    def launch(scores: Tensor, starts: Tensor, ends: Tensor, out: Tensor) -> None:
        _topk[batch, plan.splits](
            scores,
            starts,
            ends,
            out,
            candidates,
            counters,
            SEQ_LEN=seq_len,
            K=k,
            SAMPLE=plan.sample,
            CAPACITY=plan.capacity,
            SPLITS=plan.splits,
            THREADS=config.threads,
            FILTER_DEPTH=config.filter_depth,
            SELECT_DEPTH=config.select_depth,
            BITS=config.bits,
            num_warps=config.threads // 32,
        )

    if device.type == "cuda":
        # Triton compiles at the first launch. Empty ranges make one that reads no scores.
        empty = torch.zeros(batch, dtype=torch.int32, device=device)
        launch(empty.new_empty(1, dtype=dtype), empty, empty, empty.new_empty(batch, k))
    return launch
