"""The filter of the TileLang top-k: bounds from a sample of a row, and one pass that applies them.

Scores that reach the lower bound join a list of candidates. If the plan has an upper bound too,
those that reach it are surely among the k largest, and go to the output instead.
The pass reads each score once, so memory bounds it where rows are many.
"""

from collections.abc import Callable
from dataclasses import dataclass

import tilelang.language as T

from ._plan import MARGIN, RUN, SLACK, Plan
from ._tilelang_select import Keys, Team, descend
from ._tilelang_warp import (
    Buffer,
    Value,
    cuda,
    fetch_add,
    find_hits,
    has_bit,
    popcount,
    reserve,
    to_key,
    warp_prefix,
    write_hits,
)

# The counters of a row: its candidates, its indices in the output, and its blocks that are done.
LISTED, WRITTEN, ARRIVED = range(3)


@dataclass(frozen=True)
class Row:
    """A row's scores, and where its candidates and results go."""

    index: Value
    scores: Buffer
    out: Buffer
    values: Buffer  # the list, in shared or global memory
    indices: Buffer
    line: Value  # this row's, in the list
    counts: Buffer  # this block's counters, in shared memory
    totals: Buffer  # those of all blocks, for each row


@T.macro
def load_sample(team: Team, row: Row, start: Value, length: Value, sample: int) -> Keys:
    held = T.alloc_local(sample // team.threads, "uint32")
    at = T.alloc_var("int32")
    spread = length // (sample // RUN)
    # A run lies in the middle of its stretch, or the first would be the very top of a sorted row.
    at = start + spread // (2 * RUN) * RUN + team.tx // RUN * spread + team.tx % RUN
    for j in T.unroll(sample // team.threads):
        held[j] = to_key(row.scores[row.index, at])
        at += team.threads // RUN * spread
    return Keys(held)


@T.macro
def find_bounds(
    team: Team, sample: Keys, length: Value, k: int, key_bits: int, plan: Plan
) -> tuple[Buffer, Buffer]:
    """The lower and the upper bound: as keys, and as the scores that this thread compares with."""
    floors = T.alloc_local(2, "uint32")
    bounds = T.alloc_local(2, "float32")
    rank = T.alloc_var("int32")
    slack = T.alloc_var("int32")
    infinity = T.uint32(0xFF800000 >> (32 - key_bits))
    part = cuda("float32", "__fdividef")(float(k), T.float32(length))
    mean = part * plan.sample
    margin = MARGIN * (T.sqrt(mean * T.max(1 - part, 0) if plan.banded else mean) + 1)
    slack = T.int32((margin if plan.banded else mean + margin) / SLACK)
    floors[0] = T.uint32((1 << key_bits) - 1)
    bounds[0] = 0
    for side in T.serial(1 + plan.banded):
        rank = T.int32(mean + margin)
        if side < int(plan.banded):
            rank = T.max(T.int32(mean - margin) - slack, 1)
        floor, excess = descend(team, sample, T.uint32(1), key_bits, plan.sample - rank, slack)
        # The upper bound comes first, and moves over.
        floors[1] = floors[0]
        bounds[1] = bounds[0]
        floors[0] = T.min(floor, infinity)  # No float bound lies above it.
        # Scores tied at a bound could flood the list. Any of them will do, so only as large a part
        # of the threads takes them as the sample needed.
        tied = team.verdict[0, 2]
        unneeded = excess > slack and team.tx * tied >= (tied - excess) * team.threads
        bounds[0] = cuda("float32", "to_score")(
            T.min(floors[0] + T.uint32(unneeded), infinity), key_bits
        )
    return floors, bounds


def _reaches(bound: Value) -> Callable[[Value], Value]:
    return lambda score: cuda("bool", "reaches")(T.float32(score), bound)


@T.macro
def _reserve_slots(team: Team, row: Row, hits: Buffer, splits: int, once: bool) -> Buffer:
    """This warp's first slot in the list and, with an upper bound, in the output."""
    kinds = hits.shape[0]
    first = T.alloc_local(kinds, "int32")
    for kind in T.unroll(kinds):
        if splits == 1 or once:
            first[kind] = reserve(row.counts[0, kind], hits[kind])
        else:
            first[kind] = reserve(row.totals[row.index, kind], hits[kind])
    if splits > 1 and once:
        # A block with a single tile has nothing to overlap, and spares the row most atomics.
        team.sync()
        if team.tx < kinds:
            row.counts[0, team.tx] = fetch_add(
                row.totals[row.index, team.tx], row.counts[0, team.tx]
            )
        team.sync()
        for kind in T.unroll(kinds):
            first[kind] += row.counts[0, kind]
    return first


@T.macro
def filter_scores(
    team: Team,
    row: Row,
    start: Value,
    count: Value,
    bounds: Buffer,
    depth: int,
    plan: Plan,
    once: bool,
) -> None:
    """Sort `count` scores from `start` on into the list and the output. Overflow is only counted.

    With `once`, they are a single tile.
    """
    threads = team.threads
    tile = T.alloc_local(depth, row.scores.dtype)
    hits = T.alloc_local(1 + plan.banded, "uint32")
    at = T.alloc_var("int32")
    left = T.alloc_var("int32")
    slot = T.alloc_var("int32")
    at = start + team.tx
    left = count
    while left > 0:
        # Scalar loads coalesce at any start and row length, and `depth` of them are in flight.
        if left >= depth * threads:
            for j in T.unroll(depth):
                tile[j] = row.scores[row.index, at + j * threads]
        else:
            for j in T.unroll(depth):
                tile[j] = 0
                if j * threads < left - team.tx:
                    tile[j] = row.scores[row.index, at + j * threads]
        loaded = cuda("uint32", "low_bits")(T.ceildiv(left - team.tx, threads))
        hits[LISTED] = find_hits(tile, _reaches(bounds[0])) & loaded
        if plan.banded:
            hits[WRITTEN] = find_hits(tile, _reaches(bounds[1])) & loaded
            hits[LISTED] &= ~hits[WRITTEN]

        before = warp_prefix(popcount(hits[LISTED]))
        first = _reserve_slots(team, row, hits, plan.splits, once)
        slot = first[LISTED] + before
        if hits[LISTED] != 0 and slot + popcount(hits[LISTED]) <= plan.capacity:
            for j in T.unroll(depth):
                if has_bit(hits[LISTED], j):
                    row.values[row.line, slot] = tile[j]
                    row.indices[row.line, slot] = at + j * threads
                    slot += 1
        if plan.banded:
            indices = T.alloc_local(depth, "int32")
            for j in T.unroll(depth):
                indices[j] = at + j * threads
            write_hits(row.out, row.index, first[WRITTEN], hits[WRITTEN], indices)
        at += depth * threads
        left -= depth * threads


@T.macro
def meet(team: Team, row: Row, splits: int) -> None:
    """Give the last block to arrive the row's totals as its counts, and the others a list of -1."""
    if team.tx == 0:
        row.counts[0, LISTED] = -1
        earlier = cuda("int32", "arrive")(T.address_of(row.totals[row.index, ARRIVED]))
        if earlier == splits - 1:
            for kind in T.unroll(2):
                row.counts[0, kind] = row.totals[row.index, kind]
            # This leaves the totals ready for the next launch.
            for kind in T.unroll(3):
                row.totals[row.index, kind] = 0
    team.sync()
