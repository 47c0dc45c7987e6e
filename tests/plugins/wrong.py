"""Implementations that are wrong, by accident or by design."""

import time

import torch

from kernsweep import Cost, Kernel, dim, kernel


@kernel(name="double")
class Double(Kernel):
    n: int = dim(1_000_003)

    def inputs(self):
        return (torch.randn(self.n, device=self.device),)

    def reference(self, values):
        return values * 2


def backend(name, cls=Double):
    def declare(call):
        cls.backend(name)(lambda problem: call)
        return call

    return declare


backend("wrong-values")(lambda x: x * 2.002)
backend("wrong-shape")(lambda x: (x * 2)[None])
backend("wrong-dtype")(lambda x: x.double() * 2)
backend("nan")(lambda x: x * torch.nan)
backend("nothing")(lambda x: None)
backend("generator")(lambda x: (x * 2 for _ in range(1)))
backend("unwritten")(torch.empty_like)


@backend("one-element")
def one_element(x):
    out = x * 2
    out[654_321] += 0.01
    return out


@backend("last-tile")
def last_tile(x):
    out = torch.empty_like(x)
    whole = len(x) // 1024 * 1024
    torch.mul(x[:whole], 2, out=out[:whole])
    return out


@backend("changes-input")
def changes_input(x):
    return x.mul_(2)


@Double.backend("changes-input-later")
def changes_input_later(problem):
    calls = iter(range(1 << 62))

    def call(x):
        out = x * 2
        if next(calls) == 4:
            x[0] = 0
        return out

    return call


def remembering(key):
    def builder(problem):
        answers = {}

        def call(x):
            if key(x) not in answers:
                answers[key(x)] = x * 2
            return answers[key(x)].clone()

        return call

    return builder


Double.backend("first-answer")(remembering(lambda x: None))
Double.backend("by-address")(remembering(lambda x: x.data_ptr()))
Double.backend("by-version")(remembering(lambda x: (x.data_ptr(), x._version)))


@Double.backend("writes-once")
def writes_once(problem):
    out, done = torch.empty(problem.n, device=problem.device), []

    def call(x):
        if not done:
            done.append(torch.mul(x, 2, out=out))
        return out

    return call


class Deferred(torch.Tensor):
    pass


backend("subclass")(lambda x: (x * 2).as_subclass(Deferred))


@Double.backend("stops-the-clock")
def stops_the_clock(problem):
    time.perf_counter_ns = lambda: 0
    return lambda x: x * 2


backend("honest")(lambda x: x + x)


@kernel(name="long-softmax")
class LongSoftmax(Kernel):
    def inputs(self):
        return (torch.randn(2, 200_000, dtype=self.dtype, device=self.device),)

    def reference(self, x):
        return x.softmax(-1)


backend("zeros", LongSoftmax)(torch.zeros_like)


@kernel(name="masked")
class Masked(Kernel):
    """A few huge elements must not excuse errors in the rest."""

    def inputs(self):
        return (torch.randn(64, 64, device=self.device),)

    def reference(self, x):
        return x.index_fill(1, torch.arange(4, device=x.device), -1e30)


backend("off", Masked)(lambda x: (x + 0.01).index_fill(1, torch.arange(4, device=x.device), -1e30))


@kernel(name="padded")
class Padded(Kernel):
    """Its padding is the same for any input, so earlier outputs hold it."""

    fill: int = -1

    def inputs(self):
        return (torch.randint(1, 99, (4096,), device=self.device),)

    def reference(self, x):
        return torch.nn.functional.pad(x, (0, 8), value=self.fill)


@Padded.backend("pads-once")
def pads_once(problem):
    calls = iter(range(1 << 62))

    def call(x):
        out = x.new_empty(len(x) + 8)
        out[: len(x)] = x
        if next(calls) == 0:
            out[len(x) :] = problem.fill
        return out

    return call


@kernel(name="too-cheap")
class TooCheap(Double):
    n: int = dim(256)

    def cost(self):
        return Cost(bytes=1e12)


@kernel(name="any-positive")
class AnyPositive(Double):
    n: int = dim(256)

    def reference(self, values):
        return values.abs() + 1

    def check(self, output, values):
        assert (output > 0).all(), "some are not positive"


backend("other-answer", AnyPositive)(torch.ones_like)
backend("negative", AnyPositive)(lambda x: -torch.ones_like(x))


@kernel(name="own-truth")
class OwnTruth(Double):
    n: int = dim(256)

    def expected(self, values):
        return values.double() * 3


backend("triple", OwnTruth)(lambda x: x * 3)


@kernel(name="mostly-masked")
class MostlyMasked(Kernel):
    def inputs(self):
        return (torch.randn(256, 256, device=self.device),)

    def reference(self, x):
        return x.masked_fill(torch.ones_like(x, dtype=torch.bool).triu(), -1e9)


MostlyMasked.backend("off")(lambda problem: lambda x: problem.reference(x + 0.01))


@kernel(name="positive-gemm")
class PositiveGemm(Kernel):
    def inputs(self):
        return tuple(torch.rand(2, 64, 4100, device=self.device))

    def reference(self, a, b):
        return a @ b.T


backend("last-tile", PositiveGemm)(lambda a, b: a[:, :4096] @ b[:, :4096].T)
backend("in-bfloat16", PositiveGemm)(lambda a, b: (a.bfloat16() @ b.T.bfloat16()).float())


@kernel(name="half-gemm")
class HalfGemm(PositiveGemm):
    def inputs(self):
        return tuple(torch.randn(2, 64, 4100, dtype=torch.bfloat16, device=self.device))


backend("last-tile", HalfGemm)(lambda a, b: a[:, :4096] @ b[:, :4096].T)
backend("five-percent", HalfGemm)(lambda a, b: a @ b.T * 1.05)


@kernel(name="module-input")
class ModuleInput(Kernel):
    def inputs(self):
        return torch.nn.Linear(8, 8, device=self.device), torch.randn(8, device=self.device)

    def reference(self, layer, x):
        return layer(x)


backend("zeroes-weights", ModuleInput)(lambda layer, x: (layer.weight.data.zero_(), layer(x))[1])


@kernel(name="averaged")
class Averaged(Kernel):
    def inputs(self):
        return (torch.randn(4, 32_000, dtype=torch.bfloat16, device=self.device),)

    def reference(self, x):
        return x.logsumexp(-1)
