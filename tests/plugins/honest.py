"""Implementations that are right, and that a careless check would refuse."""

import torch

from kernsweep import Kernel, Staged, dim, kernel


def truncated(x):
    """As a matrix unit reads float32."""
    return (x.float().view(torch.int32) & ~0x1FFF).view(torch.float32)


@kernel(name="deep-gemm")
class DeepGemm(Kernel):
    m: int = dim(64)
    k: int = dim(16_384)

    def inputs(self):
        return tuple(torch.randn(2, self.m, self.k, dtype=self.dtype, device=self.device))

    def reference(self, a, b):
        return self.epilogues(a @ b.T)

    def epilogues(self, z):
        return z, z.sigmoid(), torch.nn.functional.silu(z), (z / 16).softmax(-1)


@DeepGemm.backend("split-k")
def split_k(problem):
    def call(a, b):
        parts = [x @ y.T for x, y in zip(a.chunk(8, 1), b.chunk(8, 1), strict=True)]
        return problem.epilogues(torch.stack(parts).float().sum(0).to(a.dtype))

    return call


@DeepGemm.backend("tf32")
def tf32(problem):
    torch.backends.cuda.matmul.allow_tf32 = True
    return lambda a, b: problem.epilogues((truncated(a) @ truncated(b).T).to(a.dtype))


@kernel(name="long-sum")
class LongSum(Kernel):
    def inputs(self):
        return (torch.rand(1 << 20, device=self.device),)

    def reference(self, x):
        return x.sum()


@LongSum.backend("atomics")
def atomics(problem):
    slots = torch.zeros(1 << 20, dtype=torch.int64, device=problem.device)
    return lambda x: x.new_zeros(1).index_add_(0, slots, x)[0]


@kernel(name="causal-attention")
class CausalAttention(Kernel):
    def inputs(self):
        return tuple(torch.randn(3, 1, 1, 1024, 64, dtype=self.dtype, device=self.device))

    def reference(self, q, k, v):
        future = torch.ones(1024, 1024, dtype=torch.bool, device=q.device).triu(1)
        return (q @ k.mT / 8).masked_fill(future, -torch.inf).softmax(-1) @ v


@CausalAttention.backend("fused")
def fused(problem):
    return lambda *qkv: torch.nn.functional.scaled_dot_product_attention(*qkv, is_causal=True)


@CausalAttention.backend("tf32")
def tf32_attention(problem):
    def call(q, k, v):
        future = torch.ones(1024, 1024, dtype=torch.bool, device=q.device).triu(1)
        scores = (truncated(q) @ truncated(k).mT / 8).masked_fill(future, -torch.inf)
        weights = (scores - scores.amax(-1, keepdim=True)).exp()
        return (truncated(weights) @ truncated(v) / weights.sum(-1, keepdim=True)).to(q.dtype)

    return call


@kernel(name="wide-reference")
class WideReference(CausalAttention):
    """The reference keeps its weights in float32, where a fused kernel rounds them."""

    def reference(self, q, k, v):
        return ((q.float() @ k.float().mT / 8).softmax(-1) @ v.float()).to(q.dtype)


@WideReference.backend("rounds-twice")
def rounds_twice(problem):
    def call(q, k, v):
        weights = (q.float() @ k.float().mT / 8).to(q.dtype).softmax(-1)
        return (weights.float() @ v.float()).to(q.dtype)

    return call


@kernel(name="mixed-outputs")
class MixedOutputs(Kernel):
    def inputs(self):
        x = torch.randn(64, 96, dtype=self.dtype, device=self.device)
        x[0, 0], x[2, 0], x[4, 0] = torch.nan, torch.inf, -torch.inf
        return x[::2].T, torch.ones(1, device=self.device).expand(96), 3

    def reference(self, x, ones, scalar):
        return x * scalar, (x > 0, (x.nan_to_num(0, 0, 0) * 1000.1).floor().long()), {"o": ones.T}


@MixedOutputs.backend("contiguous")
def contiguous(problem):
    return lambda x, ones, scalar: problem.reference(x.contiguous(), ones, scalar)


@MixedOutputs.backend("one-bool-flipped")
def one_bool_flipped(problem):
    def call(*inputs):
        out = problem.reference(*inputs)
        out[1][0][5, 7] ^= True
        return out

    return call


@kernel(name="in-place")
class InPlace(Kernel):
    mutates = (0,)

    def inputs(self):
        return (torch.rand(4096, device=self.device),)

    def reference(self, x):
        x.add_(1)


@InPlace.backend("watchful")
def watchful(problem):
    def call(x):
        assert x.max() < 1, "a sample began from changed data"
        x += 1

    return call


@InPlace.backend("idle")
def idle(problem):
    return lambda x: None


@kernel(name="ragged")
class Ragged(Kernel):
    def inputs(self):
        return (torch.randn(int(torch.randint(100, 10_000, ())), 8, device=self.device),)

    def reference(self, x):
        return x.exp()


@Ragged.backend("staged")
def staged(problem):
    return Staged(torch.exp, prepare=lambda x: (x.T.contiguous(),), finish=lambda out: out.T)


@kernel(name="approximate")
class Approximate(Ragged):
    rtol = 0.05


@Approximate.backend("one-percent-off")
def one_percent_off(problem):
    return lambda x: x.exp() * 1.01


@kernel(name="with-constant")
class WithConstant(Kernel):
    atol = 1.0

    def inputs(self):
        vars(self).setdefault("scales", torch.full((64,), 50.0, device=self.device))
        return (torch.rand(64, device=self.device),)

    def reference(self, x):
        return (x * self.scales).round().to(torch.int8), self.scales


@WithConstant.backend("truncates")
def truncates(problem):
    return lambda x: ((x * problem.scales).to(torch.int8), problem.scales)


@kernel(name="sort-in-place")
class SortInPlace(InPlace):
    def reference(self, x):
        x.copy_(x.sort().values)

    def check(self, output, x):
        assert torch.equal(output, x.sort().values)


SortInPlace.backend("reversed")(lambda p: lambda x: x.copy_(x.sort(descending=True).values.flip(0)))


@kernel(name="rotary")
class Rotary(Kernel):
    def inputs(self):
        return (torch.randn(4096, 16, dtype=self.dtype, device=self.device),)

    def reference(self, x, angle=lambda position, base: position * (1 / base)):
        positions = torch.arange(4096, device=x.device).float()[:, None]
        bases = 10_000 ** (torch.arange(16, device=x.device) / 16)
        return (x * angle(positions, bases).cos()).to(x.dtype)


Rotary.backend("divides")(lambda problem: lambda x: problem.reference(x, torch.div))
