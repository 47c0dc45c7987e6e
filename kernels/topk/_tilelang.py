"""Exact top-k in TileLang: which of its two kernels a shape gets, and their sizes.

A row that fits in registers is radix-selected there (`_tilelang_short`). A longer one is first
filtered by bounds from a sample, so that each score is read about once (`_tilelang_long`).
"""

from collections.abc import Callable

import tilelang
import torch
from torch import Tensor

from . import _tilelang_long, _tilelang_short
from ._plan import plan_list, power_of_two
from ._tilelang_long import Config

_MOST_DEPTH = 32  # A thread's hits in a tile are the bits of one word.
# Selecting from up to this many scores costs less than a further descent into a sample.
_FEW_SCORES = 6144

_PASS_CONFIGS = {
    # Bounds and barriers are written out, and inferred ones would only add to them.
    tilelang.PassConfigKey.TL_DISABLE_SAFE_MEMORY_ACCESS: True,
    tilelang.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True,
    # Reuse is planned from lifetimes alone, and would count on those inferred barriers.
    tilelang.PassConfigKey.TL_DISABLE_SHARED_MEMORY_REUSE: True,
    tilelang.PassConfigKey.TL_DISABLE_LOOP_UNSWITCHING: True,
    # Indices here depend on the data, so the theorem prover tries in vain. Let it give up at once.
    "arith.z3_rlimit": 1,
}


def _short_threads(batch: int, seq_len: int, k: int, sms: int, threads: int | None) -> int | None:
    """The threads that hold a row in their registers, or None if it had better be filtered."""
    if seq_len > (16384 if 4 * k >= seq_len else _FEW_SCORES):
        return None
    if batch <= sms:
        threads = threads or power_of_two(seq_len // 4, 32, 1024)
    else:
        threads = threads or power_of_two(seq_len // 16, 32, 1024)
    return threads if seq_len <= _MOST_DEPTH * threads else None


def _configure_long(
    batch: int,
    seq_len: int,
    k: int,
    sms: int,
    threads: int | None,
    splits: int | None,
    sample: int | None,
) -> Config:
    """Few rows get wide blocks for latency; many get narrow ones, whose phases overlap on an SM."""
    blocks_per_sm = power_of_two(-(-batch // sms), 1, 4)
    threads = threads or min(512, 1024 // blocks_per_sm)
    blocks_per_sm = min(blocks_per_sm, 1024 // threads)
    most = max(1, min(sms // batch, seq_len // 4096))
    # On an H200, meeting in global memory takes about as long as one block needs for 30,000 scores.
    splits = splits or (1 if seq_len - seq_len // most < 30_000 else most)
    if sample is None:
        largest = 2048 if seq_len <= 2**18 and k <= 512 else 4096
        sample = power_of_two(seq_len // 16, 512, largest) if seq_len <= 2**20 else 16384
    sample = power_of_two(sample, threads, _MOST_DEPTH * threads)

    plan = plan_list(seq_len, k, sample, splits)
    band = plan_list(seq_len, k, sample, splits, banded=True)
    if plan.usual > _FEW_SCORES and plan.usual > 1.5 * band.usual:
        plan = band
    each = -(-seq_len // (threads * splits))
    tiles = -(-each // _MOST_DEPTH)
    has_registers = threads * blocks_per_sm <= 512
    return Config(
        plan=plan,
        threads=threads,
        blocks_per_sm=blocks_per_sm,
        row_depth=-(-each // tiles),
        list_depth=min(max(-(-plan.usual // threads), 2), 24 if has_registers else 16),
        prefetch=blocks_per_sm == 1 and batch * seq_len <= 2**21,
    )


def build(
    batch: int,
    seq_len: int,
    k: int,
    dtype: torch.dtype,
    device: torch.device,
    sms: int,
    threads: int | None = None,
    splits: int | None = None,
    sample: int | None = None,
) -> Callable[[Tensor, Tensor, Tensor, Tensor], None]:
    """Return `launch(scores, starts, ends, out)`. Its calls share scratch, so must not overlap."""
    problem = batch, seq_len, k, str(dtype).removeprefix("torch.")
    if (splits or 1) == 1 and (team := _short_threads(batch, seq_len, k, sms, threads)):
        return tilelang.compile(_tilelang_short.program(*problem, team), pass_configs=_PASS_CONFIGS)

    config = _configure_long(batch, seq_len, k, sms, threads, splits, sample)
    kernel = tilelang.compile(_tilelang_long.program(*problem, config), pass_configs=_PASS_CONFIGS)
    list_shape = (batch, config.plan.capacity) if config.list_is_global else (1, 1)
    values = torch.empty(list_shape, dtype=dtype, device=device)
    indices = torch.empty(list_shape, dtype=torch.int32, device=device)
    totals = torch.zeros(batch, 3, dtype=torch.int32, device=device)

    def launch(scores: Tensor, starts: Tensor, ends: Tensor, out: Tensor) -> None:
        kernel(scores, starts, ends, out, values, indices, totals)

    return launch
