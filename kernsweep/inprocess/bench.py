"""Checks and times plain functions on the caller's tensors."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from kernsweep import values
from kernsweep.check.reference import Reference
from kernsweep.components import component, settings_in
from kernsweep.devices.device import Device
from kernsweep.errors import UsageError, require_callable, suggest
from kernsweep.inprocess.belongings import left_as_found
from kernsweep.inprocess.contest import Contest
from kernsweep.inprocess.results import REFERENCE, BenchResult, BenchResults
from kernsweep.inprocess.task import (
    Function,
    Task,
    accept_any,
    device_of,
    drawn,
    eager,
    try_out,
    widened,
)
from kernsweep.records import Pass
from kernsweep.timing.timer import Timer

# For each function. That is about 350 samples of a small kernel, in which 3% show.
_GPU_TIME_S = 0.09
_NOT_FOR_TURNS = ("timer.inner", "timer.retries")
_OWN_KEYWORDS = ("reference", "inputs", "backward", "check", "mutates", "rtol", "atol", "calls")


def bench(
    functions: Function | Mapping[Any, Function],
    /,
    *arguments: Any,
    reference: Function | None = None,
    inputs: Callable[[], Any] | None = None,
    backward: bool = False,
    check: Function | None = None,
    mutates: Sequence[int] | int = (),
    rtol: float | None = None,
    atol: float | None = None,
    calls: int | None = None,
    timer: str | None = "auto",
    **settings: Any,
) -> BenchResults:
    """Check one function, or a dict of them, against `reference`, and time them all in turn.

    Each is called on copies of `arguments`. One that is wrong, or raises, gets a status and a
    message in place of a time.

    - `inputs()` draws a tuple of arguments. Otherwise, further ones are derived from those given.
    - `backward=True` times the forward and backward passes together, and checks the gradients too.
    - `check(output, *arguments)` judges an output, where several are right.
    - `mutates` lists the arguments that a function may change, if the reference does not.
    - `rtol` and `atol` replace the derived tolerance, and `calls` is the fewest checked calls.
    - `timer` is `events`, `graph`, `cupti`, `wall` or `none`. Other keywords are its settings,
      such as `cache="warm"` or `max_time_s=1`.
    """
    named = _named(functions, reference)
    for keyword, function in (("inputs", inputs), ("check", check)):
        if function is not None:
            require_callable(keyword, function)
    rtol, atol = (
        values.read(name, value, values.optional(values.non_negative))
        for name, value in (("rtol", rtol), ("atol", atol))
    )
    calls = values.read("calls", calls, values.optional(values.at_least(1)))
    timed = Pass.BOTH if values.read("backward", backward, values.boolean) else Pass.FORWARD
    if backward and check is not None and reference is None:
        raise UsageError("check= judges only the output, so backward=True needs a reference= too")

    with ExitStack() as stack:
        if backward and torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        borrowed: set[Device] = set()

        def borrow(device: Device) -> Device:
            if device not in borrowed:
                borrowed.add(device)
                stack.enter_context(left_as_found(device, (*named.values(), *arguments)))
            return device

        device = borrow(device_of(arguments))
        if inputs and not arguments:
            arguments = drawn(inputs, device, 0)
        declared = _indices(mutates, len(arguments))
        is_checked = reference is not None or check is not None
        tried = named if reference is None else {REFERENCE: eager(reference)}
        changed, outputs = try_out(tried, arguments, device, strict=reference is not None)
        device = borrow(device_of((arguments, outputs)))
        model = named[next(iter(outputs or tried))]  # With no reference, one that runs.
        del outputs
        timer_name, chosen = _timer(timer, settings, device)
        right = Reference(
            function=eager(model),
            widened=widened(model),
            device=device,
            check=check if is_checked else accept_any,
            mutates=tuple(sorted(declared | changed)),
            rtol=rtol,
            atol=atol,
        )
        task = Task(arguments, inputs, right, calls, timed)
        results = Contest(named, task, None if reference is None else REFERENCE).run(chosen)

    cache = f" cache={chosen.cache}" if chosen else ""
    conditions = f"{task.machine.device_name}, timer={timer_name}{cache}"
    conditions += ", forward and backward" if backward else ""
    first_timed = next((name for name in results if results[name].timing), next(iter(results)))
    baseline = first_timed if reference is None else REFERENCE
    return _with_speedups(results, baseline, conditions, checked=is_checked)


def _named(
    functions: Function | Mapping[Any, Function], reference: Function | None
) -> dict[Any, Function]:
    if isinstance(functions, Mapping):
        named = dict(functions)
    elif callable(functions):
        name = name_of(functions)
        named = {"function" if name == REFERENCE else name: functions}
    else:
        raise UsageError(
            'the first argument is a function, or a dict of them such as {"mine": fused}; '
            f"got a {type(functions).__name__}"
        )
    if not named:
        raise UsageError("the dict of functions is empty")
    if reference is not None and named.setdefault(REFERENCE, reference) is not reference:
        raise UsageError(f"the name '{REFERENCE}' is taken by reference=. Choose another.")
    for name, function in named.items():
        require_callable(str(name), function)
    return named


def name_of(function: Function) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return getattr(inner, "__name__", type(inner).__name__)


def _indices(mutates: Sequence[int] | int, count: int) -> set[int]:
    listed = list(mutates) if isinstance(mutates, Sequence) else [mutates]
    if not all(type(index) is int and 0 <= index < count for index in listed):
        raise UsageError(f"mutates lists places among the {count} arguments, from 0; got {mutates}")
    return set(listed)


def _timer(
    name: str | None, settings: Mapping[str, Any], device: Device
) -> tuple[str, Timer | None]:
    timers, usual = settings_in("timer"), "events" if device.is_gpu else "wall"
    name = usual if name == "auto" else name or "none"
    if name not in (*timers, "none"):
        raise UsageError(f"there is no timer '{name}'. {suggest(name, (*timers, 'none'))}")
    declared = {
        key.removeprefix("timer."): setting
        for key, setting in timers.get(name, timers[usual]).items()
        if key not in _NOT_FOR_TURNS
    }
    if unknown := settings.keys() - declared.keys():
        raise UsageError(
            f"there is no keyword '{min(unknown)}' with timer={name}. If it is for your functions, "
            f"bind it with functools.partial. {suggest(min(unknown), (*_OWN_KEYWORDS, *declared))}"
        )
    read = {key: values.read(key, value, declared[key].reader) for key, value in settings.items()}
    if name == "none":
        return name, None
    timer: Timer = component("timer", name)(
        **({"max_time_s": _GPU_TIME_S} if device.is_gpu else {}) | read
    )
    if timer.needs_gpu and not device.is_gpu:
        raise UsageError(f"timer={name} needs a GPU, and the tensors are on the CPU")
    timer.require()
    return name, timer


def _with_speedups(
    results: dict[Any, BenchResult], baseline: Any, conditions: str, *, checked: bool
) -> BenchResults:
    bare = BenchResults(results, baseline, conditions, checked=checked)
    for name, result in bare.items():
        if result.timing and bare[baseline].timing:
            ratio = bare.speedup(name, over=baseline)
            interval = (ratio.low, ratio.high)
            results[name] = replace(result, speedup=ratio.value, speedup_interval=interval)
    return BenchResults(results, baseline, conditions, checked=checked)
