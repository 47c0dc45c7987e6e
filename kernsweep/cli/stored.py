"""The folder and the run that a command's arguments mean."""

import os
from argparse import Namespace
from collections.abc import Sequence, Sized
from pathlib import Path

from kernsweep.errors import StoreError, UsageError
from kernsweep.files import writing_to
from kernsweep.locations import expanded
from kernsweep.plan.config.output_dir import project_output_dir
from kernsweep.project.folders import project_root
from kernsweep.store.catalog import find_run, find_runs, is_output_dir
from kernsweep.store.runs import RunFolder


def output_dir(arguments: Namespace) -> Path:
    """`--output-dir`, or else the project's. The config is read once, and only for that."""
    if arguments.output_dir is None:
        try:
            arguments.output_dir = project_output_dir(project_root())
        except UsageError as error:
            raise UsageError(f"--output-dir is needed, because of {error}") from None
    return Path(arguments.output_dir)


def named_run(arguments: Namespace, name: str) -> RunFolder:
    return find_run(Path(name) if is_output_dir(name) else output_dir(arguments), name)


def named_runs(arguments: Namespace) -> list[RunFolder]:
    names = arguments.runs or ["latest"]
    folders = [] if all(map(is_output_dir, names)) else [output_dir(arguments)]
    return list({run.id: run for run in find_runs(folders, names)}.values())


def unmeasured(run: RunFolder, rows: Sized) -> int:
    """How many rows the run still lacks."""
    try:
        return max(run.planned() - len(rows), 0)
    except StoreError:  # Only its results may have been copied here.
        return 0


def out_file(typed: str, runs: Sequence[RunFolder], *, example: str) -> Path:
    """The file that `--out` names."""
    # A link is followed, since renaming onto it would replace the link itself.
    path = Path(os.path.realpath(expanded(typed)))
    with writing_to(Path(typed)):
        if typed.endswith("/") or path.is_dir():
            raise UsageError(f"--out '{typed}' is a folder. Name a file, such as {example}.")
        if expanded(typed).exists() and not path.is_file():
            raise UsageError(f"--out '{typed}' is not a regular file")
        if not path.parent.is_dir():
            raise UsageError(f"--out '{typed}': there is no folder {path.parent}")
    if any(path.is_relative_to((run.output_dir / "results").resolve()) for run in runs):
        raise UsageError(f"--out '{typed}' lies among the results, where only Parquet files may")
    return path


def require_written_by(command: str, path: Path, mark: str) -> None:
    """Refuse to replace a file that lacks `mark`, as after the slip `--out kernels/mine.py`."""
    with writing_to(path, "read"):
        content = path.read_bytes() if path.exists() else b""
    if content.strip() and mark.encode() not in content:
        raise UsageError(
            f"{path} exists, and `{command}` did not write it. Name another, or delete it."
        )
