"""48 cold TileLang GEMM configurations, compiled ahead and compiled in turn.

    python benchmarks/compiling.py

Needs a GPU. The sweep that compiles ahead also checks and times every point. The one that
compiles in turn does nothing else, so the ratio is a lower bound. Two more sweeps measure the same
points from the cache with no pool, and show the noise between processes.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernsweep.devices.machine import gpu_at
from kernsweep.execute.process.capacity import usable_cores

GRID = (
    *("kernel=gemm", "backend=tilelang", "shape.m=2048", "shape.n=2048", "shape.k=2048"),
    *("options.block_m=64,128", "options.block_n=64,128", "options.block_k=32,64,128"),
    *("options.stages=2,3", "options.warps=4,8", "options.specialize=false"),
)


def sweep(folder: Path, cache: str, *overrides: str) -> tuple[float, list[float]]:
    """The seconds from start to exit, and each point's time."""
    began = time.perf_counter()
    ran = subprocess.run(
        [sys.executable, "-m", "kernsweep", *GRID, *overrides, "-m", "--json"],
        cwd=folder,
        env=os.environ | {"TILELANG_CACHE_DIR": str(folder / cache)},
        capture_output=True,
    )
    seconds, rows = time.perf_counter() - began, json.loads(ran.stdout)
    others = [row["message"] for row in rows if row["status"] not in ("ok", "compiled")]
    assert len(rows) == 48 and not others, others
    if shared := sum("contended" in row["flags"] for row in rows):
        print(f"another process had the GPU during {shared} points")
    return seconds, [row["median_us"] for row in rows]


def difference(first: list[float], second: list[float]) -> str:
    shares = [a / b - 1 for a, b in zip(first, second, strict=True)]
    sizes = [abs(share) for share in shares]
    typical, worst = statistics.median(sizes), max(sizes)
    return f"mean {statistics.fmean(shares):+.2%}, typically {typical:.2%}, at most {worst:.2%}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, no_pool = Path(name), "executor.compile_ahead=0"
        ahead_s, ahead = sweep(folder, "ahead", "device=cuda")
        print(f"compiled ahead on {usable_cores()} cores: {ahead_s:.1f} s", flush=True)
        first, second = (sweep(folder, "ahead", "device=cuda", no_pool)[1] for _ in range(2))
        print(f"times with the pool against those without: {difference(ahead, first)}")
        print(f"two processes without it: {difference(second, first)}", flush=True)
        in_turn_s, _ = sweep(folder, "in-turn", f"device={gpu_at(0).architecture}", no_pool)
        print(f"compiled in turn: {in_turn_s:.1f} s, {in_turn_s / ahead_s:.1f}× (target 6×)")


if __name__ == "__main__":
    main()
