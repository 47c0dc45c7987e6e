"""Catches a worker that runs code which is not its side's, when two versions are compared."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from pathlib import Path

from kernsweep.measure.watch.package_copies import imported_copies
from kernsweep.project.files import ProjectFiles

VARIABLE = "KERNSWEEP_FENCE"  # the path of a Fence, as JSON
INFO_KEY = "wrong_code"


@dataclass(frozen=True)
class Fence:
    """What one side may run. Every path is absolute, with its links resolved."""

    tree: str
    site: str  # where its build may install packages
    other_trees: list[str]
    shared: list[str]  # folders in the trees that belong to neither
    # The repository's own, with their places in `tree`. They must come from there or from `site`.
    packages: dict[str, list[str]]
    unbuilt: list[str]  # what git ignores in `tree`, and no build has made on the other side
    since_ns: int  # What was written later is not stale.


def crossed(files: Iterable[Path], root: Path) -> str | None:
    """Why this process, which has read these files, does not measure its own side.

    `root` is where the point has its project: the side's tree, or the copy on a node of a cluster.
    """
    if not (name := os.environ.get(VARIABLE)):
        return None
    return _watch(name, root).crossed(files)


class _Watch:
    def __init__(self, name: str, root: Path) -> None:
        self._fence = Fence(**json.loads(Path(name).read_bytes()))
        self._own = ProjectFiles(Path(self._fence.tree))
        self._others = [ProjectFiles(Path(tree)) for tree in self._fence.other_trees]
        self._ignored = set(map(Path, self._fence.unbuilt))
        self._allowed = [self._fence.site, *self._fence.shared]
        if not any(root.is_relative_to(tree.root) for tree in (self._own, *self._others)):
            self._allowed.append(str(root))
        self._seen: set[str] = set()
        self._modules = 0

    def crossed(self, files: Iterable[Path]) -> str | None:
        files = set(files)
        if len(sys.modules) != self._modules or any(".so" in file.suffixes for file in files):
            self._modules = len(sys.modules)
            loaded = set(self._loaded()) - self._seen
            self._seen |= loaded
            files |= {Path(os.path.realpath(file)) for file in loaded}
        causes = (
            *starmap(self._installed_copy, imported_copies(self._fence.packages)),
            *map(self._stray, sorted(files)),
        )
        return next(filter(None, causes), None)

    def _loaded(self) -> Iterator[str]:
        """The modules that may be a tree's, and each library, also those that others link to."""
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith("/") and "site-packages" not in file:
                yield file
        with suppress(OSError):
            for line in Path("/proc/self/maps").read_text(errors="surrogateescape").splitlines():
                if len(columns := line.split(maxsplit=5)) == 6 and columns[5].startswith("/"):
                    yield columns[5]

    def _installed_copy(self, package: str, name: str) -> str | None:
        file = Path(os.path.realpath(name))
        if self._own.holds(file) or any(map(file.is_relative_to, self._allowed)):
            return None
        return (
            f"'{package}' was imported from {file}, a copy of the repository's package that is "
            "the same for every commit. Install it editable, or give each side its own with "
            "--build 'pip install --no-deps --target \"$KERNSWEEP_SITE\" .'"
        )

    def _stray(self, file: Path) -> str | None:
        if any(map(file.is_relative_to, self._allowed)):
            return None
        if self._own.holds(file):
            return self._unbuilt(file) if file.is_file() else None
        if any(other.holds(file) for other in self._others) and file.is_file():
            return (
                f"it loaded {file}, which is not of its own commit. "
                "Have the plugin find that file from its own `__file__`."
            )
        return None

    def _unbuilt(self, file: Path) -> str | None:
        name = file.relative_to(self._own.root)
        if (
            self._ignored.isdisjoint((file, *file.parents))
            or file.stat().st_mtime_ns >= self._fence.since_ns
        ):
            return None
        return (
            f"it loaded {name}, which git does not track, so it may be stale and the other side "
            "has none. Give the command that makes it, as in --build 'make', "
            "or delete it if the plugin makes it."
        )


_watch = cache(_Watch)
