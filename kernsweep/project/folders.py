"""A project's root, and the folders that `[tool.kernsweep]` in its `pyproject.toml` names."""

import io
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernsweep.errors import UsageError, suggest
from kernsweep.locations import expanded

SETTINGS_FILE = "pyproject.toml"
_KEYS = ("kernels", "conf")
_HEADING = re.compile(rb"^\W*tool\.kernsweep\b", re.M)


@dataclass(frozen=True)
class ProjectFolders:
    """Where a project keeps its plugins and its configs. The names start from its root."""

    root: Path
    named: dict[str, str] | None  # None without a `[tool.kernsweep]`

    @property
    def kernels(self) -> Path:
        return self.root / self.name_of("kernels")

    @property
    def conf(self) -> Path:
        return self.root / self.name_of("conf")

    def name_of(self, key: str) -> str:
        return (self.named or {}).get(key, key)

    def way_out(self, key: str) -> str:
        """The advice for a folder that seems to be another program's."""
        if key in (self.named or {}):
            return ""
        return (
            f"If {key}/ is not meant for kernsweep, name another folder in {SETTINGS_FILE}: "
            f'under [tool.kernsweep], {key} = "bench/{key}".'
        )

    def missing(self) -> Iterator[str]:
        """A notice for each named folder that is not there, as after a typo."""
        for key, name in (self.named or {}).items():
            if not (self.root / name).is_dir():
                yield f'{SETTINGS_FILE} says {key} = "{name}", and there is no such folder.'


def project_root(start: Path | None = None) -> Path:
    """The nearest folder with a `[tool.kernsweep]`, within one git repository; else `start`."""
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        if is_marked(folder):
            return folder
        if os.path.lexists(folder / ".git"):
            break
    return start


def is_marked(folder: Path) -> bool:
    try:
        return _table(folder) is not None
    except UsageError:  # `folders_of` reports it.
        return True


def folders_of(root: Path) -> ProjectFolders:
    if (table := _table(root)) is None:
        return ProjectFolders(root, None)
    where = f"{from_here(root, SETTINGS_FILE)}: [tool.kernsweep]"
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table")
    named = {}
    for key, value in table.items():
        if key not in _KEYS:
            hint = f"{suggest(key, _KEYS)} Other settings belong in conf/kernsweep.yaml."
            raise UsageError(f"{where} has no key '{key}'. {hint}")
        name = os.path.normpath(value) if isinstance(value, str) and value.isprintable() else "."
        if name.partition("/")[0] in ("", ".", "..", "~") or "\\" in name:
            raise UsageError(
                f'{where}: {key} must be a folder below that file, such as "bench/{key}", '
                f"not {value!r}"
            )
        named[key] = name
    return ProjectFolders(root, named)


def current_folders() -> ProjectFolders:
    return folders_of(project_root())


def from_here(root: Path, path: str | Path) -> Path:
    """A path that starts from a project's root, as the current folder reaches it."""
    return Path(os.path.relpath(root), expanded(path))


def _table(folder: Path) -> Any:
    try:
        # With `open`, the file would count as one that the current point uses.
        with io.FileIO(folder / SETTINGS_FILE) as file:
            content = file.readall()
    except OSError:
        return None
    try:
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except ValueError as error:
        if _HEADING.search(content.replace(b"\0", b"")):
            cause = f"is not valid TOML in UTF-8: {error}"
            raise UsageError(f"{from_here(folder, SETTINGS_FILE)} {cause}") from None
        return None  # It is no concern of kernsweep's.
    return tools.get("kernsweep") if isinstance(tools, dict) else None
