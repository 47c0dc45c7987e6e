"""Problems for the built-in kernels, of sizes that are no multiple of a tile."""

import yaml

DIMENSIONS = {
    "add": ("n",),
    "attention": ("batch", "heads", "kv_heads", "seq_len", "head_dim"),
    "cross-entropy": ("tokens", "vocab"),
    "fp8-gemm": ("m", "n", "k"),
    "gemm": ("m", "n", "k"),
    "qkv-gemm": ("m", "k", "n"),
    "rmsnorm": ("m", "n"),
    "softmax": ("m", "n"),
    "topk": ("batch", "seq_len", "k"),
}
A, B = {"transpose_a": True}, {"transpose_b": True}
CAUSAL, FAST = {"causal": True}, {"accumulation": "fast"}
RAGGED, TIES = {"ranges": "ragged"}, {"ranges": "ragged", "data": "ties"}
SMALL_TILES = {"block_m": 32, "block_n": 32, "block_k": 32}


def case(kernel, dtype, sizes, fields=None, /, *, timed="forward", **options):
    """A case of an experiment. Dimensions beyond `sizes` keep their defaults."""
    shape = dict(zip(DIMENSIONS[kernel], sizes, strict=False))
    sections = {"shape": shape, "kernel": fields or {}, "options": options}
    keys = {f"{name}.{key}": v for name, values in sections.items() for key, v in values.items()}
    return {"kernel": kernel, "dtype": dtype, "pass": timed, **keys}


def on(backends, *cases):
    return [each | {"backend": backend} for each in cases for backend in backends.split()]


def sweep(project, cases, *overrides):
    experiment = {"cases": {f"case-{i}": each for i, each in enumerate(cases)}}
    project.write("conf/experiment/all.yaml", yaml.safe_dump(experiment))
    ran = project.run("experiment=all", *overrides, "--json")
    assert "leaves out" not in ran.err  # an option that another of these kernels had first
    assert len(ran.json) == len(cases)
    return ran.json


TRAINING = on(
    "triton",
    case("softmax", "fp16", (7, 77), timed="both"),
    case("softmax", "fp32", (3, 300), timed="both", rows=2, columns=128),
    case("softmax", "fp32", (2, 1100), timed="both", columns=128, splits=4),
    case("rmsnorm", "fp16", (7, 77), timed="both"),
    case("rmsnorm", "fp32", (21, 1000), timed="both", columns=256, programs=2),
    case("rmsnorm", "fp32", (2, 16_400), timed="both", splits=2, programs=1),
    case("cross-entropy", "fp16", (17, 301), timed="both"),
    case("cross-entropy", "fp32", (3, 1001), timed="both", threads=32, loads=2, splits=2),
    case("cross-entropy", "fp16", (3, 64)),
)
# Every path through every kernel, each small enough for compute-sanitizer.
SMALL = [
    *TRAINING,
    *on(
        "triton tilelang",
        case("add", "bf16", (100_003,)),
        case("qkv-gemm", "bf16", (133, 200, 120), {"shards": 3}),
        case("gemm", "bf16", (70, 136, 1000), split_k=3),
        case("gemm", "fp16", (19, 45, 531), split_k=4),
        case("gemm", "bf16", (3, 136, 1096), B, split_k=1),
        case("gemm", "fp16", (1, 77, 99)),  # a single row of odd length
        case("fp8-gemm", "bf16", (70, 144, 1008), split_k=1),
        case("fp8-gemm", "fp16", (19, 45, 531), FAST, split_k=2),
        case("softmax", "fp32", (301, 77)),
        case("softmax", "bf16", (3, 20_008)),
        case("rmsnorm", "fp16", (301, 77)),
        case("rmsnorm", "bf16", (3, 20_008)),
        case("rmsnorm", "fp16", (3, 9001)),
        case("topk", "fp32", (3, 3001, 1000), RAGGED),
        case("topk", "fp32", (2, 40_001, 300), RAGGED, splits=7),  # blocks of one tile each
    ),
    *on("triton", case("attention", "bf16", (1, 2, 1, 150, 64), CAUSAL)),
    *on(
        "tilelang",
        case("gemm", "bf16", (70, 136, 1000), split_k=3, specialize=False),
        case("fp8-gemm", "bf16", (70, 144, 1008), specialize=False),
        # In these three a block takes several tiles. Those of 16 rows are swapped.
        case("gemm", "bf16", (1100, 1224, 200), block_m=64, block_n=64, stages=3, multicast=True),
        case("gemm", "fp16", (200, 2568, 136), B, block_m=16, block_n=128, split_k=2),
        case("fp8-gemm", "fp16", (1100, 4200, 272), block_m=128, block_n=256, multicast=True),
        case("gemm", "bf16", (641, 651, 661)),  # aligned copies of the operands
        case("fp8-gemm", "bf16", (21, 200, 1040), FAST, block_m=16, split_k=1),
        case("softmax", "fp16", (3, 3001), columns=1024),  # a row that is read twice
        case("rmsnorm", "fp32", (3, 3001), columns=1024),
        # In these three a block takes several tiles, so that each ring of buffers goes round.
        case("attention", "bf16", (1, 140, 35, 200, 128), CAUSAL, queries=128),
        case("attention", "fp16", (1, 140, 70, 200, 40), queries=192),
        case("attention", "bf16", (1, 70, 7, 130, 256), CAUSAL, queries=128),
        case("attention", "fp16", (1, 2, 1, 50, 24)),  # one warpgroup and one step
        case("attention", "bf16", (1, 2, 1, 150, 64), CAUSAL, specialize=False),
        case("topk", "fp16", (7, 77, 20), TIES),  # a warp for each row
        case("topk", "bf16", (5, 9001, 1000), RAGGED),  # a list in shared memory
        case("topk", "fp32", (2, 40_001, 300), RAGGED, threads=64, splits=3),
        case("topk", "fp32", (2, 20_011, 7000), TIES),  # two bounds
        case("topk", "fp32", (1, 40_001, 15_000), threads=64, splits=5),  # a list of several tiles
    ),
]
LARGE = [
    *on(
        "torch triton tilelang",
        case("gemm", "fp16", (67, 45, 531)),
        case("gemm", "bf16", (2001, 2056, 1000)),
        case("gemm", "bf16", (1001, 3000, 1000)),
        case("gemm", "fp32", (333, 200, 136)),
        case("gemm", "fp32", (30, 200, 9000)),
        case("gemm", "bf16", (2001, 2056, 1000), B),
        case("gemm", "fp16", (328, 200, 131), A),
        case("gemm", "fp16", (8, 520, 9001), A),
        case("gemm", "fp16", (504, 1528, 7000), A | B),
        case("gemm", "fp32", (333, 200, 136), B),
        case("gemm", "fp32", (67, 45, 131), A | B),
        case("fp8-gemm", "fp16", (2001, 2064, 8208)),
        case("fp8-gemm", "bf16", (2001, 2064, 8208), FAST),
        case("fp8-gemm", "bf16", (5, 528, 16_400)),
        case("qkv-gemm", "fp16", ()),
        case("softmax", "bf16", (3, 70_001)),
        case("softmax", "fp32", (301, 200_003)),
        case("rmsnorm", "fp32", (3, 70_001)),
        case("rmsnorm", "fp32", (301, 50_258)),
        case("attention", "bf16", (2, 8, 2, 777, 128), CAUSAL),
        case("attention", "fp16", (2, 3, 3, 333, 80)),
    ),
    *on("triton tilelang", case("gemm", "fp16", (100, 104, 72), **SMALL_TILES)),
    *on(
        "triton",
        case("softmax", "bf16", (301, 40_001), timed="both"),
        case("rmsnorm", "bf16", (3001, 5000), timed="both"),
        case("rmsnorm", "bf16", (301, 40_008), timed="both"),
        case("cross-entropy", "bf16", (1101, 50_257), timed="both"),
        case("cross-entropy", "bf16", (33, 262_144), timed="backward"),
        case("cross-entropy", "fp16", (5001, 5), timed="both"),
    ),
    *on(
        "tilelang",
        case("gemm", "bf16", (2312, 1032, 520), A, block_m=128, multicast=True),  # a low last band
        case("gemm", "bf16", (1001, 2504, 1000), block_m=160, block_n=128),
        case("gemm", "fp16", (777, 2048, 1000), block_m=112, split_k=2, multicast=True),
        case("gemm", "bf16", (17, 5001, 1000), B),  # Only the output is unaligned.
        case("gemm", "fp16", (641, 648, 661), A | B),
        case("fp8-gemm", "bf16", (301, 333, 1008)),
        case("gemm", "bf16", (2001, 2056, 1000), specialize=False),
        case("attention", "bf16", (5, 18, 6, 2001, 64), CAUSAL, queries=192),  # three sections
        case("attention", "fp16", (3, 10, 5, 1001, 80), queries=128, stages=3),
        case("attention", "bf16", (1, 33, 11, 777, 192), CAUSAL, stages=1),
        case("attention", "fp16", (1, 1, 1, 1, 8), CAUSAL),
        case("attention", "fp16", (1, 3, 3, 333, 36), CAUSAL),  # no rows for the copy engine
        case("topk", "fp32", (1, 163_840, 32_768)),
        case("topk", "bf16", (140, 300_001, 100_000), RAGGED),  # a block's list in global memory
    ),
]
