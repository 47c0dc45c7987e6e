"""The command that runs one of kernsweep's functions in a new Python process."""

import os
import sys
from pathlib import Path

from kernsweep import locations
from kernsweep.project.folders import project_root
from kernsweep.system import guest

# The child's own path goes first, so a checkout of kernsweep in its folder wins, as under `-m`.
_PROGRAM = (
    "import pkgutil, sys; sys.path.append(sys.argv.pop(1)); "
    "sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())"
)


def interpreter() -> list[str]:
    """This Python, kept from importing from a project's subfolder, which may hold a `triton.py`."""
    return [sys.executable] if project_root() == Path.cwd() else [sys.executable, "-P"]


def python_command(function: str, *arguments: object) -> list[str]:
    """Calls `function`, written "module:name", which finds the arguments in `sys.argv[1:]`."""
    if guest.VARIABLE in os.environ:
        return guest_command(sys.executable, function, *arguments)
    root = str(locations.import_root())
    return [*interpreter(), "-c", _PROGRAM, root, function, *map(str, arguments)]


def guest_command(python: str, function: str, *arguments: object) -> list[str]:
    """The same in another environment. It needs the variables of that `PythonEnv`."""
    return [python, "-P", guest.__file__, function, *map(str, arguments)]
