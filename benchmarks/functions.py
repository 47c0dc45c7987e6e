"""`bench`, `do_bench` and `capture`, each against its target.

    python benchmarks/functions.py [bench] [do_bench] [autotune] [capture] [--device cpu]

`do_bench` needs the extra `cupti`, and `capture` needs transformers. `--device cpu` tries the
script on small sizes, and leaves out what only a GPU can do; its figures mean little.
"""

import argparse
import json
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from functools import partial
from importlib import import_module
from typing import Any

import torch

import kernsweep
from kernsweep.devices.cuda.stopwatch import spin
from kernsweep.diagnose.workloads import busy_wait

PROCESSES = 20
GEMM_SHAPES = ((1024, 1024, 1024), (16, 4096, 4096), (4096, 4096, 4096))
# A layer of Llama 3 8B, and a smaller vocabulary.
LLAMA = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
SMALL_LLAMA = {"hidden_size": 256, "intermediate_size": 896, "num_attention_heads": 16}

timers: Any = import_module("timers")  # the script beside this one
in_fresh_process = timers.in_fresh_process


def verdict(label: str, figure: str, target: str, met: bool) -> bool:
    print(f"{label}: {figure}; target {target}: {'met' if met else 'MISSED'}", flush=True)
    return met


def three_percent_apart(then: Callable[..., Any], device: str) -> Any:
    """Two calls of 5 µs, of which one waits 3% longer. Each waits, and returns `then(x)`."""
    few = torch.randn(256, device=device)

    def waiting(ticks: float) -> Callable[..., Any]:
        wait = partial(spin, int(ticks)) if device == "cuda" else partial(busy_wait, ticks / 2000)
        return lambda x: (wait(), then(x))[1]

    short_us, long_us = (
        1e3 * kernsweep.do_bench(partial(waiting(ticks), few), return_mode="median")
        for ticks in (1000, 201_000)
    )
    ticks_per_us = 200_000 / (long_us - short_us)
    ticks = 1000 + max(5 - short_us, 0) * ticks_per_us
    longer = ticks + 0.03 * max(short_us, 5) * ticks_per_us
    return kernsweep.bench(
        {"first": waiting(ticks), "second": waiting(longer)}, few, reference=then
    )


def pairs_in_one_process(device: str) -> tuple[float, dict[str, tuple[float, Any]]]:
    """The seconds of a second `bench` of two equal sums, and each pair's time and ratio."""
    x, y = torch.randn(2, 1 << 20 if device == "cuda" else 1 << 12, device=device).unbind()
    x, y = x.clone(), y.clone()
    same = {"first": lambda x, y: x + y, "second": lambda x, y: x + y}
    kernsweep.bench(same, x, y, reference=torch.add)
    started = time.perf_counter()
    pairs = {"itself": kernsweep.bench(same, x, y, reference=torch.add)}
    seconds = time.perf_counter() - started
    pairs["one kernel"] = three_percent_apart(lambda x: x, device)
    pairs["two kernels"] = three_percent_apart(torch.neg, device)
    return seconds, {
        name: (results["first"].median_us or 0.0, results.speedup("first", over="second"))
        for name, results in pairs.items()
    }


def bench(device: str) -> list[bool]:
    seconds, ratios = [], defaultdict(list)
    for _ in range(PROCESSES):
        spent_s, pairs = in_fresh_process(pairs_in_one_process, device)
        seconds.append(spent_s)
        cells = [f"{spent_s:.3f} s"]
        for name, (time_us, ratio) in pairs.items():
            ratios[name].append(ratio)
            cells.append(f"{name} {time_us:.2f} µs, {ratio.low:.4f} to {ratio.high:.4f}")
        print("; ".join(cells), flush=True)
    spent = f"median {statistics.median(seconds):.3f} s, longest {max(seconds):.3f} s"
    false = sum(ratio.differs for ratio in ratios.pop("itself"))
    verdicts = [
        verdict("two functions and a reference", spent, "under 0.5 s", max(seconds) < 0.5),
        verdict("told from itself", f"{false} of {PROCESSES}", "at most 1", false <= 1),
    ]
    for name, own in ratios.items():
        told, size = sum(r.low > 1 for r in own), statistics.fmean(r.value - 1 for r in own)
        label = f"3% told, {name} (read as {size:.1%})"
        verdicts.append(verdict(label, f"{told} of {PROCESSES}", "18", told >= 18))
    return verdicts


def errors_in_one_process() -> dict[str, Any]:
    """Each method's readings of the same calls, with the spans that CUPTI then records."""
    calls = {job.name: job.make() for job in timers.jobs()}
    methods = {
        "events": timers.ours("events", "cold", checked=True),
        "do_bench": lambda call: {"us": 1e3 * kernsweep.do_bench(call)},
        "do_bench's median": lambda call: {"us": 1e3 * kernsweep.do_bench(call, quantiles=[0.5])},
        "Triton's": timers.do_bench,
    }
    for call in calls.values():
        call()
    readings = {name: timers.each(measure, calls) for name, measure in methods.items()}
    spans = timers.each(timers.ours("cupti", "cold", checked=False), calls)
    return {name: timers.with_spans(own, spans) for name, own in readings.items()}


def do_bench(device: str) -> list[bool]:
    runs = [in_fresh_process(errors_in_one_process) for _ in range(3)]
    timers.print_errors(runs[0], [run["do_bench"] for run in runs])
    errors = {
        name: statistics.fmean(timers.mean_error_us(r[name]) for r in runs) for name in runs[0]
    }
    figures = ", ".join(f"{name} {error_us:.2f}" for name, error_us in errors.items())
    for name in runs[0]:  # A long kernel's own drift can outweigh every timer's error.
        short = [r for run in runs for r in run[name].values() if r["span_us"] < 100]
        error_us = statistics.fmean(abs(timers.error_us(reading)) for reading in short)
        print(f"{name}, on workloads under 100 µs: {error_us:.2f}")
    met = errors["do_bench"] <= errors["events"] + 0.1
    return [verdict("mean absolute error in µs", figures, "that of events, within 0.1", met)]


def compile_gemm(place: int) -> None:
    tuned = import_module("_tuned_gemm")
    a = torch.ones(256, 256, dtype=torch.bfloat16, device="cuda")
    for config in tuned.CONFIGS[place::4]:
        tuned.fixed(config)(a, a)


def tune_gemm(ours: bool, shape: tuple[int, int, int]) -> tuple[float, int]:
    """The seconds of the call that tunes, and the place of the configuration that it picks."""
    tuned, (a, b) = import_module("_tuned_gemm"), operands(shape)
    tuned.fixed(tuned.CONFIGS[0])(a, b)  # Triton starts up, which neither side should pay for.
    torch.cuda.synchronize()

    def tune() -> tuple[float, int]:
        started = time.perf_counter()
        config = tuned.tune(a, b, kernsweep.do_bench if ours else None)
        torch.cuda.synchronize()
        return time.perf_counter() - started, tuned.CONFIGS.index(config)

    first = tune()
    if ours:
        print(f"{shape} again, with the timer calibrated: {tune()[0]:.2f} s", flush=True)
    return first


def compare_picks(shape: tuple[int, int, int], ours: int, theirs: int) -> Any:
    tuned = import_module("_tuned_gemm")
    picks = {"ours": tuned.fixed(tuned.CONFIGS[ours]), "theirs": tuned.fixed(tuned.CONFIGS[theirs])}
    results = kernsweep.bench(picks, *operands(shape), reference=torch.mm, max_time_s=0.25)
    print(results, flush=True)
    return results.speedup("ours", over="theirs")


def operands(shape: tuple[int, int, int]) -> list[torch.Tensor]:
    m, n, k = shape
    return [torch.randn(size, dtype=torch.bfloat16, device="cuda") for size in ((m, k), (k, n))]


def autotune(device: str) -> list[bool]:
    import_module("_tuned_gemm")  # once, for every process that is forked
    with ProcessPoolExecutor(4, multiprocessing.get_context("fork")) as pool:
        list(pool.map(compile_gemm, range(4)))
    verdicts = []
    for shape in GEMM_SHAPES:
        (their_s, theirs), (our_s, ours) = (
            in_fresh_process(tune_gemm, o, shape) for o in (False, True)
        )
        figure = f"{our_s:.2f} s against {their_s:.2f} s, {their_s / our_s:.1f} times sooner"
        verdicts.append(verdict(f"tuning {shape}", figure, "4 times", their_s >= 4 * our_s))
        figure, met = "the same configuration", True
        if ours != theirs:
            ratio = in_fresh_process(compare_picks, shape, ours, theirs)
            figure, met = f"speedup {ratio.low:.3f} to {ratio.high:.3f}", ratio.high >= 1
        verdicts.append(verdict(f"its pick for {shape}", figure, "no slower", met))
    return verdicts


def profile_llama(device: str) -> dict[str, float]:
    """Captures a forward pass, and returns the µs that a profile of one gives each kernel."""
    transformers, on_gpu = import_module("transformers"), device == "cuda"
    config = transformers.LlamaConfig(
        **LLAMA if on_gpu else SMALL_LLAMA,
        num_key_value_heads=8,
        num_hidden_layers=4,
        vocab_size=32_000 if on_gpu else 1000,
    )
    with torch.device(device):
        model = transformers.LlamaForCausalLM(config).bfloat16().eval().requires_grad_(False)
        tokens = torch.randint(config.vocab_size, (1, 2048 if on_gpu else 128))
    with kernsweep.capture("conf/shape/llama.yaml"):
        model(tokens)
    for module in model.modules():
        if "RMSNorm" in type(module).__name__:
            module.forward = torch.profiler.record_function("rmsnorm")(module.forward)
    model(tokens)
    passes, totals_us = 3, dict.fromkeys(("gemm", "attention", "rmsnorm"), 0.0)
    with torch.profiler.profile() as profile:
        for _ in range(passes):
            model(tokens).logits.sum().item()
    kernels = {"aten::mm": "gemm", "aten::scaled_dot_product_attention": "attention"}
    for event in profile.events() or ():
        kernel = kernels.get(event.name, event.name)
        if kernel in totals_us and event.device_type == torch.autograd.DeviceType.CPU:
            totals_us[kernel] += (
                event.device_time_total if on_gpu else event.cpu_time_total
            ) / passes
    return totals_us


def capture(device: str) -> list[bool]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        profiled_us = in_fresh_process(profile_llama, device)
        grid = ["kernel=gemm,attention,rmsnorm", "shape=llama", "backend=torch", f"device={device}"]
        subprocess.run([sys.executable, "-m", "kernsweep", *grid, "-m"], check=False)
        rows = kernsweep.load("outputs").to_pylist(maps_as_pydicts="strict")
    swept_us: Counter[str] = Counter()
    if untimed := [f"{row['kernel']} is {row['status']}" for row in rows if not row["median_us"]]:
        print(f"The total lacks some cases: {', '.join(untimed)}")
    for row in (row for row in rows if row["median_us"]):
        swept_us[row["kernel"]] += (
            sum(json.loads(row["info"]["counts"]).values()) * row["median_us"]
        )
    for kernel, time_us in profiled_us.items():
        print(f"{kernel}: {swept_us[kernel]:,.0f} µs swept, {time_us:,.0f} µs in the profile")
    print("The model spells its RMSNorm out, where the sweep times torch's fused one.")
    share = swept_us.total() / sum(profiled_us.values())
    met = abs(share - 1) <= 0.2 and not untimed
    return [verdict("weighted total over the profile's", f"{share:.3f}", "0.8 to 1.2", met)]


def main() -> int:
    parts = {part.__name__: part for part in (bench, do_bench, autotune, capture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - parts.keys():
        parser.error(f"there is no part '{min(unknown)}'")
    import_module("kernsweep.inprocess.bench")  # once, for every process that is forked
    verdicts = []
    for name in arguments.parts or (parts if arguments.device == "cuda" else ("bench", "capture")):
        started = time.perf_counter()
        try:
            verdicts += parts[name](arguments.device)
        except Exception:  # The other parts still give their figures.
            traceback.print_exc()
            verdicts.append(verdict(name, "it raised", "a figure", False))
        print(f"({name} took {time.perf_counter() - started:.0f} s)\n", flush=True)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
