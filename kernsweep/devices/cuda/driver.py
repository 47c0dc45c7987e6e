"""The CUDA driver, through NVIDIA's bindings. Describing a GPU creates no context on it."""

import uuid
from dataclasses import dataclass
from functools import cache
from typing import Any

from kernsweep.devices.cuda.context_calls import ContextCalls
from kernsweep.devices.cuda.occupancy import SmLimits
from kernsweep.errors import UsageError


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str  # as NVML writes it
    architecture: str  # its compile-only target, such as sm90
    sm: SmLimits
    sms: int


@cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:  # in an environment that `python` names
        return ContextCalls()
    return driver


def call(function: str, *arguments: Any) -> Any:
    """The result of one of the driver's functions, if it has one."""
    error, *results = getattr(bindings(), function)(*arguments)
    if error:
        raise UsageError(f"the CUDA driver refused {function}: {error.name}")
    return results[0] if results else None


@cache
def gpu_at(index: int) -> Gpu:
    handle = _handle_at(index)

    def attribute(name: str) -> int:
        member = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", member, handle))

    major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    limits = ("THREADS", "BLOCKS", "REGISTERS", "SHARED_MEMORY")
    per_sm = (attribute(f"MAX_{limit}_PER_MULTIPROCESSOR") for limit in limits)
    name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode()
    return Gpu(
        name=name,
        uuid=f"{'MIG' if ' MIG ' in name else 'GPU'}-{_uuid_of(handle)}",
        architecture=f"sm{major}{minor}",
        sm=SmLimits.of(10 * major + minor, *per_sm),
        sms=attribute("MULTIPROCESSOR_COUNT"),
    )


def clock_khz(index: int) -> int:
    """The rated clock of the SMs, which torch 2.8 does not tell."""
    member = bindings().CUdevice_attribute.CU_DEVICE_ATTRIBUTE_CLOCK_RATE
    return int(call("cuDeviceGetAttribute", member, _handle_at(index)))


def _handle_at(index: int) -> Any:
    call("cuInit", 0)
    return call("cuDeviceGet", index)


def _uuid_of(handle: Any) -> uuid.UUID:
    # Before CUDA 13, only the second version of the call tells a MIG slice from its card.
    version = "_v2" if hasattr(bindings(), "cuDeviceGetUuid_v2") else ""
    return uuid.UUID(bytes=bytes(call(f"cuDeviceGetUuid{version}", handle).bytes))
