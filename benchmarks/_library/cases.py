"""The problems that the benchmark measures, and the peers of each."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

TRITON = ("triton",)
PRESETS = ("llama3-8b", "deepseek-v3.2")


@dataclass(frozen=True)
class Case:
    """One problem, with the built-in backends and the peers that are measured on it."""

    kernel: str
    dims: dict[str, int]
    dtype: str = "bf16"
    params: dict[str, Any] = field(default_factory=dict)
    timed_pass: str = "forward"
    ours: tuple[str, ...] = ("triton", "tilelang")
    peers: tuple[str, ...] = ("torch",)

    @property
    def backends(self) -> tuple[str, ...]:
        return (*self.peers, *self.ours)

    @property
    def label(self) -> str:
        """Such as `softmax 8,192 × 4,096, backward`."""
        sizes = " × ".join(f"{size:,}" for size in self.dims.values())
        details = [name if value is True else value for name, value in self.params.items()]
        if self.timed_pass != "forward":
            details.append(self.timed_pass)
        return ", ".join((f"{self.kernel} {sizes}", *details))

    def point_name(self, backend: str) -> str:
        return f"{self.label}, {self.dtype}: {backend}"

    def settings(self, backend: str) -> dict[str, Any]:
        """One point, as a case of an experiment."""
        return {
            "kernel": self.kernel,
            "backend": backend,
            "dtype": self.dtype,
            "pass": self.timed_pass,
            **{f"shape.{name}": size for name, size in self.dims.items()},
            **{f"kernel.{name}": value for name, value in self.params.items()},
        }


def _dims(names: str, *shapes: tuple[int, ...]) -> list[dict[str, int]]:
    return [dict(zip(names.split(), shape, strict=True)) for shape in shapes]


_GEMM_DIMS = _dims(
    "m n k",
    (1, 4096, 4096),
    (16, 6144, 4096),
    (128, 4096, 7168),
    (128, 7168, 2048),
    (512, 1536, 7168),
    (1000, 3000, 2000),
    (64, 512, 32768),
    (2048, 2048, 2048),
)


@cache
def gemms() -> list[Case]:
    """Shapes with few tiles or odd sizes, and then the presets' other shapes."""
    from kernsweep.plan.planner import make_plan  # It imports torch, which `--help` does not need.

    plan = make_plan(["kernel=gemm", f"shape={','.join(PRESETS)}", "backend=torch", "device=cpu"])
    presets = [{name: point.dims[name] for name in "mnk"} for point in plan.points]
    cases = [Case("gemm", dims) for dims in (*_GEMM_DIMS, *presets)]
    return list({case.label: case for case in cases}.values())


def _both_row_kernels(m: int, n: int) -> list[Case]:
    return [Case(kernel, {"m": m, "n": n}) for kernel in ("softmax", "rmsnorm")]


FEWEST_LONG_ROWS = _both_row_kernels(16, 128256)
FEW_LONG_ROWS = [*FEWEST_LONG_ROWS, *_both_row_kernels(64, 129280)]
MANY_LONG_ROWS = _both_row_kernels(4096, 131072)
SHORT_ROWS = _both_row_kernels(16384, 4096)
ROWS = [*FEW_LONG_ROWS, *MANY_LONG_ROWS, *SHORT_ROWS]


def copy_of(case: Case) -> Case:
    """A plain copy of the case's matrix."""
    return replace(case, kernel="copy", ours=())


_HEADS = "batch heads kv_heads seq_len head_dim"
ATTENTION = [
    *(Case("attention", dims, peers=("cudnn",)) for dims in _dims(_HEADS, (8, 16, 16, 512, 64))),
    *(
        Case("attention", dims, params={"causal": True}, peers=("cudnn",))
        for dims in _dims(_HEADS, (1, 32, 8, 2048, 128), (1, 32, 8, 8192, 128))
    ),
]

TOPK = [
    Case("topk", dims, "fp32", peers=("torch", "flashinfer", "flashinfer-clusters", "cub"))
    for dims in _dims(
        "batch seq_len k",
        (1, 4096, 256),
        (1, 16384, 256),
        (1, 163840, 2048),
        (1, 163840, 32768),
        (1, 1048576, 2048),
        (32, 128256, 50),
        (64, 32768, 2048),
        (1024, 4096, 2048),
        (1024, 32768, 2048),
        (4096, 256, 8),
    )
]

BACKWARD = [
    Case(kernel, dims, timed_pass=timed_pass, ours=TRITON, peers=("compile", "liger"))
    for kernel in ("rmsnorm", "softmax")
    for dims in _dims("m n", (8192, 4096), (4096, 7168))
    for timed_pass in ("backward", "both")
]

# Liger's forward pass already computes the gradient, so `backward` alone would not compare.
CROSS_ENTROPY = [
    Case("cross-entropy", dims, timed_pass=timed_pass, ours=TRITON, peers=("compile", "liger"))
    for dims in _dims("tokens vocab", (4096, 32000), (4096, 128256), (2048, 256000))
    for timed_pass in ("forward", "both")
]

FP8_GEMM = [
    Case("fp8-gemm", dims, params={"accumulation": accumulation})
    for dims in _dims(
        "m n k", (4096, 4096, 4096), (4096, 1536, 7168), (128, 4096, 7168), (16, 6144, 4096)
    )
    for accumulation in ("promoted", "fast")
]

ADD = Case("add", {"n": 64 << 20}, "fp32")
QKV_GEMM = Case("qkv-gemm", {"m": 32, "k": 64, "n": 32}, "fp16")
