"""The same functions on a GPU. One child process runs them all, and reports what it saw."""

import pytest

pytestmark = pytest.mark.gpu

SCRIPT = """
import itertools, json, sys, torch, kernsweep
from torch.nn import functional

x, y = (torch.randn(1 << 18, device="cuda") for _ in range(2))
seen, count = {}, itertools.count()

def statuses(results):
    print(results, file=sys.stderr)
    return {name: result.status for name, result in results.items()}

def state():
    return [torch.cuda.get_rng_state().tolist(), torch.cuda.memory_allocated(), x.sum().item()]

def slow(x, y):
    torch.cuda._sleep(200_000)
    return x + y

with torch.inference_mode():  # The first use calibrates, and that must serve the later ones.
    kernsweep.bench(torch.add, x, y, reference=torch.add, iters=5)
before = state()
functions = {
    "right": lambda x, y: y + x,
    "slow": slow,
    "once wrong": lambda x, y: x + y if next(count) != 30 else x - y,
    "raising": lambda x, y: 1 / 0,
}
results = kernsweep.bench(functions, x, y, reference=torch.add, iters=70)
seen["events"], seen["before"], seen["after"] = statuses(results), before, state()
seen["right"] = {"flags": results["right"].flags, "bytes": results["right"].peak_memory_bytes}
seen["slow is slower"] = results.speedup("right", over="slow").low > 2
for name, keywords in {
    "graph": {"timer": "graph"}, "wall": {"timer": "wall"}, "warm": {"cache": "warm"},
    "backward": {"backward": True},
}.items():
    seen[name] = statuses(kernsweep.bench({"slow": slow}, x, y, reference=torch.add, **keywords))
quick = kernsweep.bench({"sum": torch.add}, x, y, reference=torch.add, iters=80)["sum"]
seen["quick"] = [len(quick.timing.samples_us), len(quick.rounds_us)]
seen["do_bench"] = kernsweep.do_bench(lambda: slow(x, y)) * 1e3 / results["slow"].median_us

q = torch.randn(2, 4, 128, 64, device="cuda", dtype=torch.bfloat16)
for mode in (torch.no_grad, torch.inference_mode):
    with mode(), kernsweep.capture() as captured:
        functional.scaled_dot_product_attention(q, q, q, is_causal=True)
        functional.scaled_dot_product_attention(*[q.float()] * 3)
        functional.rms_norm(q, (64,), q[0, 0, 0], 1e-5)
        functional.linear(q, q[0, 0]).softmax(-1).topk(4)
    print(captured, file=sys.stderr)
    seen[mode.__name__] = [case.kernel for case in captured.cases]

far = torch.full((1,), 1 << 30, device="cuda")
try:
    kernsweep.bench({"stray": lambda x: x[far]}, x, reference=torch.neg)
except RuntimeError as error:
    seen["fault"] = str(error)
print(json.dumps(seen), flush=True)
"""


@pytest.fixture(scope="module")
def seen(new_project):
    ran = new_project().python(SCRIPT)
    print(ran.err)
    return ran.json


def test_functions_that_take_turns_are_each_checked_and_timed(seen):
    assert seen["events"] == {
        "right": "ok",
        "slow": "ok",
        "once wrong": "incorrect",
        "raising": "error",
        "reference": "ok",
    }
    assert "weak-check" not in seen["right"]["flags"]
    assert seen["right"]["bytes"] == 3 << 20
    assert seen["slow is slower"]


@pytest.mark.parametrize("way", ["graph", "wall", "warm", "backward"])
def test_other_timers_and_a_backward_pass_take_turns_too(seen, way):
    assert seen[way] == {"slow": "ok", "reference": "ok"}


def test_quick_functions_take_turns_of_eight_samples(seen):
    assert seen["quick"] == [80, 10]


def test_the_generator_and_the_memory_are_as_they_were(seen):
    assert seen["after"] == seen["before"]


def test_do_bench_agrees_with_bench(seen):
    assert seen["do_bench"] == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize("mode", ["no_grad", "inference_mode"])
def test_capture_knows_the_gpus_operators(seen, mode):
    assert seen[mode] == ["attention", "attention", "rmsnorm", "gemm", "softmax", "topk"]


def test_a_fault_names_the_function_that_broke_the_context(seen):
    assert seen["fault"].startswith("stray broke the CUDA context")
