"""Cross-entropy in Triton. The forward pass reads the logits once, and keeps a number for a row.

That number is the logarithm of the sum of the row's exponentials. Each thread keeps maxima and sums
of its own, so that nothing waits within a row, and a second launch takes the mean in a fixed order.
The backward pass reads the logits again and writes the gradient over them, so neither pass
allocates anything of their size. Ignored rows are never read. Memory bandwidth bounds both.
"""

from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from ..softmax._tiles import power_of_two
from ._tiles import Tiles
from .problem import IGNORED

_IGNORED = tl.constexpr(IGNORED)
# A finite start keeps a stretch of -inf from giving exp(-inf + inf).
_LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def _exp(x):
    return tl.exp2(x * 1.4426950408889634)  # Unlike tl.exp, it spends nothing on subnormals.


@triton.jit
def _cut(row, VOCAB: tl.constexpr, WIDTH: tl.constexpr):
    """A row's first aligned vector and their count, and the columns before and after those.

    So a vocabulary of 50,257 moves 16 bytes at a time too. Spare columns are VOCAB or more.
    """
    first = (row * VOCAB + WIDTH - 1) // WIDTH
    head = (first * WIDTH - row * VOCAB).to(tl.int32)
    count = tl.maximum(VOCAB - head, 0) // WIDTH
    edges = tl.arange(0, 2 * WIDTH)
    return first, count, tl.where(edges < head, edges, edges + count * WIDTH)


@triton.jit
def _log_sums(
    logits, labels, parts, picked, VOCAB: tl.constexpr, WIDTH: tl.constexpr, VECTORS: tl.constexpr,
    SPLITS: tl.constexpr,
):  # fmt: skip
    row, split = tl.program_id(0).to(tl.int64) // SPLITS, tl.program_id(0) % SPLITS
    label = tl.load(labels + row)
    first, count, edges = _cut(row, VOCAB, WIDTH)
    leads = (split == 0) & (label != _IGNORED)
    is_valid = (label >= 0) & (label < VOCAB)
    own = tl.load(logits + row * VOCAB + label, leads & is_valid, float("nan"))
    if VOCAB % WIDTH:
        rest = tl.load(logits + row * VOCAB + edges, leads & (edges < VOCAB), -float("inf"))

    peaks = tl.full((VECTORS,), _LOWEST, tl.float32)
    totals = tl.zeros((VECTORS,), tl.float32)
    for start in range(0, VOCAB // WIDTH, SPLITS * VECTORS):
        vectors = start + split * VECTORS + tl.arange(0, VECTORS)[:, None]
        at = (first + vectors) * WIDTH + tl.arange(0, WIDTH)
        inside = (vectors < count) & (label != _IGNORED)
        values = tl.load(logits + at, inside, -float("inf")).to(tl.float32)
        higher = tl.maximum(peaks, tl.max(values, 1))
        totals = totals * _exp(peaks - higher) + tl.sum(_exp(values - higher[:, None]), 1)
        peaks = higher

    peak, total = tl.max(peaks), 0.0
    if VOCAB % WIDTH:
        peak = tl.maximum(peak, tl.max(rest.to(tl.float32)))
        total = tl.sum(_exp(rest.to(tl.float32) - peak))
    total += tl.sum(totals * _exp(peaks - peak))
    tl.store(parts + tl.program_id(0), peak + tl.log(total))
    tl.store(picked + row, own, split == 0)


@triton.jit
def _mean_loss(
    labels, parts, picked, log_sums, counted, loss, TOKENS: tl.constexpr, ROWS: tl.constexpr,
    SPLITS: tl.constexpr,
):  # fmt: skip
    losses = tl.zeros((ROWS,), tl.float32)
    counts = tl.zeros((ROWS,), tl.int32)
    for start in range(0, TOKENS, ROWS):
        rows = start + tl.arange(0, ROWS)
        if SPLITS == 1:
            log_sum = tl.load(parts + rows, rows < TOKENS)
        else:
            at = rows[:, None] * SPLITS + tl.arange(0, SPLITS)
            values = tl.load(parts + at, rows[:, None] < TOKENS, 0.0)
            peak = tl.maximum(tl.max(values, 1), _LOWEST)
            log_sum = peak + tl.log(tl.sum(_exp(values - peak[:, None]), 1))
            tl.store(log_sums + rows, log_sum, rows < TOKENS)
        is_counted = tl.load(labels + rows, rows < TOKENS, _IGNORED) != _IGNORED
        losses += tl.where(is_counted, log_sum - tl.load(picked + rows, rows < TOKENS), 0.0)
        counts += is_counted.to(tl.int32)
    count = tl.sum(counts).to(tl.float32)
    tl.store(counted, count)
    tl.store(loss, tl.sum(losses) / count)


@triton.jit
def _overwrite(start, columns, inside, label, log_sum, scale):
    values = tl.load(start + columns, inside & (label != _IGNORED), 0.0).to(tl.float32)
    chances = _exp(values - log_sum)
    gradient = tl.where(columns == label, chances - 1, chances) * scale
    tl.store(start + columns, tl.where(label != _IGNORED, gradient, 0.0), inside)


@triton.jit
def _gradient(
    logits, labels, log_sums, counted, upstream, VOCAB: tl.constexpr, WIDTH: tl.constexpr,
    VECTORS: tl.constexpr, TILES: tl.constexpr,
):  # fmt: skip
    # Backwards, since the forward pass has just left the last rows in L2.
    program = tl.num_programs(0) - 1 - tl.program_id(0)
    row, tile = program.to(tl.int64) // TILES, program % TILES
    label, log_sum = tl.load(labels + row).to(tl.int32), tl.load(log_sums + row)
    scale = tl.load(upstream).to(tl.float32) / tl.load(counted)
    first, count, edges = _cut(row, VOCAB, WIDTH)
    head = (first * WIDTH - row * VOCAB).to(tl.int32)
    vectors = tile * VECTORS + tl.arange(0, VECTORS)[:, None]
    columns = vectors * WIDTH + tl.arange(0, WIDTH)
    shifted = tl.where(label == _IGNORED, label, label - head)
    _overwrite(logits + first * WIDTH, columns, vectors < count, shifted, log_sum, scale)
    if VOCAB % WIDTH:
        inside = (edges < VOCAB) & (tile == 0)
        _overwrite(logits + row * VOCAB, edges, inside, label, log_sum, scale)


def _forward(logits: Tensor, labels: Tensor, tiles: Tiles) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, each row's logarithm of its sum, and the number of rows that count."""
    (tokens, vocab), splits = logits.shape, tiles.splits
    parts = logits.new_empty(tokens * splits, dtype=torch.float32)
    log_sums = parts if splits == 1 else parts.new_empty(tokens)
    picked, counted, loss = logits.new_empty(tokens), parts.new_empty(()), logits.new_empty(())
    _log_sums[(tokens * splits,)](
        logits, labels, parts, picked, vocab, 16 // logits.itemsize, tiles.threads * tiles.loads,
        splits, num_warps=tiles.threads // 32,
    )  # fmt: skip
    rows = min(power_of_two(tokens), max(4096 // splits, 1))
    _mean_loss[(1,)](
        labels, parts, picked, log_sums, counted, loss, tokens, rows, splits, num_warps=16
    )
    return loss, log_sums, counted


def build(tiles: Tiles, needs_gradients: bool) -> Callable[[Tensor, Tensor], Tensor]:
    class CrossEntropy(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, logits: Tensor, labels: Tensor) -> Tensor:
            loss, log_sums, counted = _forward(logits, labels, tiles)
            context.save_for_backward(logits, labels, log_sums, counted)
            return loss

        @staticmethod
        @once_differentiable
        def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
            logits, labels, log_sums, counted = context.saved_tensors
            tokens, vocab = logits.shape
            width, vectors = 16 // logits.itemsize, tiles.threads * tiles.loads
            each = triton.cdiv(vocab, width * vectors)
            _gradient[(tokens * each,)](
                logits, labels, log_sums, counted, upstream, vocab, width, vectors, each,
                num_warps=tiles.threads // 32,
            )  # fmt: skip
            # Whatever else saved the logits must now raise, and not compute with the gradient.
            torch.autograd.graph.increment_version(logits)
            return logits.detach(), None

    def call(logits: Tensor, labels: Tensor) -> Tensor:
        if needs_gradients:
            return CrossEntropy.apply(logits.contiguous(), labels.contiguous())
        return _forward(logits.contiguous(), labels.contiguous(), tiles)[0]

    return call
