"""The allocators that PYTORCH_CUDA_ALLOC_CONF chooses, as a stand-in and on a GPU."""

import json

import pytest
import torch
from stand_in_machine import H100, stand_in
from torch.torch_version import TorchVersion

from kernsweep.devices.cuda import allocator

ASYNC, EXPANDABLE = "backend:cudaMallocAsync", "expandable_segments:True"
KERNEL = ("kernel=allocating", "device=cuda")
OUTPUT_BYTES = 4 * 4096


@pytest.fixture(scope="module")
def rows(new_project):
    project = new_project("allocating")
    env = stand_in(project, **H100) | {"PYTORCH_CUDA_ALLOC_CONF": ASYNC}
    grid = ("backend=honest,unwritten,records_stream", "timer=graph", "timer.iters=3")
    swept = project.sweep(*KERNEL, *grid, "executor.compile_ahead=0", env=env)
    return {backend: row for (_, backend), row in swept.items()}


def test_a_graphs_output_gets_no_poison_before_it_has_memory(rows):
    assert rows["honest"]["status"] == "ok", rows["honest"]["message"]


def test_an_unwritten_output_is_still_incorrect(rows):
    assert rows["unwritten"]["status"] == "incorrect"


def test_a_row_names_its_allocator(rows):
    assert rows["honest"]["env"]["allocator"] == ASYNC


@pytest.mark.parametrize(("version", "named"), [("2.9.1+cu128", None), ("2.10.0", ASYNC)])
def test_the_newer_variable_counts_only_where_torch_reads_it(monkeypatch, version, named):
    monkeypatch.delenv("PYTORCH_CUDA_ALLOC_CONF", raising=False)
    monkeypatch.setenv("PYTORCH_ALLOC_CONF", ASYNC)
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert allocator.setting() == named


def test_resume_refuses_another_allocator_only_if_the_run_stored_its_own(project):
    env = stand_in(project.add_plugins("allocating"), **H100)
    assert project.run(*KERNEL, "backend=honest", "timer=none", env=env).code == 0
    env["PYTORCH_CUDA_ALLOC_CONF"] = EXPANDABLE
    assert "allocator was absent" in project.run("resume", env=env).err

    [file] = project.path.glob("outputs/runs/*/run.json")
    manifest = json.loads(file.read_text())
    del manifest["git_dirty"]  # as the first release wrote it
    file.write_text(json.dumps(manifest))
    ran = project.run("resume", env=env)
    assert "allocator" not in ran.err
    assert "Traceback" not in ran.err


def test_record_stream_on_a_guarded_input_is_skipped_with_the_remedy(rows):
    assert rows["records_stream"]["status"] == "skipped"
    assert "Use backend:native" in rows["records_stream"]["message"]


def test_debug_needs_no_snapshot_and_says_that_its_poison_is_weaker(project):
    env = stand_in(project.add_plugins("allocating"), **H100) | {"PYTORCH_CUDA_ALLOC_CONF": ASYNC}
    [found] = project.run("debug", *KERNEL, "backend=honest", "--json", env=env).json
    assert found["status"] == "checked", found["message"]
    assert "new memory may lack its poison" in found["notes"][0]


@pytest.mark.gpu
@pytest.mark.parametrize("setting", [ASYNC, EXPANDABLE])
class TestOnAGpu:
    def test_a_sweep_passes_only_the_honest_kernel(self, project, setting):
        grid = ("backend=honest,unwritten,writes_once", "timer=events,graph", "-m", "--json")
        env = {"PYTORCH_CUDA_ALLOC_CONF": setting}
        rows = project.add_plugins("allocating").run(*KERNEL, *grid, env=env, warm=False).json
        assert len(rows) == 6
        for row in rows:
            wanted = "ok" if row["backend"] == "honest" else "incorrect"
            assert row["status"] == wanted, (row["backend"], row["timer"], row["message"])
            if wanted == "ok":
                assert 2 * OUTPUT_BYTES <= row["peak_memory_bytes"] < 3 * OUTPUT_BYTES

    def test_debug_finds_poison_in_what_was_left_unwritten(self, project, setting):
        command = ("debug", *KERNEL, "backend=unwritten", "--json")
        env = {"PYTORCH_CUDA_ALLOC_CONF": setting}
        [found] = project.add_plugins("allocating").run(*command, env=env, warm=False).json
        assert found["status"] == "incorrect", found["message"]
        assert found["mismatches"][0]["unwritten"] == 16

    def test_bench_passes_only_the_honest_function(self, project, setting):
        code = """
            import kernsweep, torch

            def unwritten(x):
                out = torch.empty_like(x)
                torch.neg(x[:-16], out=out[:-16])
                return out

            x, functions = torch.randn(4096, device="cuda"), {"honest": torch.neg, "not": unwritten}
            for timer in ("events", "graph"):
                results = kernsweep.bench(functions, x, reference=lambda x: -x, timer=timer)
                print(*(results[name].status for name in functions))
            print(kernsweep.do_bench(x.neg) > 0)
            """
        ran = project.python(code, env={"PYTORCH_CUDA_ALLOC_CONF": setting})
        assert ran.out.splitlines() == ["ok incorrect", "ok incorrect", "True"], ran.err
