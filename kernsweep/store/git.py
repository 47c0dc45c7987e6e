"""Which commit a run measures, and whether the working tree differs from it."""

from pathlib import Path

from kernsweep.project.files import ProjectFiles, ask_git, repository_root


def head(project_dir: str) -> str | None:
    return ask_git(project_dir, "rev-parse", "--verify", "--quiet", "HEAD").strip() or None


def is_dirty(project_dir: str, commit: str | None) -> bool:
    """Whether a file differs from the commit, or is new and neither ignored nor a run's output."""
    if commit is None:
        return False
    if commit != head(project_dir):
        return True
    project = ProjectFiles(repository_root(Path(project_dir)))
    listing = ask_git(project_dir, "status", "--porcelain", "-z", "--untracked-files=normal")
    for entry in filter(None, listing.split("\0")):
        path = project.root / entry[3:]
        if not entry.startswith("??") or not path.is_dir():
            return True
        if project.has_source(path) and any(project.below(path)):
            return True
    return False
