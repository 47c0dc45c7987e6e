"""Fused attention for Hopper, in TileLang, with a job for each warp.

A block stays on its SM and takes one tile of queries after another. Three warps only drive the copy
engine, and run ahead: one loads keys, one loads values, and one loads queries and stores results.
Each other warpgroup owns 64 queries. It starts the scores of one step together with the values'
product of the step before, and takes the softmax while that product runs. The warpgroups start
their products in turn, so the matrix units, which bound the kernel, work during each softmax.
"""

import math

import tilelang
import tilelang.language as T

from ...gemm._hopper._tilelang import SETTINGS, wait
from ..problem import Attention
from ._order import choose_order
from ._tiles import REGISTERS, HopperTiles

_BY_ROWS = T.GemmWarpPolicy.FullRow
# A thread holds two neighbours of every 8 columns, so it can fold a row into 8 on its own.
_FOLDED = 8
# With fast math, an exponential is one instruction.
_SETTINGS = SETTINGS | {tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True}


def compile_specialized(problem: Attention, tiles: HopperTiles) -> tilelang.JITKernel:
    seq_len, head_dim, causal = problem.seq_len, problem.head_dim, problem.causal
    heads, group = problem.batch * problem.heads, problem.heads // problem.kv_heads
    own, shared = (heads, seq_len, head_dim), (heads // group, seq_len, head_dim)
    rows, columns, width = tiles.queries, tiles.keys, tiles.width
    stages, slots, warpgroups = tiles.stages, tiles.slots, tiles.warps // 4
    workers, order = 128 * warpgroups, choose_order(problem, rows)
    element = str(problem.dtype).removeprefix("torch.")
    # The hardware's exponential has base 2.
    scale = math.log2(math.e) / math.sqrt(head_dim)

    @T.macro
    def locate(block, wave):
        """Held in variables, the order's arithmetic does not slow the compiler at each use."""
        head, first = T.alloc_var("int32"), T.alloc_var("int32")
        head = order.tile(block, wave)[0]
        first = order.tile(block, wave)[1] * rows
        return head, first

    def last_visible(query: int) -> int:
        return query if causal else seq_len - 1

    def steps_of(first: int) -> int:
        return last_visible(T.min(first + rows, seq_len) - 1) // columns + 1

    @T.macro
    def stream(source, ring, full, free, block):
        use = T.alloc_var("int32", init=0)
        for wave in T.serial(order.waves(block)):
            head, first = locate(block, wave)
            for step in T.serial(steps_of(first)):
                wait(free, use + stages)  # The phase of the lap before; the first lap passes.
                T.tma_copy(
                    source[head // group, step * columns : (step + 1) * columns, 0:width],
                    ring[use % stages, :, :],
                    barrier=full[use % stages],
                )
                T.mbarrier_arrive(full[use % stages])
                use += 1

    @T.macro
    def exchange(q, out, queries, full, solved, block):
        """A tile's result overwrites its queries. Once it is stored, the next queries follow."""
        for wave in T.serial(order.waves(block) + slots):
            if wave >= slots:
                head, first = locate(block, wave - slots)
                wait(solved, wave - slots)
                T.tma_copy(queries[wave % slots, :, :], out[head, first : first + rows, 0:width])
                T.tma_store_wait(0)
            if wave < order.waves(block):
                head, first = locate(block, wave)
                T.tma_copy(
                    q[head, first : first + rows, 0:width],
                    queries[wave % slots, :, :],
                    barrier=full[wave % slots],
                )
                T.mbarrier_arrive(full[wave % slots])

    @T.macro
    def softmax(scores, peak, decay, total, first, start):
        """Turn scores into powers, and bring each row's largest score and its sum up to date."""
        folded = T.alloc_fragment((rows, _FOLDED), "float32")
        higher = T.alloc_fragment((rows,), "float32")
        if start + columns - 1 > last_visible(first):
            for i, j in T.Parallel(rows, columns):
                visible = j <= last_visible(first + i) - start
                scores[i, j] = T.if_then_else(visible, scores[i, j], -T.infinity("float32"))
        for i, j in T.Parallel(rows, _FOLDED):
            folded[i, j] = peak[i]
            for c in T.serial(columns // _FOLDED):
                folded[i, j] = T.max(folded[i, j], scores[i, c * _FOLDED + j])
        T.reduce_max(folded, higher, dim=1)
        for i in T.Parallel(rows):
            decay[i] = T.exp2((peak[i] - higher[i]) * scale)
            peak[i] = higher[i]
        for i, j in T.Parallel(rows, columns):
            scores[i, j] = T.exp2(scores[i, j] * scale - peak[i] * scale)
        for i, j in T.Parallel(rows, _FOLDED):
            total[i, j] *= decay[i]
            for c in T.serial(columns // _FOLDED):
                total[i, j] += scores[i, c * _FOLDED + j]

    @T.macro
    def start_scores(queries, keys, use, scores):
        T.wgmma_gemm(
            queries, keys[use % stages, :, :], scores, transpose_B=True, clear_accum=True,
            policy=_BY_ROWS,
        )  # fmt: skip

    @T.macro
    def start_sums(powers, values, full, use, sums, decay):
        for i, j in T.Parallel(rows, width):
            sums[i, j] *= decay[i]
        wait(full, use)
        T.wgmma_gemm(powers, values[use % stages, :, :], sums, policy=_BY_ROWS)

    @T.macro
    def finish(product, running, free, use):
        """Wait until only `running` later products are unfinished, and give the buffer back."""
        T.wait_wgmma(running)
        T.warpgroup_fence_operand(product, num_regs=product.shape[1] // 2)
        T.mbarrier_arrive(free[use % stages])

    @T.prim_func
    def attention(
        q: T.Tensor(own, element),
        k: T.Tensor(shared, element),
        v: T.Tensor(shared, element),
        out: T.Tensor(own, element),
    ):
        with T.Kernel(order.blocks, threads=workers + 128) as block:
            queries = T.alloc_shared((slots, rows, width), element)
            keys = T.alloc_shared((stages, columns, width), element)
            values = T.alloc_shared((stages, columns, width), element)
            q_full, solved = T.alloc_barrier([32] * slots), T.alloc_barrier([workers] * slots)
            k_full, k_free = T.alloc_barrier([32] * stages), T.alloc_barrier([workers] * stages)
            v_full, v_free = T.alloc_barrier([32] * stages), T.alloc_barrier([workers] * stages)
            scores = T.alloc_fragment((rows, columns), "float32")
            powers = T.alloc_fragment((rows, columns), element)
            sums = T.alloc_fragment((rows, width), "float32")
            total = T.alloc_fragment((rows, _FOLDED), "float32")
            peak = T.alloc_fragment((rows,), "float32")
            decay = T.alloc_fragment((rows,), "float32")
            divisor = T.alloc_fragment((rows,), "float32")
            thread = T.get_thread_binding()

            if thread >= workers:
                if warpgroups > 1:
                    T.dec_max_nreg(REGISTERS[warpgroups][0])
                if thread < workers + 32:
                    exchange(q, out, queries, q_full, solved, block)
                elif thread < workers + 64:
                    stream(k, keys, k_full, k_free, block)
                elif thread < workers + 96:
                    stream(v, values, v_full, v_free, block)
            else:
                if warpgroups > 1:
                    T.inc_max_nreg(REGISTERS[warpgroups][1])
                # A named barrier for each warpgroup, at which the one before it passes the turn.
                # The shuffle shows ptxas that warps stay whole, so it uses uniform registers.
                mine = T.shfl_sync(1 + thread // 128, 0)
                following = 1 + mine % warpgroups
                if tiles.turns and following == 1:
                    T.named_barrier_arrive(following, 256)
                use, steps = T.alloc_var("int32", init=0), T.alloc_var("int32")
                for wave in T.serial(order.waves(block)):
                    _, first = locate(block, wave)
                    wait(q_full, wave)
                    wait(k_full, use)
                    start_scores(queries[wave % slots, :, :], keys, use, scores)
                    T.clear(sums)
                    T.clear(total)
                    T.fill(peak, -T.infinity("float32"))
                    finish(scores, 0, k_free, use)
                    softmax(scores, peak, decay, total, first, 0)
                    T.copy(scores, powers)
                    # In a variable, since TileLang takes a trip count that may be 0 or 1 for 1.
                    steps = steps_of(first)
                    for step in T.serial(1, steps):
                        wait(k_full, use + 1)
                        if tiles.turns:
                            T.sync_threads(mine, 256)
                        start_scores(queries[wave % slots, :, :], keys, use + 1, scores)
                        start_sums(powers, values, v_full, use, sums, decay)
                        if tiles.turns:
                            T.named_barrier_arrive(following, 256)
                        finish(scores, 1, k_free, use + 1)
                        softmax(scores, peak, decay, total, first, step * columns)
                        # This passes at once. Without its branch, ptxas moves the wait for the
                        # product ahead of the softmax.
                        wait(v_full, use)
                        finish(sums, 0, v_free, use)
                        T.copy(scores, powers)
                        use += 1
                    start_sums(powers, values, v_full, use, sums, decay)
                    T.reduce_sum(total, divisor, dim=1)
                    finish(sums, 0, v_free, use)
                    use += 1
                    for i, j in T.Parallel(rows, width):
                        sums[i, j] *= 1 / divisor[i]
                    T.copy(sums, queries[wave % slots, :, :])
                    T.fence_proxy_async()
                    T.mbarrier_arrive(solved[wave % slots])
                if tiles.turns and mine == 1:
                    T.sync_threads(mine, 256)

    return tilelang.compile(attention, pass_configs=_SETTINGS)
