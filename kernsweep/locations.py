"""Where kernsweep's own files lie."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent


def builtin(folder: str) -> Path:
    """The built-in `conf` or `kernels`: inside the package in a wheel, beside it in a checkout."""
    packaged = _PACKAGE / "_builtin" / folder
    return packaged if packaged.is_dir() else _PACKAGE.parent / folder


def import_root() -> Path:
    """The folder that this copy of kernsweep is imported from."""
    return _PACKAGE.parent


def expanded(path: str | os.PathLike[str]) -> Path:
    """With a leading `~` expanded, and left as it is if it names no user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def cache_dir() -> Path:
    return expanded(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "kernsweep"
