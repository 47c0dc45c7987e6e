"""Runs a sweep in a process of its own, and reads its rows while it measures."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from kernsweep import locations
from kernsweep.store.journal import read_journal
from kernsweep.store.schema import Row

from .cases import Case
from .results import Results

REPOSITORY = Path(__file__).resolve().parents[2]
_PLUGINS = (Path(__file__).resolve().with_name("plugins"), REPOSITORY / "examples/liger/kernels")
_POLL_S = 2


def measure(
    cases: Sequence[Case], project: Path, output_dir: Path, overrides: Sequence[str]
) -> Iterator[Results]:
    """The results so far, every few seconds and at the end. `project` is an empty folder."""
    (project / "kernels").mkdir()
    for plugin in (file for folder in _PLUGINS for file in folder.glob("*.py")):
        (project / "kernels" / plugin.name).symlink_to(plugin)
    points = {
        case.point_name(name): case.settings(name) for case in cases for name in case.backends
    }
    # A span runs from a call's first kernel to the end of its last. So launches that overlap count
    # once, and the untimed forward pass of `pass=backward` not at all.
    experiment = {"device": "cuda", "timer": "cupti", "cases": points}
    for rows in sweep(experiment, overrides, project, output_dir):
        yield Results({row["case"] or "": row for row in rows})


def sweep(
    experiment: dict[str, Any],
    overrides: Sequence[str],
    project: Path,
    output_dir: Path,
    variables: Mapping[str, str] | None = None,
) -> Iterator[list[Row]]:
    """The rows so far, every few seconds and once the sweep has ended, in whatever way."""
    (project / "conf/experiment").mkdir(parents=True)
    (project / "conf/experiment/library.yaml").write_text(yaml.dump(experiment, sort_keys=False))
    arguments = ["experiment=library", *overrides, f"output_dir='{output_dir}'", "-m"]
    path = [str(locations.import_root()), *filter(None, [os.environ.get("PYTHONPATH")])]
    earlier = _journals(output_dir)
    with subprocess.Popen(
        [sys.executable, "-m", "kernsweep", *arguments],
        cwd=project,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(path), **(variables or {})},
        stdout=subprocess.DEVNULL,
    ) as process:
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_S)
                journals = _journals(output_dir) - earlier
                yield [row for journal in journals for row in read_journal(journal).values()]
        finally:
            process.terminate()


def _journals(output_dir: Path) -> set[Path]:
    return set(output_dir.glob("runs/*/journal.jsonl"))
