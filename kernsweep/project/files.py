"""Tells a project's own files from the environments, caches and outputs that lie among them."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path

from kernsweep import locations

_NOT_SOURCE = re.compile(r"\..*|(site|dist)-packages|.*\.(egg|dist)-info|__pycache__|node_modules")
_MARKERS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_CACHE_VARIABLES = re.compile(r".*CACHE.*|TORCH_EXTENSIONS_DIR|TMPDIR|CUDA_HOME")
_BUILD_FOLDERS = re.compile(r"build|dist|(.*[-_])?caches?")
_GIT_PLACES = re.compile(r"GIT_((COMMON_)?DIR|WORK_TREE|(INDEX|SHALLOW)_FILE|OBJECT_DIRECTORY)")
MAX_LISTED = 50_000  # A project may be a home folder.


def repository_root(folder: Path) -> Path:
    """The top of the git repository that holds a folder, or else the folder."""
    return next((f for f in (folder, *folder.parents) if os.path.lexists(f / ".git")), folder)


def without_repository(variables: Mapping[str, str]) -> dict[str, str]:
    """Less a git hook's variables, which would point git in any folder at the hook's repository."""
    return {name: value for name, value in variables.items() if not _GIT_PLACES.fullmatch(name)}


def ask_git(folder: Path | str, *arguments: str) -> str:
    """What a git command prints. That is nothing outside a repository, or without git."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    try:
        ran = subprocess.run(command, capture_output=True, env=without_repository(os.environ))
    except OSError:
        return ""
    return os.fsdecode(ran.stdout)


def _is_output_dir(folder: Path) -> bool:
    return os.path.lexists(folder / "runs") and any(folder.glob("runs/r*/plan.json"))


def _looks_built(folder: Path) -> bool:
    return bool(_BUILD_FOLDERS.fullmatch(folder.name)) and not (folder / "__init__.py").exists()


class ProjectFiles:
    """The files below `root`. The folders in `also` count, whatever they look like."""

    def __init__(self, root: Path, *also: Path) -> None:
        self.root = root
        caches = (v for name, v in os.environ.items() if _CACHE_VARIABLES.fullmatch(name) and v)
        self._folders = {Path(os.path.realpath(cache)): False for cache in caches}
        self._folders |= {locations.import_root() / "kernsweep": False}
        self._folders |= dict.fromkeys((root, *also), True)
        self._tracked: dict[Path, set[Path]] = {}

    def holds(self, file: Path) -> bool:
        """Whether the project's code or its build made a file, and no installer or cache."""
        return file.is_relative_to(self.root) and (file == self.root or self._holds(file.parent))

    def is_source(self, file: Path) -> bool:
        """Whether it also lies outside the folders that builds write to, or git tracks it."""
        return self.holds(file) and self._is_authored(file, self._below_root(file))

    def has_source(self, folder: Path) -> bool:
        """Whether a folder may hold source files."""
        inner = folder / "_"
        return self.holds(inner) and self._is_authored(folder, self._below_root(inner))

    def ending_with(self, name: str) -> list[Path]:
        """The source files whose paths end with a relative path, such as `cute/layout.hpp`."""
        alike = self._by_name.get(name.rpartition("/")[2], ())
        return [file for file in alike if str(file).endswith(f"/{name}")]

    def below(self, folder: Path) -> Iterator[Path]:
        for parent, inner, names in os.walk(folder):
            inner[:] = sorted(name for name in inner if self.has_source(Path(parent, name)))
            built = list(filter(_looks_built, self._below_root(Path(parent, "_"))))
            files = (Path(parent, name) for name in sorted(names))
            yield from (file for file in files if self._is_authored(file, built))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for file in islice(self.below(self.root), MAX_LISTED):
            found.setdefault(file.name, []).append(file)
        return found

    def _holds(self, folder: Path) -> bool:
        if folder not in self._folders:
            self._folders[folder] = (
                self._holds(folder.parent)
                and not _NOT_SOURCE.fullmatch(folder.name)
                and not any(os.path.lexists(folder / marker) for marker in _MARKERS)
                and not _is_output_dir(folder)
            )
        return self._folders[folder]

    def _below_root(self, file: Path) -> list[Path]:
        return list(file.parents[: len(file.parts) - len(self.root.parts) - 1])

    def _is_authored(self, path: Path, above: list[Path]) -> bool:
        """A name alone cannot tell `triton_cache/` from `csrc/kv_cache/`, so git decides."""
        if (built := next(filter(_looks_built, above), None)) is None:
            return True
        if built not in self._tracked:
            names = filter(None, ask_git(built, "ls-files", "-z").split("\0"))
            files = [built / name for name in names]
            self._tracked[built] = {*files, *(folder for file in files for folder in file.parents)}
        return path in self._tracked[built]
