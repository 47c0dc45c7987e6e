"""The project as it was at a git commit, and kernsweep's command line there."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernsweep.errors import UsageError
from kernsweep.project.files import without_repository
from kernsweep.report.terminal.grid import PlannedPoint
from kernsweep.system.child_python import python_command
from kernsweep.text import ending

_SUBMODULE_MODE = "160000"


def commit_of(ref: str) -> str:
    git("rev-parse", "--show-toplevel")
    try:
        return git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except UsageError:
        hint = "Name one, not a range." if ".." in ref else "In a shallow clone, fetch it first."
        raise UsageError(f"git knows no commit '{ref}'. {hint}") from None


def summary_of(commit: str) -> str:
    return git("log", "-1", "--no-show-signature", "--abbrev=12", "--format=%h %s", commit)


def fork_point(ref: str) -> str:
    """Where HEAD left `ref`, so that later commits there are not taken for changes here."""
    commit = commit_of(ref)
    try:
        return git("merge-base", commit, "HEAD")
    except UsageError:
        raise UsageError(
            f"'{ref}' and HEAD share no commit. In a shallow clone, fetch the history first."
        ) from None


def check_out(root: Path, commit: str, tree: Path) -> None:
    """Make `tree` a clone at this commit, with its submodules. The repository stays untouched."""
    _clone(_git_folder(root), commit, tree)
    _add_submodules(root, _git_folder(root), tree)


def _clone(git_folder: Path, commit: str, tree: Path) -> None:
    git("clone", "--shared", "--no-checkout", "--quiet", "--", git_folder, tree)
    # git does not share the objects of a shallow repository by itself.
    (tree / ".git/objects/info/alternates").write_bytes(bytes(git_folder / "objects") + b"\n")
    git("-C", tree, "-c", f"core.hooksPath={os.devnull}", "checkout", "--quiet", "--detach", commit)
    if lacking := _listed(tree, "ls-files", "-z", "--deleted"):  # `checkout` exits 0 all the same.
        raise UsageError(
            f"git lacks the content of {lacking[0]} at {commit[:12]}, as in a partial clone. "
            f"Fetch it with `git archive {commit[:12]} >/dev/null`."
        )


def _add_submodules(original: Path, git_folder: Path, tree: Path) -> None:
    """Clone each from the objects that are here. One that was never fetched stays empty."""
    names = {}
    with suppress(UsageError):  # It has none.
        pairs = _listed(tree, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$")
        names = {path: key[len("submodule.") : -len(".path")] for key, path in map(_pair, pairs)}
    for entry in _listed(tree, "ls-files", "-z", "--stage"):
        if not entry.startswith(_SUBMODULE_MODE):
            continue
        commit, path = entry.split()[1], entry.partition("\t")[2]
        if (original / path / ".git").exists():
            source = _git_folder(original / path)
        elif not (source := git_folder / "modules" / names.get(path, path)).is_dir():
            continue
        try:
            _clone(source, commit, tree / path)
        except UsageError as error:
            raise UsageError(
                f"cannot check out {commit[:12]} of the submodule {path}. Fetch its history, as "
                f"with `git -C {path} fetch --unshallow`. {error}"
            ) from None
        _add_submodules(original / path, source, tree / path)


def _pair(entry: str) -> list[str]:
    return entry.split("\n", 1)


def _git_folder(tree: Path) -> Path:
    return (tree / git("-C", tree, "rev-parse", "--git-common-dir")).resolve()


def changed_since(root: Path, commit: str) -> list[str]:
    """The files and submodules of the working tree that differ from a commit, or are new."""
    # `git diff` would refresh the index on disk.
    status = _listed(root, "status", "-z", "--no-renames", "-uall", "--ignore-submodules=none")
    committed = _listed(root, "diff-tree", "-z", "-r", "--name-only", commit, "HEAD")
    return sorted({*committed, *(entry[3:] for entry in status)})


def untracked(root: Path) -> list[str]:
    return _listed(root, "ls-files", "-z", "--others", "--exclude-standard")


def ignored(root: Path) -> list[str]:
    """The files and whole folders that git ignores, in submodules too."""
    own = _listed(
        root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    entries = _listed(root, "ls-files", "-z", "--stage")
    inner = [e.partition("\t")[2] for e in entries if e.startswith(_SUBMODULE_MODE)]
    present = [path for path in inner if (root / path / ".git").exists()]
    # git also lists a folder that is not ignored itself, if all that it holds is.
    parents = {f"{Path(name).parent}/" for name in own}
    own = [name for name in own if name not in parents]
    return own + [f"{path}/{name}" for path in present for name in ignored(root / path)]


def overlook(folder: Path, part: Path) -> None:
    """Have a clone's git overlook new files, and any change to a part of `folder`."""
    (exclude := _git_folder(folder) / "info/exclude").parent.mkdir(exist_ok=True)
    exclude.write_text("*\n")
    tracked = _listed(folder, "ls-files", "-z", "--", str(part))
    git("-C", folder, "update-index", "--assume-unchanged", "--", *tracked)


def files_like(folder: Path, pattern: str) -> list[str]:
    return _listed(folder, "ls-files", "-z", "-co", "--exclude-standard", "--", pattern)


@dataclass(frozen=True)
class CommandOutput:
    """What a command printed under `--json`, or else why it was refused."""

    entries: list[PlannedPoint]
    refusal: str | None
    exit_code: int


class Command:
    """A kernsweep command in a process of its own, so that two versions of a plugin never meet."""

    def __init__(
        self, folder: Path, arguments: Sequence[str], variables: Mapping[str, str], *, quiet: bool
    ) -> None:
        self._process = subprocess.Popen(
            python_command("kernsweep.__main__:run", *arguments),
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if quiet else None,
            text=True,
        )

    def answer(self) -> CommandOutput:
        try:
            out, err = self._process.communicate()
        finally:
            self.close()
        if (code := self._process.returncode) == 130:
            raise KeyboardInterrupt
        if out:
            return CommandOutput(json.loads(out), None, code)
        cause = (err or "").rpartition("error: ")[2].strip()
        return CommandOutput([], cause or f"kernsweep {ending(code)}", code)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()


def planning(folder: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> Command:
    return Command(folder, ["plan", "--json", *arguments], variables, quiet=True)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Puts off Ctrl-C until a clean-up has finished."""
    stops = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    caught: list[int] = []
    handlers = {number: signal.signal(number, lambda n, _: caught.append(n)) for number in stops}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


def run_to_end(command: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[str]:
    """As `subprocess.run`, but an interruption also ends all that the command has started."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            out, err = process.communicate()
        except KeyboardInterrupt:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def git(*arguments: str | Path) -> str:
    try:
        ran = run_to_end(
            ["git", "--no-optional-locks", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="surrogateescape",
            env=without_repository(os.environ) if arguments[0] in ("-C", "clone") else None,
        )
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot run git: {error}") from None
    if ran.returncode:
        raise UsageError(f"git: {ran.stderr.strip().removeprefix('fatal: ')}")
    return ran.stdout.removesuffix("\n")


def _listed(folder: Path, *arguments: str) -> list[str]:
    return list(filter(None, git("-C", folder, *arguments).split("\0")))
