"""A run's folder: its manifest, plan, journal and logs."""

import errno
import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kernsweep.errors import StoreError, UsageError, suggest
from kernsweep.locations import expanded
from kernsweep.records import Expectation, Plan, Point, Source
from kernsweep.store import disk
from kernsweep.store.schema import FORMAT_VERSION

MIN_FREE_BYTES = 1 << 20


@dataclass(frozen=True)
class RunFolder:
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
        """Exists while the journal may hold rows that the Parquet files lack."""
        return self.path / "unpublished"

    def command(self, name: str) -> str:
        """The command line that applies a command to this run."""
        folder = (
            [] if self.output_dir == Path("outputs") else ["--output-dir", str(self.output_dir)]
        )
        return f"python -m kernsweep {name} {shlex.join([self.id, *folder])}"

    def manifest(self) -> dict[str, Any]:
        manifest: dict[str, Any] = self._read("run.json")
        if manifest.get("format_version") != FORMAT_VERSION:
            raise StoreError(f"{self.path} is in a newer format. Upgrade kernsweep to read it.")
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

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise StoreError(f"cannot read {self.path / name}: {error}") from None


def create_run(plan: Plan, machines: dict[str, Any]) -> RunFolder:
    """Make a run's folder, whole or not at all. `machines` is what `resume` compares against."""
    output_dir = expanded(plan.output_dir)
    run = RunFolder(output_dir, f"r{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")
    manifest = {
        "format_version": FORMAT_VERSION,
        "created_ns": time.time_ns(),
        "git_commit": _git_commit(plan.points[0].source.project_dir),
        "machines": machines,
    }
    files = {
        "run.json": json.dumps(manifest, indent=2),
        "plan.json": json.dumps(plan, default=_as_dict, separators=(",", ":")),
        "config.yaml": plan.config_yaml,
    }
    draft = run.path.with_name(f".{run.id}-{os.getpid()}")
    try:
        with disk.writing_to(output_dir):
            (draft / "logs").mkdir(parents=True)
            require_room(output_dir)
            for name, text in files.items():
                disk.write_synced(draft / name, text.encode())
            if run.path.exists():
                return create_run(plan, machines)
            draft.rename(run.path)
            disk.sync(run.path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return run


def require_room(output_dir: Path) -> None:
    results = output_dir / "results"
    if shutil.disk_usage(output_dir).free < MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, "")
    if results.exists() and not (results.is_dir() and os.access(results, os.W_OK)):
        raise StoreError(f"cannot write to {results}: it is read-only, or is not a folder")
    if results.exists() and results.stat().st_dev != (output_dir / "runs").stat().st_dev:
        raise StoreError(f"{results} must lie on the same file system as {output_dir / 'runs'}")


def find_run(output_dir: Path, wanted: str) -> RunFolder:
    """A run by its id or a unique prefix, `latest`, `latest~N`, or another output directory."""
    if os.path.isdir(Path(wanted, "runs")):  # noqa: PTH112 (Path raises for a long name)
        output_dir, wanted = Path(wanted), "latest"
    runs = [RunFolder(output_dir, file.parent.name) for file in output_dir.glob("runs/r*/run.json")]
    if not runs:
        raise UsageError(f"there are no runs in {output_dir}. Name the folder with --output-dir.")
    if back := re.fullmatch(r"latest(?:~(\d{1,9}))?", wanted):
        runs.sort(key=_created_ns, reverse=True)
        if int(back[1] or 0) >= len(runs):
            raise UsageError(f"there is no {wanted}: {output_dir} holds {len(runs)} runs")
        return runs[int(back[1] or 0)]
    matching = sorted((run for run in runs if run.id.startswith(wanted)), key=lambda run: run.id)
    if not matching:
        hint = suggest(wanted, ["latest", *(run.id for run in runs)])
        raise UsageError(f"there is no run '{wanted}' in {output_dir}. {hint}")
    if len(matching) > 1:
        raise UsageError(f"'{wanted}' fits several runs: {', '.join(r.id for r in matching[:10])}")
    return matching[0]


def _created_ns(run: RunFolder) -> int:
    """Ids order runs by the second only."""
    try:
        return int(run.manifest()["created_ns"])
    except StoreError:
        return (run.path / "run.json").stat().st_mtime_ns


def _git_commit(project_dir: str) -> str | None:
    command = ["git", "-C", project_dir, "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None


def _as_dict(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
