"""Returns to a stored run: to finish it, or to measure its points anew."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from kernsweep.errors import UsageError
from kernsweep.execute.process.fork_server import ForkServers
from kernsweep.execute.session import require
from kernsweep.plan.planner import replan
from kernsweep.plugin.discovery import KernelCatalog, discover
from kernsweep.plugin.source import digest_of
from kernsweep.plugin.source.declared import sources_of
from kernsweep.plugin.source.first_release import first_release_hash
from kernsweep.plugin.source.search import Search
from kernsweep.project.folders import current_folders
from kernsweep.records import PACKAGE, Machine, Plan, Point, Source
from kernsweep.report.rounds import has_failed
from kernsweep.runner.running import Finished, complete, start
from kernsweep.store.journal import read_journal
from kernsweep.store.runs import RunFolder
from kernsweep.store.schema import Row, typed_values
from kernsweep.store.trials import is_searched
from kernsweep.text import phrase


def resume(run: RunFolder, servers: ForkServers, *, retry_failed: bool, anyway: bool) -> Finished:
    stored = run.plan()
    catalog = discover(_project_dir(stored))
    by_first_release = "git_dirty" not in run.manifest()
    points = _with_todays_sources(stored.points, catalog, by_first_release)
    pairs = zip(stored.points, points, strict=True)
    edited = {old.kernel for old, new in pairs if old.source.hash != new.source.hash}
    changes = [f"the code of kernel '{name}' has changed" for name in sorted(edited)]
    changes += _changed_reads(read_journal(run.journal).values(), catalog.project_dir)
    plan = replace(stored, points=tuple(points))
    # The first release did not store the allocator, so a change of it cannot be told.
    ignored = {"host", "allocator"} if by_first_release else {"host"}
    changes += _machine_changes(run.manifest()["machines"], require(plan), ignored)
    if changes and not anyway:
        raise UsageError(
            f"cannot resume {run.id}, since its rows would not be comparable: "
            f"{'; '.join(changes)}.\n"
            f"To measure it anew:    {run.command('rerun')}\n"
            f"Only what has failed:  {run.command('rerun --failed')}\n"
            "To mix old and new rows all the same, add --anyway."
        )
    return complete(run, plan, servers, again=lambda row: retry_failed and has_failed(row))


def rerun(run: RunFolder, servers: ForkServers, *, only_failed: bool) -> Finished | None:
    """Measure a run's points as a new run. None if only failures are wanted, and it has none."""
    stored = run.plan()
    points = list(stored.points)
    if only_failed:
        failures = {key: row for key, row in read_journal(run.journal).items() if has_failed(row)}
        # The rounds that `repeats=auto` added are in no plan.
        failed_ids = {point_id for point_id, _ in failures}
        points = [
            point
            for point in points
            if not point.search
            and (point.key in failures or (point.max_repeats and point.point_id in failed_ids))
        ]
        points += _tried_points(stored, failures.values())
    if not points:
        return None
    plan = replan(stored, points, _project_dir(stored))
    command = run.command("rerun --failed" if only_failed else "rerun")
    return start(replace(plan, output_dir=str(run.output_dir), command=command), servers)


def _tried_points(plan: Plan, rows: Iterable[Row]) -> list[Point]:
    """The configurations that searches tried in these rows, as points to measure once."""
    firsts = {p.point_id: replace(p, search=None, repeat=0) for p in plan.points if p.search}
    tried = {row["point_id"]: row for row in rows if is_searched(row)}
    return [
        replace(firsts[row["info"]["search"]], point_id=name, options=typed_values(row, "options"))
        for name, row in tried.items()
    ]


def _with_todays_sources(
    points: Sequence[Point], catalog: KernelCatalog, by_first_release: bool
) -> list[Point]:
    search = Search(catalog.project_dir)

    @cache
    def sources(kernel: str, files: tuple[str, ...]) -> dict[str, Source]:
        named = [str(catalog.project_dir / file) for file in files]
        found = sources_of(catalog.select(kernel), search, named)
        if by_first_release:
            return {name: replace(s, hash=first_release_hash(s)) for name, s in found.items()}
        return found

    for point in points:
        if point.backend not in sources(point.kernel, point.source_files):
            raise UsageError(f"kernel '{point.kernel}' no longer has a backend '{point.backend}'")
    return [replace(p, source=sources(p.kernel, p.source_files)[p.backend]) for p in points]


def _changed_reads(rows: Iterable[Row], project_dir: Path) -> Iterator[str]:
    """The files that finished points read although no text of their plugin names them."""
    notes = {row["info"]["also_read"] for row in rows if "also_read" in row["info"]}
    read = {pair for note in notes for pair in json.loads(note).items()}
    changed = {
        name for name, digest in read if not digest_of(project_dir / name).hex().startswith(digest)
    }
    for name in sorted(changed):
        yield f"{name}, which a point read, has changed"


def _project_dir(plan: Plan) -> Path:
    """The current project if it has plugins, or else the one that the run began in."""
    original = Path(plan.points[0].source.project_dir)
    current = current_folders()
    return current.root if current.kernels.is_dir() or not original.is_dir() else original


def _machine_changes(
    then: dict[str, Any], now: dict[str, Machine], ignored: set[str]
) -> Iterator[str]:
    if then.keys() != now.keys():
        yield f"the devices were {', '.join(then)} and are {', '.join(now)}"
        return
    for place, machine in then.items():
        before = {"the device": machine["device_name"], **machine["env"]}
        after = {"the device": now[place].device_name, **now[place].env}
        for name in sorted((before.keys() | after.keys()) - ignored):
            if before.get(name) != after.get(name):
                change = f"was {before.get(name, 'absent')} and is {after.get(name, 'absent')}"
                python = place.partition(" python=")[2]
                yield phrase(
                    python and f"under python={python},", name.removeprefix(PACKAGE), change
                )
