"""Queues timed calls on the GPU so that the host's speed stays out of the readings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from time import perf_counter_ns
from typing import Any

import torch

from kernsweep.measure import gate
from kernsweep.measure.flush import flush_for

BATCH = 10
# A batch must stay well under the driver's queue of about a thousand launches, and be brief.
_BATCHED_HOST_US, _BATCHED_CALL_US = 400, 2000
# Queueing a sample's gate, flush and events takes the host about 50 µs.
_HARNESS_US = 60
_MAX_MISSES = 4


@dataclass(frozen=True)
class Sample:
    elapsed_us: float  # between the events, their overhead included
    began_ns: int  # when the host entered the call
    ended_ns: int

    @property
    def host_us(self) -> float:
        return (self.ended_ns - self.began_ns) / 1e3


def batch_for(host_us: float, total_us: float) -> int:
    return BATCH if host_us <= _BATCHED_HOST_US and total_us <= _BATCHED_CALL_US else 1


@cache
def _events(device: torch.device) -> list[list[torch.cuda.Event]]:
    """Created once: an event's first record allocates it, which takes the host long."""
    triples = [[torch.cuda.Event(enable_timing=True) for _ in range(3)] for _ in range(BATCH)]
    for event in (event for triple in triples for event in triple):
        event.record()
    return triples


class Sampler:
    def __init__(
        self,
        device: torch.device,
        call: Callable[[], Any],
        *,
        reset: Callable[[], None] | None = None,
        host_us: float = 0.0,
        cold: bool,
        gated: bool,
        clock_ns: Callable[[], int] = perf_counter_ns,
    ) -> None:
        self._call, self._clock_ns = call, clock_ns
        self._before = [step for step in (reset, flush_for(device) if cold else None) if step]
        self._events = _events(device)
        self._stream = torch.cuda.current_stream(device)
        self._hold_us = min(1.5 * (host_us + _HARNESS_US), gate.MAX_HOLD_US)
        self.gated = gated and host_us < gate.MAX_HOLD_US

    def take(self, count: int) -> list[Sample]:
        """Up to `count` samples. Gives up the gate if the call keeps outlasting it."""
        for _ in range(_MAX_MISSES if self.gated else 0):
            samples = self._behind_gates(count)
            if 2 * len(samples) >= count:
                return samples
            if self._hold_us >= gate.MAX_HOLD_US:
                break
            self._hold_us = min(3 * self._hold_us, gate.MAX_HOLD_US)
        self.gated = False
        return [self._ungated() for _ in range(count)]

    def _behind_gates(self, count: int) -> list[Sample]:
        held, missed = [], 0
        for fence, start, end in self._events[:count]:
            gate.hold(self._hold_us)
            for step in self._before:
                step()
            # The first event after a kernel waits for that kernel to drain. With a spare one to
            # do so, readings on an H200 scatter half as much.
            fence.record(self._stream)
            window = self._between(start, end)
            if not start.query():  # The whole call was queued before the device reached it.
                held.append((start, end, window))
            elif (missed := missed + 1) > 1:
                break
        torch.cuda.synchronize()
        return [Sample(start.elapsed_time(end) * 1e3, *window) for start, end, window in held]

    def _ungated(self) -> Sample:
        _, start, end = self._events[0]
        for step in self._before:
            step()
        window = self._between(start, end)
        torch.cuda.synchronize()
        return Sample(start.elapsed_time(end) * 1e3, *window)

    def _between(self, start: torch.cuda.Event, end: torch.cuda.Event) -> tuple[int, int]:
        start.record(self._stream)
        began_ns = self._clock_ns()
        self._call()
        ended_ns = self._clock_ns()
        end.record(self._stream)
        return began_ns, ended_ns
