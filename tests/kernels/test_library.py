import pytest
from kernel_cases import CAUSAL, SMALL_TILES, A, B, case, on, sweep
from project import failures

import kernsweep

LIBRARY = ("add", "attention", "gemm", "qkv-gemm", "rmsnorm", "softmax")
LARGE_TILES = {"block_m": 128, "block_n": 256, "block_k": 64}


@pytest.mark.parametrize("name", [*LIBRARY, "cross-entropy", "fp8-gemm"])
def test_the_defaults_file_agrees_with_the_class(project, name):
    (point,) = project.plan(f"kernel={name}", "backend=torch", "device=cpu")
    problem = kernsweep.find(name)()
    declared = point["dims"] | point["params"]
    assert declared == {field: getattr(problem, field) for field in declared}


@pytest.mark.parametrize("name", LIBRARY)
def test_the_cost_counts_each_input_and_output_once(name):
    problem = kernsweep.find(name)(**{"kv_heads": 2} if name == "attention" else {})
    inputs = problem.inputs()
    assert problem.cost().bytes == sum(x.nbytes for x in (*inputs, problem.reference(*inputs)))


@pytest.mark.parametrize(
    ("given", "strides"),
    [({"transpose_a": True}, [(1, 2), (3, 1)]), ({"transpose_b": True}, [(5, 1), (1, 5)])],
)
def test_a_transposed_operand_is_a_view_of_the_same_shape(given, strides):
    inputs = kernsweep.find("gemm")(m=2, n=3, k=5, **given).inputs()
    assert [x.shape for x in inputs] == [(2, 5), (5, 3)]
    assert [x.stride() for x in inputs] == strides


def test_causal_attention_costs_half():
    problem = kernsweep.find("attention")
    shape = {"batch": 2, "heads": 3, "seq_len": 5, "head_dim": 7}
    assert problem(**shape).cost().flops == 4 * 2 * 3 * 5 * 5 * 7
    assert problem(**shape, causal=True).cost().flops == 2 * 2 * 3 * 5 * 5 * 7


@pytest.mark.parametrize(
    ("name", "given"),
    [("qkv-gemm", {"n": 30}), ("qkv-gemm", {"shards": 0}), ("attention", {"kv_heads": 3})],
)
def test_an_uneven_split_is_unsupported(name, given):
    with pytest.raises(kernsweep.Unsupported):
        kernsweep.find(name)(**given).validate()


def test_an_sdpa_backend_that_cannot_run_is_unsupported():
    with pytest.raises(kernsweep.Unsupported, match="cannot run this on cpu"):
        kernsweep.find("attention")().build("cudnn")


@pytest.mark.parametrize("backend", ["triton", "tilelang"])
@pytest.mark.parametrize(
    ("target", "options", "reason"),
    [
        ("sm90", {"block_m": 40}, "block_m=40 is not a power of two"),
        ("sm90", {"block_k": 8}, "block_k=8 is not a power of two from 16"),
        ("sm90", {"warps": 0}, "warps=0 is not a power of two"),
        ("sm90", {"stages": 0}, "less than 1"),
        ("sm90", SMALL_TILES | {"warps": 8}, "8 warps cannot split"),
        ("sm90", {"block_m": 256, "block_n": 256}, "registers"),
        ("sm90", LARGE_TILES | {"stages": 5}, "240 KiB of shared memory"),
        ("sm80", LARGE_TILES | {"stages": 4}, "192 KiB of shared memory"),
    ],
)
def test_gemm_options_that_cannot_work_are_unsupported(backend, target, options, reason):
    problem = kernsweep.find("gemm")(m=4096, n=4096, k=4096, device="meta", target=target)
    with pytest.raises(kernsweep.Unsupported, match=reason):
        problem.build(backend, **options)


def test_torch_and_triton_are_right_on_awkward_sizes_in_the_interpreter(project):
    cases = on(
        "torch triton",
        case("add", "fp16", (5003,)),
        case("gemm", "fp32", (67, 45, 131)),
        case("gemm", "fp16", (67, 72, 136), B),
        case("gemm", "fp16", (72, 40, 131), A),
        case("gemm", "fp32", (67, 45, 131), A | B),
        case("qkv-gemm", "fp16", ()),
        case("qkv-gemm", "fp32", (133, 67, 15), {"shards": 5}),
        case("softmax", "fp32", (7, 77)),
        case("softmax", "fp16", (2, 40_001)),
        case("rmsnorm", "fp16", (11, 77)),
        case("rmsnorm", "fp32", (2, 40_001)),
        case("attention", "fp16", (2, 4, 2, 150, 40), CAUSAL),
        case("attention", "fp32", (1, 2, 1, 77, 19)),
    )
    cases += on("triton", case("gemm", "fp16", (601, 72, 40), **SMALL_TILES))
    assert failures(sweep(project, cases, "device=interpret"), "checked") == []


def test_both_languages_compile_for_hopper_without_a_gpu(project):
    cases = on(
        "triton tilelang",
        case("gemm", "bf16", (4001, 4096, 4096)),
        case("qkv-gemm", "fp16", ()),
        case("softmax", "bf16", (301, 1000)),
        case("rmsnorm", "fp32", (301, 1000)),
        case("attention", "bf16", (1, 4, 2, 777, 64), CAUSAL),
    )
    assert failures(sweep(project, cases, "device=sm90", "executor.workers=2"), "compiled") == []
