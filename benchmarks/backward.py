"""Liger's RMSNorm and cross-entropy in all three passes, and the timer's error on backward passes.

    python benchmarks/backward.py [KEY=VALUE...]

Needs a GPU, `liger-kernel` and the extra `cupti`. It sweeps examples/liger against torch and
torch.compile, with three errors planted in Liger's gradients. Then it sets each `backward` time
beside the span of its kernels, as CUPTI records it. Exits 1 if a target is missed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from kernsweep import locations

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/liger/kernels"
PLANTED = ("dropped-term", "ignored-upstream", "wrong-weight")
# The bounds that timers.py holds forward calls to: of one kernel, and of several.
ERROR_US, ERROR_SHARE = 0.75, 0.06
PLUGIN = """
import torch
from kernsweep import find

class Bent(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, bend: (setattr(ctx, "bend", bend), x.clone())[1])
    backward = staticmethod(lambda ctx, upstream: (ctx.bend(upstream), None))

def norm(x, weight):
    from liger_kernel.ops import LigerRMSNormFunction
    return LigerRMSNormFunction.apply(x, weight, 1e-6, 0.0, "gemma")

def dropped_term(x, weight):
    linear = x * torch.rsqrt(x.detach().float().square().mean(1, keepdim=True)) * weight.detach()
    return norm(x.detach(), weight) + (linear - linear.detach()).to(x.dtype)

for name, call in {
    "dropped-term": dropped_term,
    "ignored-upstream": lambda x, weight: Bent.apply(norm(x, weight), torch.ones_like),
    "wrong-weight": lambda x, weight: norm(x, Bent.apply(weight, lambda g: 1.1 * g)),
}.items():
    find("rmsnorm").backend(name)(lambda problem, call=call: call)
"""

Row = dict[str, Any]


def cases() -> dict[str, dict[str, Any]]:
    norm = {"kernel": "rmsnorm", "dtype": "bf16", "shape": {"m": 4096, "n": 4096}}
    loss = {"kernel": "cross-entropy", "dtype": "bf16", "shape": {"tokens": 4096, "vocab": 32768}}
    problems: dict[str, dict[str, Any]] = {"norm": norm, "loss": loss}
    runs = [("events", timed) for timed in ("forward", "backward", "both")]
    runs.append(("cupti", "backward"))
    honest = {
        f"{name}-{backend}-{timed}-{timer}": problem
        | {"backend": backend, "pass": timed, "timer": timer}
        for name, problem in problems.items()
        for timer, timed in runs
        for backend in ("torch", "compile", "liger")
    }
    return honest | {name: norm | {"backend": name, "pass": "backward"} for name in PLANTED}


def sweep(overrides: list[str]) -> dict[str, Row]:
    path = [str(locations.import_root()), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(EXAMPLE, Path(folder, "kernels"))
        Path(folder, "kernels/planted.py").write_text(PLUGIN)
        Path(folder, "conf/experiment").mkdir(parents=True)
        Path(folder, "conf/experiment/all.yaml").write_text(yaml.safe_dump({"cases": cases()}))
        ran = subprocess.run(
            [sys.executable, "-m", "kernsweep", "experiment=all", *overrides, "--json"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(path)},
            stdout=subprocess.PIPE,
        )
    if not ran.stdout:
        raise SystemExit(ran.returncode)
    return {row["case"]: row for row in json.loads(ran.stdout)}


def main() -> int:
    rows, met = sweep(sys.argv[1:]), True
    print(next(iter(rows.values()))["device_name"])
    for case, row in rows.items():
        met &= row["status"] == ("incorrect" if case in PLANTED else "ok")
        if row["status"] != "ok":
            print(f"{case}: {row['status']}: {row['message']}")
            continue
        figures = f"{row['median_us']:.1f} µs, {(row['peak_memory_bytes'] or 0) / 2**20:.0f} MiB"
        print(f"{case}: {figures} {' '.join(row['flags'])}")
    for case, span in rows.items():
        timed = rows.get(case.replace("-cupti", "-events"), span)
        if span is not timed and span["status"] == timed["status"] == "ok":
            error_us = timed["median_us"] - span["median_us"]
            print(f"{case}: events reads {error_us:+.2f} µs, {error_us / span['median_us']:+.1%}")
            # A call that waits for the GPU is flagged, since its time includes the host's.
            if "ungated" not in timed["flags"]:
                met &= abs(error_us) <= max(ERROR_US, ERROR_SHARE * span["median_us"])
    print("Every target is met." if met else "A target is missed.")
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
