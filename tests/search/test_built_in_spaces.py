import pytest
from project import failures

KERNELS = "kernel=add,attention,cross-entropy,fp8-gemm,gemm,qkv-gemm,rmsnorm,softmax,topk"


def test_each_built_in_kernel_has_a_space_that_starts_from_its_defaults(project):
    points = project.plan(KERNELS, "backend=triton,tilelang", "device=sm90", "search=auto")
    assert len(points) == 17
    assert all(point["search"]["from_defaults"] for point in points)
    spaces = {(point["kernel"], point["backend"]): point["search"] for point in points}
    assert spaces["gemm", "triton"]["valid"] >= 1000
    for kernel in (
        "attention",
        "fp8-gemm",
        "gemm",
        "qkv-gemm",
    ):  # Half a warpgroup may hang on Hopper.
        assert all(warps % 4 == 0 for warps in spaces[kernel, "tilelang"]["space"]["warps"])


@pytest.mark.parametrize(
    ("kernel", "backend", "options", "cause"),
    [
        ("attention", "tilelang", {"queries": 256, "keys": 64}, "8 warps take 128 queries"),
        ("attention", "triton", {"queries": 256, "keys": 256, "warps": 16}, "the registers"),
        ("attention", "triton", {"keys": 48}, "keys=48 is not a power of two"),
        ("attention", "triton", {"stages": 0}, "stages=0 is less than 1"),
        ("qkv-gemm", "tilelang", {"block_m": 128, "block_n": 16, "warps": 8}, "16 columns"),
    ],
)
def test_tiles_that_cannot_be_compiled_are_skipped(project, kernel, backend, options, cause):
    rest = {"queries": 128, "keys": 64, "warps": 8} if kernel == "attention" else {"block_k": 64}
    typed = [f"options.{name}={value}" for name, value in ({"stages": 2} | rest | options).items()]
    [point] = project.plan(f"kernel={kernel}", f"backend={backend}", "device=sm90", *typed)
    assert cause in point["skip_reason"]


@pytest.mark.parametrize("kernel", ["attention", "gemm", "qkv-gemm"])
def test_a_target_with_less_shared_memory_has_a_smaller_space(project, kernel):
    grid = (f"kernel={kernel}", "backend=triton", "device=sm89,sm80,sm90", "search=auto")
    ada, ampere, hopper = (point["search"]["valid"] for point in project.plan(*grid))
    assert 0 < ada < ampere < hopper


def test_where_never_skips_the_defaults_of_a_row_kernel(project):
    sizes = "shape.n=1,3,100,129,4k,8193,32k,32769,1M"
    points = project.plan(
        "kernel=softmax", "backend=triton", "device=sm90", "dtype=fp16,fp32", sizes
    )
    assert {point["skip_reason"] for point in points} == {None}


@pytest.mark.gpu
def test_a_search_of_the_triton_product_ends_in_a_final_on_the_gpu(project):
    shape = ("kernel=gemm", "backend=triton", "shape.m=64,512", "shape.n=512", "shape.k=512")
    ran = project.run(*shape, "search=auto", "search.budget=8", "-m", "--json")
    assert failures([row for row in ran.json if row["status"] != "skipped"], "ok") == []
    for m in (64, 512):
        later = [row for row in ran.json if row["m"] == m and row["repeat"]]
        assert len(later) >= 4
        assert {row["info"]["search_step"] for row in later} == {"final"}, ran.err
        assert len({len(row["samples_us"]) for row in later}) == 1
