"""Implementations that trouble a GPU timer."""

import time

import torch

from kernsweep import Cost, Kernel, dim, kernel

_CYCLES_PER_MS = 2_000_000


@kernel(name="twice")
class Twice(Kernel):
    n: int = dim(256)

    def inputs(self):
        return (torch.randn(self.n, device=self.device),)

    def reference(self, x):
        return x + x

    def cost(self):
        return Cost(flops=self.n, bytes=8 * self.n)


def backend(name):
    return lambda call: Twice.backend(name)(lambda problem: call)


@backend("slow-host")
def slow_host(x):
    end = time.monotonic() + 200e-6
    while time.monotonic() < end:
        pass
    return x + x


@backend("syncs")
def syncs(x):
    x[0].item()
    return x + x


@backend("many-launches")
def many_launches(x):
    out = torch.empty_like(x)
    for _ in range(2000):
        torch.add(x, x, out=out)
    return out


@backend("one-second")
def one_second(x):
    torch.cuda._sleep(1000 * _CYCLES_PER_MS)
    return x + x


@Twice.backend("compiles-late")
def compiles_late(problem):
    from ._twice import launch

    calls = iter(range(1 << 62))
    return lambda x: launch(x, x, 256 if next(calls) < 12 else 512)


@Twice.backend("illegal-access")
def illegal_access(problem):
    from ._twice import launch

    return lambda x: launch(x, x, 256, offset=1 << 40)


backend("after-illegal-access")(lambda x: x + x)


@Twice.backend("device-hangs")
def device_hangs(problem):
    calls = iter(range(1 << 62))
    return lambda x: (next(calls) == 1 and torch.cuda._sleep(4000 * _CYCLES_PER_MS), x + x)[1]


backend("after-device-hangs")(lambda x: x + x)


def on_side_stream(waits, joins):
    def builder(problem):
        side = torch.cuda.Stream()

        def call(x):
            out = torch.empty_like(x)
            if waits:
                side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                torch.cuda._sleep(_CYCLES_PER_MS // 50)
                torch.add(x, x, out=out)
            if joins:
                torch.cuda.current_stream().wait_stream(side)
            return out

        return call

    return builder


Twice.backend("side-stream")(on_side_stream(waits=False, joins=False))
Twice.backend("never-joins")(on_side_stream(waits=True, joins=False))
Twice.backend("never-waits")(on_side_stream(waits=False, joins=True))
Twice.backend("forks-and-joins")(on_side_stream(waits=True, joins=True))


@kernel(name="view")
class View(Twice):
    def reference(self, x):
        return x[None]


@kernel(name="half-the-work")
class HalfTheWork(Twice):
    n: int = dim(64 << 20)

    def cost(self):
        return Cost(bytes=2 * 8 * self.n)
