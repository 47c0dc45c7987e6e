"""Liger's softmax, beside the two kernels of examples/liger."""

from collections.abc import Callable

from torch import Tensor

from kernsweep import Kernel, find


@find("softmax").backend("liger", toolchain="triton")
def liger_softmax(problem: Kernel) -> Callable[[Tensor], Tensor]:
    from liger_kernel.ops import LigerSoftmaxFunction  # type: ignore[import-not-found]

    return lambda x: LigerSoftmaxFunction.apply(x)
