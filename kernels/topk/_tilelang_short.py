"""The TileLang top-k for rows that fit in the registers of a block, or of a warp.

It loads the whole row once, without waiting for its range, and selects from what lies inside.
"""

# mypy: disable-error-code="valid-type"

from typing import Any

import tilelang.language as T

from ._tilelang_select import Keys, Team, clear_histogram, descend, write_largest, write_rest
from ._tilelang_warp import KEY_BITS, PRELUDE, to_key

# Rows for a block whose warps take one each. Blocks start too slowly to have a single warp.
_WARPS = 4


def program(batch: int, seq_len: int, k: int, score_type: str, threads: int) -> Any:
    teams = _WARPS if threads == 32 else 1
    depth = -(-seq_len // threads)

    @T.prim_func
    def topk(
        scores: T.Tensor((batch, seq_len), score_type),
        starts: T.Tensor((batch,), "int32"),
        ends: T.Tensor((batch,), "int32"),
        out: T.Tensor((batch, k), "int32"),
    ) -> None:
        with T.Kernel(T.ceildiv(batch, teams), threads=(threads, teams), prelude=PRELUDE) as block:
            T.annotate_min_blocks_per_sm(1024 // (threads * teams))
            team = Team(threads, teams)
            written = T.alloc_shared(teams, "int32")
            loaded = T.alloc_local(depth, score_type)
            keys = Keys(T.alloc_local(depth, "uint32"))
            start = T.alloc_var("int32")
            length = T.alloc_var("int32")
            row = block * teams + team.index
            if row < batch:
                for j in T.unroll(depth):
                    loaded[j] = scores[row, T.min(j * threads + team.tx, seq_len - 1)]
                start = starts[row]
                length = ends[row] - start
                clear_histogram(team)
                if team.tx == 0:
                    written[team.index] = 0
                team.sync()
                for j in T.unroll(depth):
                    inside = T.uint32(j * threads + team.tx - start) < T.uint32(length)
                    keys.held[j] = T.Select(inside, to_key(loaded[j]), T.uint32(0))

                floor, excess = descend(
                    team, keys, T.uint32(1), KEY_BITS[score_type], length - k, 0
                )
                write_largest(
                    team, keys, floor, excess, lambda at: at, lambda: written[team.index], out, row
                )
                write_rest(team, length, lambda slot: -1, out, row)

    return topk
