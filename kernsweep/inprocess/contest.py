"""A sweep's method for several functions at once: check each, time all in turn, check further."""

import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from kernsweep.check.checker import Checker
from kernsweep.check.further import check_further
from kernsweep.check.judge import Judge
from kernsweep.check.memory.structure import addresses
from kernsweep.check.subject import Subject
from kernsweep.check.switches import Switches
from kernsweep.check.truth.truth import Truth
from kernsweep.check.unseen import Claim
from kernsweep.check.verdicts import VERDICTS, caveats, failure_of
from kernsweep.devices.cuda import neighbours
from kernsweep.errors import Incorrect
from kernsweep.inprocess.belongings import ReturnedMemory
from kernsweep.inprocess.results import BenchResult
from kernsweep.inprocess.task import SEED, Task, require_survivable
from kernsweep.records import Flag, Status
from kernsweep.stages import Stage, Stages
from kernsweep.timing.pairing import time_in_turn
from kernsweep.timing.throttling import with_device_state
from kernsweep.timing.timer import Reading, Timer, Workload
from kernsweep.toolchains import inductor

_CHANGED_WHILE_TIMED = (
    "one of the functions changed the inputs that they share, while they were timed. "
    "Give them to bench one at a time to see which."
)


class _Subject(Subject):
    def prepare(self) -> None:
        torch.clear_autocast_cache()  # The caller's autocast would keep casts of the old values.
        super().prepare()


class _SharedTruths:
    """One function's view of the truths that all have worked out, for each set of inputs."""

    def __init__(self, subject: Subject, known: dict[int, tuple[Any, Truth]], *, wanted: bool):
        self._subject, self._known, self.wanted = subject, known, wanted

    def truth(self, holds: Callable[[Truth], bool]) -> Truth | None:
        return self._known.get(id(self._subject.inputs.originals), (None, None))[1]

    def keep(self, truth: Truth) -> None:
        while len(self._known) > 1:  # The first set's truth, and the latest one's.
            self._known.popitem()
        originals = self._subject.inputs.originals
        self._known[id(originals)] = originals, truth

    def forget(self) -> None:
        self._known.pop(id(self._subject.inputs.originals), None)


class _Entry:
    """One function, and what is known of it so far."""

    checker: Checker
    switches: Switches  # as its first calls left them

    def __init__(self, name: Any, function: Callable[..., Any]) -> None:
        self.name, self.function = name, function
        self.stages, self.returned = Stages(lambda stage: None), ReturnedMemory()
        self.is_compiled = False
        self.peak_memory_bytes: int | None = None
        self.reading: Reading | None = None
        self.rounds_us: tuple[float, ...] = ()
        self.failure: BenchResult | None = None


def _finds_inputs_intact(entry: _Entry) -> bool:
    try:
        entry.checker.judge.require_inputs_intact()
    except Incorrect:
        return False
    return True


class Contest:
    def __init__(
        self, functions: Mapping[Any, Callable[..., Any]], task: Task, reference_name: str | None
    ) -> None:
        """The function that is the reference is spared the checks that hold it to itself again."""
        self._reference_name = reference_name
        self._entries = [_Entry(name, function) for name, function in functions.items()]
        self._task, self._device, self._switches = task, task.device, Switches.current()
        self._truths: dict[int, tuple[Any, Truth]] = {}

    def run(self, timer: Timer | None) -> dict[Any, BenchResult]:
        """Each function's result, without its speedup. With no timer, they are only checked."""
        try:
            for entry in self._entries:
                with self._attempt(entry):
                    self._check_first_calls(entry)
            if timer and self._standing():
                self._time(timer)
            for entry in self._standing() if self._task.is_checked else ():
                if entry.name != self._reference_name:
                    with self._attempt(entry):
                        self._check_further(entry, timer)
        finally:
            if not self._device.fault():
                for entry in reversed(self._entries):
                    entry.returned.restore()
        return {entry.name: entry.failure or self._result(entry) for entry in self._entries}

    def _standing(self) -> list[_Entry]:
        return [entry for entry in self._entries if entry.failure is None]

    @contextmanager
    def _attempt(self, entry: _Entry) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self._fail(entry, error)
        finally:
            self._switches.restore()

    def _fail(self, entry: _Entry, error: BaseException) -> None:
        require_survivable(entry.name, error, self._device)
        status, message = failure_of(error, entry.stages.current)
        is_verdict = isinstance(error, tuple(VERDICTS))
        trace = None if is_verdict else "".join(traceback.format_exception(error))
        entry.failure = BenchResult(
            status=status, message=self._task.reworded(message), traceback=trace
        )
        entry.returned.restore()
        # From Python 3.12 on, the traceback of an error that a `with` block has taken is part of
        # a cycle, which would keep all tensors alive until the garbage collector runs.
        error.__traceback__ = error.__cause__ = error.__context__ = None

    def _check_first_calls(self, entry: _Entry) -> None:
        stages = entry.stages
        stages.enter(Stage.REFERENCE if self._task.is_checked else Stage.FIRST_CALL)
        reference, staged = self._task.staged(entry.function)
        stages.enter(Stage.PREPARE)
        subject = _Subject(reference, staged, self._task.inputs(0))
        truths = _SharedTruths(subject, self._truths, wanted=len(self._entries) > 1)
        judge = Judge(subject, stages, self._switches, SEED, truths)
        checker = entry.checker = Checker(subject, judge, stages, SEED)
        subject.prepare()

        stages.enter(Stage.FIRST_CALL)
        checker.before_call()
        output = subject.call()
        self._device.synchronize()
        returned = staged.answer(output) if output is None else output
        entry.returned.save(returned, spared=addresses(subject.inputs.values))
        checker.check(output)
        if not self._task.is_checked:
            subject.spare(addresses(returned))  # It may be a view of what the others read.
        del output, returned
        with inductor.compiled_calls() as compiled_calls:
            allocated_bytes = checker.call()
        judge.require_inputs_intact()
        entry.returned.forget_freed()
        entry.is_compiled, entry.switches = bool(compiled_calls), Switches.current()
        if allocated_bytes is not None:
            entry.peak_memory_bytes = subject.argument_bytes + allocated_bytes
        checker.before_call()

    def _time(self, timer: Timer) -> None:
        """Meanwhile all work on one copy of the inputs, since other buffers give other times."""
        homes = {entry: entry.checker.subject.inputs for entry in self._standing()}
        shared = next(iter(homes.values()))
        for entry in homes:
            with self._attempt(entry):
                entry.checker.subject.use(shared)
                entry.stages.enter(Stage.TIMING)
        workloads = {e: Workload(e.checker.subject.call, e.checker) for e in self._standing()}
        differing = any(entry.switches.values != self._switches.values for entry in workloads)
        current = next(iter(homes))

        def announce(entry: _Entry) -> None:
            nonlocal current
            current = entry
            if differing:
                entry.switches.restore()

        look = neighbours.monitor(self._device, self._task.machine)
        before = look()
        try:
            pairing = time_in_turn(workloads, timer, self._device, announce)
        except Exception as error:
            self._fail(current, error)  # which raises if the device is broken
            raise
        after = look()
        self._switches.restore()

        while pairing.failures:  # Left there, their tracebacks would keep all tensors alive.
            self._fail(*pairing.failures.popitem())
        if len(homes) > 1 and not any(map(_finds_inputs_intact, homes)):
            for entry in homes:
                entry.failure = BenchResult(status=Status.ERROR, message=_CHANGED_WHILE_TIMED)
        for entry in self._standing():
            entry.reading = with_device_state(pairing.readings[entry], before, after)
            entry.rounds_us = pairing.rounds_us[entry]
            with self._attempt(entry):
                entry.checker.subject.use(homes[entry])
                entry.checker.judge.require_inputs_intact()

    def _check_further(self, entry: _Entry, timer: Timer | None) -> None:
        def draw(number: int) -> tuple[Any, ...]:
            entry.stages.enter(Stage.INPUTS)
            with self._switches.applied():
                return self._task.inputs(number)

        claim = None
        if timer and entry.reading:
            timing = entry.reading.timing
            claim = Claim(timing.median_us, timing.overhead_us, timer.cold)
        entry.switches.restore()
        check_further(entry.checker, draw, claim, self._task.calls, lambda: entry.is_compiled)

    def _result(self, entry: _Entry) -> BenchResult:
        judge = entry.checker.judge
        checked = BenchResult(
            status=Status.CHECKED,
            flags=caveats(entry.checker) if self._task.is_checked else (Flag.UNCHECKED,),
            peak_memory_bytes=entry.peak_memory_bytes,
            max_error=judge.agreement.max_error if judge.agreement else None,
        )
        if judge.unchecked:
            message = f"the check ran out of memory: {str(judge.unchecked)[:300]}"
            checked = replace(checked, status=Status.OOM, message=message)
        if (reading := entry.reading) is None:
            return checked
        return replace(
            checked,
            status=Status.OK,
            flags=reading.flags + checked.flags,
            timing=reading.timing,
            rounds_us=entry.rounds_us,
            median_us=reading.timing.median_us,
            host_us=reading.metrics["host_us"],
        )
