"""How RMSNorm's backward pass shares out the rows and columns."""

from dataclasses import dataclass

from kernsweep import Unsupported

from ..softmax._tiles import power_of_two
from .problem import RmsNorm

# A column takes three registers, so this is three quarters of an SM's.
_MAX_COLUMNS = 16384
_TILE = 4096
_MAX_PROGRAMS = 4096  # One tile adds up their parts.
# What an SM should have on its way from memory, to cover the latency.
_BYTES_IN_FLIGHT = 64 << 10
_SPARE_BYTES = 4 << 10


@dataclass(frozen=True)
class BackwardTiles:
    rows: int
    columns: int
    threads: int
    stages: int
    programs: int  # for each stretch of columns
    steps: int  # the tiles of one program
    holds_weight: bool  # in registers. The widest tiles would spill, and load it for each row.


def choose_backward_tiles(
    problem: RmsNorm, programs: int | None, stages: int | None
) -> BackwardTiles:
    """Programs are few, since each leaves a row of partial sums, and so each loads far ahead."""
    for name, value in {"programs": programs, "stages": stages}.items():
        if value is not None and value < 1:
            raise Unsupported(f"{name}={value} is less than 1")
    if programs and programs > _MAX_PROGRAMS:
        raise Unsupported(f"programs={programs} is more than {_MAX_PROGRAMS}")
    m, n, gpu = problem.m, problem.n, problem.gpu
    columns = power_of_two(n) if n <= _MAX_COLUMNS else _TILE
    rows = min(max(_TILE // columns, 1), power_of_two(m))
    threads = min(max(rows * columns // 16, 32), 512)
    per_sm = 512 // max(threads, 256)

    tiles, stretches = -(-m // rows), -(-n // columns)
    steps = -(-tiles // (programs or max(per_sm * gpu.sms // stretches, 1)))
    holds_weight = columns < _MAX_COLUMNS
    if not stages:
        matrix_bytes = problem.dtype.itemsize * rows  # of one column
        wanted = -(-_BYTES_IN_FLIGHT // (per_sm * 2 * matrix_bytes * min(n, columns)))
        stage_bytes = (2 if holds_weight else 3) * matrix_bytes * columns
        room = (gpu.shared_bytes // per_sm - _SPARE_BYTES) // stage_bytes
        # Triton keeps a buffer less than there are stages, and one of those is being used.
        stages = 1 + min(wanted + 1, room, steps - 1, 4)
    return BackwardTiles(rows, columns, threads, stages, -(-tiles // steps), steps, holds_weight)
