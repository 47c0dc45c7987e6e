"""What an illegal memory access costs the next point, beside a clean run of the same points.

    python benchmarks/recovery.py

Needs a GPU.
"""

import contextlib
import tempfile
from pathlib import Path

import kernsweep

TARGET_S = 2.0
SIZES = "shape.n=256,1M,8M"

PLUGIN = """
import time

import torch
import triton
import triton.language as tl

import kernsweep

Add = kernsweep.find("add")


@triton.jit
def stray(out):
    tl.store(out + (1 << 40), 1.0)


@Add.backend("illegal")
def illegal(problem):
    def call(x, y):
        stray[(1,)](x)
        print(time.time(), file=open(f"fault-{problem.n}", "w"), flush=True)

    return call


@Add.backend("next")
def following(problem):
    torch.ones(1, device=problem.device).item()
    print(time.time(), file=open(f"ready-{problem.n}", "w"), flush=True)
    return torch.add
"""


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("kernels").mkdir()
        Path("kernels/faulty.py").write_text(PLUGIN)
        clean = kernsweep.sweep("kernel=add", SIZES, "backend=next", "device=cuda").to_pylist()
        rows = kernsweep.sweep(
            "kernel=add", SIZES, "backend=illegal,next", "device=cuda"
        ).to_pylist()
        delays_s = []
        print("| n | fault | from the fault to a working GPU | then | in a clean run |")
        print("|---|---|---|---|---|")
        for fault, after, alone in zip(rows[::2], rows[1::2], clean, strict=True):
            fault_s, ready_s = (
                float(Path(f"{e}-{after['n']}").read_text()) for e in ("fault", "ready")
            )
            delays_s.append(ready_s - fault_s)
            times = " | ".join(f"{row['median_us']:.2f} µs" for row in (after, alone))
            print(f"| {after['n']:,} | {fault['status']} | {delays_s[-1]:.2f} s | {times} |")
    print(f"\nworst {max(delays_s):.2f} s; target {TARGET_S} s")
    return int(max(delays_s) > TARGET_S)


if __name__ == "__main__":
    raise SystemExit(main())
