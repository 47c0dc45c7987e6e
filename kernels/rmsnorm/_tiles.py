"""How RMSNorm's backward pass shares out the rows and columns."""

from dataclasses import dataclass

from kernsweep import Unsupported

from ..softmax._tiles import power_of_two
from .problem import RmsNorm

# A column takes three registers, so this is three quarters of an SM's.
_MAX_COLUMNS = 16384
_TILE = 4096
# What an SM should have on its way from memory, to cover the latency.
_BYTES_IN_FLIGHT = 64 << 10
# The rest of an SM's memory is L1, in which the widest tiles keep their weights.
_MAX_SHARED_BYTES = 160 << 10
_SPARE_BYTES = 8 << 10


@dataclass(frozen=True)
class BackwardTiles:
    rows: int
    columns: int
    threads: int
    stages: int
    programs: int  # for each stretch of columns
    steps: int  # the tiles of one program


def choose_backward_tiles(
    problem: RmsNorm, programs: int | None, stages: int | None
) -> BackwardTiles:
    """Programs are few, since each leaves a row of partial sums, and so each loads far ahead."""
    for name, value in {"programs": programs, "stages": stages}.items():
        if value is not None and value < 1:
            raise Unsupported(f"{name}={value} is less than 1")
    m, n, gpu = problem.m, problem.n, problem.gpu
    columns = power_of_two(n) if n <= _MAX_COLUMNS else _TILE
    rows = min(max(_TILE // columns, 1), power_of_two(m))
    threads = min(max(rows * columns // 16, 32), 512)
    per_sm = 512 // max(threads, 256)

    tiles, stretches = -(-m // rows), -(-n // columns)
    steps = -(-tiles // (programs or max(per_sm * gpu.sms // stretches, 1)))
    if not stages:
        pair = 2 * problem.dtype.itemsize * rows  # a column of the input and of the upstream
        wanted = -(-_BYTES_IN_FLIGHT // (per_sm * pair * min(n, columns)))
        room = (min(gpu.shared_bytes, _MAX_SHARED_BYTES) // per_sm - _SPARE_BYTES) // (
            pair * columns
        )
        # Triton keeps a buffer less than there are stages, and one of those is being used.
        stages = 1 + min(wanted + 1, room, steps - 1, 4)
    return BackwardTiles(rows, columns, threads, stages, -(-tiles // steps), steps)
