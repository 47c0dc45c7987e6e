"""Fused attention in Triton. A program takes a tile of queries past the keys, a tile at a time.

For each query it keeps the largest score, the sum of the exponentials and the weighted sum of the
values, and rescales both sums when the largest grows. The matrix units bound it, less the time
that they wait for the exponentials.
"""

import math
from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor

from ._tiles import Tiles

# Float32 operands take three tf32 products: the exponential would magnify the error of one.
_PRECISION = tl.constexpr("tf32x3")


@triton.jit
def _tile(head, start, seq_len, HEAD_DIM: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    """The addresses of some rows of a head, and which of them exist."""
    rows, columns = tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    at = head + tl.cast(start, tl.int64) * HEAD_DIM + (rows * HEAD_DIM + columns)
    return at, (rows < seq_len - start) & (columns < HEAD_DIM)


@triton.jit
def _attend(
    sums, total, peak, queries, k, v, begin, end, last_visible, seq_len, scale,
    MASKED: tl.constexpr, HEAD_DIM: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    for start in range(begin, end, KEYS):
        keys_at, inside = _tile(k, start, seq_len, HEAD_DIM, KEYS, WIDTH)
        values_at, _ = _tile(v, start, seq_len, HEAD_DIM, KEYS, WIDTH)
        if not MASKED:
            inside = tl.arange(0, WIDTH)[None, :] < HEAD_DIM
        scores = tl.dot(queries, tl.load(keys_at, inside, 0.0).T, input_precision=_PRECISION)
        if MASKED:
            visible = (start + tl.arange(0, KEYS))[None, :] <= last_visible[:, None]
            scores = tl.where(visible, scores, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores, 1) * scale)
        powers = tl.exp2(scores * scale - higher[:, None])
        decay = tl.exp2(peak - higher)
        total = total * decay + tl.sum(powers, 1)
        values = tl.load(values_at, inside, 0.0)
        sums = tl.dot(powers.to(values.dtype), values, sums * decay[:, None], _PRECISION)
        peak = higher
    return sums, total, peak


@triton.jit
def _attention(
    q, k, v, out, seq_len, scale, GROUP: tl.constexpr, CAUSAL: tl.constexpr,
    HEAD_DIM: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    tiles = tl.cdiv(seq_len, QUERIES)
    head = (tl.program_id(0) // tiles).to(tl.int64)  # counted through the whole batch
    # Late queries go first: under a causal mask they have the most keys.
    first = (tiles - 1 - tl.program_id(0) % tiles) * QUERIES
    own, shared = head * seq_len * HEAD_DIM, head // GROUP * seq_len * HEAD_DIM
    queries_at, inside = _tile(q + own, first, seq_len, HEAD_DIM, QUERIES, WIDTH)
    queries = tl.load(queries_at, inside, 0.0)

    if CAUSAL:
        last_visible = first + tl.arange(0, QUERIES)
        edge, end = first // KEYS * KEYS, tl.minimum(first + QUERIES, seq_len)
    else:
        last_visible = tl.zeros((QUERIES,), tl.int32) + seq_len - 1
        edge, end = seq_len // KEYS * KEYS, seq_len

    sums = tl.zeros((QUERIES, WIDTH), tl.float32)
    total = tl.zeros((QUERIES,), tl.float32)
    peak = tl.full((QUERIES,), -float("inf"), tl.float32)
    # Every query sees all the keys before the edge, so those need no mask.
    sums, total, peak = _attend(
        sums, total, peak, queries, k + shared, v + shared, 0, edge, last_visible, seq_len, scale,
        False, HEAD_DIM, KEYS, WIDTH,
    )  # fmt: skip
    sums, total, peak = _attend(
        sums, total, peak, queries, k + shared, v + shared, edge, end, last_visible, seq_len, scale,
        True, HEAD_DIM, KEYS, WIDTH,
    )  # fmt: skip
    out_at, _ = _tile(out + own, first, seq_len, HEAD_DIM, QUERIES, WIDTH)
    tl.store(out_at, sums * (1 / total)[:, None], inside)


def build(causal: bool, tiles: Tiles) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        batch, heads, seq_len, head_dim = q.shape
        out = q.new_empty(q.shape)
        # The hardware's exponential has base 2.
        scale = math.log2(math.e) / math.sqrt(head_dim)
        _attention[(batch * heads * triton.cdiv(seq_len, tiles.queries),)](
            q.contiguous(), k.contiguous(), v.contiguous(), out, seq_len, scale,
            heads // k.shape[1], causal, head_dim, tiles.queries, tiles.keys, tiles.width,
            num_stages=tiles.stages, num_warps=tiles.warps,
        )  # fmt: skip
        return out

    return call
