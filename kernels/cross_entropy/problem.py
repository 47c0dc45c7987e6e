"""A language model's loss. Each pass reads the logits once, so memory bandwidth bounds it."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kernsweep import Cost, Kernel, Unsupported, claim, dim, kernel

IGNORED = -100
_IGNORED_EVERY = 16
_MEAN = 1  # among the reductions of torch's operators


@kernel(name="cross-entropy", description="The mean loss of logits against labels.", pure=True)
class CrossEntropy(Kernel):
    """Maps `logits [tokens, vocab]` and int64 `labels [tokens]` to one number.

    A token whose label is -100 adds nothing to the loss or to the count, and has no gradient.
    """

    dtypes = (torch.float32, torch.float16, torch.bfloat16)

    tokens: int = dim(256)
    vocab: int = dim(4096)

    def inputs(self) -> tuple[Tensor, Tensor]:
        logits = torch.randn(self.tokens, self.vocab, dtype=self.dtype, device=self.device)
        labels = torch.randint(self.vocab, (self.tokens,), device=self.device)
        # With flat logits the softmax would vanish from the gradient, and with labels that are
        # no likelier than the rest, any others would give the same mean.
        logits.mul_(4).scatter_add_(1, labels[:, None], torch.full_like(logits[:, :1], 8))
        labels[_IGNORED_EVERY - 1 :: _IGNORED_EVERY] = IGNORED
        return logits, labels

    def reference(self, logits: Tensor, labels: Tensor) -> Tensor:
        wide = logits.to(torch.promote_types(logits.dtype, torch.float32))
        return cross_entropy(wide, labels, ignore_index=IGNORED).to(logits.dtype)

    def cost(self) -> Cost:
        # For each logit: a comparison, a difference, an exponential and a sum.
        read = self._logits_that_count()
        return Cost(flops=4 * read, bytes=(read + 1) * self.dtype.itemsize + 8 * self.tokens)

    def backward_cost(self) -> Cost:
        read, written = self._logits_that_count(), self.tokens * self.vocab
        size = (read + written + 1) * self.dtype.itemsize + 8 * self.tokens
        return Cost(flops=3 * read, bytes=size)

    def _logits_that_count(self) -> int:
        return (self.tokens - self.tokens // _IGNORED_EVERY) * self.vocab


# torch runs its cross-entropy as a log-softmax and then this operator, which has the labels.
@claim(CrossEntropy, "aten::nll_loss_forward")
def mean_loss(
    logits: Tensor, labels: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> dict[str, int]:
    if weight is not None or reduction != _MEAN:
        raise Unsupported("it takes the mean, with no weights")
    return {"tokens": labels.numel(), "vocab": logits.shape[-1]}
