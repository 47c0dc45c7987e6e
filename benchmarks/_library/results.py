"""A sweep's rows, as the figures of each case. A figure that was not measured is NaN."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kernsweep.records import Flag
from kernsweep.store.schema import Row

from .cases import Case

# The flags that put a time in doubt.
_DOUBTS = (Flag.CONTENDED, Flag.NOISY, Flag.THROTTLED, Flag.UNCHECKED, Flag.UNGATED)


@dataclass(frozen=True)
class Results:
    rows: Mapping[str, Row]  # by `Case.point_name`

    def covers(self, cases: Iterable[Case]) -> bool:
        return all(self._row(case, name) for case in cases for name in case.backends)

    def machine(self) -> str:
        """Such as `, on the NVIDIA H200 with torch 2.11.0`; empty until a point has a time."""
        if not (row := next((r for r in self.rows.values() if r["status"] == "ok"), None)):
            return ""
        return f", on the {row['device_name']} with torch {row['env'].get('torch')}"

    def status(self, case: Case, backend: str) -> str:
        row = self._row(case, backend)
        return row["status"] if row else "not run"

    def failed(self, case: Case, backend: str) -> bool:
        """A peer may decline a problem. A built-in backend may not."""
        status = self.status(case, backend)
        return status != "ok" and not (status == "skipped" and backend in case.peers)

    def time_us(self, case: Case, backend: str) -> float:
        row = self._ok_row(case, backend)
        return (row and row["median_us"]) or math.nan

    def memory_mib(self, case: Case, backend: str) -> float:
        row = self._ok_row(case, backend)
        return ((row and row["peak_memory_bytes"]) or math.nan) / 2**20

    def our_time_us(self, case: Case) -> float:
        return self.time_us(case, self._fastest(case, case.ours))

    def our_metric(self, case: Case, name: str) -> float:
        row = self._ok_row(case, self._fastest(case, case.ours))
        return row["metrics"].get(name, math.nan) if row else math.nan

    def speedup(self, case: Case, *peers: str) -> float:
        """The best time of these peers, or of all, over ours. One that failed may be the best."""
        peers = peers or case.peers
        if any(self.failed(case, peer) for peer in peers):
            return math.nan
        return self.time_us(case, self._fastest(case, peers)) / self.our_time_us(case)

    def notes(self, cases: Iterable[Case]) -> list[str]:
        """Why points have no time, or a doubtful one. Points with one reason share a note."""
        points: dict[str, list[str]] = defaultdict(list)
        for case in cases:
            for backend in case.backends:
                if (row := self._row(case, backend)) and (reason := _reason(row)):
                    points[f"`{backend}` is {reason}"].append(case.label)
        return [f"{reason} ({'; '.join(labels)})" for reason, labels in points.items()]

    def _fastest(self, case: Case, backends: tuple[str, ...]) -> str:
        timed = [name for name in backends if self._ok_row(case, name)]
        return min(timed, key=lambda name: self.time_us(case, name), default=backends[0])

    def _row(self, case: Case, backend: str) -> Row | None:
        return self.rows.get(case.point_name(backend))

    def _ok_row(self, case: Case, backend: str) -> Row | None:
        return self._row(case, backend) if self.status(case, backend) == "ok" else None


def _reason(row: Row) -> str:
    if row["status"] != "ok":
        message = " ".join((row["message"] or "").split())
        return f"`{row['status']}`: {message}" if message else f"`{row['status']}`"
    doubts = [f"`{flag}`" for flag in row["flags"] if flag in _DOUBTS]
    return f"flagged {', '.join(doubts)}" if doubts else ""
