import inspect
import time

import pytest
import torch

from kernsweep import UsageError, do_bench


def nap():
    time.sleep(0.002)


def test_it_gives_milliseconds_in_the_form_that_is_asked_for():
    samples_ms = do_bench(nap, rep=0, return_mode="all")
    assert len(samples_ms) == 5
    assert min(samples_ms) > 1.99
    for mode in ("min", "max", "mean", "median"):
        assert 1.99 < do_bench(nap, 0, 0, return_mode=mode) < 1990
    median, low, high = do_bench(nap, rep=10, quantiles=(0.5, 0.2, 0.8))
    assert 1.99 < low <= median <= high
    assert isinstance(do_bench(nap, rep=0, quantiles=[0.5]), float)


def test_gradients_are_dropped_before_each_timed_call():
    x = torch.ones(3, requires_grad=True)
    do_bench(lambda: x.sum().backward(), rep=1, grad_to_none=[x])
    assert x.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize("keywords", [{"return_mode": "average"}, {"quantiles": [50]}])
def test_a_bad_argument_is_refused(keywords):
    with pytest.raises(UsageError, match=next(iter(keywords))):
        do_bench(nap, **keywords)


def test_a_result_in_place_of_its_function_is_refused():
    with pytest.raises(UsageError, match="must be a function, and not its result; got a Tensor"):
        do_bench(torch.ones(3) * 2)


def test_it_has_tritons_signature_and_serves_its_autotuner(project):
    project.write(
        "tune.py",
        """
        import inspect, torch, triton, triton.language as tl, triton.testing
        from kernsweep import do_bench

        configs = [triton.Config({"BLOCK": block}) for block in (1, 64)]

        @triton.autotune(configs, key=[], do_bench=lambda call, **how: do_bench(call, rep=0, **how))
        @triton.jit
        def double(x, out, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, 2 * tl.load(x + at))

        out = torch.empty(64)
        double[lambda meta: (64 // meta["BLOCK"],)](torch.ones(64), out)
        parameters = inspect.signature(triton.testing.do_bench).parameters.values()
        print(double.best_config.kwargs, int(out.sum()), [(p.name, p.default) for p in parameters])
        """,
    )
    ran = project.run(program=("tune.py",), env={"TRITON_INTERPRET": "1"})
    ours = [(p.name, p.default) for p in inspect.signature(do_bench).parameters.values()]
    assert ran.out == f"{{'BLOCK': 64}} 128 {ours}\n", ran.err
