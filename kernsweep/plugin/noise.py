"""How much rounding moves an output, from two runs of a reference that rounded differently."""

from dataclasses import dataclass

import torch

_SAMPLE = 16384
# Two runs whose typical element differs by this share differ by more than their rounding.
_UNRELATED = 1 / 8
# An error over this share of the larger values is a jump of the function, such as a comparison
# that fell the other way. A few of those must not excuse errors everywhere.
_JUMP = 1 / 20
# However ill-conditioned the problem, zeros must not pass for its larger values.
_MAX_NOISE = 1 / 2


@dataclass(frozen=True)
class Noise:
    absolute: float = 0.0
    relative: float = 0.0

    def __or__(self, other: "Noise") -> "Noise":
        return Noise(max(self.absolute, other.absolute), max(self.relative, other.relative))


def noise_between(output: torch.Tensor, other: torch.Tensor, *, jittered: bool) -> Noise:
    """What to allow another implementation. Jitter is already over twice a real one's rounding."""
    if not output.is_floating_point() or output.shape != other.shape:
        return Noise()
    ours, theirs, info = sample_of(output), sample_of(other), torch.finfo(output.dtype)
    usable = ours.isfinite() & theirs.isfinite() & (theirs.abs() >= info.tiny)
    if not usable.any():
        return Noise()
    size = theirs[usable].abs()
    # Storing the result rounds it too. That is allowed for elsewhere, and is no noise.
    excess = ((ours - theirs)[usable].abs() - info.eps * size).clamp(min=0)
    typical_share, large = (excess / size).median().item(), size.quantile(0.9).item()
    if typical_share > _UNRELATED:
        return Noise()
    worst = excess.masked_fill(excess > _JUMP * large, 0).max().item()
    if jittered:
        absolute = max(worst, 1.5 * excess.quantile(0.998).item())
    else:
        # The whole output's worst exceeds a sample's. Wide types have room for a generous margin.
        absolute = worst * (8 if output.itemsize >= 4 else 1.5)
    # Three medians of a normal error's size are two standard deviations.
    return Noise(min(absolute, _MAX_NOISE * large), 3 * typical_share)


def odd_step(length: int, count: int) -> int:
    """An even step would meet only some columns of a tensor whose rows are a power of two long."""
    return length // count | 1


def sample_of(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.reshape(-1)
    return flat[:: odd_step(len(flat), _SAMPLE)].to("cpu").double()


def underflow(dtype: torch.dtype) -> float:
    """One subnormal step; or all subnormals, for the wide types that GPUs may flush to zero."""
    info = torch.finfo(dtype)
    return info.tiny if info.tiny < 1e-30 else info.tiny * info.eps
