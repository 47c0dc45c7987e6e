"""Finding plugins: the built-in folder, installed entry points, then the project's `kernels/`."""

import importlib
import re
import sys
import traceback
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

from kernsweep import locations
from kernsweep.errors import UsageError, describe, suggest
from kernsweep.plugin import importer, registry
from kernsweep.plugin.base import Kernel, declared_backends
from kernsweep.plugin.importer import BUILTIN, PROJECT
from kernsweep.plugin.output import stdout_to_stderr
from kernsweep.plugin.screening import may_be_plugin
from kernsweep.plugin.source.search import Search, content_of
from kernsweep.project.folders import ProjectFolders, folders_of, project_root
from kernsweep.records import Source
from kernsweep.text import plural
from kernsweep.toolchains.extensions import cached_extensions

ENTRY_POINT_GROUP = "kernsweep.kernels"
_MOST_NAMED = 5


@dataclass(frozen=True)
class BrokenFile:
    """A file that fails to import, or registers nothing."""

    message: str
    kernels: frozenset[str]  # those whose code it seems to be


@dataclass(frozen=True)
class KernelCatalog:
    """The kernels that a project can see, and the plugin files that failed."""

    folders: ProjectFolders
    kernels: dict[str, type[Kernel]]
    broken_files: tuple[BrokenFile, ...]
    hiding: dict[str, str]  # a notice for each kernel that hides another

    @property
    def project_dir(self) -> Path:
        return self.folders.root

    def select(self, wanted: object) -> type[Kernel]:
        """A kernel by its name in any case, or by its index in `list`."""
        name = str(wanted).strip().lower().replace("_", "-")
        if name.isascii() and name.isdigit():
            if len(name) > 9 or not 1 <= int(name) <= len(self.kernels):
                raise UsageError(
                    f"there is no kernel {name}: `list` runs from 1 to {len(self.kernels)}"
                )
            name = list(self.kernels)[int(name) - 1]
        if own := [broken.message for broken in self.broken_files if name in broken.kernels]:
            raise UsageError("\n".join((f"kernel '{name}' cannot be loaded:", *own)))
        if name not in self.kernels:
            unknown = f"there is no kernel '{wanted}'. {suggest(name, self.kernels)}"
            raise UsageError(
                "\n".join(
                    (unknown, *self.folders.missing(), *(b.message for b in self.broken_files))
                )
            )
        return self.kernels[name]


class _Loader:
    """What this process has imported, and from which state of which project."""

    def __init__(self) -> None:
        self.project_dir: Path | None = None
        self.folder: Path | None = None
        self.contents: dict[Path, bytes] = {}
        self.failures: dict[str, BrokenFile] = {}
        self.importing = 0
        self.no_plugins: list[Path] | None = None  # the files that are not even imported
        self.added_to_path: str | None = None

    def open(self, folders: ProjectFolders) -> None:
        """Switch to a project. Its modules are imported afresh if any of its files changed."""
        importer.mount(BUILTIN, locations.builtin("kernels"))
        project_dir, folder = folders.root, folders.kernels
        self._make_importable(folders)
        own = folder.is_dir() and not folder.samefile(locations.builtin("kernels"))
        try:
            contents = {f: content_of(f) for f in importer.source_files(folder)} if own else {}
        except OSError as error:
            raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
        self.no_plugins = None
        if (project_dir, folder, contents) == (self.project_dir, self.folder, self.contents):
            return
        for module in importer.unmount(PROJECT):
            registry.forget(module)
        self.project_dir, self.folder = project_dir, folder
        self.contents, self.failures = contents, {}
        if own:
            importer.mount(PROJECT, folder)

    def _make_importable(self, folders: ProjectFolders) -> None:
        """As `python -m` does at the root. A folder that is not marked as one hides no library."""
        root = str(folders.root)
        if self.added_to_path != root and self.added_to_path in sys.path:
            sys.path.remove(self.added_to_path)
            self.added_to_path = None
        if root not in sys.path:
            sys.path.insert(len(sys.path) if folders.named is None else 0, root)
            self.added_to_path = root

    def candidates(self) -> dict[str, Path | None]:
        own = importer.public_modules(PROJECT)
        if self.no_plugins is None:
            search = Search(Path(str(self.project_dir)))
            self.no_plugins = [file for file in own.values() if not may_be_plugin(file, search)]
        installed = sorted(point.module for point in entry_points(group=ENTRY_POINT_GROUP))
        return {
            **importer.public_modules(BUILTIN),
            **dict.fromkeys(installed),
            **{module: file for module, file in own.items() if file not in self.no_plugins},
        }

    def import_module(self, module: str) -> None:
        self.importing += 1
        try:
            with cached_extensions():
                importlib.import_module(module)
        finally:
            self.importing -= 1

    def try_import(self, module: str, file: Path | None) -> None:
        if module in sys.modules or module in self.failures:
            return
        registry.forget(module)  # what it left behind if it failed inside another's import
        try:
            self.import_module(module)
        except (Exception, SystemExit) as error:
            concerned = registry.registered_by(module) | _declared_in(file)
            where = f"entry point {module}"
            if file:
                where = f"{self.label(file)}{_line_in(file, error)}"
                # A user's `attention.py` may have nothing to do with the kernel of that name.
                stem = file.stem.replace("_", "-")
                if stem not in registry.visible() or stem in _found_in(file):
                    concerned.add(stem)
            if isinstance(error, registry.DuplicateName):
                concerned.add(error.name)
            registry.forget(module)
            cause = str(error) if isinstance(error, UsageError) else describe(error)
            self.failures[module] = BrokenFile(f"{where}: {cause}", frozenset(concerned))

    def label(self, file: Path) -> Path:
        inside = self.project_dir is not None and file.is_relative_to(self.project_dir)
        return file.relative_to(str(self.project_dir)) if inside else file

    def audit(self, module: str, file: Path, folders: ProjectFolders) -> BrokenFile | None:
        """Catch a forgotten decorator, which would otherwise leave a kernel out in silence."""
        undecorated = [
            value
            for value in vars(sys.modules[module]).values()
            if isinstance(value, type) and issubclass(value, Kernel)
            if value.__module__ == module and "name" not in vars(value)
        ]
        if registry.registered_by(module):
            undecorated = [cls for cls in undecorated if declared_backends(cls)]
            if not undecorated:
                return None
        if undecorated:
            cause = f'class {undecorated[-1].__name__} lacks the decorator @kernel(name="...")'
        else:
            return self.registering_nothing([file], folders)
        return BrokenFile(f"{self.label(file)}: {cause}", frozenset())

    def registering_nothing(self, files: list[Path], folders: ProjectFolders) -> BrokenFile:
        """One message for all, since a package of the user's own may have hundreds."""
        names = ", ".join(str(self.label(file)) for file in files[:_MOST_NAMED])
        if more := len(files[_MOST_NAMED:]):
            names += f" and {plural(more, 'more file')}"
        message = (
            f"{names}: {'each ' if files[1:] else ''}registers no kernel and no backend. "
            f"Add @kernel or @NAME.backend, or rename the file to _{files[0].name}. "
        )
        return BrokenFile(f"{message}{folders.way_out('kernels')}".strip(), frozenset())


_loader = _Loader()


def discover(project_dir: Path | None = None) -> KernelCatalog:
    """Import every plugin that a project can see."""
    folders = folders_of((project_dir or project_root()).resolve())
    _loader.open(folders)
    candidates = _loader.candidates()
    with stdout_to_stderr():
        for module, file in candidates.items():
            _loader.try_import(module, file)
    audits = [_loader.audit(m, f, folders) for m, f in candidates.items() if f and m in sys.modules]
    if _loader.no_plugins:
        audits.append(_loader.registering_nothing(_loader.no_plugins, folders))
    kernels = registry.visible()
    hiding = {
        cls.name: f"{_loader.label(Path(registry.file_of(kernels[cls.name].__module__)))} hides "
        f"the {'built-in' if registry.is_builtin(cls) else 'installed'} kernel '{cls.name}'"
        for cls in registry.hidden()
    }
    broken_files = (*_loader.failures.values(), *filter(None, audits))
    return KernelCatalog(folders, kernels, broken_files, hiding)


def find(name: str) -> type[Kernel]:
    """A registered kernel class, to instantiate or to add a backend to."""
    if not _loader.importing:
        return discover().select(name)
    # A plugin is asking while it is imported. Import as little else as will answer it.
    candidates = _loader.candidates()
    for module, file in candidates.items():
        if name in _declared_in(file):
            _loader.try_import(module, file)
    for module, file in candidates.items():
        if name not in registry.visible():
            _loader.try_import(module, file)
    if name not in registry.visible():
        raise UsageError(f"there is no kernel '{name}'. {suggest(name, registry.visible())}")
    cls = registry.visible()[name]
    folder = cls.__module__.rpartition(".")[0]
    for module, file in candidates.items():
        if "." in folder and module.startswith(f"{folder}."):  # The kernel's own backends.
            _loader.try_import(module, file)
    return cls


def load(name: str, source: Source) -> type[Kernel]:
    """Import one kernel and one of its backends, and no other plugin."""
    if _loader.project_dir != Path(source.project_dir):
        _loader.open(folders_of(Path(source.project_dir)))
    for module in source.modules:
        _loader.import_module(module)
    return registry.visible()[name]


def _declared_in(file: Path | None) -> set[str]:
    """The kernels that a file's text seems to register, found without importing it."""
    text = content_of(file).decode(errors="replace") if file else ""
    return set(re.findall(r"""@[\w.]*kernel\(\s*(?:name\s*=\s*)?["']([\w-]+)["']""", text))


def _found_in(file: Path) -> set[str]:
    """The kernels that a file's text asks `find` for, to add a backend to them."""
    text = content_of(file).decode(errors="replace")
    return set(re.findall(r"""\bfind\(\s*["']([\w-]+)["']""", text))


def _line_in(file: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename == str(file):
        return f":{error.lineno}"
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    return f":{lines[-1]}" if lines else ""
