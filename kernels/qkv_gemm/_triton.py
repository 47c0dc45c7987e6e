"""All shards' products in one Triton launch. Each program sums one tile of one shard over k.

One launch and one trip to memory bound the default sizes, and the matrix units large ones.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor

from ._tiles import Tiles


@triton.jit
def _qkv_gemm(
    a, b, out, m, K: tl.constexpr, WIDTH: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    rows = (tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    shard = tl.program_id(2).to(tl.int64)
    sums = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        terms = start + tl.arange(0, BLOCK_K)
        across, down = terms[None, :], terms[:, None]
        left = tl.load(a + rows * K + across, (rows < m) & (across < K), 0.0)
        inside = (down < K) & (columns < WIDTH)
        right = tl.load(b + (shard * K + down) * WIDTH + columns, inside, 0.0)
        sums = tl.dot(left, right, sums)
    tl.store(out + (shard * m + rows) * WIDTH + columns, sums, (rows < m) & (columns < WIDTH))


def build(tiles: Tiles) -> Callable[[Tensor, Tensor], Tensor]:
    def call(a: Tensor, b: Tensor) -> Tensor:
        m, (shards, k, width) = len(a), b.shape
        out = a.new_empty(shards, m, width)
        _qkv_gemm[triton.cdiv(m, tiles.block_m), triton.cdiv(width, tiles.block_n), shards](
            a.contiguous(), b.contiguous(), out, m, k, width,
            tiles.block_m, tiles.block_n, tiles.block_k,
            num_stages=tiles.stages, num_warps=tiles.warps,
        )  # fmt: skip
        return out

    return call
