"""Radix selection in TileLang, on keys that a team of threads holds in its registers.

Each round histograms a digit of the keys' distance from a floor, and raises the floor to the bucket
that holds the k-th largest. It ends once exactly k keys reach the floor, or the rest are ties.
A few rows are bound by each round's three barriers, and many by its five instructions for each key.
"""

from collections.abc import Callable
from dataclasses import dataclass

import tilelang.language as T

from ._tilelang_warp import (
    Buffer,
    Value,
    fetch_add,
    find_hits,
    reserve,
    warp_prefix,
    warp_sum,
    write_hits,
)


class Team:
    """The block or warp that selects from one row, and its shared memory."""

    def __init__(self, threads: int, teams: int = 1) -> None:
        self.threads = threads
        self.bits = min(threads.bit_length() + 1, 11)  # of a digit
        self.own_bins = (1 << self.bits) // threads
        self.tx = T.get_thread_binding(0)
        self.index = T.get_thread_binding(1) if teams > 1 else 0
        self.sync = T.sync_warp if threads == 32 else T.sync_threads
        # One spare bin would do. Four keep the next team's aligned.
        self.histogram = T.alloc_shared((teams, (1 << self.bits) + 4), "int32")
        self.warp_totals = T.alloc_shared(32, "int32")
        self.verdict = T.alloc_shared((teams, 3), "int32")


@dataclass(frozen=True)
class Keys:
    """Tiles of keys, padded with 0. A thread's keys lie `threads` apart."""

    held: Buffer
    tiles: Value = 1
    hold: Callable[[Value], None] = lambda tile: None  # brings a tile into `held`


@T.macro
def clear_histogram(team: Team) -> None:
    for j in T.vectorized(team.own_bins):
        team.histogram[team.index, team.tx * team.own_bins + j] = 0


@T.macro
def _count_digits(team: Team, keys: Keys, floor: Value, shift: Value) -> None:
    for tile in T.serial(keys.tiles):
        keys.hold(tile)
        for j in T.unroll(keys.held.shape[0]):
            # Keys under the floor wrap around, so all that are outside the bucket land above it,
            # in a spare bin at most. That is cheaper than a branch.
            digit = T.min((keys.held[j] - floor) >> T.uint32(shift), T.uint32(1 << team.bits))
            T.evaluate(fetch_add(team.histogram[team.index, digit], 1))


@T.macro
def _choose_bucket(team: Team, excess: Value) -> None:
    """Find the highest bucket with at most `excess` keys below it, and clear the histogram.

    The verdict is its digit, the excess that is left without those keys, and its size.
    """
    tx = team.tx
    counts = T.alloc_local(team.own_bins, "int32")
    spare = T.alloc_var("int32")
    for j in T.vectorized(team.own_bins):
        counts[j] = team.histogram[team.index, tx * team.own_bins + j]
    clear_histogram(team)
    total = sum([counts[j] for j in range(team.own_bins)])
    before = warp_prefix(total)
    spare = excess - before
    if team.threads > 32:
        if tx % 32 == 31:
            team.warp_totals[tx // 32] = before + total
        team.sync()
        spare -= warp_sum(T.if_then_else(tx % 32 < tx // 32, team.warp_totals[tx % 32], 0))
    if T.uint32(spare) < T.uint32(total):
        verdict = T.alloc_local(3, "int32")
        for j in T.unroll(team.own_bins):
            if j == 0 or spare >= 0:
                verdict[0] = tx * team.own_bins + j
                verdict[1] = spare
                verdict[2] = counts[j]
            spare -= counts[j]
        for j in T.unroll(3):
            team.verdict[team.index, j] = verdict[j]


@T.macro
def descend(
    team: Team, keys: Keys, lowest: Value, width: Value, unwanted: Value, slack: Value
) -> tuple[Value, Value]:
    """A floor that drops the `unwanted` smallest keys, and the excess: those that still reach it.

    The excess is over `slack` only if it is made of keys equal to the floor. All keys lie in the
    `width` bits from `lowest` up, which is at least 1, so that the padding does not count.
    """
    floor = T.alloc_var("uint32")
    shift = T.alloc_var("int32")
    excess = T.alloc_var("int32")
    floor = lowest
    shift = width
    excess = unwanted
    while shift > 0 and excess > slack:
        shift = T.max(shift - team.bits, 0)
        _count_digits(team, keys, floor, shift)
        team.sync()
        _choose_bucket(team, excess)
        team.sync()
        floor += T.uint32(team.verdict[team.index, 0]) << T.uint32(shift)
        excess = team.verdict[team.index, 1]
    return floor, excess


@T.macro
def write_rest(
    team: Team, first: Value, index_of: Callable[[Value], Value], out: Buffer, row: Value
) -> None:
    """Fill the output's slots from `first` on, for a range of at most k scores."""
    k = out.shape[1]
    # The trip count is the same for all threads: TileLang takes one that may be 0 or 1 for 1.
    for step in T.unroll(T.ceildiv(k - first, team.threads), unroll_factor=1):
        slot = first + step * team.threads + team.tx
        if slot < k:
            out[row, slot] = index_of(slot)


@T.macro
def write_largest(
    team: Team,
    keys: Keys,
    floor: Value,
    excess: Value,
    index_of: Callable[[Value], Value],
    written: Callable[[], Value],
    out: Buffer,
    row: Value,
) -> None:
    """Write the indices of the keys that reach the floor, from the slot that `written` counts."""
    depth = keys.held.shape[0]
    indices = T.alloc_local(depth, "int32")
    least = T.alloc_local(1, "uint32")
    span = T.alloc_local(1, "uint32")
    # With an excess, a second sweep takes as many of the keys equal to the floor as still fit.
    least[0] = floor + T.uint32(excess > 0)
    span[0] = ~least[0] + T.uint32(1)
    for sweep in T.serial(T.Select(excess > 0, 2, 1)):
        if sweep > 0:
            least[0] = floor
            span[0] = T.uint32(1)
            team.sync()
        for tile in T.serial(keys.tiles):
            keys.hold(tile)
            for j in T.unroll(depth):
                indices[j] = index_of((tile * depth + j) * team.threads + team.tx)
            hits = find_hits(keys.held, lambda key: key - least[0] < span[0])
            write_hits(out, row, reserve(written(), hits), hits, indices)
