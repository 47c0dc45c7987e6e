"""Another Python environment, as the key `python` names it: how to start it, and what it holds."""

import gc
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from kernsweep import locations
from kernsweep.errors import UsageError
from kernsweep.records import Point
from kernsweep.system import guest
from kernsweep.system.child_python import guest_command
from kernsweep.text import ending

_OLDEST_PYTHON, _OLDEST_TORCH = (3, 11), (2, 8)  # as in pyproject.toml
# These would point it at the controller's packages.
_NOT_PASSED_ON = ("PYTHONPATH", "PYTHONHOME", "PYTHONPLATLIBDIR", "VIRTUAL_ENV", "CONDA_PREFIX")
# Importing torch from a cold network disk can take minutes.
_VERSION_S, _ANSWER_S = 60.0, 600.0
_ANSWER = "kernsweep-answer:"  # Start-up hooks and imports may print too.
# Git tracks no environment, so a clone of another commit uses those of the folder that this names.
ROOT_VARIABLE = "KERNSWEEP_PYTHON_ROOT"
# The folder of that clone's sitecustomize.py, which leads editable installs into the clone.
STARTUP_VARIABLE = "KERNSWEEP_PYTHON_STARTUP"


def environments_root(project_dir: str | Path) -> Path:
    """The folder from which an interpreter's relative path starts."""
    return Path(os.environ.get(ROOT_VARIABLE) or project_dir)


@dataclass(frozen=True)
class PythonEnv:
    """An interpreter. Its symlink is never resolved, since that would lead out of its venv."""

    name: str  # as a point holds it: absolute, or from the project's root
    project_dir: str

    @staticmethod
    def of(point: Point) -> "PythonEnv | None":
        """None for a point that the controller's own environment measures."""
        return PythonEnv(point.python, point.source.project_dir) if point.python else None

    @property
    def executable(self) -> Path:
        return environments_root(self.project_dir) / self.name

    def command(self, function: str, *arguments: object) -> list[str]:
        return guest_command(str(self.executable), function, *arguments)

    def variables(self) -> dict[str, str]:
        """The environment variables of its processes."""
        loan: guest.Loan = {
            "kernsweep": str(locations.import_root()),
            "project_dir": self.project_dir,
            "pure": _folders_of("pynvml"),
            "compiled": _folders_of("numpy"),
            "abi": EXTENSION_SUFFIXES[0],
        }
        variables = {k: v for k, v in os.environ.items() if k not in _NOT_PASSED_ON}
        if startup := variables.get(STARTUP_VARIABLE):
            variables["PYTHONPATH"] = startup
        programs = self.executable.parent
        if any((programs.parent / mark).exists() for mark in ("pyvenv.cfg", "conda-meta")):
            # As when it is activated, so that its own ninja or nvcc is found.
            variables["PATH"] = os.pathsep.join((str(programs), *os.get_exec_path()))
        return variables | {guest.VARIABLE: json.dumps(loan)}

    def require_fit(self, optional: Sequence[str] = ()) -> set[str]:
        """Raise UsageError if it cannot run a worker. Returns the `optional` modules that it has.

        It is quick, since it imports none of them.
        """
        self._require_recent_python()
        found = set(self.ask(f"{__name__}:_find_modules", "torch", "numpy", *optional))
        if "torch" not in found:
            raise self.error("torch is not installed in this environment")
        if "numpy" not in found:
            raise self.error(
                "NumPy is not installed in this environment, and kernsweep's own is built for "
                "another Python. Install any version of it there."
            )
        return found

    def _require_recent_python(self) -> None:
        if os.path.isdir(self.executable):  # noqa: PTH112 (Path's raises for a very long name.)
            inner = "python" if self.executable.name == "bin" else "bin/python"
            raise self.error(f"this is a folder. Name its interpreter: {self.name}/{inner}")
        done = self._run([str(self.executable), "--version"], _VERSION_S)
        if not (match := re.search(r"^Python (\d+)\.(\d+)\S*", done.stdout + done.stderr, re.M)):
            raise self.error("this is not a Python interpreter")
        if (int(match[1]), int(match[2])) < _OLDEST_PYTHON:
            oldest = ".".join(map(str, _OLDEST_PYTHON))
            raise self.error(f"{match[0]} is too old. A worker needs {oldest} or later.")

    def ask(self, function: str, *arguments: object) -> Any:
        """What `function` passes to `answer`, in a new process of this environment."""
        done = self._run(self.command(function, *arguments), _ANSWER_S)
        for line in done.stdout.splitlines():
            if line.startswith(_ANSWER):
                return json.loads(line.removeprefix(_ANSWER))
        cause = done.stderr.strip().splitlines()[-1:] or [f"it {ending(done.returncode)}"]
        raise self.error(f"a worker cannot start in this environment: {cause[0]}")

    def ask_with_torch(self, function: str) -> Any:
        """`ask`, for a function whose very import could fail on a torch that is too old."""
        return self.ask(f"{__name__}:_call_with_torch", function)

    def _run(self, command: list[str], timeout_s: float) -> subprocess.CompletedProcess[str]:
        try:
            return subprocess.run(
                command,
                env=self.variables(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=timeout_s,
            )
        except FileNotFoundError:
            if self.executable.is_symlink():
                raise self.error("this link leads to an interpreter that is gone") from None
            raise self.error(f"there is no interpreter at {self.executable}") from None
        except OSError as error:
            raise self.error(f"this cannot be run as Python: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise self.error(f"it did not answer within {timeout_s:g} s") from None

    def error(self, cause: str) -> UsageError:
        return UsageError(f"python={self.name}: {cause}")


def answer(value: object) -> None:
    """The other end of `PythonEnv.ask`."""
    print(f"\n{_ANSWER}{json.dumps(value)}", flush=True)


def _call_with_torch() -> None:
    gc.disable()  # Collections, during the import and at exit, would be a third of this process.
    version = import_module("torch").__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        sys.exit(f"torch {version} is too old. A worker needs {oldest} or later.")
    resolve_name(sys.argv[1])()
    gc.freeze()


def _find_modules() -> None:
    # A bare folder of that name, such as a project's `triton/`, has no origin and is no library.
    answer([name for name in sys.argv[1:] if (spec := find_spec(name)) and spec.origin])


def _folders_of(name: str) -> dict[str, str]:
    if not ((spec := find_spec(name)) and spec.origin):
        return {}
    return {name: str(Path(spec.origin).parents[spec.submodule_search_locations is not None])}
