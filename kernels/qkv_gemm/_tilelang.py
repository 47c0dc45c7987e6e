"""All shards' products in one TileLang launch. Each block sums one tile of one shard over k.

One launch and one trip to memory bound the default sizes, and the matrix units large ones.
"""

from collections.abc import Callable

import tilelang
import tilelang.language as T
import torch
from torch import Tensor

from ..gemm._tilelang_loads import load_settings
from ._tiles import Tiles


def build(
    m: int, width: int, k: int, shards: int, dtype: torch.dtype, tiles: Tiles
) -> Callable[[Tensor, Tensor], Tensor]:
    block_m, block_n, block_k = tiles.block_m, tiles.block_n, tiles.block_k
    grid = (-(-m // block_m), -(-width // block_n), shards)
    element = str(dtype).removeprefix("torch.")
    # The copy engine needs rows that are 16-byte aligned.
    bulk = all(size * dtype.itemsize % 16 == 0 for size in (width, k))

    @T.prim_func
    def qkv_gemm(
        a: T.Tensor((m, k), element),
        b: T.Tensor((shards, k, width), element),
        out: T.Tensor((shards, m, width), element),
    ):
        with T.Kernel(*grid, threads=32 * tiles.warps) as (row, column, shard):
            left = T.alloc_shared((block_m, block_k), element)
            right = T.alloc_shared((block_k, block_n), element)
            sums = T.alloc_fragment((block_m, block_n), "float32")

            T.clear(sums)
            # T.copy reads zeros beyond an edge, and writes nothing there.
            for step in T.Pipelined(T.ceildiv(k, block_k), num_stages=tiles.stages):
                T.copy(a[row * block_m, step * block_k], left, **load_settings(a, bulk))
                T.copy(b[shard, step * block_k, column * block_n], right, **load_settings(b, bulk))
                T.gemm(left, right, sums)
            T.copy(sums, out[shard, row * block_m, column * block_n])

    compiled = tilelang.compile(qkv_gemm)

    def call(a: Tensor, b: Tensor) -> Tensor:
        out = a.new_empty(shards, m, width)
        compiled(a.contiguous(), b.contiguous(), out)
        return out

    return call
