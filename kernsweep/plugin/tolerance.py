"""How far an output may lie from the truth, when nobody has said."""

import math
from dataclasses import dataclass

import torch

_RTOL = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 2e-2}
# tf32 keeps ten bits of each operand. The worst of a million sums is then off by about 2e-3 of
# the typical sum.
_TF32_RTOL = 5e-3
# Twelve medians of a normal error's size are eight standard deviations.
_MEDIANS = 12
_SAMPLE = 4096
_ROW_SAMPLE = 64


@dataclass(frozen=True)
class Conditions:
    """What is known of the computation."""

    rtol: float | None
    atol: float | None
    has_matrix_product: bool
    input_elements: int


@dataclass(frozen=True)
class Tolerance:
    """An element passes within `atol + rtol * |truth|`."""

    rtol: float
    atol: float
    scale: float | None = None  # the typical |truth|, if atol was derived from it

    def allowance(self, truth: torch.Tensor) -> torch.Tensor:
        """The error allowed at each element of a block of rows."""
        size = truth.abs()
        allowed = self.atol + self.rtol * size
        if self.scale is not None and size.shape[-1] >= 16:
            # Where terms cancel, the error follows the row's scale and not the element's. The
            # first rows of causal attention are far larger than the rest.
            sample = size[:, :: _odd_step(size.shape[-1], _ROW_SAMPLE)]
            row_scale = sample.nan_to_num(0.0, 0.0).median(dim=-1, keepdim=True).values
            allowed += self.rtol * (row_scale - self.scale).clamp(min=0)
        return allowed


def derive(
    dtype: torch.dtype, truth: torch.Tensor, native: torch.Tensor | None, conditions: Conditions
) -> Tolerance:
    """The tolerance for an output of a floating `dtype`; `native` is the reference's own output."""
    rtol = conditions.rtol
    if rtol is None:
        rtol = _RTOL.get(dtype) or torch.finfo(dtype).eps
        if dtype is torch.float32 and conditions.has_matrix_product:
            rtol = _TF32_RTOL
        # A sum of n terms in another order drifts by about sqrt(n) roundings.
        terms = conditions.input_elements / max(truth.numel(), 1)
        accumulator = torch.float64 if dtype is torch.float64 else torch.float32
        rtol = max(rtol, 2 * torch.finfo(accumulator).eps * math.sqrt(terms))
    if conditions.atol is not None:
        return Tolerance(rtol, conditions.atol)

    sample = _sample(truth)
    scale = _typical(sample[sample != 0])
    atol = rtol * scale + _underflow(dtype)
    if native is not None and conditions.rtol is None:
        # An ill-conditioned problem shows in the reference's own error. One as large as the values
        # means that the two runs differ by more than precision, say in their random numbers.
        own_error = _typical(_sample(native) - sample)
        atol += min(_MEDIANS * own_error, scale / 8) if own_error < scale / 8 else 0
    return Tolerance(rtol, atol, scale)


def _odd_step(length: int, count: int) -> int:
    """An even step would meet only some columns of a tensor whose rows are a power of two long."""
    return length // count | 1


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    return flat[:: _odd_step(len(flat), _SAMPLE)].to("cpu").double()


def _typical(sample: torch.Tensor) -> float:
    """The median size. A mean would let one huge element excuse errors in all the others."""
    finite = sample[sample.isfinite()].abs()
    return finite.median().item() if len(finite) else 0.0


def _underflow(dtype: torch.dtype) -> float:
    """One subnormal step; or all subnormals, for the wide types that GPUs may flush to zero."""
    info = torch.finfo(dtype)
    return info.tiny if info.tiny < 1e-30 else info.tiny * info.eps
