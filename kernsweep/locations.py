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


def cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "kernsweep"
