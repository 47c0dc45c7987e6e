"""Kills a sweep's controller or worker at random moments, resumes, and audits the store each time.

    python benchmarks/soak.py [--kills 200] [--seed 0]

After each kill no process may survive, all four readers must open the results and agree, and
`load` must hold every point that was reported finished. Each run must end with every point stored
exactly once. Needs the development dependencies, and no GPU.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import duckdb
import pandas
import polars
import psutil
import pyarrow.parquet

import kernsweep

SWEEP = ("kernel=add", "backend=torch", "device=cpu", "timer.iters=3", "-m")
# A point takes about 10 ms, so kills fall on points, on writes, and on a run's end.
LATEST_KILL_S = 0.6
START_UP_SHARE, WORKER_SHARE = 0.15, 0.35


class Soak:
    def __init__(self, folder: Path, points: int, seed: int) -> None:
        self.folder, self.points, self.random = folder, points, random.Random(seed)
        self.kills: Counter[str] = Counter()
        self.log = folder / "stderr"

    def one_run(self, kills: int) -> None:
        """Start a run, and kill and resume it until it is whole."""
        earlier = self.run_ids()
        exit_code = None
        while exit_code != 0:
            run_id = next(iter(self.run_ids() - earlier), None)
            start = (*SWEEP, f"shape.n=range(1,{self.points + 1})")
            controller = self.start(("resume", run_id, "--retry-failed") if run_id else start)
            if self.kills.total() < kills:
                self.kill_something(controller)
            exit_code = controller.wait(timeout=300)
            require(exit_code in (0, 1, -9), f"exit {exit_code}: {self.log.read_text()}")
            require("Traceback (" not in self.log.read_text(), self.log.read_text())
            self.audit(next(iter(self.run_ids() - earlier), None), whole=exit_code == 0)

    def start(self, arguments: tuple[str, ...]) -> "subprocess.Popen[bytes]":
        with self.log.open("w") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "kernsweep", *arguments],
                cwd=self.folder,
                env=os.environ | {"KERNSWEEP_SOAK": str(self.folder)},
                stdout=subprocess.DEVNULL,
                stderr=log,
            )

    def kill_something(self, controller: "subprocess.Popen[bytes]") -> None:
        early = self.random.random() < START_UP_SHARE
        while not early and controller.poll() is None and "] add" not in self.log.read_text():
            time.sleep(0.005)
        time.sleep(self.random.uniform(0, 4 if early else LATEST_KILL_S))
        with suppress(psutil.NoSuchProcess):
            servers = psutil.Process(controller.pid).children()
            workers = [worker for server in servers for worker in server.children()]
            if workers and self.random.random() < WORKER_SHARE:
                workers[0].kill()
                self.kills["worker"] += 1
            elif controller.poll() is None:
                controller.kill()
                self.kills["controller"] += 1

    def audit(self, run_id: str | None, whole: bool) -> None:
        deadline = time.monotonic() + 10
        while survivors := self.processes():
            require(time.monotonic() < deadline, f"these survived: {survivors}")
            time.sleep(0.02)
        if run_id is None:
            return
        rows = kernsweep.load(self.folder / "outputs").select(["run_id", "n", "status"]).to_pylist()
        sizes = Counter(row["n"] for row in rows if row["run_id"] == run_id)
        reported = {int(n) for n in re.findall(r"\] add torch n=(\d+) ", self.log.read_text())}
        require(reported <= sizes.keys(), f"lost points {sorted(reported - sizes.keys())}")
        require(set(sizes.values()) <= {1}, f"stored twice: {sizes.most_common(3)}")
        published = self.published()
        require(published <= len(rows), f"readers see {published} rows, load {len(rows)}")
        if whole:
            require(len(sizes) == self.points, f"{len(sizes)} of {self.points} points are stored")
            require(published == len(rows), f"readers see {published} of {len(rows)} rows")
            require(all(row["status"] == "ok" for row in rows), "a failed row was not replaced")

    def published(self) -> int:
        results = self.folder / "outputs/results"
        if not results.exists():
            return 0
        counts = {
            len(pandas.read_parquet(results)),
            len(polars.read_parquet(results)),
            len(pyarrow.parquet.read_table(results)),
            len(duckdb.read_parquet(f"{results}/**/*.parquet").select("point_id").fetchall()),
        }
        require(len(counts) == 1, f"the readers disagree: {counts}")
        return counts.pop()

    def run_ids(self) -> set[str]:
        return {path.name for path in self.folder.glob("outputs/runs/r*")}

    def processes(self) -> list[psutil.Process]:
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("KERNSWEEP_SOAK") == str(self.folder):
                    found.append(process)
        return found


def require(holds: bool, failure: str) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {failure}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--points", type=int, default=150, help="in each run")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), arguments.points, arguments.seed)
        while soak.kills.total() < arguments.kills:
            soak.one_run(arguments.kills)
            print(f"{soak.kills.total()} kills", file=sys.stderr)
        print(
            f"{soak.kills.total()} kills ({dict(soak.kills)}) over {len(soak.run_ids())} runs: "
            f"{soak.published()} points, each stored once"
        )


if __name__ == "__main__":
    main()
