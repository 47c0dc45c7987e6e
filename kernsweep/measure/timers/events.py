"""The default CUDA timer: events around each call, behind a gate, less their own overhead."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kernsweep.measure.calibration import Calibration, calibrate
from kernsweep.measure.sampler import Sampler, batch_for
from kernsweep.measure.stop_rule import summarise
from kernsweep.measure.timers import (
    Estimate,
    Reading,
    Settings,
    Workload,
    launch_bound,
    repeated,
    warm_up,
)
from kernsweep.records import Flag

# Fresh processes differ by about this much, so a tighter interval would promise too much.
TIGHT_ENOUGH_US = 0.1


@dataclass(frozen=True)
class EventsTimer:
    device: torch.device
    settings: Settings

    def time(self, workload: Workload) -> Reading:
        inner = self.settings.inner
        one = warm_up(workload, self.device, self.settings.warmup)
        estimate = Estimate(one.host_us * inner, one.total_us * inner)
        return self.time_queued(repeated(workload.call, inner), workload.reset, estimate)

    def time_queued(
        self,
        calls: Callable[[], Any],
        reset: Callable[[], None] | None,
        estimate: Estimate,
        eager_host_us: float | None = None,
    ) -> Reading:
        """Time what queues `inner` calls: a graph's replay, if `eager_host_us` is set."""
        settings, inner = self.settings, self.settings.inner
        batch = batch_for(estimate.host_us, estimate.total_us)
        calibration = calibrate(
            self.device, cold=settings.cold, batch=batch, in_graph=eager_host_us is not None
        )
        if not settings.subtract:
            calibration = Calibration(0.0, calibration.resolution_us)
        sampler = Sampler(
            self.device,
            calls,
            reset=reset,
            host_us=estimate.host_us,
            cold=settings.cold,
            gated=settings.gate,
        )
        host_times_us: list[float] = []

        def take(count: int) -> list[float]:
            samples = sampler.take(count)
            host_times_us.extend(sample.host_us / inner for sample in samples)
            return [(sample.elapsed_us - calibration.overhead_us) / inner for sample in samples]

        floor_us = max(TIGHT_ENOUGH_US, calibration.resolution_us) / inner
        samples_us, noisy = settings.stop_rule.sample(take, batch, floor_us)
        timing, unresolved = summarise(
            samples_us, calibration.overhead_us / inner, calibration.resolution_us / inner
        )
        host_us = eager_host_us or statistics.median(host_times_us)
        gating = launch_bound(host_us, timing) if sampler.gated else [Flag.UNGATED]
        return Reading(timing, (*noisy, *unresolved, *gating), {"host_us": host_us})


create = EventsTimer
