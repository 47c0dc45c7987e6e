"""Progress on stderr: a live bar on a terminal, and a line for each point elsewhere."""

from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column
from rich.text import Text

from kernsweep.records import Point, Status
from kernsweep.report.text import duration, printable
from kernsweep.store.schema import Row


class SweepProgress:
    def __init__(self, total: int, finished: int, *, live: bool) -> None:
        self._console = Console(stderr=True, highlight=False)
        self._total, self._finished = total, finished
        self._live = live and self._console.is_terminal
        current = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        self._bar = Progress(
            BarColumn(bar_width=20),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False, table_column=current),
            console=self._console,
            disable=not self._live,
            expand=True,
            transient=True,
            refresh_per_second=4,
            # One compile can outlast rich's default window, which would leave no estimate.
            speed_estimate_period=3600,
        )
        self._task = self._bar.add_task("starting", total=total, completed=finished)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(Text(printable(message)), soft_wrap=True)

    def started(self, point: Point) -> None:
        label = f"{point.kernel} {point.backend} {point.shape_label}"
        self._bar.update(self._task, description=label)

    def finished(self, row: Row) -> None:
        self._finished += 1
        self._bar.advance(self._task)
        if not self._live or Status(row["status"]).failed:
            time = duration(row["median_us"]) if row["median_us"] else ""
            shape = row["shape_label"] or ",".join(row["params"].values())
            words = (row["kernel"], row["backend"], shape, row["status"], time)
            self.say(f"[{self._finished}/{self._total}] {' '.join(filter(None, words))}")
