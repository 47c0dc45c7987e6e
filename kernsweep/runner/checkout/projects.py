"""Where in a repository a project lies, today and at another commit."""

import json
from pathlib import Path

from kernsweep.errors import UsageError
from kernsweep.project.folders import SETTINGS_FILE, folders_of, is_marked, project_root
from kernsweep.runner import revision

_USUAL = "conf/experiment"


def experiments_of(project_dir: Path) -> Path:
    """The folder of a project's experiments."""
    return folders_of(project_dir).conf / "experiment"


def projects_below(folder: Path) -> list[str]:
    """The relative path of each inner folder that has experiments."""
    files = revision.files_like(folder, f"*/{_USUAL}/*")
    names = {name.partition(f"/{_USUAL}/")[0] for name in files}
    settings = revision.files_like(folder, f"*/{SETTINGS_FILE}")
    marked = {name for file in settings if is_marked(folder / (name := str(Path(file).parent)))}
    # A marked project's `bench/conf` does not make `bench` a project.
    names = {name for name in names if project_root(folder / name) == folder / name} | marked
    return sorted(name for name in names if experiments_of(folder / name).is_dir())


def project_in(clone: Path, root: Path, project_dir: Path) -> Path:
    """A project's folder in a clone of the repository `root`, also if it has been moved since."""
    same = clone / project_dir.relative_to(root)
    if _lend_folder_names(same, project_dir):
        return same
    if experiments_of(same).is_dir() or not experiments_of(project_dir).is_dir():
        return same
    then = [name for name in (".", *projects_below(clone)) if experiments_of(clone / name).is_dir()]
    gone = [name for name in then if not any(experiments_of(root / name).glob("*"))]
    if len(gone) > 1:
        raise UsageError(
            f"cannot tell which project has become {project_dir}: {', '.join(gone)}. "
            "Move one project at a time."
        )
    return clone / gone[0] if gone else same


def _lend_folder_names(then: Path, today: Path) -> bool:
    """Give today's `[tool.kernsweep]` to a commit that has those folders, and not yet the table."""
    named = folders_of(today).named or {}
    there = {key: name for key, name in named.items() if (then / name).is_dir()}
    if not there or is_marked(then):
        return False
    revision.overlook(then, Path(SETTINGS_FILE))
    lines = [f"{key} = {json.dumps(name, ensure_ascii=False)}" for key, name in there.items()]
    file = then / SETTINGS_FILE
    content = file.read_bytes() if file.is_file() else b""
    file.unlink(missing_ok=True)  # It may be a link that leads out of the clone.
    file.write_bytes(content + "\n".join(("", "[tool.kernsweep]", *lines, "")).encode())
    return True
