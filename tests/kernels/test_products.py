"""The tiles and splits of `gemm`, and `fp8-gemm`."""

import pytest
import torch
from kernel_cases import FAST, A, B, case, on, sweep
from project import failures

import kernsweep


def test_split_sums_and_float8_are_right_on_awkward_sizes_in_the_interpreter(project):
    cases = on(
        "triton",
        case("gemm", "fp16", (19, 40, 1000), B, split_k=3),
        case("gemm", "fp32", (5, 45, 70), A, split_k=5),  # Two get no terms.
        case("gemm", "fp16", (2, 16, 8200)),
        case("fp8-gemm", "fp16", (70, 40, 272)),
        case("fp8-gemm", "fp16", (7, 40, 272), FAST, split_k=2),
        case("fp8-gemm", "fp16", (7, 45, 131)),
    )
    assert failures(sweep(project, cases, "device=interpret"), "checked") == []


@pytest.mark.parametrize(
    ("m", "n", "k", "launches"), [(64, 512, 32768, 2), (16, 6144, 4096, 1), (1000, 3000, 2000, 1)]
)
def test_the_sum_is_split_only_where_tiles_are_few(monkeypatch, m, n, k, launches):
    tilelang = pytest.importorskip("tilelang")
    traced = []
    monkeypatch.setattr(tilelang, "compile", lambda function, **_: traced.append(function))
    kernsweep.find("gemm")(m=m, n=n, k=k, device="meta", target="sm90").build("tilelang")
    assert traced[0].script().count('thread="blockIdx.x"') == launches


@pytest.mark.parametrize(
    ("kernel", "backend", "target", "options", "reason"),
    [
        ("gemm", "triton", "sm90", {"split_k": 0}, "split_k=0 is not from 1"),
        ("gemm", "triton", "sm90", {"block_n": 192}, "not a power of two"),
        ("gemm", "tilelang", "sm80", {"specialize": True}, "need sm90, not sm80"),
        ("gemm", "tilelang", "sm90", {"specialize": True, "block_n": 32}, "no tile of these"),
        ("gemm", "tilelang", "sm90", {"multicast": True, "stages": 1}, "2 stages or more"),
        ("gemm", "tilelang", "sm90", {"multicast": True, "specialize": False}, "only specialized"),
        ("fp8-gemm", "triton", "sm86", {}, "sm86 cannot multiply float8"),
        ("fp8-gemm", "triton", "sm90", {"block_k": 256}, "promoted every 128 terms"),
        ("fp8-gemm", "triton", "sm90", {"block_k": 16}, "32 terms at a time"),
        ("fp8-gemm", "triton", "sm90", {"block_m": 128, "block_n": 256}, "registers"),
    ],
)
def test_what_cannot_work_is_unsupported(kernel, backend, target, options, reason):
    with pytest.raises(kernsweep.Unsupported, match=reason):
        kernsweep.find(kernel)(device="meta", target=target).build(backend, **options)


@pytest.mark.parametrize(
    ("backend", "target", "dtype", "sizes", "options"),
    [
        ("tilelang", "sm90", "bf16", (256, 256, 256), {"stages": 1}),
        ("tilelang", "sm90", "fp32", (1001, 1001, 1001), {"stages": 8}),
        ("tilelang", "sm86", "fp32", (1001, 1001, 1001), {"stages": 4}),
        ("triton", "sm90", "fp32", (1001, 1001, 1001), {"block_k": 256}),
        ("triton", "sm90", "bf16", (1024, 1024, 1024), {"block_m": 16, "stages": 8}),
        ("triton", "sm90", "bf16", (1000, 16, 1000), {"block_m": 16, "warps": 4}),
    ],
)
def test_options_that_are_left_out_are_chosen_to_suit_those_given(
    monkeypatch, backend, target, dtype, sizes, options
):
    monkeypatch.setattr("tilelang.compile", lambda function, **_: function)
    shape = dict(zip("mnk", sizes, strict=True))
    problem = kernsweep.find("gemm")(**shape, dtype=dtype, device="meta", target=target)
    assert callable(problem.build(backend, **options))


def test_tilelang_compiles_an_operand_that_is_a_single_row_of_odd_length(project):
    cases = on("tilelang", case("gemm", "fp16", (1, 77, 99)), case("fp8-gemm", "bf16", (9, 1, 35)))
    assert failures(sweep(project, cases, "device=sm90"), "compiled") == []


def float8_problem(dtype, accumulation, k):
    torch.manual_seed(0)
    problem = kernsweep.find("fp8-gemm")(m=32, n=32, k=k, dtype=dtype, accumulation=accumulation)
    return problem, problem.inputs()


def as_on_hopper(a, b, promoted):
    """The sums of matrix units that add 32 terms at a time, and keep 14 bits of the largest."""

    def cut(values, largest):
        step = 2.0 ** (torch.frexp(largest).exponent - 14)
        return (values / step).trunc() * step

    total = own = torch.zeros(len(a), b.shape[1])
    for start in range(0, len(b), 32):
        terms = a.float().T[start : start + 32, :, None] * b[start : start + 32, None].float()
        terms = torch.cat([terms, own[None]])
        own = cut(terms, terms.abs().amax(0)).sum(0)
        own = cut(own, own)
        if promoted and start % 128 == 96:
            total, own = total + own, torch.zeros_like(own)
    return total + own


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("accumulation", ["promoted", "fast"])
def test_the_float8_check_admits_the_matrix_units_rounding_and_no_mistake(dtype, accumulation):
    problem, inputs = float8_problem(dtype, accumulation, k=4096)
    a, b, scale_a, scale_b = inputs
    sums = as_on_hopper(a, b, accumulation == "promoted")
    problem.check((sums * scale_a * scale_b).to(dtype), *inputs)
    mistakes = [
        (a, b, scale_b.T, scale_a.T),
        (a, b, scale_a, scale_b.roll(1)),
        (a, b, scale_a, scale_b * 1.1),
        (a[:, :-16], b[:-16], scale_a, scale_b),
        (a.float().to(torch.float8_e5m2), b, scale_a, scale_b),
    ]
    for mistaken in mistakes:
        with pytest.raises(AssertionError, match="elements are wrong"):
            problem.check(problem.reference(*mistaken), *inputs)


def test_a_long_fast_sum_does_not_pass_for_a_promoted_one_in_float16():
    problem, inputs = float8_problem(torch.float16, "promoted", k=16384)
    a, b, scale_a, scale_b = inputs
    with pytest.raises(AssertionError, match="elements are wrong"):
        problem.check((as_on_hopper(a, b, promoted=False) * scale_a * scale_b).half(), *inputs)


def test_the_float8_cost_counts_each_input_and_output_once():
    problem, inputs = float8_problem(torch.bfloat16, "promoted", k=48)
    assert problem.cost().bytes == sum(x.nbytes for x in (*inputs, problem.reference(*inputs)))
