"""The TileLang top-k for long rows: filter a row by sampled bounds, then select from the list.

When rows are few, several blocks share the filtering and a list in global memory, and the last to
arrive goes on. If the list comes out short or overflows, or the range is short, the same selection
runs on the row. Many rows are bound by memory; few by the chain of dependent loads and barriers.
"""

# mypy: disable-error-code="valid-type"

from dataclasses import dataclass
from typing import Any

import tilelang.language as T

from ._plan import Plan
from ._tilelang_filter import LISTED, WRITTEN, Row, filter_scores, find_bounds, load_sample, meet
from ._tilelang_select import Keys, Team, clear_histogram, descend, write_largest, write_rest
from ._tilelang_warp import KEY_BITS, PRELUDE, Buffer, Value, cuda, to_key

_LINE_BYTES = 128
# With the histogram, this stays under the 99 KiB that a block may have on any GPU from sm80 on.
_SHARED_CANDIDATES = 8192


@dataclass(frozen=True)
class Config:
    plan: Plan
    threads: int
    blocks_per_sm: int
    row_depth: int  # scores that a thread filters at a time
    list_depth: int  # keys that it holds while selecting
    prefetch: bool  # whether scores are few enough to load ahead without holding up the sample

    @property
    def list_is_global(self) -> bool:
        return self.plan.splits > 1 or self.plan.capacity > _SHARED_CANDIDATES


@T.macro
def _prefetch(team: Team, row: Row, start: Value, count: Value) -> None:
    line = _LINE_BYTES * 8 // row.scores.dtype.bits
    ahead = T.alloc_var("int32")
    ahead = team.tx * line
    while ahead < count:
        cuda("handle", "prefetch_l2")(T.address_of(row.scores[row.index, start + ahead]))
        ahead += team.threads * line


@dataclass(frozen=True)
class _Source:
    """The `count` scores to select from: the list's, or else the row's from `start` on."""

    row: Row
    listed: Value
    start: Value
    count: Value

    def index(self, at: Value) -> Value:
        in_list = T.And(self.listed, at < self.count)
        return T.if_then_else(in_list, self.row.indices[self.row.line, at], self.start + at)


@T.macro
def _hold(team: Team, source: _Source, held: Buffer, current: Buffer, tile: Value) -> None:
    """Load a tile's keys, unless they are there. Most lists are one tile, and so are read once."""
    row, depth, threads = source.row, held.shape[0], team.threads
    loaded = T.alloc_local(depth, row.scores.dtype)
    at = T.alloc_var("int32")
    if current[0] != tile:
        current[0] = tile
        at = tile * depth * threads + team.tx
        for j in T.unroll(depth):
            loaded[j] = 0
        if source.listed:
            for j in T.unroll(depth):
                if j * threads < source.count - at:
                    loaded[j] = row.values[row.line, at + j * threads]
        else:
            for j in T.unroll(depth):
                if j * threads < source.count - at:
                    loaded[j] = row.scores[row.index, source.start + at + j * threads]
        for j in T.unroll(depth):
            held[j] = T.Select(j * threads < source.count - at, to_key(loaded[j]), T.uint32(0))


@T.macro
def _select(
    team: Team, source: _Source, depth: int, lowest: Value, width: Value, unwanted: Value
) -> None:
    row = source.row
    held = T.alloc_local(depth, "uint32")
    current = T.alloc_local(1, "int32")
    current[0] = -1
    tiles = T.ceildiv(source.count, depth * team.threads)
    keys = Keys(held, tiles, lambda tile: _hold(team, source, held, current, tile))
    floor, excess = descend(team, keys, lowest, width, unwanted, 0)
    write_largest(
        team, keys, floor, excess, source.index, lambda: row.counts[0, WRITTEN], row.out, row.index
    )


def program(batch: int, seq_len: int, k: int, score_type: str, config: Config) -> Any:
    plan, threads, key_bits = config.plan, config.threads, KEY_BITS[score_type]
    list_shape = (batch, plan.capacity) if config.list_is_global else (1, 1)
    longest_share = -(-seq_len // (plan.splits * 32)) * 32
    once = longest_share <= config.row_depth * threads

    @T.prim_func
    def topk(
        scores: T.Tensor((batch, seq_len), score_type),
        starts: T.Tensor((batch,), "int32"),
        ends: T.Tensor((batch,), "int32"),
        out: T.Tensor((batch, k), "int32"),
        global_values: T.Tensor(list_shape, score_type),
        global_indices: T.Tensor(list_shape, "int32"),
        totals: T.Tensor((batch, 3), "int32"),
    ) -> None:
        with T.Kernel(batch, plan.splits, threads=threads, prelude=PRELUDE) as (index, split):
            T.annotate_min_blocks_per_sm(config.blocks_per_sm)
            team = Team(threads)
            counts = T.alloc_shared((1, 2), "int32")
            if config.list_is_global:
                row = Row(index, scores, out, global_values, global_indices, index, counts, totals)
            else:
                values = T.alloc_shared((1, plan.capacity), score_type)
                indices = T.alloc_shared((1, plan.capacity), "int32")
                row = Row(index, scores, out, values, indices, 0, counts, totals)
            start = T.alloc_var("int32")
            length = T.alloc_var("int32")
            # What to select from. The count is -1 in a block that has nothing left to do.
            count = T.alloc_var("int32")
            unwanted = T.alloc_var("int32")
            listed = T.alloc_var("bool")
            lowest = T.alloc_var("uint32")
            width = T.alloc_var("int32")

            start = starts[index]
            length = ends[index]
            if config.prefetch:
                # The scores travel to L2 while the range and then the sample are awaited.
                ahead = split * longest_share
                _prefetch(team, row, ahead, T.min(longest_share, seq_len - ahead))
            clear_histogram(team)
            if team.tx < 2:
                counts[0, team.tx] = 0
            team.sync()
            length -= start
            count = T.Select(split == 0, length, -1)
            unwanted = length - k
            listed = False
            lowest = T.uint32(1)
            width = key_bits

            if length > max(plan.capacity, k):
                share = T.ceildiv(length, plan.splits * 32) * 32
                first = start + split * share
                own = T.min(share, length - split * share)
                sample = load_sample(team, row, start, length, plan.sample)
                floors, bounds = find_bounds(team, sample, length, k, key_bits, plan)
                filter_scores(team, row, first, own, bounds, config.row_depth, plan, once)
                team.sync()
                if plan.splits > 1:
                    meet(team, row, plan.splits)
                count = counts[0, LISTED]
                wanted = k - counts[0, WRITTEN]
                listed = wanted > 0 and wanted <= count and count <= plan.capacity
                team.sync()
                if listed:
                    unwanted = count - wanted
                    lowest = floors[0]
                    width = 32 - cuda("int32", "__clz")(floors[1] - floors[0])
                elif count >= 0:
                    count = length
                    if team.tx == 0:
                        counts[0, WRITTEN] = 0

            if count > k or listed:
                source = _Source(row, listed, start, count)
                _select(team, source, config.list_depth, lowest, width, unwanted)
            elif count >= 0:
                write_rest(team, 0, lambda at: T.Select(at < length, start + at, -1), out, index)

    return topk
