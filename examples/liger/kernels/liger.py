"""Liger's RMSNorm and cross-entropy. They need `pip install liger-kernel`."""

from kernsweep import find


@find("rmsnorm").backend("liger", toolchain="triton")
def liger_rmsnorm(problem):
    from liger_kernel.ops import LigerRMSNormFunction

    return lambda x, weight: LigerRMSNormFunction.apply(x, weight, problem.eps, 0.0, "gemma")


# Its forward pass already writes the gradient, over the logits.
@find("cross-entropy").backend("liger", toolchain="triton", mutates=(0,))
def liger_cross_entropy(problem):
    from liger_kernel.ops import LigerCrossEntropyFunction

    return lambda logits, labels: LigerCrossEntropyFunction.apply(logits, labels, None)[0]
