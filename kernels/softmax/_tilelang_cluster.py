"""Softmax of long rows in TileLang. A cluster of blocks holds a row, so memory is crossed once.

Each thread exponentiates against its own maximum, without waiting for any other. One exchange of
maxima and sums then gives it the factor that corrects its values. Memory bandwidth bounds many
rows, and the latency of a load, the exchange and a store bounds few.
"""

# mypy: allow-untyped-defs, disable-error-code="valid-type"

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ._cluster import PASS_CONFIGS, Cluster, enter, exchange, leave, load
from ._tiles import Tiles

# A finite start keeps a stretch of -inf from giving exp(-inf + inf).
_LOWEST = torch.finfo(torch.float32).min


def build(m: int, n: int, dtype: torch.dtype, tiles: Tiles) -> Callable[[Tensor], Tensor]:
    cluster = Cluster(n, dtype, tiles)
    width = cluster.width
    element = str(dtype).removeprefix("torch.")

    @T.macro
    def merge(pairs, count, peak, total):
        """Reduce the (maximum, sum) pairs of a warp's lanes to one, which every lane gets."""
        peak[0] = pairs[0, 0]
        for i in T.unroll(count):
            peak[0] = T.max(peak[0], pairs[i, 0])
        peak[0] = T.warp_reduce_max(peak[0])
        total[0] = 0
        for i in T.unroll(count):
            total[0] += pairs[i, 1] * T.exp(pairs[i, 0] - peak[0])
        total[0] = T.warp_reduce_sum(total[0])

    @T.prim_func
    def softmax(x: T.Tensor((m, n), element), out: T.Tensor((m, n), element)):
        with cluster.launch(m) as block:
            barrier = T.alloc_shared(1, "uint64")
            values = T.alloc_local(cluster.values, element)
            powers = T.alloc_local(cluster.values, "float32")
            vector = T.alloc_local(width, element)
            own = T.alloc_local((1, 2), "float32")
            pairs = T.alloc_local((cluster.pairs, 2), "float32")
            peak = T.alloc_local(1, "float32")
            total = T.alloc_local(1, "float32")
            scale = T.alloc_var("float32")

            row = block // tiles.splits
            enter(cluster, barrier)
            load(cluster, x, row, values, -T.infinity("float32"))
            own[0, 0] = _LOWEST
            own[0, 1] = 0
            for i in T.unroll(cluster.values):
                own[0, 0] = T.max(own[0, 0], T.float32(values[i]))
            for i in T.unroll(cluster.values):
                powers[i] = T.exp(T.float32(values[i]) - own[0, 0])
                own[0, 1] += powers[i]
            merge(own, 1, peak, total)
            exchange(cluster, barrier, peak[0], total[0], pairs, _LOWEST)
            merge(pairs, cluster.pairs, peak, total)
            scale = T.exp(own[0, 0] - peak[0]) / total[0]
            for i in T.unroll(cluster.vectors):
                if cluster.has(i):
                    for j in T.unroll(width):
                        vector[j] = powers[i * width + j] * scale
                    for j in T.vectorized(width):
                        out[row, cluster.column(i) + j] = vector[j]
            leave()

    fast_math = {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}
    compiled = tilelang.compile(softmax, pass_configs=PASS_CONFIGS | fast_math)

    def call(x: Tensor) -> Tensor:
        out = x.new_empty(m, n)
        compiled(x.contiguous(), out)
        return out

    return call
