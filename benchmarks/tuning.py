"""A search of the Triton GEMM's space, against brute force and `triton.autotune`; then `export`.

    python benchmarks/tuning.py [--parts search,shapes] [--tables FOLDER] [--device cpu]

Needs a GPU from sm90. `search` runs one search from cold caches, measures the whole space for two
shapes, and replays further searches on those times. `--tables` keeps them for `strategies.py`.
`shapes` searches twenty values of m, and exports. `--device cpu` only tries this script, on a
stand-in for the kernel.
"""

import argparse
import csv
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import kernsweep
from kernsweep.report.rounds import across_rounds, grouped
from kernsweep.report.searches import searches_in
from kernsweep.report.tuned import tree
from kernsweep.report.tuned.table import tables_of
from kernsweep.search.strategies.auto import Guided
from kernsweep.store.schema import Row, time_us, typed_values
from kernsweep.store.trials import Step

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks.strategies import own_time_ms, shares

Options = dict[str, int]
Readings = list[tuple[Options, float | None]]

COLD_M, OTHER_M, WIDTH = 1024, 16, 4096
POWERS = tuple(1 << bits for bits in range(14))
BETWEEN = (48, 96, 192, 384, 768, 1536)
SAMPLED, SHORTLIST = 20, 30  # configurations that `triton.autotune` is timed on, and picks from
STAND_IN = """
import kernsweep

@kernsweep.find("gemm").backend("stand-in", space={"rows": range(1, 9), "columns": range(1, 4)})
def build(problem, rows: int = 9, columns: int = 9):
    return lambda a, b: [a @ b for _ in range(1 + abs(rows - 3) + abs(columns - 2))][0]
"""


class Project:
    """A folder with caches of its own, which are cold at first."""

    def __init__(self, folder: Path, device: str) -> None:
        self.folder, self.on_gpu = folder, device == "cuda"
        self.caches = {name: str(folder / name) for name in ("TRITON_CACHE_DIR", "XDG_CACHE_HOME")}
        backend, dtype, width = (
            ("triton", "bf16", WIDTH) if self.on_gpu else ("stand-in", "fp32", 8)
        )
        self._grid = ["kernel=gemm", f"backend={backend}", f"dtype={dtype}", f"device={device}"]
        self._grid += [f"shape.n={width}", f"shape.k={width}", "timeout_s=30", "-m", "--json"]
        if self.on_gpu:
            self._grid.append("options.split_k=1")  # The peer tunes a single launch.
        else:
            self._grid.append("timer.max_time_s=0.002")
            (folder / "kernels").mkdir()
            (folder / "kernels/stand_in.py").write_text(STAND_IN)

    def command(self, *arguments: str) -> str:
        command, variables = (
            [sys.executable, "-m", "kernsweep", *arguments],
            os.environ | self.caches,
        )
        ran = subprocess.run(
            command, cwd=self.folder, env=variables, capture_output=True, text=True
        )
        if not ran.stdout:
            sys.exit(ran.stderr[-3000:])
        return ran.stdout

    def search(self, sizes: tuple[int, ...], *overrides: str) -> tuple[list[Row], float]:
        """Its rows, and the seconds from start to exit."""
        began_s, shapes = time.perf_counter(), f"shape.m={','.join(map(str, sizes))}"
        rows: list[Row] = json.loads(self.command(*self._grid, shapes, *overrides))
        seconds, statuses = time.perf_counter() - began_s, grouped(rows, lambda row: row["status"])
        tally = ", ".join(f"{len(own)} {status}" for status, own in statuses.items())
        print(f"{' '.join(overrides)}, {len(sizes)} shapes: {seconds:.1f} s, {tally}", flush=True)
        for status in statuses.keys() - {"ok"}:
            print(f"  {status}: {statuses[status][0]['options']} {statuses[status][0]['message']}")
        return rows, seconds


def winner(rows: list[Row], m: int) -> Options:
    [search] = searches_in(across_rounds(row for row in rows if row["m"] == m))
    assert search.winner
    options = typed_values(search.winner, "options")
    gain, step = search.gain or float("nan"), search.winner["info"]["search_step"]
    reading = f"{time_us(search.winner):.2f} µs ({step})"
    print(f"  m={m}: {reading}, {gain:.2f}× the defaults, {options}", flush=True)
    return options


def first_readings(rows: list[Row], m: int) -> Readings:
    tries = [r for r in rows if r["m"] == m and r["info"]["search_step"] == Step.TRY]
    in_space = (row for row in tries if "search_defaults" not in row["info"])
    return [(typed_values(row, "options"), row["median_us"]) for row in in_space]


def replayed(rows: list[Row], m: int, folder: Path) -> None:
    readings, file = first_readings(rows, m), folder / f"triton-gemm-m{m}.csv"
    with file.open("w", newline="") as text:
        lines = [[*options.values(), us and us / 1e3] for options, us in readings]
        csv.writer(text).writerows([[*readings[0][0], "time_ms"], *lines])
    blind, in_50, in_100 = shares(file, Guided(), range(10))
    print(
        f"  share of the optimum of {len(readings):,}, ten seeds replayed: {in_100:.3f} in 100 "
        f"tries (target 0.97), {in_50:.3f} in 50, {blind:.3f} at random",
        flush=True,
    )


def autotune(configurations: list[Options], a: Any, b: Any) -> tuple[Options, float]:
    """What `triton.autotune` picks for the backend's own kernel, and the seconds that it takes."""
    import triton
    from triton.tools.tensor_descriptor import TensorDescriptor

    def fit_boxes(given: dict[str, Any]) -> None:
        rows, columns, terms = (given[f"BLOCK_{axis}"] for axis in "MNK")
        given["a"].block_shape, given["b"].block_shape = [rows, terms], [terms, columns]
        given["out"].block_shape = [rows, columns]

    def grid(given: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, given["BLOCK_M"]) * triton.cdiv(n, given["BLOCK_N"]),)

    configs = [
        triton.Config(
            {name.upper(): size for name, size in own.items() if name.startswith("block_")},
            num_stages=own["stages"],
            num_warps=own["warps"],
            pre_hook=fit_boxes,
        )
        for own in configurations
    ]
    package = kernsweep.find("gemm").__module__.rpartition(".")[0]
    tuned = triton.autotune(configs, key=["m"])(import_module("._triton", package)._gemm_bulk)
    (m, k), n = a.shape, b.shape[1]
    matrices = [TensorDescriptor.from_tensor(x, [16, 16]) for x in (a, b, a.new_empty(m, n))]
    began_s = time.perf_counter()
    tuned[grid](*matrices, m, n, k, TRANSPOSE_A=False, TRANSPOSE_B=False)
    seconds = time.perf_counter() - began_s
    return configurations[list(map(id, configs)).index(id(tuned.best_config))], seconds


def against_autotune(
    project: Project, readings: Readings, picks: dict[str, Options], own_s: float
) -> None:
    problem = kernsweep.find("gemm")(m=COLD_M, n=WIDTH, k=WIDTH, dtype="bf16", device="cuda")
    inputs = problem.inputs()
    fastest = [own for own, us in sorted(readings, key=lambda pair: pair[1] or 1e9)[:SHORTLIST]]
    others = [own for own, _ in readings if own not in fastest[:2]]

    os.environ["TRITON_CACHE_DIR"] = str(project.folder / "cold")
    autotune(fastest[:2], *inputs)  # Triton's own start is not counted.
    whole_s = (
        autotune(random.Random(0).sample(others, SAMPLED), *inputs)[1] / SAMPLED * len(readings)
    )
    print(
        f"triton.autotune: {whole_s:.0f} s, scaled up from {SAMPLED}. The search ends "
        f"{whole_s / own_s:.1f}× sooner (target 20×)",
        flush=True,
    )
    os.environ["TRITON_CACHE_DIR"] = project.caches["TRITON_CACHE_DIR"]
    picks = picks | {"triton.autotune": autotune(fastest, *inputs)[0]}
    calls = {name: problem.build("triton", **options) for name, options in picks.items()}
    results = kernsweep.bench(calls, *inputs, reference=problem.reference, iters=200)
    print(results, f"triton.autotune picks {picks['triton.autotune']}", sep="\n", flush=True)
    for rival, target in (("brute force", "0.97"), ("triton.autotune", "1, within noise")):
        rival_us, own_us = results[rival].median_us, results["search"].median_us
        assert rival_us and own_us
        print(
            f"its winner's speed over {rival}'s: {rival_us / own_us:.3f} (target {target})",
            flush=True,
        )


def exported(project: Project, kept: Path) -> None:
    sizes = tuple(sorted(POWERS + BETWEEN)) if project.on_gpu else (16, 32, 48, 64)
    rows, _ = project.search(sizes, "search=auto", "search.budget=48")
    print(project.command("export", "--out", str(kept / "tuned.py")), "Target: 5%", flush=True)
    [table] = tables_of(rows)
    powers = [shape for shape in table.shapes if shape.winner and shape.dims["m"] in POWERS]
    print(f"  among the powers of two alone: {tree.left_out_losses(powers, table.failing)}")
    fitted = tree.fit(powers, table.failing)
    for shape in table.shapes:
        if fitted and (m := shape.dims["m"]) in BETWEEN:
            loss = shape.loss(tree.choose(fitted, shape.dims))
            share = "an unknown share" if loss is None else f"{loss:.1%}"
            print(f"  fitted to the powers of two, it loses {share} at m={m}", flush=True)


def own_time(rows: list[Row]) -> None:
    tries = [row for row in rows if row["info"]["search_step"] == Step.TRY]
    batches = grouped(tries, lambda row: row["metrics"]["search_batch"]).values()
    ends_s = [max(row["metrics"]["search_s"] for row in batch) for batch in batches]
    batch_ms = 1e3 * (ends_s[-1] - ends_s[0]) / (len(ends_s) - 1)
    own_ms = statistics.median(own_time_ms(Guided()))
    print(
        f"  a batch takes {batch_ms:.0f} ms, and proposing one in a space of a million "
        f"{own_ms:.0f} ms: {own_ms / batch_ms:.3f} of that (target 0.1)",
        flush=True,
    )


def searched(project: Project, kept: Path) -> None:
    rows, cold_s = project.search((COLD_M,), "search=auto")
    picks = {"search": winner(rows, COLD_M)}
    own_time(rows)
    whole, _ = project.search((OTHER_M, COLD_M), "search=all")
    for m in (OTHER_M, COLD_M):
        picks["brute force"] = winner(whole, m)
        replayed(whole, m, kept)
    if project.on_gpu:  # In this process, an open GPU would keep its memory from later sweeps.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            readings = first_readings(whole, COLD_M)
            child.submit(against_autotune, project, readings, picks, cold_s).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default="search,shapes")
    parser.add_argument("--tables", type=Path, help="a folder to keep the measured spaces in")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    # What is registered last runs first, and a part that raises does not stop the other.
    with tempfile.TemporaryDirectory() as name, ExitStack() as parts:
        project = Project(Path(name), arguments.device)
        (kept := (arguments.tables or project.folder).resolve()).mkdir(parents=True, exist_ok=True)
        for part in reversed(arguments.parts.split(",")):
            parts.callback({"search": searched, "shapes": exported}[part], project, kept)


if __name__ == "__main__":
    main()
