"""How the Hopper kernel sizes its tiles, and which problems it takes."""

from dataclasses import dataclass

from kernsweep import Unsupported

from .._tiles import Tiles, padded_width
from ..problem import Attention

# The registers of a thread that copies and of one that computes, by warpgroups that compute.
REGISTERS = {2: (24, 240), 3: (32, 160)}
# What a thread needs beside its tiles, for addresses, counters and each row's softmax.
_OTHER_REGISTERS = 32
_BARRIER_BYTES = 1024
_MAX_WIDTH = 256


@dataclass(frozen=True)
class HopperTiles(Tiles):
    slots: int  # buffers for queries; a second one hides their load
    turns: bool


def choose_hopper_tiles(
    problem: Attention,
    queries: int | None,
    keys: int | None,
    stages: int | None,
    warps: int | None,
    turns: bool | None,
) -> HopperTiles:
    """Fill in the options that are None, and raise Unsupported if the result cannot work."""
    if problem.gpu.architecture != "sm90":
        raise Unsupported(f"specialized warps need sm90, not {problem.gpu.architecture}")
    if problem.head_dim % 8 or problem.head_dim > _MAX_WIDTH:
        raise Unsupported(f"specialized warps take a head_dim of 8, 16, 24 ... {_MAX_WIDTH}")
    width = min(padded_width(problem), max(-(-problem.head_dim // 32) * 32, 64))
    if queries is None:
        queries = _default_queries(problem, width) if warps is None else 16 * warps
    if queries not in (64, 128, 192) or warps not in (None, queries // 16):
        raise Unsupported("4, 8 or 12 specialized warps take 16 queries each")
    if turns and queries == 64:
        raise Unsupported("4 warps are one warpgroup, which has none to take turns with")
    if keys is not None and keys not in range(16, 257, 16):
        raise Unsupported(f"keys={keys} is not a multiple of 16 from 16 to 256")
    if stages is not None and stages < 1:
        raise Unsupported(f"stages={stages} is less than 1")

    registers = REGISTERS[max(queries // 64, 2)][1] - _OTHER_REGISTERS
    room = (problem.gpu.shared_bytes - _BARRIER_BYTES) // (width * problem.dtype.itemsize)
    default_keys = (128, 96, 80, 64) if problem.seq_len > 64 else (64,)
    for columns in default_keys if keys is None else (keys,):
        # Scores and sums are float32, and the powers half as wide; 128 threads share 64 rows.
        if (3 * columns + 2 * width) // 4 > registers:
            continue
        # With a power of two, a stage's index needs no division.
        depth = stages or (4 if 2 * queries + 8 * columns <= room else 2)
        if (slots := min((room - 2 * depth * columns) // queries, 2)) > 0:
            in_turn = queries > 64 and width <= 128 if turns is None else turns
            return HopperTiles(queries, columns, width, depth, queries // 16, slots, in_turn)
    tile = f"{queries} queries by {columns} keys"
    raise Unsupported(f"{tile} do not fit in the registers or in shared memory")


def _default_queries(problem: Attention, width: int) -> int:
    """The tile that leaves the busiest SM the least work. More warpgroups hide more latency."""

    def estimate(queries: int) -> float:
        tiles = problem.batch * problem.heads * -(-problem.seq_len // queries)
        waves: float = -(-tiles // problem.gpu.sms)
        if problem.causal:
            waves = max(tiles / problem.gpu.sms * min(0.5 + queries / problem.seq_len, 1), 1)
        return waves * (queries + 64)

    return min((128, 64, 192) if width <= 64 else (128, 64), key=estimate)
