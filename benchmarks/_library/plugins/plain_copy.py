"""A copy of a matrix: the least that a kernel does which reads and writes each element."""

import torch
from torch import Tensor

from kernsweep import Kernel, dim, kernel


@kernel(name="copy", pure=True)
class Copy(Kernel):
    m: int = dim(256)
    n: int = dim(1024)

    def inputs(self) -> tuple[Tensor]:
        return (torch.randn(self.m, self.n, dtype=self.dtype, device=self.device),)

    def reference(self, x: Tensor) -> Tensor:
        return x.clone()
