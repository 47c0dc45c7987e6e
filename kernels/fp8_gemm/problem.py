"""The product of two float8 matrices, with a scale for each row of one and column of the other.

The matrix units bound it once m, n and k are all large, at twice their rate for 16-bit operands.
"""

from typing import Any, Literal

import torch
from torch import Tensor

from kernsweep import Cost, Kernel, dim, kernel


@kernel(name="fp8-gemm", description="Multiply two scaled float8 matrices.", pure=True)
class Fp8Gemm(Kernel):
    """Maps e4m3 `a [m, k]` and `b [k, n]`, and float32 scales `[m, 1]` and `[1, n]`, to `[m, n]`.

    `dtype` is the output's. `b` is the view `.T` of a contiguous matrix, as a linear layer's weight
    is, since the matrix units read float8 only along k.

    Those units keep fewer bits of a float8 sum than float32 has. `promoted` accumulation takes it
    from them every 128 terms at most, and adds those parts in float32. `fast` never does.
    """

    dtypes = (torch.bfloat16, torch.float16)

    m: int = dim(256)
    n: int = dim(256)
    k: int = dim(256)
    accumulation: Literal["promoted", "fast"] = "promoted"

    def __init__(self, **given: Any) -> None:
        super().__init__(**given)
        if self.accumulation == "fast":
            # What the units cut off grows with k, and the reference cannot show it. The formula
            # bounds a model of Hopper's, which keep 14 bits of the largest term or sum.
            cut_off = 0.03 * (self.k / 4096) ** (2 / 3)
            self.rtol = min(2 * torch.finfo(self.dtype).eps + cut_off, 0.5)

    def inputs(self) -> tuple[Tensor, ...]:
        a, b = (
            torch.randn(rows, self.k, device=self.device).to(torch.float8_e4m3fn)
            for rows in (self.m, self.n)
        )
        # The scales differ enough for a wrong one to show, and no column is too small to check.
        scale_a, scale_b = (
            0.5 + torch.rand(shape, device=self.device) for shape in ((self.m, 1), (1, self.n))
        )
        return a, b.T, scale_a, scale_b

    def reference(self, a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
        return (a.float() @ b.float() * scale_a * scale_b).to(self.dtype)

    def cost(self) -> Cost:
        m, n, k = self.m, self.n, self.k
        return Cost(flops=2 * m * n * k, bytes=(m + n) * (k + 4) + m * n * self.dtype.itemsize)
