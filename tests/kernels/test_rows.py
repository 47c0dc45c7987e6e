"""The kernels that reduce each row: softmax, RMSNorm and cross-entropy, in both passes."""

import pytest
import torch
import yaml
from project import failures
from torch.nn.functional import cross_entropy

import kernsweep


def case(kernel, backend, dtype, timed, count, length, **options):
    names = ("tokens", "vocab") if kernel == "cross-entropy" else ("m", "n")
    keys = {f"shape.{name}": size for name, size in zip(names, (count, length), strict=True)}
    keys |= {f"options.{name}": value for name, value in options.items()}
    return {"kernel": kernel, "backend": backend, "dtype": dtype, "pass": timed, **keys}


TRITON_CASES = [
    case("softmax", "triton", "fp16", "both", 7, 77),
    case("softmax", "triton", "fp32", "both", 3, 300, rows=2, columns=128),
    case("softmax", "triton", "fp32", "both", 2, 1100, columns=128, splits=4),
    case("rmsnorm", "triton", "fp16", "both", 7, 77),
    case("rmsnorm", "triton", "fp32", "both", 21, 1000, columns=256, programs=2),
    case("rmsnorm", "triton", "fp32", "both", 2, 16_400, splits=2, programs=1),
    case("cross-entropy", "triton", "fp16", "both", 17, 301),
    case("cross-entropy", "triton", "fp32", "both", 3, 1001, threads=32, loads=2, splits=2),
    case("cross-entropy", "triton", "fp16", "forward", 3, 64),
]
CLUSTER_CASES = [
    case("softmax", "tilelang", "bf16", "forward", 3, 20_008),
    case("rmsnorm", "tilelang", "bf16", "forward", 3, 20_008),
    case("rmsnorm", "tilelang", "fp16", "forward", 3, 9001),
]
SANITIZED = TRITON_CASES + CLUSTER_CASES
GPU_CASES = [
    *SANITIZED,
    case("softmax", "tilelang", "fp32", "forward", 301, 200_003),
    case("rmsnorm", "tilelang", "fp32", "forward", 301, 50_258),
    case("softmax", "triton", "bf16", "both", 301, 40_001),
    case("rmsnorm", "triton", "bf16", "both", 3001, 5000),
    case("rmsnorm", "triton", "bf16", "both", 301, 40_008),
    case("cross-entropy", "triton", "bf16", "both", 1101, 50_257),
    case("cross-entropy", "triton", "bf16", "backward", 33, 262_144),
    case("cross-entropy", "triton", "fp16", "both", 5001, 5),
]


def sweep(project, cases, *overrides):
    experiment = {"cases": {f"case-{i}": c for i, c in enumerate(cases)}}
    project.write("conf/experiment/all.yaml", yaml.safe_dump(experiment))
    rows = project.run("experiment=all", *overrides, "--json").json
    assert len(rows) == len(cases)
    return rows


def test_triton_is_right_in_both_passes_in_the_interpreter(project):
    rows = sweep(project, TRITON_CASES, "device=interpret", "check.calls=2")
    assert failures(rows, "checked") == []


def test_a_cluster_and_the_backward_passes_compile_without_a_gpu(project):
    cases = [
        case("rmsnorm", "tilelang", "bf16", "forward", 3, 20_008),
        case("rmsnorm", "triton", "bf16", "both", 3001, 1000),
    ]
    assert failures(sweep(project, cases, "device=sm90"), "compiled") == []


def test_where_never_skips_the_defaults(project):
    lengths = "1,129,8193,16385,50257,128k,300000,1M"
    points = project.plan(
        "kernel=rmsnorm,cross-entropy", "backend=triton,tilelang", "device=sm80,sm90,sm120",
        "dtype=bf16,fp32", "shape.m=1,4k", "shape.tokens=1,4k", f"shape.n={lengths}",
        f"shape.vocab={lengths}",
    )  # fmt: skip
    assert {point["skip_reason"] for point in points} == {None}


def test_tilelang_shares_a_row_only_where_a_cluster_can_hold_it(project):
    points = project.plan(
        "kernel=softmax", "backend=tilelang", "device=sm80,sm90,sm120", "shape.n=128k",
        "options.splits=2,8,16",
    )  # fmt: skip
    planned = {(p["device"], p["options"]["splits"]) for p in points if not p["skip_reason"]}
    assert planned == {("sm90", 8), ("sm90", 16), ("sm120", 8)}


def test_cross_entropy_costs_nothing_for_the_logits_of_ignored_tokens():
    problem = kernsweep.find("cross-entropy")(tokens=40, vocab=10)
    logits, labels = problem.inputs()
    read = logits[labels != -100].nbytes
    assert 0 < read < logits.nbytes
    assert problem.cost().bytes == read + labels.nbytes + logits.itemsize
    assert problem.backward_cost().bytes == problem.cost().bytes + logits.nbytes


def test_capture_finds_a_mean_cross_entropy_and_no_other():
    logits, labels = torch.randn(6, 11), torch.arange(6)
    with kernsweep.capture() as found:
        cross_entropy(logits, labels)
        cross_entropy(logits, labels, reduction="none")
        cross_entropy(logits, labels, weight=torch.ones(11))
    cases = [(case.kernel, case.dims, case.count) for case in found.cases]
    assert cases == [("cross-entropy", {"tokens": 6, "vocab": 11}, 1)]


@pytest.mark.gpu
def test_every_path_is_right_on_awkward_sizes_on_the_gpu(project):
    assert failures(sweep(project, GPU_CASES, "device=cuda", "timer=none"), "checked") == []
