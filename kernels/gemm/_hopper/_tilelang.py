"""Matrix product for Hopper, in TileLang, with a job for each warp.

A block stays on its SM and takes one output tile after another. One warp loads operands, and runs
ahead into the next tile. Another stores the results, so the warpgroups that multiply wait for
neither. Two blocks may form a cluster, whose tiles lie one above the other and share the loads of
`b`. The matrix units bound large tiles, and the copy engine bounds small ones.
"""

from collections.abc import Callable
from typing import Any

import tilelang
import tilelang.language as T

from .._product import Plan, Product
from ._layout import is_staged, is_swapped, sums_shape
from ._order import Order
from ._plan import MAX_PROMOTED_SUMS

SETTINGS = {
    # The kernel has its own barriers, and its buffers are all in use at once.
    tilelang.PassConfigKey.TL_DISABLE_WARP_SPECIALIZED: True,
    tilelang.PassConfigKey.TL_DISABLE_THREAD_STORAGE_SYNC: True,
    tilelang.PassConfigKey.TL_DISABLE_SHARED_MEMORY_REUSE: True,
}
_COPYING_REGISTERS, _MULTIPLYING_REGISTERS = 40, 232
_BY_ROWS = T.GemmWarpPolicy.FullRow


@T.macro
def wait(barriers, use):
    """Wait for the barrier of a ring's nth use. A phase flips on each lap of the ring."""
    T.mbarrier_wait_parity(barriers[use % barriers.shape[0]], use // barriers.shape[0] % 2)


@T.macro
def _fetch_scales(scales, start, held):
    for i in T.unroll(T.ceildiv(held.shape[0], 32)):
        at = i * 32 + T.get_thread_binding() % 32
        if at < held.shape[0]:
            held[at] = scales[T.min(start + at, scales.shape[0] - 1)]


def _box(matrix: T.Tensor, corner: tuple[int, int], shape: tuple[int, int]) -> Any:
    return matrix[tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))]


def multiplier(work: Product, plan: Plan, overlap: bool) -> Callable[..., None]:
    """The macro `multiply(a, b, out, scale_a=None, scale_b=None)`, which launches the kernel.

    With splits, `out` is their float32 parts.
    """
    order = Order(work.m, work.n, plan, work.gpu.sms)
    rows, columns, terms, stages, warps = vars(plan.tiles).values()
    workers, steps, cluster = 32 * warps, -(-work.k // (terms * plan.splits)), order.cluster
    swapped, has_staging = is_swapped(rows), is_staged(work, plan.splits)
    # Promotion takes a second register for each sum. The halves of the widest tiles share those.
    is_halved = work.promoted and rows * columns > MAX_PROMOTED_SUMS * workers
    width = columns // 2 if is_halved else columns
    offsets, held = tuple(range(0, columns, width)), sums_shape(rows, width)

    def in_a(row: int, term: int) -> tuple[int, int]:
        return (term, row) if work.transpose_a else (row, term)

    def in_b(term: int, column: int) -> tuple[int, int]:
        return (column, term) if work.transpose_b else (term, column)

    @T.macro
    def load(a, b, left, right, full, free, block):
        for wave in T.serial(order.waves(block)):
            split, top, first = order.corner(block, wave)
            for step in T.serial(steps):
                use, start = wave * steps + step, (split * steps + step) * terms
                stage = use % stages
                wait(free, use + stages)  # The phase of the lap before; the first lap passes.
                # The copy engine reads zeros beyond an edge, and writes nothing there.
                T.tma_copy(
                    _box(b, in_b(start, first), in_b(terms, columns)), right[stage, :, :],
                    barrier=full[stage], cluster_mask=0b11 if plan.multicast else None,
                )  # fmt: skip
                T.tma_copy(
                    _box(a, in_a(top, start), in_a(rows, terms)), left[stage, :, :],
                    barrier=full[stage],
                )  # fmt: skip
                if T.shuffle_elect(32):
                    T.mbarrier_arrive(full[stage])
        if plan.multicast:
            # No block leaves while the other may still arrive at its barriers.
            for stage in T.serial(stages):
                wait(free, order.waves(block) * steps + stages + stage)

    @T.macro
    def release(free, use):
        """Each warp gives a stage back to every block that can write to it."""
        lane = T.get_thread_binding() % 32
        T.sync_warp()
        if lane < cluster:
            T.mbarrier_arrive(free[use % stages], lane if plan.multicast else None)

    @T.macro
    def start_product(left, right, sums, clear):
        across, down = work.transpose_a, work.transpose_b
        if swapped:
            T.wgmma_gemm(right, left, sums, not down, not across, _BY_ROWS, clear)
        else:
            T.wgmma_gemm(left, right, sums, across, down, _BY_ROWS, clear)

    @T.macro
    def await_product(sums):
        T.wait_wgmma(0)
        T.warpgroup_fence_operand(sums, num_regs=rows * width // workers)

    @T.macro
    def add_up(left, right, full, free, wave, halves):
        latest = T.alloc_fragment(held, "float32")
        for sums in halves.values():
            T.clear(sums)
        for step in T.serial(steps):
            use = wave * steps + step
            wait(full, use)
            stage = use % stages
            if work.promoted:
                for at, sums in halves.items():
                    start_product(left[stage, :, :], right[stage, at : at + width, :], latest, True)
                    await_product(latest)
                    if at == offsets[-1]:
                        release(free, use)
                    for i, j in T.Parallel(*held):
                        sums[i, j] += latest[i, j]
            else:
                # One product stays in flight, so that the matrix units have the next at hand.
                start_product(left[stage, :, :], right[stage, :, :], halves[0], False)
                T.wait_wgmma(1)
                if step > 0:
                    release(free, use + stages - 1)
        if not work.promoted:
            await_product(halves[0])
            release(free, wave * steps + steps - 1)

    @T.macro
    def write(sums, target, corner):
        if swapped:
            for j, i in T.Parallel(*held):
                target[*corner[:-2], corner[-2] + i, corner[-1] + j] = sums[j, i]
        else:
            T.copy(sums, target[corner])

    @T.macro
    def multiply(a, b, out, scale_a=None, scale_b=None):
        pairs = cluster if plan.multicast else None
        with T.Kernel(order.blocks, threads=workers + 128, cluster_dims=pairs) as block:
            left = T.alloc_shared((stages, *in_a(rows, terms)), a.dtype)
            right = T.alloc_shared((stages, *in_b(terms, columns)), b.dtype)
            staged = {at: T.alloc_shared((rows, width), out.dtype) for at in offsets if has_staging}
            row_scales = T.alloc_shared(rows, "float32")
            column_scales = T.alloc_shared(columns, "float32")
            full, releases = T.alloc_barrier([1] * stages), [warps * cluster] * stages
            free = T.alloc_cluster_barrier(releases) if pairs else T.alloc_barrier(releases)
            # The storing warp is ready for a tile, and the tile is ready for it.
            ready, solved = T.alloc_barrier([32]), T.alloc_barrier([workers])
            halves = {at: T.alloc_fragment(held, "float32") for at in offsets}
            thread = T.get_thread_binding()

            if thread >= workers:
                if warps > 4:
                    T.dec_max_nreg(_COPYING_REGISTERS)
                if thread < workers + 32:
                    load(a, b, left, right, full, free, block)
                elif thread < workers + 64:
                    for wave in T.serial(order.waves(block)):
                        _, top, first = order.corner(block, wave)
                        if scale_a is not None:
                            _fetch_scales(scale_a, top, row_scales)
                            _fetch_scales(scale_b, first, column_scales)
                        T.mbarrier_arrive(ready[0])
                        wait(solved, wave)
                        for at, tile in staged.items():
                            T.tma_copy(tile, _box(out, (top, first + at), tile.shape))
                            T.tma_store_wait(0)
            else:
                if warps > 4:
                    T.inc_max_nreg(_MULTIPLYING_REGISTERS)
                for wave in T.serial(order.waves(block)):
                    add_up(left, right, full, free, wave, halves)
                    if overlap and plan.splits > 1:
                        T.pdl_trigger()
                    wait(ready, wave)
                    for at, sums in halves.items():
                        if scale_a is not None:
                            for i, j in T.Parallel(*held):
                                row, column = (j, i) if swapped else (i, j)
                                sums[i, j] *= row_scales[row] * column_scales[at + column]
                        if has_staging:
                            write(sums, staged[at], (0, 0))
                            T.fence_proxy_async()
                        else:
                            split, top, first = order.corner(block, wave)
                            write(sums, out, (split, top, first + at)[-len(out.shape) :])
                    T.mbarrier_arrive(solved[0])

    return multiply
