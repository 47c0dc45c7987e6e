"""The order in which blocks that stay on their SMs take the tiles of queries.

Under a causal mask, a tile's work grows with its place in the sequence. So the tiles are sorted by
their work, and dealt to the blocks in waves, forwards and backwards in turn. Only a section of the
heads is sorted at a time, so that its keys and values stay in L2. Sections rise and fall in turn,
which leaves no jump to upset the deal, and the last ends on its shortest tiles.
"""

from dataclasses import dataclass

from ..problem import Attention

# A section of fewer waves is dealt out unevenly.
_SECTION_WAVES = 3


@dataclass(frozen=True)
class Order:
    """Its methods are plain arithmetic, so they also take a kernel's variables."""

    blocks: int
    heads: int  # counted through the whole batch
    row_tiles: int  # of one head
    section: int  # heads

    def waves(self, block: int) -> int:
        """The number of tiles that a block takes."""
        tiles = self.heads * self.row_tiles
        last_place = _mirror(block, self.blocks, tiles // self.blocks)
        return (tiles + self.blocks - 1 - last_place) // self.blocks

    def tile(self, block: int, wave: int) -> tuple[int, int]:
        """A tile's head, and its place among the tiles of that head."""
        index = wave * self.blocks + _mirror(block, self.blocks, wave)
        section = index // (self.section * self.row_tiles)
        rank = index // self.section % self.row_tiles
        row_tile = _mirror(rank, self.row_tiles, self.heads // self.section + section)
        return section * self.section + index % self.section, row_tile


def choose_order(problem: Attention, queries: int) -> Order:
    heads, row_tiles = problem.batch * problem.heads, -(-problem.seq_len // queries)
    blocks = min(problem.gpu.sms, heads * row_tiles)
    least = -(-_SECTION_WAVES * blocks // row_tiles) if problem.causal else 1
    section = next((size for size in range(least, heads) if heads % size == 0), heads)
    return Order(blocks, heads, row_tiles, section)


def _mirror(place: int, size: int, times: int) -> int:
    return place + times % 2 * (size - 1 - 2 * place)
