"""A sum over k that several blocks share, in TileLang.

Each stores its part in float32, and a second launch adds the parts in a fixed order. So the result
is the same on every run, and no memory needs clearing. With `overlap`, that launch starts while
the first still runs, and waits for it on the GPU. The latency of L2 bounds it.
"""

import tilelang.language as T


@T.macro
def add_splits(parts: T.Tensor, out: T.Tensor, sms: int, overlap: bool) -> None:
    """The second launch, from `parts [splits, m, n]` to `out [m, n]`."""
    splits, size = int(parts.shape[0]), int(out.shape[0]) * int(out.shape[1])
    threads, each = _block(size, sms)
    flat_parts, flat_out = T.reshape(parts, (splits, size)), T.reshape(out, (size,))
    with T.Kernel(-(-size // (threads * each)), threads=threads) as block:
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


def _block(size: int, sms: int) -> tuple[int, int]:
    """The threads of a block, and the sums of each thread.

    Blocks that start early gather on the idle SMs. Few large ones fit on one, so most must spread.
    """
    for each in (4, 2, 1):
        if size % each == 0 and 2 * size >= 1024 * each * sms:
            return 1024, each
    return 512, 1
