"""The Python packages that a repository holds."""

import json
import sys
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote, urlparse

from kernsweep.project.files import ProjectFiles

_LAYOUTS = ("", "src", "python", "lib")
_BUILD_FILES = ("pyproject.toml", "setup.py", ".git")
# Libraries have taken some of these names, and kernsweep imports a plugin folder under another.
_NOT_PACKAGES = {
    "kernels",
    "kernsweep",
    "tests",
    "benchmarks",
    "sitecustomize",
    *sys.stdlib_module_names,
}


def own_packages(
    tree: Path, root: Path, project_dir: Path, changed: Sequence[str]
) -> dict[str, list[str]]:
    """Those of a checkout's top and of the project, and of each inner project that has changed.

    Each name has the folders and files in `tree` that it may stand for, or none if pip copied it.
    """
    inner = {tree / folder for name in changed for folder in (Path(name), *Path(name).parents)}
    projects = {tree, project_dir}
    projects |= {f for f in inner if any((f / name).exists() for name in _BUILD_FILES)}
    found: dict[str, list[str]] = {}
    for place in (p for project in projects for at in _LAYOUTS for p in (project / at).glob("*")):
        if place.is_dir() or place.suffix == ".py":
            found.setdefault(place.name.removesuffix(".py"), []).append(str(place))
    found |= {name: [] for name in _installed_from(root)}
    return {name: places for name, places in sorted(found.items()) if _is_package_name(name)}


def _is_package_name(name: str) -> bool:
    return name.isidentifier() and not name.startswith("__") and name not in _NOT_PACKAGES


def _installed_from(root: Path) -> Iterator[str]:
    """The packages that pip copied from the repository, whatever its layout."""
    repository = ProjectFiles(root)
    for distribution in distributions():
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        place = Path(unquote(urlparse(origin.get("url", "")).path))
        if "dir_info" in origin and repository.holds(place / "_"):
            files = (file for file in distribution.files or () if file.suffix in (".py", ".so"))
            tops = (file.parts[0].partition(".")[0] for file in files)
            yield from () if origin["dir_info"].get("editable") else tops
