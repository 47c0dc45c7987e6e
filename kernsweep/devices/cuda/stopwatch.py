"""CUDA events around work on the current stream, and the gate that holds the stream meanwhile."""

from functools import cached_property
from itertools import cycle, pairwise

import torch

MAX_HOLD_US = 250_000
_CALIBRATION_CYCLES = 1_000_000
# On an H100, every fourth launch of a stream starts up to 1 µs late. With an even number of
# launches in a sample, the timed one would be that launch always, never or half of the time.
_LAUNCH_PERIOD = 4
# In any run of this many samples, the gate puts a call twice in each place of that period.
SAMPLE_PERIOD = 2 * _LAUNCH_PERIOD
# About 20 µs each and 6 ms in all, which spans several time slices. With their events, they must
# fit the queue of launches, which has about 1,000 places.
_SPIN_CYCLES, _SPIN_COUNT = 40_000, 256
_SPIN_HOLDS_US = (8_000, 30_000, 120_000)


def spin(cycles: int = 0) -> None:
    """Queue a kernel that only waits. It needs no compiler, and by default it is empty."""
    torch.cuda._sleep(cycles)


class Stopwatch:
    """The same three events serve every sample and the calibration.

    On an H200, an empty kernel's readings then agree to a tick. Queueing ten samples at once,
    each with its own events, scatters them over 0.5 µs.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._spacers = device, cycle(range(_LAUNCH_PERIOD))
        events = [torch.cuda.Event(enable_timing=True) for _ in range(3)]
        self._fence, self._start, self._end = events
        for event in events:
            event.record()  # The first record allocates the event, which takes the host long.

    def hold(self, duration_us: float) -> None:
        """Queue the gate. It ends by itself, so a call that syncs cannot hang."""
        # 0, 1, 2 and 3 more launches in turn move any call through the places of the period.
        for _ in range(next(self._spacers)):
            spin()
        spin(int(duration_us * self._cycles_per_us))

    def start(self, *, fenced: bool) -> None:
        self._stream = torch.cuda.current_stream(self._device)
        if fenced:
            # The first event after a kernel waits for it to drain. A spare one takes that wait.
            self._fence.record(self._stream)
        self._start.record(self._stream)

    def stop(self) -> bool:
        """Whether all that lies between the events was queued before the device reached it."""
        self._end.record(self._stream)
        return not self._start.query()

    def elapsed_us(self) -> float:
        torch.cuda.synchronize(self._device)
        return self._start.elapsed_time(self._end) * 1e3

    def spin_times_us(self) -> list[float] | None:
        """The times of many equal kernels in a row. None if the host cannot keep ahead of them."""
        stream = torch.cuda.current_stream(self._device)
        marks = self._marks
        for hold_us in _SPIN_HOLDS_US:
            self.hold(hold_us)
            for mark in marks:
                spin(_SPIN_CYCLES)
                mark.record(stream)
            held = not marks[0].query()
            torch.cuda.synchronize(self._device)
            if held:
                return [start.elapsed_time(end) * 1e3 for start, end in pairwise(marks)]
        return None

    @cached_property
    def _marks(self) -> list[torch.cuda.Event]:
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(_SPIN_COUNT)]
        for mark in marks:
            mark.record()
        return marks

    @cached_property
    def _cycles_per_us(self) -> float:
        spin(_CALIBRATION_CYCLES)  # hides the launch of the timed one
        self.start(fenced=False)
        spin(_CALIBRATION_CYCLES)
        self.stop()
        return _CALIBRATION_CYCLES / self.elapsed_us()
