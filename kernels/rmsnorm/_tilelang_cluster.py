"""RMSNorm of long rows in TileLang. A cluster of blocks holds a row, so memory is crossed once.

Its warps exchange their sums of squares once. The weight is fetched along with the row, and waits
in shared memory, since the row fills the registers. Memory bandwidth bounds many rows, and the
latency of a load, the exchange and a store bounds few.
"""

# mypy: allow-untyped-defs, disable-error-code="valid-type"

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ..softmax._cluster import PASS_CONFIGS, Cluster, enter, exchange, leave, load
from ..softmax._tiles import Tiles


def build(
    m: int, n: int, eps: float, dtype: torch.dtype, tiles: Tiles
) -> Callable[[Tensor, Tensor], Tensor]:
    cluster = Cluster(n, dtype, tiles)
    width = cluster.width
    element = str(dtype).removeprefix("torch.")

    @T.prim_func
    def rmsnorm(
        x: T.Tensor((m, n), element),
        weight: T.Tensor((n,), element),
        out: T.Tensor((m, n), element),
    ):
        with cluster.launch(m) as block:
            barrier = T.alloc_shared(16, "uint64")  # Padding aligns the weights to 128 bytes.
            values = T.alloc_local(cluster.values, element)
            weights = T.alloc_shared((cluster.vectors, tiles.threads, width), element)
            vector = T.alloc_local(width, element)
            pairs = T.alloc_local((cluster.pairs, 2), "float32")
            squares = T.alloc_var("float32")
            scale = T.alloc_var("float32")

            row, thread = block // tiles.splits, T.get_thread_binding()
            # Each thread reads back only what it wrote, so this needs no barrier.
            for i in T.unroll(cluster.vectors):
                if cluster.has(i):
                    if width * dtype.itemsize < 4:  # less than an asynchronous copy can move
                        weights[i, thread, 0] = weight[cluster.column(i)]
                    else:
                        T.ptx_cp_async(
                            T.access_ptr(weights[i, thread, 0], "w", width),
                            T.access_ptr(weight[cluster.column(i)], "r", width),
                            width,
                        )
            T.ptx_commit_group()
            enter(cluster, barrier)
            load(cluster, x, row, values, 0)
            squares = 0
            for i in T.unroll(cluster.values):
                squares += T.float32(values[i]) * T.float32(values[i])
            squares = T.warp_reduce_sum(squares)
            exchange(cluster, barrier, squares, T.float32(0), pairs, 0)
            squares = 0
            for i in T.unroll(cluster.pairs):
                squares += pairs[i, 0]
            squares = T.warp_reduce_sum(squares)
            scale = T.rsqrt(squares * (1 / n) + eps)
            T.ptx_wait_group(0)
            T.sync_warp()  # The compiler must not read the weights any earlier.
            for i in T.unroll(cluster.vectors):
                if cluster.has(i):
                    for j in T.vectorized(width):
                        vector[j] = weights[i, thread, j]
                    for j in T.unroll(width):
                        vector[j] = T.float32(values[i * width + j]) * scale * T.float32(vector[j])
                    for j in T.vectorized(width):
                        out[row, cluster.column(i) + j] = vector[j]
            leave()

    compiled = tilelang.compile(rmsnorm, pass_configs=PASS_CONFIGS)

    def call(x: Tensor, weight: Tensor) -> Tensor:
        out = x.new_empty(m, n)
        compiled(x.contiguous(), weight.contiguous(), out)
        return out

    return call
