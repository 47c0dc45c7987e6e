"""Names the device and the software around it, without creating a CUDA context."""

import platform
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import torch

import kernsweep
from kernsweep.devices import rocm
from kernsweep.devices.cuda import allocator, driver, nvml
from kernsweep.errors import UsageError
from kernsweep.records import PACKAGE, Machine, Placement, Point
from kernsweep.system.python_env import PythonEnv, answer

_LIBRARIES = ("triton", "tilelang")
_WORKER = "kernsweep.execute.process.worker"


class _Survey(NamedTuple):
    """What a process in another environment has found there."""

    versions: dict[str, str | None]
    gpu_count: int


def describe_machine(placement: Placement, python: PythonEnv | None = None) -> Machine:
    env = {**(_survey(python).versions if python else _versions()), "host": platform.node()}
    if placement.on_gpu:
        gpu = gpu_at(placement.index)
        name, env["gpu_uuid"], env["driver"] = gpu.name, gpu.uuid, nvml.driver_version()
        env["allocator"] = allocator.setting()
    else:
        name = f"{placement.target} (compiled, not run)" if placement.target else _processor()
    return Machine(name, {key: value for key, value in env.items() if value})


def machines_of(points: Iterable[Point]) -> dict[str, Machine]:
    """The devices that these points ask for, by place. Raises UsageError if one is not here."""
    places = dict.fromkeys((p.device, p.device_index, PythonEnv.of(p)) for p in points)
    _survey.cache_clear()  # A notebook outlives a `pip install`.
    with ThreadPoolExecutor() as pool:  # Each imports torch.
        list(pool.map(_survey, dict.fromkeys(python for *_, python in places if python)))
    machines = {}
    for device, index, python in places:
        placement, place = Placement.named(device, index), f"{device}:{index}"
        if python and placement.on_gpu and index >= (found := _survey(python)).gpu_count:
            raise python.error(
                f"its torch {found.versions['torch']} sees no CUDA device {index}, which "
                "device=cuda needs. It may be built for the CPU, for ROCm or for a newer driver."
            )
        name = f"{place} python={python.name}" if python else place
        machines[name] = describe_machine(placement, python)
    return machines


@cache
def _versions() -> dict[str, str | None]:
    return {
        "kernsweep": kernsweep.__version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        **{name: _version(name) for name in _LIBRARIES},
    }


@cache
def _survey(python: PythonEnv) -> _Survey:
    python.require_fit()
    return _Survey(*python.ask_with_torch(f"{__name__}:_answer_survey"))


def _answer_survey() -> None:
    """Runs in the other environment, and fails if a worker would."""
    import_module(_WORKER)
    packages: dict[str, str] = {}
    for found in metadata.distributions():
        if name := re.sub(r"[-_.]+", "-", found.name or "").lower():
            packages.setdefault(name, found.version)  # The first on the path is the one imported.
    packages["numpy"] = import_module("numpy").__version__  # It may be lent.
    others = {PACKAGE + n: packages[n] for n in sorted(packages.keys() - _versions().keys())}
    answer(_Survey(_versions() | others, gpu_count()))


def gpu_count() -> int:
    """The NVIDIA GPUs that this process can use."""
    if rocm.is_the_build() or not torch.cuda.is_available():
        return 0
    # device_count() asks NVML, which counts cards. Under MIG the driver offers slices, and fewer.
    bindings: Any = torch._C  # Only CUDA builds declare it.
    return int(bindings._cuda_getDeviceCount())


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def require_gpu(index: int, key: str = "device.index") -> None:
    if rocm.is_the_build():
        raise UsageError(f"device=cuda, but {rocm.REFUSAL} Use device=cpu.")
    count = gpu_count()
    if count == 0:
        raise UsageError(
            "device=cuda, but torch sees no CUDA device. "
            "Without a GPU, use device=cpu, device=interpret or device=sm90."
        )
    if index >= count:
        raise UsageError(f"{key}={index}, but the CUDA devices are 0 to {count - 1}")


@cache
def gpu_at(index: int) -> driver.Gpu:
    require_gpu(index)
    return driver.gpu_at(index)


@cache
def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    for line in listing.read_text().splitlines() if listing.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return f"{platform.machine()} CPU"
