"""Backends that an autotuner configures, and ones too large for any device."""

import tilelang
import tilelang.language as T
import torch
import triton
import triton.language as tl

from kernsweep import Kernel, kernel

N = 1024


@kernel(name="tuned")
class Tuned(Kernel):
    def inputs(self):
        return (torch.randn(1, N, dtype=torch.float16, device=self.device),)

    def reference(self, x):
        return x + x


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512})], key=[])
@triton.jit
def double(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at))


@Tuned.backend("triton")
def build_triton(problem):
    def call(x):
        out = torch.empty_like(x)
        double[lambda meta: (N // meta["BLOCK"],)](x, out)
        return out

    return call


@triton.jit
def product(x, out, n, BLOCK: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for i in range(n):
        total = tl.dot(tl.load(x + tile + 16 * i), tl.load(out + tile + 16 * i), total)
    tl.store(out + tile, total)


@Tuned.backend("triton-too-large")
def build_too_large(problem):
    return lambda x: product[(1,)](x, x, 0, BLOCK=128, num_stages=12, num_warps=8)


@Tuned.backend("tilelang")
def build_tilelang(problem):
    @tilelang.autotune(configs=[{"threads": 64}, {"threads": 128}], warmup=1, rep=1)
    @tilelang.jit(out_idx=-1)
    def make(n, threads=32):
        @T.prim_func
        def twice(x: T.Tensor((1, n), "float16"), out: T.Tensor((1, n), "float16")):
            with T.Kernel(1, threads=threads):
                for i in T.Parallel(n):
                    out[0, i] = x[0, i] + x[0, i]

        return twice

    return make(N)
