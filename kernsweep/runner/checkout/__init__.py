"""Sets up the two sides of a comparison, so that each runs its own commit's code."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from kernsweep.errors import UsageError
from kernsweep.measure.watch import fence
from kernsweep.project.files import repository_root, without_repository
from kernsweep.runner import revision
from kernsweep.runner.checkout import sitecustomize
from kernsweep.runner.checkout.packages import own_packages
from kernsweep.runner.checkout.projects import project_in
from kernsweep.store.schema import Row
from kernsweep.system import python_env
from kernsweep.text import ending, say


@dataclass(frozen=True)
class Checkout:
    """One version of the project, and how to start a command in it."""

    folder: Path
    variables: Mapping[str, str]  # the whole environment


@dataclass(frozen=True)
class Build:
    """A shell command that each side runs first, in its own counterpart of `folder`."""

    command: str
    folder: Path


class CannotBuild(UsageError):
    """A commit cannot be checked out whole, or its build has failed."""


@contextmanager
def at_commit(commit: str, project_dir: Path, build: Build | None = None) -> Iterator[Checkout]:
    """The project in a temporary clone, which gets what would be imported from the working tree."""
    root = repository_root(project_dir)
    with scratch_folder() as scratch:
        tree = scratch / (root.name or "root")
        try:
            revision.check_out(root, commit, tree)
            folder = project_in(tree, root, project_dir)
        except UsageError as error:
            raise CannotBuild(error) from None
        folder.mkdir(parents=True, exist_ok=True)
        shared = _other_repositories(root)
        (scratch / ".startup").mkdir()
        shutil.copyfile(sitecustomize.__file__, scratch / ".startup/sitecustomize.py")

        def variables() -> dict[str, str]:
            given = without_repository(_absolute_import_path(os.environ))
            moved = {name: _moved(value, root, tree) for name, value in given.items()}
            moved[sitecustomize.VARIABLE] = json.dumps([str(root), str(tree), shared])
            moved[python_env.ROOT_VARIABLE] = str(project_dir)
            moved[python_env.STARTUP_VARIABLE] = str(scratch / ".startup")
            # torch names a build folder after the extension alone.
            moved["TORCH_EXTENSIONS_DIR"] = str(scratch / ".extensions")
            return _with_site(moved, scratch, scratch / ".startup")

        if build:
            now, then = (
                (project_dir, folder) if build.folder.is_relative_to(project_dir) else (root, tree)
            )
            _run(build, then / build.folder.relative_to(now), variables(), f"at {commit[:12]}")
        packages = own_packages(tree, root, folder, revision.changed_since(root, commit))
        limits = fence.Fence(str(tree), _site(scratch), [str(root)], shared, packages, [], 0)
        yield Checkout(folder, variables() | _fenced(limits, scratch))


@contextmanager
def with_working_tree(
    commit: str, project_dir: Path, build: Build | None = None
) -> Iterator[tuple[Checkout, Checkout]]:
    """A commit, and the working tree."""
    root, since_ns = repository_root(project_dir), time.time_ns()
    with at_commit(commit, project_dir, build) as base, scratch_folder() as scratch:
        variables = _with_site(_absolute_import_path(os.environ), scratch)
        if build:  # It comes last, so that what a build leaves outside its tree is today's.
            _run(build, build.folder, variables, "in the working tree")
        other = repository_root(base.folder)
        limits = fence.Fence(
            tree=str(root),
            site=_site(scratch),
            other_trees=[str(other)],
            shared=_other_repositories(root),
            packages=own_packages(root, root, project_dir, revision.changed_since(root, commit)),
            unbuilt=[str(root / n) for n in revision.ignored(root) if not (other / n).exists()],
            since_ns=since_ns,
        )
        yield base, Checkout(project_dir, variables | _fenced(limits, scratch))


def require_own_code(rows: Iterable[Row], side: str) -> None:
    """Refuse rows that were measured with another version's code."""
    for row in rows:
        if cause := row["info"].get(fence.INFO_KEY):
            raise UsageError(f"{side} cannot run its own code of kernel '{row['kernel']}': {cause}")


def require_nothing_beside(base: Checkout, today: Checkout, failures: Iterable[str]) -> None:
    """Refuse a base that failed for lack of what lies beside the repository, as `../cutlass` may.

    Links to those neighbours would let both sides build into one `../build`.
    """
    scratch, beside = (repository_root(side.folder).parent for side in (base, today))
    paths = re.compile(rf"(?:{re.escape(str(scratch))}|\.\.)/[^'\":\n]+")
    for failure in failures:
        for text in paths.findall(failure):
            path = Path(os.path.realpath(base.folder / text))
            name = path.relative_to(scratch).parts[0] if scratch in path.parents else ""
            if not (scratch / name).exists() and (beside / name).exists():
                raise UsageError(
                    f"the base runs in a temporary clone, where ../{name} is missing. Name "
                    f"{beside / name} by an absolute path, as from an environment variable, "
                    f"or make it a submodule. The base failed with: {failure}"
                )


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that is removed whole, however often Ctrl-C is pressed."""
    folder = TemporaryDirectory(prefix="kernsweep-")
    try:
        yield Path(folder.name).resolve()
    finally:
        with revision.uninterrupted():
            folder.cleanup()


def _site(scratch: Path) -> str:
    return str(scratch / ".site")


def _with_site(variables: Mapping[str, str], scratch: Path, *first: Path) -> dict[str, str]:
    Path(site := _site(scratch)).mkdir(exist_ok=True)
    path = filter(None, (*map(str, first), site, variables.get("PYTHONPATH")))
    return {**variables, "KERNSWEEP_SITE": site, "PYTHONPATH": os.pathsep.join(path)}


def _fenced(limits: fence.Fence, scratch: Path) -> dict[str, str]:
    (file := scratch / ".fence.json").write_text(json.dumps(asdict(limits)))
    return {fence.VARIABLE: str(file)}


def _absolute_import_path(variables: Mapping[str, str]) -> dict[str, str]:
    """A side may start in another folder than the one that PYTHONPATH was written for."""
    entries = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    return {**variables, "PYTHONPATH": os.pathsep.join(map(os.path.realpath, entries))}


def _moved(value: str, root: Path, tree: Path) -> str:
    """A variable whose paths into the working tree lead into the clone, where it has them."""

    def moved(entry: str) -> str:
        if entry.startswith("/") and (path := Path(os.path.realpath(entry))).is_relative_to(root):
            there = tree / path.relative_to(root)
            return str(there) if os.path.lexists(there) else entry
        return entry

    return os.pathsep.join(map(moved, value.split(os.pathsep)))


def _other_repositories(root: Path) -> list[str]:
    """Clones that merely lie in the working tree. Like any library, they serve both sides."""
    folders: Sequence[str] = (*revision.ignored(root), *revision.untracked(root))
    return [str(root / name) for name in folders if os.path.lexists(root / name / ".git")]


def _run(build: Build, folder: Path, variables: Mapping[str, str], where: str) -> None:
    say(f"Building {where}")
    folder.mkdir(parents=True, exist_ok=True)
    # Its `pip` and `python` are those of the environment that measures.
    path = os.pathsep.join((str(Path(sys.executable).parent), variables.get("PATH", os.defpath)))
    code = revision.run_to_end(
        ["sh", "-c", build.command],
        cwd=folder,
        env={**variables, "PATH": path},
        stdin=subprocess.DEVNULL,
        stdout=2,
    ).returncode
    if code:
        raise CannotBuild(f"the build {where} {ending(code)}: {build.command}")
