"""Measures the constant that a pair of CUDA events adds to what lies between them."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import torch

from kernsweep.measure.capture import capture
from kernsweep.measure.gate import empty_kernel
from kernsweep.measure.sampler import BATCH, Sampler
from kernsweep.measure.timers import repeated

_SAMPLES = 100
# Few enough that the driver submits the graph in one piece.
_GRAPH_KERNELS = 64
_FINEST_TICK_US = 0.032


@dataclass(frozen=True)
class Calibration:
    overhead_us: float
    resolution_us: float


@cache
def calibrate(device: torch.device, *, cold: bool, batch: int, in_graph: bool) -> Calibration:
    """An empty kernel's reading, less its true time. It is queued just as the samples will be."""
    call = capture(empty_kernel)[0].replay if in_graph else empty_kernel
    readings = _readings(device, call, cold, batch, _SAMPLES)
    ticks = sorted({round(reading, 3) for reading in readings})
    tick_us = min((later - earlier for earlier, later in pairwise(ticks)), default=0.0)
    return Calibration(
        statistics.median(readings) - empty_kernel_us(device), max(tick_us, _FINEST_TICK_US)
    )


@cache
def empty_kernel_us(device: torch.device) -> float:
    """What each further empty kernel adds to a graph's replay."""

    def replay_us(kernels: int) -> float:
        graph, _ = capture(repeated(empty_kernel, kernels))
        return statistics.median(_readings(device, graph.replay, False, BATCH, 2 * BATCH))

    return (replay_us(1 + _GRAPH_KERNELS) - replay_us(1)) / _GRAPH_KERNELS


def _readings(
    device: torch.device, call: Callable[[], Any], cold: bool, batch: int, count: int
) -> list[float]:
    call()
    sampler = Sampler(device, call, cold=cold, gated=True)
    readings: list[float] = []
    while len(readings) < count:
        readings += [sample.elapsed_us for sample in sampler.take(batch)]
        if not sampler.gated:
            raise RuntimeError(
                "cannot calibrate the timer: launches do not queue behind the gate. Unset "
                "CUDA_LAUNCH_BLOCKING, detach any profiler, or use timer=wall."
            )
    return readings
