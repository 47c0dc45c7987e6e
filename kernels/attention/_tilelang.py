"""Fused attention in TileLang. A block takes a tile of queries past the keys, a tile at a time.

For each query it keeps the largest score, the sum of the exponentials and the weighted sum of the
values, and rescales both sums when the largest grows. The matrix units bound it, less the time
that they wait for the exponentials. This kernel is for any GPU; `_hopper/` hides that wait.
"""

import math

import tilelang
import tilelang.language as T

from ._tiles import Tiles
from .problem import Attention

# Each warp owns whole rows, so a row's largest score and its sum never leave the warp.
_BY_ROWS = T.GemmWarpPolicy.FullRow


def compile_portable(problem: Attention, tiles: Tiles) -> tilelang.JITKernel:
    seq_len, head_dim, causal = problem.seq_len, problem.head_dim, problem.causal
    heads, group = problem.batch * problem.heads, problem.heads // problem.kv_heads
    own, shared = (heads, seq_len, head_dim), (heads // group, seq_len, head_dim)
    rows, columns, width = tiles.queries, tiles.keys, tiles.width
    row_tiles = -(-seq_len // rows)
    element = str(problem.dtype).removeprefix("torch.")
    # The hardware's exponential has base 2.
    scale = math.log2(math.e) / math.sqrt(head_dim)
    # The copy engine needs rows that are 16-byte aligned.
    unaligned = head_dim * problem.dtype.itemsize % 16 != 0

    @T.macro
    def hide(scores, first, start):
        for i, j in T.Parallel(rows, columns):
            last_visible = first + i if causal else seq_len - 1
            scores[i, j] = T.if_then_else(
                start + j <= last_visible, scores[i, j], -T.infinity("float32")
            )

    @T.prim_func
    def attention(
        q: T.Tensor(own, element),
        k: T.Tensor(shared, element),
        v: T.Tensor(shared, element),
        out: T.Tensor(own, element),
    ):
        with T.Kernel(heads * row_tiles, threads=32 * tiles.warps) as block:
            queries = T.alloc_shared((rows, width), element)
            keys = T.alloc_shared((columns, width), element)
            values = T.alloc_shared((columns, width), element)
            scores = T.alloc_fragment((rows, columns), "float32")
            powers = T.alloc_fragment((rows, columns), element)
            sums = T.alloc_fragment((rows, width), "float32")
            total = T.alloc_fragment((rows,), "float32")
            peak = T.alloc_fragment((rows,), "float32")
            part = T.alloc_fragment((rows,), "float32")
            decay = T.alloc_fragment((rows,), "float32")

            head = block // row_tiles
            # Late queries go first: under a causal mask they have the most keys.
            first = (row_tiles - 1 - block % row_tiles) * rows
            steps = T.ceildiv(T.min(first + rows, seq_len) if causal else seq_len, columns)
            # Every query sees all the keys before the edge, so those need no mask.
            edge = (first if causal else seq_len) // columns

            # T.copy reads zeros beyond an edge, and writes nothing there.
            T.copy(q[head, first, 0], queries, disable_tma=unaligned)
            T.clear(sums)
            T.clear(total)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(steps, num_stages=tiles.stages):
                T.copy(k[head // group, step * columns, 0], keys, disable_tma=unaligned)
                T.gemm(queries, keys, scores, transpose_B=True, clear_accum=True, policy=_BY_ROWS)
                if step >= edge:
                    hide(scores, first, step * columns)
                T.reduce_max(scores, part, dim=1)
                for i in T.Parallel(rows):
                    decay[i] = T.exp2(T.min(peak[i] - part[i] * scale, 0))
                    peak[i] = T.max(peak[i], part[i] * scale)
                for i, j in T.Parallel(rows, columns):
                    scores[i, j] = T.exp2(scores[i, j] * scale - peak[i])
                T.reduce_sum(scores, part, dim=1)
                for i in T.Parallel(rows):
                    total[i] = total[i] * decay[i] + part[i]
                for i, j in T.Parallel(rows, width):
                    sums[i, j] *= decay[i]
                T.copy(scores, powers)
                T.copy(v[head // group, step * columns, 0], values, disable_tma=unaligned)
                T.gemm(powers, values, sums, policy=_BY_ROWS)
            for i, j in T.Parallel(rows, width):
                sums[i, j] *= 1 / total[i]
            T.copy(sums, out[head, first, 0])

    # Fast math makes an exponential one instruction.
    fast_math = {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}
    return tilelang.compile(attention, pass_configs=fast_math)
