"""How a process names itself to other sweeps, which wait for its turn at a GPU."""

import os
import shlex
import sys
from pathlib import Path

import psutil

_adopted: str | None = None


def process_name() -> str:
    user, command = psutil.Process().username(), shlex.join(sys.argv[1:])
    return _adopted or f"process {os.getpid()} of {user}, in {Path.cwd()}: {command}"


def adopt_name(name: str | None) -> None:
    """Go by the name of the process that this one works for, which is the one that a user knows."""
    global _adopted
    _adopted = name
