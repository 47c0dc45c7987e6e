"""kernsweep's timer behind the signature of `triton.testing.do_bench`."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy
import torch

from kernsweep import devices
from kernsweep.check.memory.structure import tensors_in
from kernsweep.errors import UsageError, require_callable, suggest
from kernsweep.timing.timer import WARM_UP_S, Workload
from kernsweep.timing.timers.events import EventsTimer
from kernsweep.timing.timers.wall import WallTimer

_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[torch.Tensor] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of `fn()` in milliseconds. Its output is not checked.

    `warmup` and `rep`, in milliseconds, are limits: sampling stops once the median has settled.
    On a GPU it uses the timer `events`, with a cold cache. It uses `wall` if the process has not
    used a GPU, or if `fn` returns tensors and all of them are on the CPU.
    """
    require_callable("fn", fn)
    if return_mode not in _SUMMARIES:
        raise UsageError(f"no return_mode is {return_mode!r}. {suggest(return_mode, _SUMMARIES)}")
    if quantiles is not None and not all(0 <= share <= 1 for share in quantiles):
        raise UsageError(f"quantiles lie between 0 and 1; got {quantiles}")
    trained = [] if grad_to_none is None else list(grad_to_none)

    def drop_gradients() -> None:
        for tensor in trained:
            tensor.grad = None

    # This call also compiles.
    places = {tensor.device for tensor in tensors_in(fn()) if not tensor.is_meta}
    device = devices.gpu_among(places) or devices.device_in_use()
    on_host = not device.is_gpu or {place.type for place in places} == {"cpu"}
    timer = (WallTimer if on_host else EventsTimer)(
        warmup=None if warmup / 1e3 >= WARM_UP_S else 1, max_time_s=rep / 1e3
    )
    with device.borrowed():
        reading = timer.time(Workload(fn, reset=drop_gradients), device)

    samples_ms = [sample_us / 1e3 for sample_us in reading.timing.samples_us]
    if quantiles is None:
        return _SUMMARIES[return_mode](samples_ms)
    found = numpy.quantile(samples_ms, quantiles).tolist()
    return found[0] if len(found) == 1 else found
