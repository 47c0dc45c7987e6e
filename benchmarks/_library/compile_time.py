"""The time to compile the TileLang top-k from an empty cache. It needs no GPU.

The peer is the top-k of an earlier commit, which takes git and the repository's history.
"""

import math
import subprocess
from pathlib import Path

from .report import Report, number, worst
from .sweeping import REPOSITORY, sweep

_RELEASE = "393ba4f"
# Those of the README's first command.
_LENGTHS = {f"topk of {length:,} scores": length for length in (4096, 16384)}
_LEAST = "add"


def report(folder: Path) -> Report:
    """`folder` is an empty one to work in."""
    current, released = folder / "current", folder / "released"
    current.mkdir()
    now_s = _seconds(current)
    caption = (
        "Seconds to compile the TileLang top-k for sm90, from an empty cache. "
        "`add` shows what any kernel costs."
    )
    lines = [{"case": label, "now": number(seconds)} for label, seconds in now_s.items()]
    if not _extract_release(released):
        return Report(caption, lines, [], [f"It has no peer here: git cannot read {_RELEASE}."])
    before_s = _seconds(released)
    shares = {label: now_s[label] / before_s[label] for label in _LENGTHS}
    for line in lines[1:]:
        label = line["case"]
        line |= {f"at {_RELEASE}": number(before_s[label]), "ratio": number(shares[label])}
    target = worst(f"compiling `topk`, of the time at {_RELEASE}", shares, 0.5, at_most=True)
    return Report(caption, lines, [target])


def _seconds(project: Path) -> dict[str, float]:
    """By case. The first kernel also starts TileLang, and is left out."""
    cases = {
        "first": {"kernel": "add", "shape.n": 1000},
        _LEAST: {"kernel": "add", "shape.n": 2000},
        **{label: {"kernel": "topk", "shape.seq_len": n} for label, n in _LENGTHS.items()},
    }
    overrides = ["backend=tilelang", "device=sm90"]
    cache = {"TILELANG_CACHE_DIR": str(project / "cache")}
    *_, rows = sweep({"cases": cases}, overrides, project, project / "outputs", cache)
    seconds = {row["case"]: row["compile_s"] for row in rows if row["status"] == "compiled"}
    return {label: seconds.get(label) or math.nan for label in (_LEAST, *_LENGTHS)}


def _extract_release(project: Path) -> bool:
    """Make a project whose `topk` hides the built-in one. Returns whether git could."""
    command = ["git", "-C", str(REPOSITORY), "archive", _RELEASE, "kernels/topk"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return False
    project.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=project, check=True)
    return True
