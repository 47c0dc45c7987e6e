"""The default CUDA timer: events around each call, behind a gate, less their own overhead."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kernsweep.components import setting
from kernsweep.devices.cuda.stopwatch import SAMPLE_PERIOD
from kernsweep.devices.device import Device
from kernsweep.records import Flag
from kernsweep.timing.calibration import Calibration, calibrate
from kernsweep.timing.sampler import Sampler
from kernsweep.timing.stop_rule import summarise
from kernsweep.timing.timer import Reading, Sampling, Timer, Workload, warm_up
from kernsweep.values import boolean

# Fresh processes differ by about this much, so a tighter interval would promise too much.
_TIGHT_ENOUGH_US = 0.15


@dataclass(frozen=True)
class GatedTimer(Timer):
    """A timer that queues each sample on the GPU behind a gate."""

    needs_gpu = True

    gate: bool = setting(True, boolean, "hold the stream while the host queues a sample")


@dataclass(frozen=True)
class EventsTimer(GatedTimer):
    subtract: bool = setting(True, boolean, "take off the timer's own overhead")

    @contextmanager
    def sampling(self, workload: Workload, device: Device) -> Iterator[Sampling]:
        inner = self.inner
        calibration = calibrate(device, cold=self.cold, in_graph=False)
        with workload.recording():
            host_us = warm_up(workload, device, self.warmup)
            yield self.queued(workload, device, calibration, host_us * inner)

    def queued(
        self,
        workload: Workload,
        device: Device,
        calibration: Calibration,
        queueing_us: float,
        eager_host_us: float | None = None,
    ) -> Sampling:
        """With `eager_host_us`, the workload is a graph's replay, which holds `inner` calls."""
        inner = self.inner
        overhead_us = calibration.overhead_us if self.subtract else 0.0
        sampler = Sampler(
            device,
            workload,
            inner=1 if eager_host_us else inner,
            host_us=queueing_us,
            cold=self.cold,
            gated=self.gate,
        )
        host_times_us: list[float] = []

        def take(_: int) -> list[float]:
            sample = sampler.take()
            host_times_us.append(sample.host_us / inner)
            return [(sample.elapsed_us - overhead_us) / inner]

        def read(samples_us: list[float], noisy: list[Flag]) -> Reading:
            resolution_us = calibration.resolution_us / inner
            timing, unresolved = summarise(samples_us, overhead_us / inner, resolution_us)
            host_us = eager_host_us or sampler.host_us(host_times_us)
            gating = sampler.flags(host_us, timing)
            return Reading(timing, (*noisy, *unresolved, *gating), {"host_us": host_us})

        floor_us = max(_TIGHT_ENOUGH_US, calibration.resolution_us) / inner
        return Sampling(take, floor_us, read, SAMPLE_PERIOD if self.gate else 1)


COMPONENT = EventsTimer
