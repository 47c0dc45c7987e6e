"""The key `python`: which interpreters a config may name, and how a point holds one."""

import os
from functools import cache
from pathlib import Path

from kernsweep import values
from kernsweep.locations import expanded
from kernsweep.plan.config.settings import Value, located, read
from kernsweep.system.python_env import PythonEnv, environments_root
from kernsweep.toolchains import COMPILERS

IMPORT_IN_BUILDER = (
    "With python=, plugins are still imported here, to plan. Import a library that only those "
    "environments have inside the builder, or install any version of it beside kernsweep."
)


class Pythons:
    """The environments of one plan. Each is examined once."""

    def __init__(self, project_dir: Path) -> None:
        self._project_dir, self._root = project_dir, environments_root(project_dir)
        self.modules = cache(self._modules)

    def read(self, value: Value) -> str | None:
        """The name of a fit interpreter."""
        if value.data is None:
            return None
        if not (typed := read("python", value, values.text)) or "\0" in typed:
            raise value.error("python must be the path of an interpreter, such as env/bin/python")
        if not value.origin and not os.path.lexists(self._root / typed) and os.path.lexists(typed):
            typed = str(Path.cwd() / typed)  # It was typed in a subfolder.
        name = interpreter_name(typed, self._root)
        if value.origin and not self._is_inside(self._root / name):
            raise value.error(
                f"python: {typed} leads outside the project. A file may name only an environment "
                "inside it; the command line may name any."
            )
        with located(value.origin):
            self.modules(name)
        return name

    def _modules(self, name: str) -> set[str]:
        """Those of torch and the compilers that an environment has."""
        return PythonEnv(name, str(self._project_dir)).require_fit(COMPILERS)

    def _is_inside(self, path: Path) -> bool:
        # A venv's interpreter is a link to the Python that made it, wherever that lies.
        in_venv = os.access(path.parent.parent / "pyvenv.cfg", os.F_OK)
        real = os.path.realpath(path.parent if in_venv and path.name.startswith("python") else path)
        return Path(real).is_relative_to(self._root)


def interpreter_name(typed: str, root: Path) -> str:
    """A typed path as a point holds it: from the root if it lies there, and else absolute."""
    path = Path(os.path.normpath(root / expanded(typed)))
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def lacks_a_module(message: str) -> bool:
    """Whether a plugin's failure is one that `IMPORT_IN_BUILDER` mends."""
    return "No module named" in message
