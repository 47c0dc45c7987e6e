"""What every timer has: its settings, the workload that it takes and the reading that it gives."""

import math
import random
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from time import perf_counter, perf_counter_ns
from typing import Any, ClassVar, Protocol

from kernsweep.components import setting
from kernsweep.devices.device import Device
from kernsweep.records import Flag, Timing
from kernsweep.timing.stop_rule import StopRule
from kernsweep.values import at_least, one_of, optional, positive

Recording = Callable[[], AbstractContextManager[object]]

CACHE = one_of(("cold", "warm"))

_WARM_UP_CALLS, WARM_UP_S = 5, 0.01
# Filling a cache takes under a hundredth of a call this long.
WORTH_WARMING_US = 5000


class Checks(Protocol):
    """What surrounds each call, untimed, so that the calls that are timed are the ones checked."""

    spent_s: float

    @property
    def output_bytes(self) -> int: ...

    def before_call(self) -> None: ...

    def after_call(self, output: Any) -> None:
        """Raise Incorrect, now or in `settle`, unless the output is right."""

    def settle(self) -> None: ...

    def discard(self, output: Any) -> None:
        """Take the output of a call that is neither timed nor checked, to poison it."""


@dataclass(frozen=True)
class Workload:
    """A call to time. A timer puts `before` and `after` around each sample."""

    call: Callable[[], Any]
    checks: Checks | None = None
    reset: Callable[[], None] | None = None  # without checks: restores what the call changes
    # A profiler. It surrounds the warm-up, which takes its start-up costs, and the samples.
    recording: Recording = nullcontext
    poison_always: bool = False  # even where that disturbs a warm cache
    slow_us: float | None = None  # If every sample takes longer than this, a few are enough.
    _luck: random.Random = field(default_factory=lambda: random.Random(0))

    def before(self, device: Device, *, cold: bool, last_us: float = 0.0) -> None:
        """`last_us` is how long the last sample took."""
        if self.reset:
            self.reset()
        if self.checks:
            self.checks.before_call()
        if cold:
            device.unpin_cache()
        elif self.checks and device.is_gpu and last_us < WORTH_WARMING_US:
            # The checks have filled the cache with other data, and a call puts its own back. These
            # calls are not checked, so their number varies: a fault with a period cannot hide.
            for _ in range(self._luck.randint(1, 2)):
                if self.spares_output(device):
                    self.call()
                else:
                    self.checks.discard(self.call())
                self.checks.before_call()
            device.synchronize()

    def spares_output(self, device: Device) -> bool:
        """Whether a call on a warm cache finds the last answer in its output, and not poison.

        Poison in a large output would leave the cache dirty, which adds 2 µs on an H200.
        """
        if self.poison_always or not (self.checks and device.is_gpu):
            return False
        return self.checks.output_bytes > device.cache_bytes // 8

    def after(self, output: Any) -> None:
        if self.checks:
            self.checks.after_call(output)

    def clock_s(self) -> float:
        """The clock of the sampling limits. A slow check counts for a tenth of its time."""
        return perf_counter() - (0.9 * self.checks.spent_s if self.checks else 0.0)


@dataclass(frozen=True)
class Reading:
    """A time, with what the timer noticed while it took it."""

    timing: Timing
    flags: tuple[Flag, ...]
    metrics: dict[str, float]
    info: dict[str, str] = field(default_factory=dict)
    traces: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Sampling:
    """A workload that a timer has warmed up, and is ready to take samples of."""

    take: Callable[[int], list[float]]  # one sample or more, in µs, up to the number given
    floor_us: float  # no interval need be narrower
    read: Callable[[list[float], list[Flag]], Reading]  # of all samples, with the stop rule's flags
    period: int = 1  # Any run of this many samples holds the same share of late launches.


@dataclass(frozen=True)
class Timer:
    needs_gpu: ClassVar[bool] = False

    cache: str = setting("cold", CACHE, "cold flushes the cache before each sample")
    warmup: int | None = setting(None, optional(at_least(0)), "untimed calls; null: up to 5")
    iters: int | None = setting(None, optional(at_least(1)), "samples; null: the stop rule decides")
    inner: int = setting(1, at_least(1), "calls in each sample")
    precision: float = setting(0.01, positive, "the median's 95% interval at which to stop")
    max_time_s: float = setting(0.25, positive, "the longest time to sample for")
    max_iters: int = setting(1000, at_least(1), "the most samples")
    retries: int = setting(2, at_least(0), "further tries of a throttled measurement")

    def require(self) -> None:
        """Raise Unsupported if something that this timer needs is missing."""

    def sampling(self, workload: Workload, device: Device) -> AbstractContextManager[Sampling]:
        """Calibrate and warm up. Samples can be taken inside the block."""
        raise NotImplementedError

    def time(self, workload: Workload, device: Device) -> Reading:
        with self.sampling(workload, device) as sampling:
            rule = replace(self.stop_rule, slow_us=workload.slow_us)
            taken = rule.sample(sampling.take, sampling.floor_us, workload.clock_s)
        return sampling.read(*taken)

    @property
    def cold(self) -> bool:
        return self.cache == "cold"

    @property
    def stop_rule(self) -> StopRule:
        return StopRule(self.iters, self.precision, self.max_time_s, self.max_iters)


def repeated(call: Callable[[], Any], times: int) -> Callable[[], Any]:
    def calls() -> Any:
        for _ in range(times - 1):
            call()
        return call()

    return call if times == 1 else calls


def warm_up(workload: Workload, device: Device, calls: int | None) -> float:
    """Run the call a few times. Returns its median time on the host in µs, or zero."""
    host_times_us, started_s = [], workload.clock_s()
    for _ in range(_WARM_UP_CALLS if calls is None else calls):
        workload.before(device, cold=False, last_us=math.inf)
        device.synchronize()
        began_ns = perf_counter_ns()
        output = workload.call()
        host_times_us.append((perf_counter_ns() - began_ns) / 1e3)
        device.synchronize()
        workload.after(output)
        del output
        if calls is None and workload.clock_s() - started_s > WARM_UP_S:
            break
    return statistics.median_low(host_times_us or [0.0])
