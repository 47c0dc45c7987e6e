import re
from pathlib import Path

import pytest
import yaml
from project import failures

import kernsweep


def case(dtype, batch, heads, kv_heads, seq_len, head_dim, *, causal, **options):
    shape = {"batch": batch, "heads": heads, "kv_heads": kv_heads}
    shape |= {"seq_len": seq_len, "head_dim": head_dim}
    return (
        {"kernel": "attention", "dtype": dtype, "kernel.causal": causal}
        | {f"shape.{name}": size for name, size in shape.items()}
        | {f"options.{name}": value for name, value in options.items()}
    )


# In the first three, a block takes several tiles, so that each ring of buffers goes round.
SANITIZED = [
    case("bf16", 1, 140, 35, 200, 128, causal=True, queries=128),
    case("fp16", 1, 140, 70, 200, 40, causal=False, queries=192),
    case("bf16", 1, 70, 7, 130, 256, causal=True, queries=128),  # one buffer for queries
    case("fp16", 1, 2, 1, 50, 24, causal=False),  # one warpgroup and one step
    case("bf16", 1, 2, 1, 150, 64, causal=True, specialize=False),
]
GPU_CASES = [
    *SANITIZED,
    case("bf16", 5, 18, 6, 2001, 64, causal=True, queries=192),  # three sections of heads
    case("fp16", 3, 10, 5, 1001, 80, causal=False, queries=128, stages=3),
    case("bf16", 1, 33, 11, 777, 192, causal=True, stages=1),
    case("fp16", 1, 1, 1, 1, 8, causal=True),
    case("fp16", 1, 3, 3, 333, 36, causal=True),  # rows that the copy engine cannot take
]


@pytest.mark.parametrize(
    ("target", "head_dim", "options", "reason"),
    [
        ("sm80", 64, {"specialize": True}, "need sm90, not sm80"),
        ("sm100", 64, {"turns": True}, "need sm90, not sm100"),
        ("sm90", 36, {"specialize": True}, "take a head_dim of 8, 16"),
        ("sm90", 64, {"specialize": True, "queries": 128, "warps": 4}, "16 queries each"),
        ("sm90", 64, {"specialize": True, "keys": 24}, "not a multiple of 16"),
        ("sm90", 64, {"specialize": True, "stages": 0}, "less than 1"),
        ("sm90", 128, {"specialize": True, "queries": 192, "keys": 128}, "do not fit"),
        ("sm90", 128, {"specialize": True, "keys": 128, "stages": 4}, "do not fit"),
        ("sm90", 64, {"queries": 64, "turns": True}, "none to take turns with"),
        ("sm90", 64, {"specialize": False, "turns": True}, "only specialized warps"),
    ],
)
def test_options_that_specialized_warps_cannot_take_are_unsupported(
    target, head_dim, options, reason
):
    problem = kernsweep.find("attention")(head_dim=head_dim, device="meta", target=target)
    with pytest.raises(kernsweep.Unsupported, match=reason):
        problem.build("tilelang", **options)


def test_on_hopper_the_exponentials_overlap_the_second_product(project):
    shape = ("shape.heads=64", "shape.seq_len=512", "shape.head_dim=128")
    point = ("kernel=attention", "backend=tilelang", "device=sm90", *shape)
    [row] = project.run("analyze", *point, "--dump", "dump", "--json").json
    assert row["spill_bytes"] == 0
    [sass] = Path(project.path, "dump").rglob("*.sass")
    # From the wait that leaves one product running to the wait for that one.
    overlap = re.search(r"DEPBAR.LE gsb0, 0x1(.*?)DEPBAR.LE gsb0, 0x0", sass.read_text(), re.S)
    assert overlap[1].count("MUFU.EX2") >= 64


@pytest.mark.gpu
def test_tilelang_is_right_on_every_path_on_the_gpu(project):
    cases = {f"case-{i}": c for i, c in enumerate(GPU_CASES)}
    project.write("conf/experiment/all.yaml", yaml.safe_dump({"cases": cases}))
    ran = project.run("experiment=all", "backend=tilelang", "device=cuda", "timer=none", "--json")
    assert len(ran.json) == len(GPU_CASES)
    assert failures(ran.json, "checked") == []
