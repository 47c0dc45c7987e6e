"""What `bench` returns, and its table as text and as HTML."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

from kernsweep.errors import UsageError, suggest
from kernsweep.records import Flag, Status, Timing
from kernsweep.report.caveats import CAVEATS
from kernsweep.report.document import aligned
from kernsweep.text import byte_size, duration, printable, times
from kernsweep.timing.ratio import Ratio, paired_ratio

REFERENCE = "reference"


@dataclass(frozen=True, kw_only=True)
class BenchResult:
    """How one function fared. It has a time only if its status is `ok`."""

    status: Status
    message: str | None = None
    traceback: str | None = field(default=None, repr=False)  # of what the function raised
    flags: tuple[Flag, ...] = ()
    timing: Timing | None = field(default=None, repr=False)
    rounds_us: tuple[float, ...] = field(default=(), repr=False)  # its time in each round
    median_us: float | None = None
    host_us: float | None = None
    speedup: float | None = None  # over the baseline
    speedup_interval: tuple[float, float] | None = None
    peak_memory_bytes: int | None = None  # on a GPU: its arguments, and what it allocates
    max_error: float | None = None


class BenchResults(Mapping[Any, BenchResult]):
    """Each function's result, by its name. It prints as a table."""

    def __init__(
        self, results: Mapping[Any, BenchResult], baseline: Any, conditions: str, *, checked: bool
    ) -> None:
        self._results, self._conditions, self._checked = dict(results), conditions, checked
        self.baseline = baseline  # the name of the function that speedups are relative to

    def __getitem__(self, name: Any) -> BenchResult:
        if name not in self._results:
            raise KeyError(f"no function is named {name!r}. {suggest(name, map(str, self))}")
        return self._results[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def speedup(self, name: Any, over: Any) -> Ratio:
        """How many times as fast one function is as another, with a 99% interval."""
        return paired_ratio(self._rounds_us(over), self._rounds_us(name))

    def _rounds_us(self, name: Any) -> tuple[float, ...]:
        if self[name].timing is None:
            raise UsageError(f"{name!r} has no time: its status is {self[name].status}")
        return self[name].rounds_us

    def __repr__(self) -> str:
        notes = map(printable, self._notes())
        return "\n".join((self._conditions, *aligned(self._table()), *notes))

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            shown = (f'<{tag} style="text-align: left">{_html(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(shown)}</tr>"

        head, *body = self._table()
        lines = "".join(row(cells, "td") for cells in body)
        notes = "".join(f"<div>{_html(note)}</div>" for note in self._notes())
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><div>{_html(self._conditions)}</div>'
            f"<table><thead>{row(head, 'th')}</thead><tbody>{lines}</tbody></table>{notes}</div>"
        )

    def _table(self) -> list[list[str]]:
        """The headings and the lines, without the columns that are empty."""
        headings = ("function", "time", "speedup", "99% interval", "peak memory", "flags")
        lines = [self._line(name, result) for name, result in self.items()]
        columns = [column for column in zip(headings, *lines, strict=True) if any(column[1:])]
        return [list(line) for line in zip(*columns, strict=True)]

    def _line(self, name: Any, result: BenchResult) -> tuple[str, ...]:
        interval = None if name == self.baseline else result.speedup_interval
        return (
            str(name),
            shown_time(result.timing) if result.timing else result.status,
            times(result.speedup) if result.speedup else "",
            shown_interval(*interval) if interval else "",
            byte_size(result.peak_memory_bytes) if result.peak_memory_bytes else "",
            ", ".join(result.flags),
        )

    def _notes(self) -> Iterator[str]:
        timed = {name: result.median_us for name, result in self.items() if result.median_us}
        if len(timed) > 1:
            first, second, *_ = sorted(timed, key=timed.__getitem__)
            if self.speedup(first, over=second).value < 1:
                first, second = second, first
            ratio = self.speedup(first, over=second)
            interval = shown_interval(ratio.low, ratio.high)
            if ratio.differs:
                yield f"{first} is {times(ratio.value)} as fast as {second} ({interval})."
            else:
                yield f"No difference shows between {first} and {second} ({interval})."
        for flag in dict.fromkeys(flag for result in self.values() for flag in result.flags):
            unasked = flag is Flag.UNCHECKED and not self._checked
            yield f"{flag}: {'no reference= was given' if unasked else CAVEATS[flag]}"
        for name, result in self.items():
            if result.message:
                yield f"{result.status} {name}: {result.message}"


def shown_time(timing: Timing) -> str:
    spread_us = max(timing.median_us - timing.ci_low_us, timing.ci_high_us - timing.median_us)
    return duration(timing.median_us, spread_us)


def shown_interval(low: float, high: float) -> str:
    return f"{low:#.4g} to {high:#.4g}"


def _html(text: str) -> str:
    return escape(printable(text))
