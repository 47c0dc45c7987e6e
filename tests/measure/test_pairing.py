"""Calls that take turns, and the interval of their ratio."""

import itertools
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy
import pytest
import torch

from kernsweep.devices import device_for
from kernsweep.timing.pairing import time_in_turn
from kernsweep.timing.ratio import paired_ratio
from kernsweep.timing.stop_rule import summarise
from kernsweep.timing.timer import Reading, Sampling, Timer, Workload
from kernsweep.timing.timers.wall import WallTimer

CPU = device_for(torch.device("cpu"))


@dataclass(frozen=True)
class ToldTimer(Timer):
    """Each call returns its own time."""

    max_time_s: float = 60
    period: int = 1

    @contextmanager
    def sampling(self, workload, device):
        def read(samples_us, flags):
            return Reading(summarise(samples_us, 0, 0.01)[0], tuple(flags), {})

        yield Sampling(lambda at_most: [workload.call()], 0.01, read, self.period)


def gpu_like(draw, time_us, rounds):
    """Readings on ticks, of which every fourth is late."""
    late_us = (draw.random(rounds) < 0.25) * draw.uniform(0.3, 1, rounds)
    return (draw.normal(time_us, 0.12, rounds) + late_us) // 0.032 * 0.032


@pytest.mark.parametrize("rounds", [5, 10, 40, 200])
def test_equal_times_rarely_differ(rounds):
    draw = numpy.random.default_rng(0)
    ratios = [paired_ratio(*(gpu_like(draw, 5, rounds) for _ in "ab")) for _ in range(1000)]
    assert sum(ratio.differs for ratio in ratios) <= 15


def test_three_percent_show_through_a_drift_that_both_share():
    draw, drift = numpy.random.default_rng(0), numpy.linspace(1, 1.3, 200)
    pairs = [[gpu_like(draw, time_us, 200) * drift for time_us in (5.15, 5)] for _ in range(200)]
    ratios = [paired_ratio(*pair) for pair in pairs]
    assert sum(ratio.low > 1 for ratio in ratios) >= 180
    assert sum(ratio.low < 1.0295 < ratio.high for ratio in ratios) >= 196


def behind_the_gate(times_us):
    """Calls of two launches on one stream, of which every fourth starts 1 µs late."""
    launches, spacers = itertools.count(), itertools.cycle(range(4))
    draw = numpy.random.default_rng(0)

    def sample(time_us):
        for _ in range(3 + next(spacers)):
            next(launches)
        return draw.normal(time_us, 0.1) + sum(next(launches) % 4 == 0 for _ in range(2))

    return {time_us: Workload(partial(sample, time_us)) for time_us in times_us}


def test_turns_of_a_whole_period_keep_late_launches_out_of_the_interval():
    def ratio(period):
        timer = ToldTimer(iters=320, period=period)
        return time_in_turn(behind_the_gate([4.5, 4.65]), timer, CPU).speedup(4.5, over=4.65)

    assert ratio(1).uncertainty > 0.02
    assert ratio(8).uncertainty < 0.012
    assert ratio(8).value == pytest.approx(1.03, abs=0.01)


@pytest.mark.parametrize(
    ("time_us", "iters", "rounds"), [(5, 80, 10), (5, 72, 72), (5, 100, 100), (500, 80, 80)]
)
def test_only_quick_calls_with_room_for_ten_periods_take_long_turns(time_us, iters, rounds):
    pairing = time_in_turn(behind_the_gate([time_us]), ToldTimer(iters=iters, period=8), CPU)
    assert len(pairing.readings[time_us].timing.samples_us) == iters
    assert len(pairing.rounds_us[time_us]) == rounds


def test_too_few_rounds_decide_nothing():
    ratio = paired_ratio([10.0] * 4, [1.0] * 4)
    assert ratio.value == 10
    assert not ratio.differs


def test_each_round_holds_every_call_in_an_order_of_its_own():
    order = []
    workloads = {name: Workload(lambda name=name: order.append(name) or 1.0) for name in "abc"}
    time_in_turn(workloads, ToldTimer(iters=200), CPU)
    rounds = {tuple(order[i : i + 3]) for i in range(0, 600, 3)}
    assert rounds == set(itertools.permutations("abc"))


@pytest.mark.parametrize(("times_us", "rounds"), [([8.0], range(10, 41)), ([4.0, 12.0], [300])])
def test_sampling_stops_on_the_ratios_interval_or_at_a_limit(times_us, rounds):
    workloads = {"old": Workload(itertools.cycle(times_us).__next__), "new": Workload(lambda: 2.0)}
    pairing = time_in_turn(workloads, ToldTimer(max_iters=300), CPU)
    assert len(pairing.readings["new"].timing.samples_us) in rounds
    assert pairing.speedup("new", over="old").value == pytest.approx(4)


@pytest.mark.parametrize("good_calls", [0, 12])
def test_a_call_that_raises_drops_out_alone(good_calls):
    workloads = {
        "brittle": Workload(([0] * good_calls).pop),
        "napping": Workload(lambda: time.sleep(0.001)),
    }
    pairing = time_in_turn(workloads, WallTimer(iters=15), CPU)
    assert list(pairing.readings) == ["napping"]
    assert len(pairing.readings["napping"].timing.samples_us) == 15
    assert pairing.readings["napping"].timing.min_us > 990
    assert isinstance(pairing.failures["brittle"], IndexError)
