"""Tables and targets, and their Markdown."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

Line = dict[str, str]  # a table's cells, by column


@dataclass(frozen=True)
class Target:
    """A figure and its bound. NaN misses any bound."""

    subject: str
    measured: float
    bound: float
    at_most: bool = False
    is_stretch: bool = False  # Missing it does not fail the benchmark.
    where: str = ""  # the case that the figure is from

    @property
    def is_met(self) -> bool:
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound

    @property
    def line(self) -> Line:
        bound = f"{'at most' if self.at_most else 'at least'} {self.bound:g}"
        missed = "not reached" if self.is_stretch else "**missed**"
        return {
            "figure": self.subject,
            "measured": number(self.measured, 0 if isinstance(self.measured, int) else 3),
            "target": f"stretch: {bound}" if self.is_stretch else bound,
            "verdict": "met" if self.is_met else missed,
            "on": self.where,
        }


def worst(
    subject: str,
    figures: Mapping[str, float],
    bound: float,
    *,
    at_most: bool = False,
    is_stretch: bool = False,
) -> Target:
    """A target that each case must meet. A case with no figure is the worst."""
    unknown = [label for label, figure in figures.items() if math.isnan(figure)]
    label = unknown[0] if unknown else (max if at_most else min)(figures, key=figures.__getitem__)
    return Target(f"{subject}, at worst", figures[label], bound, at_most, is_stretch, label)


def mean(subject: str, figures: Mapping[str, float], bound: float) -> Target:
    figure, where = statistics.geometric_mean(figures.values()), f"{len(figures)} cases"
    return Target(f"{subject}, geometric mean", figure, bound, where=where)


@dataclass(frozen=True)
class Report:
    """What one part of the benchmark shows."""

    caption: str
    lines: Sequence[Line]
    targets: Sequence[Target]
    notes: Sequence[str] = field(default_factory=list)

    def markdown(self) -> str:
        notes = "\n".join(f"- {note}" for note in self.notes)
        blocks = (self.caption, table(self.lines), table(t.line for t in self.targets), notes)
        return "\n\n".join(filter(None, blocks))


def table(lines: Iterable[Line]) -> str:
    if not (lines := list(lines)):
        return ""
    columns = list(dict.fromkeys(column for line in lines for column in line))
    rows = [
        columns,
        ["---"] * len(columns),
        *([line.get(c, "") for c in columns] for line in lines),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def number(figure: float, decimals: int = 2) -> str:
    return "unknown" if math.isnan(figure) else f"{figure:,.{decimals}f}"
