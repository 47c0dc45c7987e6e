"""A run's folder: its manifest, plan, journal and logs."""

import errno
import json
import os
import secrets
import shlex
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from kernsweep.errors import StoreError, UsageError
from kernsweep.files import replacing, sync, writing_to
from kernsweep.locations import expanded
from kernsweep.project.folders import current_folders, from_here
from kernsweep.records import Expectation, Plan, Point, Source
from kernsweep.store import disk, git
from kernsweep.store.schema import FORMAT_VERSION

MIN_FREE_BYTES = 1 << 20


class Manifest(TypedDict):
    """The content of a run's `run.json`."""

    format_version: int
    created_ns: int  # later than that of every earlier run, whatever the clock says
    git_commit: str | None
    machines: dict[str, Any]  # each device's `Machine`, as JSON holds it
    points: NotRequired[int]
    git_dirty: NotRequired[bool]  # Version 0.1.0 did not record it, nor what follows.
    command: NotRequired[str | None]
    presets: NotRequired[list[str]]


_REQUIRED = Manifest.__required_keys__


@dataclass(frozen=True)
class RunFolder:
    """The files of one run in an output directory."""

    output_dir: Path
    id: str

    @property
    def path(self) -> Path:
        return self.output_dir / "runs" / self.id

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def unpublished(self) -> Path:
        """A file that exists while the journal may hold rows that the Parquet files lack."""
        return self.path / "unpublished"

    def command(self, name: str) -> str:
        """The command line that applies a command to this run."""
        usual = False
        with suppress(UsageError):
            folders = current_folders()
            usual = self.output_dir == from_here(folders.root, "outputs")
            usual &= not any(folders.conf.glob("kernsweep.y*ml"))
        flags = [] if usual else ["--output-dir", str(self.output_dir)]
        return f"python -m kernsweep {name} {shlex.join([self.id, *flags])}"

    def manifest(self) -> Manifest:
        manifest: Manifest = self._read("run.json")
        if not isinstance(manifest, dict) or "format_version" not in manifest:
            raise StoreError(f"{self.path / 'run.json'} is damaged: it describes no run")
        if manifest["format_version"] != FORMAT_VERSION:
            raise StoreError(f"{self.path} is in a newer format. Upgrade kernsweep to read it.")
        counts = (manifest.get("created_ns"), manifest.get("points", 0))
        if not all(isinstance(n, int) for n in counts) or not manifest.keys() >= _REQUIRED:
            raise StoreError(f"{self.path / 'run.json'} is damaged: it lacks a part")
        listed = manifest.get("presets", [])
        if not (isinstance(manifest["machines"], dict) and isinstance(listed, list)):
            raise StoreError(f"{self.path / 'run.json'} is damaged: a part has the wrong type")
        return manifest

    def plan(self) -> Plan:
        self.manifest()
        stored = self._read("plan.json")
        try:
            for point in stored["points"]:
                point["source"] = Source(**_tuples(point["source"]))
            points = [Point(**_tuples(point)) for point in stored["points"]]
            expectations = [Expectation(**_tuples(entry)) for entry in stored["expectations"]]
            return Plan(**_tuples(stored | {"points": points, "expectations": expectations}))
        except (KeyError, TypeError) as error:
            raise StoreError(f"{self.path / 'plan.json'} is damaged: {error}") from None

    def planned(self) -> int:
        """How many rows the run has once it is finished, as far as that is known."""
        return int(self.manifest().get("points") or len(self.plan().points))

    def set_planned(self, rows: int) -> None:
        """Record that `repeats=auto` has changed the number of rows."""
        manifest = self.manifest()
        if manifest.get("points") != rows:
            path = self.path / "run.json"
            with writing_to(self.output_dir), replacing(path, durable=True) as file:
                file.write(json.dumps({**manifest, "points": rows}, indent=2).encode())

    def _read(self, name: str) -> Any:
        if not self.path.exists():
            raise StoreError(f"only the results of run {self.id} are here. Copy {self.path} too.")
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise StoreError(f"cannot read {self.path / name}: {error}") from None


def create_run(plan: Plan, machines: dict[str, Any]) -> RunFolder:
    """Make a run's folder, whole or not at all. `machines` is what `resume` compares against."""
    output_dir = expanded(plan.output_dir)
    run = RunFolder(output_dir, f"r{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
    project_dir = plan.points[0].source.project_dir
    commit = git.head(project_dir)
    manifest: Manifest = {
        "format_version": FORMAT_VERSION,
        "created_ns": _after_every_run(output_dir),
        "git_commit": commit,
        "git_dirty": git.is_dirty(project_dir, commit),
        "machines": machines,
        "points": len(plan.points),
        "command": plan.command,
        "presets": list(plan.presets),
    }
    files = {
        "run.json": json.dumps(manifest, indent=2),
        "plan.json": json.dumps(plan, default=_as_dict, separators=(",", ":")),
        "config.yaml": plan.config_yaml,
    }
    draft = run.path.with_name(f".{run.id}-{os.getpid()}")
    try:
        with writing_to(output_dir):
            (draft / "logs").mkdir(parents=True)
            require_room(run, plan.points)
            for name, text in files.items():
                disk.write_synced(draft / name, text.encode())
            if run.path.exists():
                return create_run(plan, machines)
            draft.rename(run.path)
            sync(run.path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return run


def _after_every_run(output_dir: Path) -> int:
    """The time in nanoseconds, or a later one if the clock has been set back since a run."""
    now_ns = time.time_ns()
    for file in output_dir.glob("runs/r*/run.json"):
        with suppress(StoreError):
            earlier = RunFolder(output_dir, file.parent.name).manifest()
            now_ns = max(now_ns, earlier["created_ns"] + 1)
    return now_ns


def require_room(run: RunFolder, points: Iterable[Point]) -> None:
    """Raise if the disk is full, or if these points' files cannot be renamed into `results`."""
    results, runs = run.output_dir / "results", run.path.parent
    if shutil.disk_usage(run.output_dir).free < MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, "")
    kernels = [results / f"by_kernel={name}" for name in sorted({p.kernel for p in points})]
    own = [folder / f"by_run={run.id}" for folder in kernels]
    for folder in filter(os.path.lexists, (results, *kernels, *own)):
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise StoreError(f"cannot write to {folder}: it is read-only, or is not a folder")
        if folder.stat().st_dev != runs.stat().st_dev:
            raise StoreError(f"{folder} must lie on the same file system as {runs}")


def _as_dict(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
