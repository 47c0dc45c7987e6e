"""Cross-entropy's backend. Triton is imported only when it is built."""

from collections.abc import Callable

from torch import Tensor

from kernsweep import added

from ._tiles import SPACE, choose_tiles, fits
from .problem import CrossEntropy


# Its backward pass writes the gradient over the logits.
@CrossEntropy.backend("triton", space=SPACE, where=fits, mutates=(0,))
def build_triton(
    problem: CrossEntropy,
    threads: int | None = added(None),
    loads: int | None = added(None),
    splits: int | None = added(None),
) -> Callable[[Tensor, Tensor], Tensor]:
    from ._triton import build

    return build(choose_tiles(problem, threads, loads, splits), problem.needs_gradients)
