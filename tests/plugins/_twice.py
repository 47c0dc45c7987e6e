import torch
import triton
import triton.language as tl


@triton.jit
def _add(x, y, out, n, offset, BLOCK: tl.constexpr):
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(out + offset + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def launch(x, y, block, offset=0):
    out = torch.empty_like(x)
    _add[(1,)](x, y, out, len(x), offset, BLOCK=block)
    return out
