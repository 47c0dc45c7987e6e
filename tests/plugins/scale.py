"""Well-behaved kernels with every kind of field."""

import enum
from typing import Literal

import torch

from kernsweep import Cost, Kernel, Unsupported, dim, kernel


@kernel(name="scale", description="Multiply a vector by a constant.")
class Scale(Kernel):
    n: int = dim(1024)
    factor: float = 2.0
    note: str = "plain"

    def inputs(self):
        return (torch.randn(self.n, dtype=self.dtype, device=self.device),)

    def reference(self, x):
        return x * self.factor

    def cost(self):
        return Cost(flops=self.n, bytes=2 * self.n * self.dtype.itemsize)


@Scale.backend("chunked")
def chunked(problem: Scale, chunks: int = 4):
    if chunks > problem.n:
        raise Unsupported("more chunks than elements")
    return lambda x: torch.cat([part * problem.factor for part in x.chunk(chunks)])


class Layout(enum.Enum):
    ROWS = "rows"
    COLUMNS = "columns"


@kernel(name="mat-vec")
class MatVec(Kernel):
    """A matrix times a vector."""

    dtypes = (torch.bfloat16, torch.float32)

    m: int = dim(8)
    width: int = dim(lambda p: 4 * p.m)
    seed: int = dim(0, min=0)
    layout: Layout = Layout.ROWS
    act: Literal["relu", "none"] = "none"
    bias: bool = False
    tiles: tuple[int, ...] = (1, 2)

    def validate(self):
        if self.m == 13:
            raise Unsupported("13 rows are unlucky")

    def inputs(self):
        matrix = torch.randn(self.m, self.width, dtype=self.dtype, device=self.device)
        return matrix, matrix[0].clone()

    def reference(self, matrix, vector):
        assert isinstance(self.layout, Layout)
        assert isinstance(self.tiles, tuple)
        return matrix @ vector
