"""Finds a process's children. Workers use it, and their environment may lack psutil."""

import subprocess
from contextlib import suppress
from pathlib import Path


def children_of(pid: int) -> set[int]:
    return {child for child, parent in _parents().items() if parent == pid}


def descendants_of(pid: int) -> set[int]:
    parents, family = _parents(), {pid}
    while more := {child for child, parent in parents.items() if parent in family} - family:
        family |= more
    return family - {pid}


def _parents() -> dict[int, int]:
    """The parent of every process."""
    if not Path("/proc/self/stat").exists():
        listing = subprocess.Popen(["ps", "-A", "-o", "pid=,ppid="], stdout=subprocess.PIPE)
        lines = (map(int, line.split()) for line in listing.communicate()[0].splitlines())
        return {child: parent for child, parent in lines if child != listing.pid}
    parents = {}
    for folder in Path("/proc").iterdir():
        if folder.name.isdigit():
            with suppress(OSError, IndexError):  # It has just ended.
                # The name before these fields is in parentheses, and may hold anything.
                fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                parents[int(folder.name)] = int(fields[1])
    return parents
