"""Records the operators that a model runs, as a preset for the kernels that cover them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kernsweep.errors import UsageError
from kernsweep.files import replacing, writing_to
from kernsweep.inprocess.capture.coverage import Coverage
from kernsweep.inprocess.capture.preset import Captured, is_captured
from kernsweep.inprocess.capture.recorder import recording


@contextmanager
def capture(path: str | os.PathLike[str] | None = None) -> Iterator[Captured]:
    """Record the operators that run inside the block, and write them to `path` as a preset.

    It then prints the cases, and the operators that no kernel covers. With no path it neither
    writes nor prints. What it yields holds the same, once the block has ended.
    """
    file = None if path is None else _destination(path)
    coverage, captured = Coverage(), Captured(file)
    with recording(coverage):
        yield captured
    captured.cases, captured.uncovered = list(coverage.cases()), list(coverage.uncovered())
    captured.notices = coverage.notices
    if file is None:
        return
    if captured.cases:
        with writing_to(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            with replacing(file) as draft:
                draft.write(captured.as_yaml().encode())
    print(captured)


def _destination(path: str | os.PathLike[str]) -> Path:
    """Refuses, before the model has run, what could not be swept or must not be replaced."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(
            f"capture takes the path of a preset; got a {type(path).__name__}. "
            "Call the model inside `with kernsweep.capture(path):`."
        )
    file = Path(path).expanduser()
    if file.suffix not in (".yaml", ".yml"):
        raise UsageError(f"a preset is a YAML file, such as conf/shape/my-model.yaml; got '{path}'")
    with writing_to(file):
        if file.exists() and not is_captured(file.read_text(errors="replace")):
            raise UsageError(f"{file} exists, and capture did not write it. Choose another name.")
    return file
