"""Each path through the built-in kernels is right, stays within its tensors, and has no race."""

import json

import pytest
from kernel_cases import LARGE, SMALL, case, on, sweep
from project import failures, finish

from kernsweep.diagnose.debug.sanitizer import ENVIRONMENT, Sanitizer

pytestmark = pytest.mark.gpu

# `debug --sanitize` starts a process for each point, and watches torch's kernels too. Here a few
# processes share the cases, and inputs are drawn on the CPU.
PROCESSES = 6
LAUNCH = """
import json, sys, torch, kernsweep

def section(case, name):
    return {key.removeprefix(name): value for key, value in case.items() if key.startswith(name)}

for case in json.loads(sys.argv[1]):
    kernel, given = kernsweep.find(case["kernel"]), section(case, "shape.") | section(case, "kernel.")
    inputs = [x.cuda() for x in kernel(dtype=case["dtype"], **given).inputs()]
    problem = kernel(dtype=case["dtype"], device="cuda", **given)
    problem.needs_gradients = case["pass"] != "forward"
    trained = [x.requires_grad_() for x in inputs if problem.needs_gradients and x.is_floating_point()]
    output = problem.build(case["backend"], **section(case, "options."))(*inputs)
    if trained:
        torch.autograd.grad(output, trained, output.detach().clone())
    torch.cuda.synchronize()
    print("launched", case)
"""  # noqa: E501
FAULTY = '''
import tilelang
import tilelang.language as T
import torch

from kernsweep import find

@find("add").backend("faulty")
def faulty(problem):
    """Reads a neighbour's slot without a barrier, and writes one element too far."""

    @T.prim_func
    def add(out: T.Tensor((64,), "float32")):
        with T.Kernel(1, threads=64):
            slots, thread = T.alloc_shared(64, "float32"), T.get_thread_binding()
            slots[thread] = thread
            out[thread + 1] = slots[63 - thread]

    unguarded = {"tl.disable_thread_storage_sync": True, "tl.disable_safe_memory_legalize": True}
    compiled = tilelang.compile(add, pass_configs=unguarded)
    return lambda x, y: compiled(torch.empty_like(x))
'''


@pytest.mark.parametrize("products", [True, False])  # `gemm` would keep `stages` to itself.
def test_every_path_is_right_on_awkward_sizes(project, products):
    cases = [each for each in SMALL + LARGE if (each["kernel"] in ("gemm", "fp8-gemm")) == products]
    assert failures(sweep(project, cases, "device=cuda", "timer=none"), "checked") == []


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_the_sanitizer_faults_a_planted_kernel_and_no_built_in_one(project, tool):
    sanitizer = Sanitizer.find(tool)
    project.write("kernels/faulty.py", FAULTY)
    shares = [SMALL[first::PROCESSES] for first in range(PROCESSES)]
    shares.append(on("faulty", case("add", "fp32", (64,))))
    logs = [project.path / f"{number}.log" for number in range(len(shares))]
    processes = [
        project.start(
            json.dumps(share), program=("-c", LAUNCH), under=sanitizer.prefix(log), env=ENVIRONMENT
        )
        for share, log in zip(shares, logs, strict=True)
    ]
    *ran, _ = [finish(process) for process in processes]
    *verdicts, planted = [sanitizer.verdict(log) for log in logs]
    assert planted.errors
    assert [fault for verdict in verdicts for fault in verdict.faults] == []
    assert [verdict.errors for verdict in verdicts] == [0] * PROCESSES
    assert [each.err for each in ran if each.code] == []
    assert sum(each.out.count("launched") for each in ran) == len(SMALL)
