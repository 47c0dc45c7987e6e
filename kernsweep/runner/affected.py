"""Finds the project that a review is about, and the experiments that a branch may have touched."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kernsweep.errors import UsageError
from kernsweep.plugin.source.search import Search
from kernsweep.project.files import ProjectFiles, repository_root
from kernsweep.project.folders import folders_of, is_marked, project_root
from kernsweep.report.terminal import grid
from kernsweep.runner import revision
from kernsweep.runner.checkout import Checkout
from kernsweep.runner.checkout.projects import experiments_of, projects_below
from kernsweep.runner.revision import CommandOutput, planning

_NEVER_RUN = re.compile(
    r"(.*/)?(.*\.(md|rst|svg)|LICEN[CS]E.*|\.gitignore|test_[^/]*\.py)|\.github/.*|docs/.*\.png"
)
_DECLARATION = re.compile(rb"\bkernel\(|@[\w.]*\bkernel\b|\.backend\(")
# What a change to one of these in conf/ does shows in the plan's points.
_PLANNED = re.compile(
    r"(kernel|shape|backend|device|timer|profiler|executor)/.*\.ya?ml"
    r"|experiment(/[^_/][^/]*)+\.ya?ml"
)


@dataclass(frozen=True)
class Affected:
    name: str
    overrides: list[str]
    before: CommandOutput
    after: CommandOutput
    doubt: str | None = None  # a changed file, if it is measured only because it may read that


def project_near(folder: Path) -> Path:
    """The project that a folder lies in, or else the only one below it."""
    if is_marked(nearest := project_root(folder)):
        return nearest
    root = repository_root(folder)
    above = [place for place in (folder, *folder.parents) if place.is_relative_to(root)]
    with_experiments = [place for place in above if experiments_of(place).is_dir()]
    if with_experiments:
        return with_experiments[0]
    below = projects_below(folder)
    with_plugins = [place for place in above if (place / "kernels").is_dir()]
    if len(below) > 1:
        raise UsageError(f"there are several projects here: {', '.join(below)}. Run it in one.")
    if not (below or with_plugins) and folder != root:
        return project_near(root)
    return folder / below[0] if below else (*with_plugins, folder)[0]


def affected(
    base: Checkout, new: Checkout, commit: str, overrides: Sequence[str]
) -> Iterator[Affected]:
    """Each experiment that is not known to be as it was. One that was typed counts."""
    if any(text.lstrip("+").startswith("output_dir=") for text in overrides):
        raise UsageError("review stores both runs in one place. Name it with --output-dir.")
    typed = [text.partition("=")[2] for text in overrides if text.startswith("experiment=")]
    doubt = next(_unexplained(new.folder, commit), None)
    for name, file in dict.fromkeys(typed[-1:]).items() or experiment_files(new.folder).items():
        own = [*overrides, f"experiment={_quoted(name)}"] if file else list(overrides)
        with (
            closing(planning(base.folder, own, base.variables)) as then,
            closing(planning(new.folder, own, new.variables)) as now,
        ):
            before, after = then.answer(), now.answer()
        if after.refusal:
            raise UsageError(after.refusal)
        if not file or _edited(file, base, new) or grid.changes(before.entries, after.entries):
            yield Affected(name, own, before, after)
        elif doubt:
            yield Affected(name, own, before, after, doubt)


def dropped(base: Checkout, new: Checkout, overrides: Sequence[str]) -> list[str]:
    """The experiments that only the base has, unless one was typed."""
    if any(text.startswith("experiment=") for text in overrides):
        return []
    return sorted(experiment_files(base.folder).keys() - experiment_files(new.folder).keys())


def removed_points(experiment: Affected) -> list[grid.PlannedPoint]:
    """The points that only the base's version of an experiment has."""
    changed = grid.changes(experiment.before.entries, experiment.after.entries)
    return [point for point in changed if point["change"] == "removed"]


def no_longer_timed(experiment: Affected) -> list[str]:
    """The backends that the base's version of an experiment times, and today's only checks."""

    def backends(plan: CommandOutput, *, timed: bool) -> set[str]:
        points = (point for point in plan.entries if (point["timer"] != "none") == timed)
        return {f"{point['kernel']} {point['backend']}" for point in points}

    untimed = backends(experiment.after, timed=False) - backends(experiment.after, timed=True)
    return sorted(untimed & backends(experiment.before, timed=True))


def experiment_files(project_dir: Path) -> dict[str, Path | None]:
    """The project's experiments by name, less those that start with an underscore.

    Each has its path from the folder of experiments.
    """
    folder = experiments_of(project_dir)
    files = (file.relative_to(folder) for file in sorted(folder.rglob("*")))
    return {
        file.with_suffix("").as_posix(): file
        for file in files
        if file.suffix.lower() in (".yaml", ".yml")
        if not any(part.startswith(("_", ".")) for part in file.parts)
    }


def _unexplained(project_dir: Path, commit: str) -> Iterator[str]:
    """The changed files that a point could use in a way that only running it would show."""
    root = repository_root(project_dir)
    repository, new = ProjectFiles(root), set(revision.untracked(root))
    hashed, conf = _plugin_code(project_dir), folders_of(project_dir).conf
    for name in revision.changed_since(root, commit):
        file = root / name
        if _NEVER_RUN.fullmatch(name) or file in hashed:
            continue
        if name in new and not repository.holds(file):
            continue
        if not (conf in file.parents and _PLANNED.fullmatch(file.relative_to(conf).as_posix())):
            yield name


def _plugin_code(project_dir: Path) -> set[Path]:
    """The Python files in kernels/ that some kernel's `source_hash` covers."""
    search = Search(project_dir)
    files = {f for f in search.project.below(folders_of(project_dir).kernels) if f.suffix == ".py"}
    plugins = (file for file in files if file.is_file() and _DECLARATION.search(file.read_bytes()))
    return files & search.files_behind(plugins)


def _edited(file: Path, base: Checkout, new: Checkout) -> bool:
    then, now = (experiments_of(side.folder) / file for side in (base, new))
    return not then.is_file() or then.read_bytes() != now.read_bytes()


def _quoted(name: str) -> str:
    """The name as one value of the override grammar, whatever characters it holds."""
    return "'" + name.replace("'", r"\'") + "'"
