"""Opens the device that `probe` and `selftest` examine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kernsweep.report.text import say

if TYPE_CHECKING:
    from kernsweep.measure.bench import Bench


@contextmanager
def bench_for(overrides: Sequence[str]) -> Iterator["Bench"]:
    from kernsweep.measure.bench import Bench
    from kernsweep.measure.machine import describe_machine
    from kernsweep.measure.turn import turn_at
    from kernsweep.plan.device import chosen_device

    device, index = chosen_device(overrides, say)
    machine = describe_machine(device, index)
    with turn_at(machine, say):
        yield Bench(device, index, machine)
