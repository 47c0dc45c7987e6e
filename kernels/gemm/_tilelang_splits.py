"""A sum over k that several blocks share, in TileLang.

Each stores its part in float32, and a second launch adds the parts in a fixed order. So the result
is the same on every run, and no memory needs clearing. With `overlap`, that launch starts while
the first still runs, and waits for it on the GPU. The latency of L2 bounds it.
"""

import tilelang.language as T

from ._product import adding_block


@T.macro
def add_splits(parts: T.Tensor, out: T.Tensor, sms: int, overlap: bool) -> None:
    """The second launch, from `parts [splits, m, n]` to `out [m, n]`."""
    splits, size = int(parts.shape[0]), int(out.shape[0]) * int(out.shape[1])
    threads, each = adding_block(size, sms)
    flat_parts, flat_out = T.reshape(parts, (splits, size)), T.reshape(out, (size,))
    # TileLang gives every launch of a function the same clusters, so the blocks come in pairs.
    with T.Kernel(2 * -(-size // (2 * threads * each)), threads=threads) as block:
        sums = T.alloc_local((each,), "float32")
        values = T.alloc_local((splits, each), "float32")
        first = (block * threads + T.get_thread_binding()) * each
        if overlap:
            T.pdl_sync()
        if first < size:
            T.clear(sums)
            for split in T.unroll(splits):
                for place in T.vectorized(each):
                    values[split, place] = flat_parts[split, first + place]
                for place in T.unroll(each):
                    sums[place] += values[split, place]
            for place in T.vectorized(each):
                flat_out[first + place] = sums[place]
