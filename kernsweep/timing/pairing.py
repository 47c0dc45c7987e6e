"""Times several calls in turn, in one process, so that small differences between them show.

Most of a small kernel's error belongs to its process, or to the moment. Calls that take turns
share that error, and it leaves their ratio.
"""

import random
import statistics
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Generic, TypeVar

from kernsweep.devices.device import Device
from kernsweep.timing.ratio import Ratio, paired_ratio
from kernsweep.timing.timer import WORTH_WARMING_US, Reading, Sampling, Timer, Workload

Key = TypeVar("Key", bound=Hashable)

_USUAL_ROUNDS = 40
_FEWEST_ROUNDS = 10  # taken whatever the time limit, since fewer give too wide an interval
_SLOW_S = 0.02  # After this long for each call, sampling may stop short of the usual rounds.
_QUICK_US = 100  # A launch that starts 1 µs late adds over 1% to a shorter call.


@dataclass(frozen=True)
class Pairing(Generic[Key]):
    """Each call's reading, or else what it raised."""

    readings: dict[Key, Reading]
    failures: dict[Key, Exception]
    rounds_us: dict[Key, tuple[float, ...]]  # each call's time in each round

    def speedup(self, key: Key, over: Key) -> Ratio:
        """The time of `over`, divided by that of `key`."""
        if key == over:
            return Ratio(1.0, 1.0, 1.0)
        return paired_ratio(self.rounds_us[over], self.rounds_us[key])


def time_in_turn(
    workloads: Mapping[Key, Workload],
    timer: Timer,
    device: Device,
    announce: Callable[[Key], None] = lambda key: None,
) -> Pairing[Key]:
    """Give each call a turn in every round, until all ratios are known to `timer.precision`.

    The timer's limits hold for each call. A call that raises, or fails its checks, drops out,
    unless it has broken the device. `announce` is told whose turn it is.

    Other buffers move a reading by up to 0.1 µs on an H100, so give the calls the same inputs.
    """
    with ExitStack() as stack:
        rounds = _Rounds(workloads, timer, device, announce)
        rounds.warm_up(stack)
        rounds.sample()
        rounds.settle()
    readings = rounds.readings()
    return Pairing(readings, rounds.failures, rounds.times_us(readings))


class _Rounds(Generic[Key]):
    def __init__(
        self,
        workloads: Mapping[Key, Workload],
        timer: Timer,
        device: Device,
        announce: Callable[[Key], None],
    ) -> None:
        self._workloads, self._timer, self._device = workloads, timer, device
        self._announce = announce
        self._samplings: dict[Key, Sampling] = {}
        self._samples_us: dict[Key, list[float]] = {key: [] for key in workloads}
        self._turn_samples = 1
        self.failures: dict[Key, Exception] = {}

    def warm_up(self, stack: ExitStack) -> None:
        for key, workload in self._workloads.items():
            with self._turn(key):
                sampling = self._timer.sampling(workload, self._device)
                self._samplings[key] = stack.enter_context(sampling)
        self._turn_samples = self._samples_in_a_turn()

    def _samples_in_a_turn(self) -> int:
        """A quick call's turn lasts a whole period, so that all turns have as many late launches.

        Single samples of two short kernels need ten times as many to show the same difference.
        """
        timer = self._timer
        period = min((sampling.period for sampling in self._samplings.values()), default=1)
        has_room = (timer.iters or timer.max_iters) >= _FEWEST_ROUNDS * period
        if period == 1 or not has_room or (timer.iters or 0) % period:
            return 1
        trials_us = []
        for key in list(self._samples_us):
            with self._turn(key):
                trials_us += self._samplings[key].take(1)
        return period if max(trials_us, default=0.0) < _QUICK_US else 1

    def sample(self) -> None:
        timer, next_look, each = self._timer, _FEWEST_ROUNDS, self._turn_samples
        started_s, checked_s = perf_counter(), self._checking_s()
        luck = random.Random()  # In a fixed order, a product differs from itself by 0.4 µs.
        for count in range(1, (timer.iters or timer.max_iters) // each + 1):
            for key in luck.sample(list(self._samples_us), len(self._samples_us)):
                with self._turn(key):
                    self._take(key)
            if not self._samples_us:
                return
            if timer.iters or count < _FEWEST_ROUNDS:
                continue
            # Slow checks may prolong the sampling, but only until it has the usual rounds.
            spared_s = self._checking_s() - checked_s if count * each < _USUAL_ROUNDS else 0.0
            each_s = (perf_counter() - started_s - spared_s) / len(self._samples_us)
            if each_s >= timer.max_time_s:
                return
            if count >= next_look and (count >= _USUAL_ROUNDS or each_s > _SLOW_S * each):
                if self._precise():
                    return
                next_look = count * 5 // 4

    def settle(self) -> None:
        for key in list(self._samples_us):
            with self._turn(key):
                if checks := self._workloads[key].checks:
                    checks.settle()

    def readings(self) -> dict[Key, Reading]:
        readings = {}
        for key, samples_us in self._samples_us.items():
            sampling = self._samplings[key]
            flags = self._timer.stop_rule.flags(samples_us, sampling.floor_us)
            readings[key] = sampling.read(samples_us, flags)
        return readings

    def times_us(self, readings: Mapping[Key, Reading]) -> dict[Key, tuple[float, ...]]:
        """Each call's time in each round: the mean of its turn's samples, less the two extremes."""
        size = self._turn_samples

        def of_turns(samples_us: tuple[float, ...]) -> tuple[float, ...]:
            turns = (sorted(samples_us[at : at + size]) for at in range(0, len(samples_us), size))
            return tuple(statistics.fmean(turn[1:-1] or turn) for turn in turns)

        return {key: of_turns(reading.timing.samples_us) for key, reading in readings.items()}

    @contextmanager
    def _turn(self, key: Key) -> Iterator[None]:
        self._announce(key)
        workload = self._workloads[key]
        try:
            yield
            if workload.checks:
                # This frees its output, poisoned, so that the next call writes to the same place.
                workload.checks.before_call()
        except Exception as error:
            if self._device.fault():
                raise
            self.failures[key] = error
            del self._samples_us[key]

    def _take(self, key: Key) -> None:
        take, samples_us = self._samplings[key].take, self._samples_us[key]
        warms_itself = self._workloads[key].checks and self._device.is_gpu
        is_quick = samples_us and samples_us[-1] < WORTH_WARMING_US
        if not (self._timer.cold or warms_itself) and is_quick:
            take(1)  # The other calls have had the cache since.
        for _ in range(self._turn_samples):
            samples_us += take(1)

    def _precise(self) -> bool:
        """Whether each call's own time has settled, and its ratio to the first call's."""
        rule = self._timer.stop_rule
        if any(rule.flags(s, self._samplings[key].floor_us) for key, s in self._samples_us.items()):
            return False
        first, *others = self.times_us(self.readings()).values()
        return all(paired_ratio(first, other).uncertainty <= rule.precision for other in others)

    def _checking_s(self) -> float:
        """The time that the workloads' own clocks have left out so far."""
        return sum(perf_counter() - workload.clock_s() for workload in self._workloads.values())
