"""How soon each limit refuses an oversized input, beside a plan of one point, under a memory cap.

python benchmarks/limits.py
"""

import contextlib
import io
import resource
import tempfile
import time
from pathlib import Path

import psutil

from kernsweep.cli import main as kernsweep

TARGET_S = 2.0
CAP_BYTES = 256 << 20  # over what start-up has mapped

_ALIASES = "".join(f"a{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12))
_DOUBLINGS = [f"+v{i + 1}=${{v{i}}}${{v{i}}}" for i in range(30)]
FILES = {
    "large": "# " + "x" * (200 << 20),
    "aliases": f"a0: &a0 [1]\n{_ALIASES}",
    "values": "a: [" + "1," * 500_000 + "]",
    "deep": "a: " + "[" * 500_000,
    "crossed": f"sweep: {{kernel: topk, shape.k: {[*range(1, 999)]}, seed: {[*range(999)]}}}",
    **{f"fan{i}": f"defaults: [fan{i + 1}@a, fan{i + 1}@b, fan{i + 1}@c]" for i in range(20)},
    "fan20": "{}",
}
CASES = {
    "a range of a billion": ["kernel=add", "shape.n=range(1,1000000000)"],
    "a shuffled float range": ["kernel=add", "check.rtol=shuffle(range(0,1,1e-12))"],
    "shapes times backends": ["kernel=add", "shape.n=range(1,60000)"],
    "crossed lists in YAML": ["experiment=crossed"],
    "a 200 MiB file": ["experiment=large"],
    "an alias bomb": ["experiment=aliases"],
    "500,000 values": ["experiment=values"],
    "500,000 levels": ["experiment=deep"],
    "a defaults bomb": ["experiment=fan0"],
    "an interpolation bomb": ["kernel=add", "+v0=xx", *_DOUBLINGS, "shape.n=${v30}"],
    "a long override": ["kernel=add", "shape.n=" + "1," * 100_000],
    "a deep override": ["kernel=add", "shape.n=" + "[" * 5000],
}


def plan(overrides: list[str]) -> tuple[int, float, str]:
    errors, started = io.StringIO(), time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors):
        code = kernsweep(["plan", *overrides])
    return code, time.perf_counter() - started, errors.getvalue()


def main() -> int:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("conf/experiment").mkdir(parents=True)
        for name in list(FILES):
            Path(f"conf/experiment/{name}.yaml").write_text(FILES.pop(name))
        plan(["kernel=add"])
        cap = psutil.Process().memory_info().vms + CAP_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        print(f"{'a plan of one shape':26}{plan(['kernel=add'])[1]:6.2f} s")
        met = True
        for name, overrides in CASES.items():
            code, seconds, message = plan(overrides)
            refused = code == 2 and ("limit" in message)
            print(
                f"{name:26}{seconds:6.2f} s  {'refused' if refused else f'exit {code}: {message}'}"
            )
            met &= refused and seconds <= TARGET_S
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
