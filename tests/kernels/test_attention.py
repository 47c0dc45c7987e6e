import re
from pathlib import Path

import pytest

import kernsweep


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
