"""Tells the kinds of failure apart."""

import re

import torch

from kernsweep.records import Status

_OUT_OF_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|can't allocate memory|not enough memory|std::bad_alloc"
    r"|_STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY|\[CUDA\]: out of memory"
)
# How Triton, TileLang and the driver say that a kernel's tiles are too large for the device.
_DOES_NOT_FIT = re.compile(
    r"out of resource: .*Hardware limit|Failed to set the allowed dynamic shared memory size"
    r"|too many resources requested for launch"
)


def is_out_of_memory(error: BaseException) -> bool:
    known = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return known or (isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error))))


def broken_context(device: torch.device) -> BaseException | None:
    """The error, such as an illegal access, after which every CUDA call in this process fails."""
    if device.type == "cuda" and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError as error:
            return error
    return None


def status_of(error: BaseException) -> Status:
    if _DOES_NOT_FIT.search(str(error)):
        return Status.SKIPPED
    return Status.OOM if is_out_of_memory(error) else Status.ERROR
