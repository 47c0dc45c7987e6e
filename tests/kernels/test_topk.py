import pytest
import torch
import yaml
from kernel_cases import case, on, sweep
from project import failures

import kernsweep

DATA = "kernel.data=normal,uniform,clustered,ties,sorted"


def test_the_reference_ranks_nan_highest_and_pads_a_short_range():
    problem = kernsweep.find("topk")(batch=2, seq_len=5, k=3)
    scores = torch.tensor([[9, -torch.inf, torch.nan, 1, 2], [9, -torch.inf, 9, 9, 9]])
    starts, ends = torch.tensor([[1, 1], [5, 2]], dtype=torch.int32)
    for select in (problem.reference, problem.build("torch")):
        output = select(scores, starts, ends)
        assert output.dtype == torch.int32
        assert output.sort().values.tolist() == [[2, 3, 4], [-1, -1, 1]]


@pytest.mark.parametrize(
    ("indices", "fault"),
    [
        ([1, 2], None),
        ([3, 1], None),
        ([1, 1], "repeated"),
        ([0, 1], "outside"),
        ([1, 4], "largest"),
        ([1, -1], "largest"),
    ],
)
def test_the_check_allows_any_choice_among_ties_and_nothing_else(indices, fault):
    problem = kernsweep.find("topk")(batch=1, seq_len=5, k=2)
    starts, ends = torch.tensor([[1], [5]], dtype=torch.int32)
    arguments = (
        torch.tensor([indices], dtype=torch.int32),
        torch.tensor([[9.0, 7, 5, 5, 1]]),
        starts,
        ends,
    )
    if fault is None:
        assert problem.check(*arguments) is None
    else:
        with pytest.raises(AssertionError, match=fault):
            problem.check(*arguments)


def test_triton_is_exact_in_the_interpreter(project):
    project.add_plugins("hard_topk").write(
        "conf/experiment/all.yaml",
        """
        sweep: {device: interpret, backend: [torch, triton]}
        cases:
          hard: {kernel: hard-topk, shape: {batch: 15, seq_len: 3001, k: 64}}
          hard-half: {kernel: hard-topk, dtype: fp16, shape: {batch: 15, seq_len: 700, k: 64}}
          split: {kernel: topk, shape.seq_len: 16384, kernel.data: clustered}
          short: {kernel: topk, shape.seq_len: 100, kernel.mode: impl}
          ragged: {kernel: topk, shape.batch: 3, kernel.ranges: ragged, kernel.data: ties}
        """,
    )
    assert failures(project.run("experiment=all", "--json").json, "checked") == []


def test_both_languages_compile_for_hopper_without_a_gpu(project):
    shape = ("shape.seq_len=163840", "shape.k=2048", "shape.n=1000")
    rows = project.sweep("kernel=topk,add", *shape, "backend=triton,tilelang", "device=sm90")
    assert len(rows) == 4
    assert failures(rows.values(), "compiled") == []


def test_tilelang_compiles_for_short_rows_and_for_a_large_k_before_hopper(project):
    cases = on(
        "tilelang", case("topk", "bf16", (4096, 256, 8)), case("topk", "fp32", (1, 163_840, 32_768))
    )
    assert failures(sweep(project, cases, "device=sm86"), "compiled") == []


@pytest.mark.gpu
def test_every_mode_and_distribution_is_ok_on_the_gpu(project):
    grid = ("kernel=topk", "shape.seq_len=4096,16384,163840", "kernel.mode=wrapper,impl", DATA)
    rows = project.run(*grid, "-m", "--json").json
    assert len(rows) == 90
    assert failures(rows, "ok") == []


@pytest.mark.gpu
def test_hard_scores_and_ranges_are_exact_on_the_gpu(project):
    hard = {"kernel": "hard-topk", "shape.batch": 15, "shape.seq_len": 20011}
    on_all_backends = [
        *(hard | {"dtype": dtype} for dtype in ("fp32", "fp16", "bf16")),
        {"kernel": "topk", "shape.seq_len": 163840, "shape.k": 2048},
        {"kernel": "add", "shape.n": 100003},
    ]
    on_one = [
        hard | {"backend": "tilelang", "shape.seq_len": seq_len, "shape.k": k}
        for seq_len, k in ((100, 30), (3001, 1500), (20011, 9000), (40001, 16000))
    ]
    cases = {f"case-{i}": c for i, c in enumerate(on_all_backends + on_one)}
    project.add_plugins("hard_topk").write(
        "conf/experiment/all.yaml", yaml.safe_dump({"cases": cases})
    )
    rows = project.run("experiment=all", "timer=none", "--json").json
    assert len(rows) == 3 * len(on_all_backends) + len(on_one)
    assert failures(rows, "checked") == []
