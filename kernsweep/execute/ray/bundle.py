"""The archive that takes kernsweep and a project's code to the nodes.

kernsweep lies at its top, as in a wheel. Every other file lies at its full path below `MIRROR`,
so that all relative paths between them hold, and `source_hash` finds what it finds here.
"""

import sys
import sysconfig
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernsweep import locations
from kernsweep.errors import UsageError
from kernsweep.execute.ray.messages import Layout
from kernsweep.execute.ray.relocation import MIRROR, place_of
from kernsweep.plugin.importer import BUILTIN, PROJECT
from kernsweep.plugin.source.search import Search
from kernsweep.project.folders import SETTINGS_FILE, folders_of
from kernsweep.records import Point

MAX_BYTES = 100 << 20  # Ray's head keeps the archive in memory, and some releases take no more.


def layout_of(points: Sequence[Point]) -> Layout:
    project_dir = Path(points[0].source.project_dir)
    entries = dict.fromkeys(Path(entry).resolve() for entry in sys.path)
    inside = [e for e in entries if project_dir in e.parents and not _is_installed(e)]
    packages = {module.partition(".")[0] for point in points for module in point.source.modules}
    installed = {name: place_of(name) for name in packages - {BUILTIN, PROJECT}}
    return Layout(
        project_dir=str(project_dir),
        package_dir=str(locations.import_root() / "kernsweep"),
        builtin_dir=str(locations.builtin("kernels")),
        import_path=tuple(str(entry) for entry in inside if entry.is_dir()),
        installed={name: place for name, place in installed.items() if place},
    )


def members(points: Sequence[Point], layout: Layout) -> dict[str, Path]:
    """The files that travel, by their names in the archive. Raises UsageError if they cannot."""
    try:
        found = {f"{MIRROR}{file}": file for file in _project_files(points, layout)}
        for name, folder in {
            "kernsweep": Path(layout.package_dir),
            "kernsweep/_builtin/kernels": Path(layout.builtin_dir),
            "kernsweep/_builtin/conf": locations.builtin("conf"),
        }.items():
            found |= {f"{name}/{file.relative_to(folder)}": file for file in _files_in(folder)}
        for file in found.values():
            file.open("rb").close()
        sizes = {file: file.stat().st_size for file in found.values()}
    except OSError as error:
        raise UsageError(f"cannot read {error.filename}: {error.strerror}") from None
    if (total := sum(sizes.values())) > MAX_BYTES:
        raise UsageError(
            f"executor=ray would send {total >> 20} MiB to the nodes, and can send "
            f"{MAX_BYTES >> 20}. The largest file is {max(sizes, key=sizes.__getitem__)}. "
            "Keep data outside kernels/ and conf/, at a path that the nodes have."
        )
    if odd := [name for name in found if name != name.encode(errors="replace").decode()]:
        raise UsageError(f"executor=ray cannot send {found[odd[0]]}. Give it a name in UTF-8.")
    return found


def write(files: dict[str, Path], target: Path) -> None:
    """Without dates, so that the same files make the same archive, which Ray caches."""
    with zipfile.ZipFile(target, "w") as archive:
        for name, file in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = file.stat().st_mode << 16
            archive.writestr(entry, file.read_bytes())


def _project_files(points: Sequence[Point], layout: Layout) -> set[Path]:
    project_dir = Path(layout.project_dir)
    named = {file for source in {point.source for point in points} for file in source.files}
    files = Search(project_dir).files_behind(named)
    if (own := folders_of(project_dir)).named is not None:
        files.add(project_dir / SETTINGS_FILE)
    folders = {own.kernels, own.conf, *map(Path, layout.import_path)}
    # A package may import its own modules, and read its own files, in ways that no parser sees.
    folders |= {
        folder
        for file in files
        for folder in file.parents
        if project_dir in folder.parents and (folder / "__init__.py").is_file()
        if not _is_installed(folder)
    }
    return files | {file for folder in folders if folder.is_dir() for file in _files_in(folder)}


def _files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Links are followed, except those that lead back up."""
    above = (*above, folder.resolve())
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not any(seen.is_relative_to(path.resolve()) for seen in above):
            yield from _files_in(path, above)


def _is_installed(path: Path) -> bool:
    """Whether it is part of Python or of an environment, either of which a project may hold."""
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    return "site-packages" in path.parts or path.is_relative_to(standard_library)
