"""Follows imports, includes and paths from file to file, without running any of them."""

import glob
import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from pathlib import Path

from kernsweep.plugin.source import mentions
from kernsweep.project.files import ProjectFiles, repository_root

C_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".inc", ".inl"}
# A builder may have compiled these itself, so their being there says nothing about the source.
BINARY_SUFFIXES = {".so", ".o", ".a", ".pyc"}


class Search:
    """A search in one project. Outside it, only a file's own folder is searched."""

    def __init__(self, project_dir: Path) -> None:
        self.project_dir = project_dir
        self.project = ProjectFiles(repository_root(project_dir), project_dir)
        entries = dict.fromkeys(Path(os.path.realpath(entry)) for entry in sys.path)
        self._import_path = [project_dir, *(e for e in entries if self.project.holds(e / "_"))]
        self._installed: dict[str, list[Path]] = {}
        self._mentioned: dict[Path, set[Path]] = {}

    def files_behind(self, files: Iterable[str | Path]) -> set[Path]:
        """The files that exist, and all that they lead to."""
        found: set[Path] = set()
        waiting = [file for file in map(Path, files) if _is_file(file)]
        while waiting:
            if (file := waiting.pop()) not in found:
                found.add(file)
                if file not in self._mentioned:
                    places = {Path(os.path.normpath(place)) for place in self._places(file)}
                    self._mentioned[file] = set(filter(_is_file, places))
                waiting += self._mentioned[file]
        return found

    def imported_by(self, file: Path, ends: Collection[Path]) -> set[Path]:
        """The Python files that a file's imports lead to. Those of `ends` are not followed."""
        found, waiting = {file}, [file]
        while waiting:
            each = waiting.pop()
            places = self._imports(each, mentions.in_python(content_of(each)), [])
            modules = {place for place in places if place.suffix == ".py" and _is_file(place)}
            waiting += modules.difference(found, ends)
            found |= modules
        return found - {file}

    def _places(self, file: Path) -> Iterator[Path]:
        if file.suffix != ".py" and file.suffix not in C_SUFFIXES:
            return
        said = (mentions.in_python if file.suffix == ".py" else mentions.in_c)(file.read_bytes())
        inside = self.project.holds(file)
        for name in said.includes:
            if _is_file(file.parent / name):
                yield file.parent / name
            elif inside:  # The compiler's `-I` may name any folder.
                yield from self.project.ending_with(name)

        above = [folder for folder in file.parents if folder.is_relative_to(self.project.root)]
        bases = list(dict.fromkeys((*above, self.project_dir))) if inside else [file.parent]
        plain = [text for text in said.paths if "*" not in text and text.strip("./")]
        named = [b / text for b in bases for text in plain if os.path.isdir(b / text)]  # noqa: PTH112
        named = [folder for folder in named if self.project.has_source(folder)]
        for text in said.paths:
            yield from self._files_named(text, file, [*bases, *named], inside)
        yield from self._imports(file, said, named)

    def _imports(self, file: Path, said: mentions.Mentions, named: list[Path]) -> Iterator[Path]:
        """`named` are the folders that the file mentions, and so may have put on `sys.path`."""
        inside, top = self.project.holds(file), _top_package(file)
        roots = [file.parent, top.parent, *self._import_path, *named] if inside else [file.parent]
        for level, name in said.imports:
            if level:
                yield from _modules(name, file.parents[level - 1 : level])
            elif (package := name.partition(".")[0]) != "kernsweep":
                yield from _modules(name, [*roots, *(self._folders_of(package) if inside else ())])
        if said.loads_any_module and inside and top != self.project.root:
            yield from (other for other in self.project.below(top) if other.suffix == ".py")

    def _files_named(self, text: str, file: Path, bases: list[Path], inside: bool) -> list[Path]:
        if "*" not in text and "/" not in text and _is_file(file.parent / text):
            return [] if Path(text).suffix in BINARY_SUFFIXES else [file.parent / text]
        if not inside:
            return []
        if text[0] == "." and text[1:].isalnum():  # `Path(__file__).with_suffix(".cu")`
            return [] if text in BINARY_SUFFIXES else [file.with_suffix(text)]
        suffix = Path(text).suffix
        looks_like_a_path = suffix[1:].isalnum() or ("/" in text and "*" not in text)
        if not looks_like_a_path or suffix in BINARY_SUFFIXES:
            return []
        if text.startswith("*."):  # So loose a pattern would match files that have no part in it.
            bases = [b for b in bases if b not in file.parents and b != self.project_dir]
        found = [
            Path(os.path.normpath(base / match))
            for base in bases
            for match in glob.iglob(text.removeprefix("*/"), root_dir=base)  # noqa: PTH207
        ]
        if not found and suffix in C_SUFFIXES:
            return self.project.ending_with(text)
        return [place for place in found if self.project.is_source(place)]

    def _folders_of(self, package: str) -> list[Path]:
        """Where in the project an editable install's finder has a top-level package."""
        if package not in self._installed:
            places: list[Path] = []
            for finder in sys.meta_path if package not in sys.stdlib_module_names else ():
                with suppress(Exception):  # The import reports it.
                    if finder is not PathFinder and (spec := finder.find_spec(package, None)):
                        places += map(Path, spec.submodule_search_locations or [str(spec.origin)])
            self._installed[package] = [p.parent for p in places if self.project.holds(p)]
        return self._installed[package]


def _modules(name: str, roots: Iterable[Path]) -> Iterator[Path]:
    """The files that importing a name would run, its packages' included."""
    for folder in roots:
        if not name:
            yield folder / "__init__.py"
        for part in filter(None, name.split(".")):
            if "*" in part:
                yield from (*folder.glob(f"{part}.py"), *folder.glob(f"{part}/__init__.py"))
                break
            yield from (folder / f"{part}{suffix}" for suffix in (".py", *EXTENSION_SUFFIXES))
            if not os.path.isdir(folder := folder / part):  # noqa: PTH112
                break
            yield folder / "__init__.py"


def _top_package(file: Path) -> Path:
    folder = file.parent
    while folder.name and _is_file(folder.parent / "__init__.py"):
        folder = folder.parent
    return folder


def content_of(file: Path) -> bytes:
    """Read without `open`, by which the file would count as one that the current point uses."""
    with io.FileIO(file) as stream:
        return stream.readall()


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file() raises for a long name.
