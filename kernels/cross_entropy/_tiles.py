"""How cross-entropy shares out the logits."""

from dataclasses import dataclass

from ..softmax._tiles import are_powers_of_two, power_of_two
from .problem import CrossEntropy

SPACE = {
    "threads": [32, 64, 128, 256, 512, 1024],
    "loads": [1, 2, 4, 8],
    "splits": [1, 2, 4, 8, 16, 32, 64],
}


@dataclass(frozen=True)
class Tiles:
    threads: int
    loads: int  # of 16 bytes, that a thread has under way at once
    splits: int  # the programs that share a row in the forward pass


def _vectors(problem: CrossEntropy) -> int:
    return -(-problem.vocab * problem.dtype.itemsize // 16)


def choose_tiles(
    problem: CrossEntropy, threads: int | None, loads: int | None, splits: int | None
) -> Tiles:
    """Blocks are small, so that an SM holds many. Rows are shared until they fill the GPU."""
    vectors = power_of_two(_vectors(problem))
    threads = threads or min(max(vectors // 8, 32), 256)
    loads = loads or min(max(vectors // threads, 1), 4)
    to_fill = power_of_two(-(-8 * problem.gpu.sms // problem.tokens))
    return Tiles(threads, loads, splits or min(to_fill, max(vectors // (threads * loads), 1)))


def fits(problem: CrossEntropy, **options: int | None) -> bool:
    """The tiles of a row's programs are together no wider than they need be."""
    if not are_powers_of_two(options):
        return False
    tiles = choose_tiles(problem, **options)
    is_narrow = tiles.threads * tiles.loads * tiles.splits < 2 * max(_vectors(problem), 32)
    return is_narrow and 32 <= tiles.threads <= 1024 and tiles.loads <= 8
