"""Every timer against the kernel span that CUPTI records, on twenty workloads, in one run.

    python benchmarks/timers.py [--json FILE]

Needs a GPU, the extra `cupti`, and NVBench's Python package, `cuda-bench`. Each method runs in a
fresh process, because CUPTI changes launches for good once it has been attached.
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from kernsweep.diagnose.workloads import Call, Job, for_calibration
from kernsweep.measure.activity import tracer
from kernsweep.measure.timers import Workload, create_timer

PROCESSES = 7
NVBENCH_LIMIT_S = 0.5
DEVICE = torch.device("cuda", 0)

Readings = dict[str, dict[str, float]]  # by workload: "us", "seconds", and what else is known


def jobs() -> list[Job]:
    def on(
        function: Callable[..., Any], *shapes: tuple[int, ...], dtype: Any = torch.float32
    ) -> Any:
        return lambda: partial(
            function, *(torch.randn(s, dtype=dtype, device=DEVICE) for s in shapes)
        )

    def gather() -> Call:
        rows = torch.randint(50_000, (4096,), device=DEVICE)
        return partial(functional.embedding, rows, torch.randn(50_000, 1024, device=DEVICE))

    def triton_add() -> Call:
        import kernsweep

        problem = kernsweep.find("add")(n=1 << 18, device=DEVICE)
        return partial(problem.build("triton"), *problem.inputs())

    half, heads = torch.bfloat16, (1, 16, 1024, 128)
    return [
        *for_calibration(DEVICE),
        Job("softmax 1024²", on(partial(torch.softmax, dim=-1), (1024, 1024))),
        Job("layer norm 4096²", on(lambda x: functional.layer_norm(x, (4096,)), (4096, 4096))),
        Job("row sums 2048²", on(partial(torch.sum, dim=1), (2048, 2048))),
        Job("transpose 2048²", on(lambda x: x.T.contiguous(), (2048, 2048))),
        Job("embedding 4096", gather),
        Job("bf16 mm 2048", on(torch.mm, (2048, 2048), (2048, 2048), dtype=half)),
        Job("bf16 mv 8192", on(torch.mv, (8192, 8192), (8192,), dtype=half)),
        Job(
            "attention 1024", on(functional.scaled_dot_product_attention, *[heads] * 3, dtype=half)
        ),
        Job("Triton add 256K", triton_add),
        Job("three ops 8M", on(lambda x: (2 * x + 1).relu(), (8 << 20,))),
    ]


def each(measure: Callable[[Call], dict[str, float]]) -> Readings:
    measure(jobs()[0].make())  # Calibration and buffers are paid for once in a process.
    readings = {}
    for job in jobs():
        call = job.make()
        call()
        torch.cuda.synchronize()
        time.sleep(0.05)  # One workload's heat must not slow the next.
        started = time.perf_counter()
        readings[job.name] = measure(call) | {"seconds": time.perf_counter() - started}
    return readings


def ours(name: str) -> Readings:
    timer = create_timer(name, DEVICE, **({} if name == "naive" else {"cache": "cold"}))

    def measure(call: Call) -> dict[str, float]:
        reading = timer.time(Workload(call))
        kernels = json.loads(reading.traces.get("kernels.json", "[]"))
        launches = sum(kernel["launches_per_call"] for kernel in kernels)
        return {"us": reading.timing.median_us, "launches": launches}

    return each(measure)


def events_while_traced() -> Readings:
    """Tells the timer's error from tracing's own effect on the gaps between kernels."""
    with tracer().tracing():
        return ours("events")


def do_bench() -> Readings:
    from triton import testing

    return each(lambda call: {"us": testing.do_bench(call, return_mode="median") * 1e3})


def nvbench() -> Readings:
    from cuda import bench

    def run(job: Job, state: Any) -> None:
        with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
            call = job.make()
            call()
            torch.cuda.synchronize()
            state.exec(lambda launch: call(), batched=False)

    for job in jobs():
        registered = bench.register(lambda state, job=job: run(job, state))
        registered.set_name(job.name).set_timeout(NVBENCH_LIMIT_S)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        bench.run_all_benchmarks(["timers", "--quiet", "--json", file.name])
        report = json.loads(Path(file.name).read_text())
    readings = {}
    for benchmark in report["benchmarks"]:
        summaries = [s for s in benchmark["states"][0]["summaries"] if "data" in s]
        value = {summary["tag"]: summary["data"][0]["value"] for summary in summaries}
        readings[benchmark["name"]] = {
            "us": float(value["nv/cold/time/gpu/median"]) * 1e6,
            "seconds": float(value["nv/cold/walltime"]),
        }
    return readings


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def report(methods: dict[str, Readings], repeats: list[Readings]) -> bool:
    truth, events = methods["cupti"], methods["events"]

    def error_us(method: str, name: str) -> float:
        return methods[method][name]["us"] - truth[name]["us"]

    others = [method for method in methods if method != "cupti"]
    print(f"| workload | launches | CUPTI, µs | {' | '.join(others)} | range of {PROCESSES} |")
    print("|---" * (len(others) + 4) + "|")
    for name, span in truth.items():
        errors = " | ".join(f"{error_us(method, name):+.2f}" for method in others)
        times_us = [readings[name]["us"] for readings in repeats]
        spread_us = max(times_us) - min(times_us)
        print(
            f"| {name} | {span['launches']:.0f} | {span['us']:.2f} | {errors} | {spread_us:.2f} |"
        )

    def worst(names: list[str], floor_us: float, share: float) -> tuple[float, str]:
        allowed = {name: max(floor_us, share * truth[name]["us"]) for name in names}
        return max((abs(error_us("events", name)) / allowed[name], name) for name in names)

    single = [name for name in truth if truth[name]["launches"] == 1]
    several = [name for name in truth if name not in single]
    mean_us = {m: statistics.fmean(abs(error_us(m, name)) for name in truth) for m in others}
    peer = min(("do_bench", "NVBench"), key=lambda method: mean_us[method])
    short = [name for name in truth if truth[name]["us"] < 100]
    seconds = {m: statistics.fmean(methods[m][name]["seconds"] for name in short) for m in methods}
    slowest = max((events[n]["seconds"] / methods["do_bench"][n]["seconds"], n) for n in short)
    figures = [
        ("one kernel: worst error over max(0.75 µs, 2%)", *worst(single, 0.75, 0.02), 1.0),
        ("several: worst error over 6%", *worst(several, 0.0, 0.06), 1.0),
        (f"mean error over {peer}'s", mean_us["events"] / mean_us[peer], "", 1 / 3),
        ("time to measure, over do_bench's", seconds["events"] / seconds["do_bench"], "", 0.25),
    ]
    print()
    for label, ratio, where, target in figures:
        verdict = "met" if ratio <= target else "MISSED"
        print(f"{label}: {ratio:.3f} (target {target:.2f}, {verdict}) {where}")
    print(
        "one kernel: worst error over max(0.3 µs, 1%): {:.3f} {}".format(*worst(single, 0.3, 0.01))
    )
    print("slowest to measure, over do_bench: {:.3f} {}".format(*slowest))
    print("mean error, µs:", {method: round(value, 2) for method, value in mean_us.items()})
    print("ms to measure:", {method: round(value * 1e3, 1) for method, value in seconds.items()})
    return all(ratio <= target for _, ratio, _, target in figures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write every reading here")
    arguments = parser.parse_args()
    print(in_fresh_process(torch.cuda.get_device_name), f"with torch {torch.__version__}\n")
    methods = {"cupti": in_fresh_process(ours, "cupti")}
    repeats = [in_fresh_process(ours, "events") for _ in range(PROCESSES)]
    methods["events"] = repeats[0]
    methods["events, traced"] = in_fresh_process(events_while_traced)
    methods |= {name: in_fresh_process(ours, name) for name in ("graph", "wall", "naive")}
    methods |= {"do_bench": in_fresh_process(do_bench), "NVBench": in_fresh_process(nvbench)}
    if arguments.json:
        arguments.json.write_text(json.dumps({"methods": methods, "repeats": repeats}, indent=1))
    return 0 if report(methods, repeats) else 1


if __name__ == "__main__":
    raise SystemExit(main())
