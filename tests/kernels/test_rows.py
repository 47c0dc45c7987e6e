"""The kernels that reduce each row: softmax, RMSNorm and cross-entropy, in both passes."""

import pytest
import torch
from kernel_cases import TRAINING, case, on, sweep
from project import failures
from torch.nn.functional import cross_entropy

import kernsweep


def test_triton_is_right_in_both_passes_in_the_interpreter(project):
    rows = sweep(project, TRAINING, "device=interpret", "check.calls=2")
    assert failures(rows, "checked") == []


def test_a_cluster_and_the_backward_passes_compile_without_a_gpu(project):
    cases = [
        *on("tilelang", case("rmsnorm", "bf16", (3, 20_008))),
        *on("triton", case("rmsnorm", "bf16", (3001, 1000), timed="both")),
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


@pytest.mark.parametrize(("programs", "reason"), [(0, "less than 1"), (5000, "more than 4096")])
def test_programs_that_the_backward_pass_cannot_take_are_unsupported(programs, reason):
    problem = kernsweep.find("rmsnorm")(device="meta", target="sm90")
    problem.needs_gradients = True
    with pytest.raises(kernsweep.Unsupported, match=reason):
        problem.build("triton", programs=programs)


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
