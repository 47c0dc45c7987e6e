"""The project's own `output_dir`, for the commands that read runs and must start quickly."""

from pathlib import Path
from typing import Any

from kernsweep.errors import UsageError
from kernsweep.project.folders import folders_of, from_here
from kernsweep.text import say

# The options of these cannot move a whole project's runs.
_GROUPS = {"_self_", "backend", "device", "timer", "profiler", "executor", "kernel", "shape"}
_GROUPS |= {"search"}


def project_output_dir(project_dir: Path) -> Path:
    """Where a sweep that names no other folder stores its run; `outputs`, if that varies."""
    if not (file := next(folders_of(project_dir).conf.glob("kernsweep.y*ml"), None)):
        return from_here(project_dir, "outputs")
    from kernsweep.plan.config.yaml_file import read_yaml

    label = str(file.relative_to(project_dir))
    table, _ = read_yaml(file, label)
    folder = table.get("output_dir", "outputs")
    if not isinstance(folder, str) or "${" in folder or _includes_files(table.get("defaults")):
        folder = _composed(project_dir)
    if folder is None:
        say("output_dir depends on the sweep, so this uses outputs. --output-dir names another.")
        folder = "outputs"
    if not folder or "\0" in folder:
        raise UsageError(f"{label}: output_dir must be the path of a folder")
    return from_here(project_dir, folder)


def _includes_files(defaults: Any) -> bool:
    entries = defaults if isinstance(defaults, list) else []
    names = (next(iter(entry), "") if isinstance(entry, dict) else entry for entry in entries)
    return any(str(name).rpartition(" ")[2].lstrip("/") not in _GROUPS for name in names)


def _composed(project_dir: Path) -> str | None:
    """The value by the planner's own rules, which takes Hydra and torch.

    None if it refers to a key that only a sweep settles, such as its kernel or an `auto` device.
    """
    from kernsweep.plan.config.interpolation import references, resolve
    from kernsweep.plan.config.settings import read
    from kernsweep.plan.config.tree import ConfigTree
    from kernsweep.plugin.discovery import discover

    catalog = discover(project_dir)
    settings = ConfigTree([catalog.folders.conf], catalog).compose({})
    settled = {
        key: value
        for key, value in settings.items()
        if "${" not in str(value.data) and value.data not in (None, "auto")
    }
    needed = references(settings["output_dir"].data, "output_dir")
    if any(key not in settled and f"{key}.name" not in settled for key in needed):
        return None
    value = resolve(settled | {"output_dir": settings["output_dir"]})["output_dir"]
    return str(read("output_dir", value, None))
