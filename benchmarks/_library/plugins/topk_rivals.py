"""FlashInfer's and CUB's top-k, as backends that compile the headers of `flashinfer-python`.

Each gets the scratch memory and the launch that FlashInfer's Python functions would give it.
They select from whole rows, so they ignore `starts` and `ends`.
"""

from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kernsweep import Unsupported, find, load_cuda

Select = Callable[[Tensor, Tensor, Tensor], Tensor]

TopK = find("topk")

# Builds are cached by path, so this is the file's own folder, and not that of a link to it.
_SOURCES = Path(__file__).resolve().parent
_INCLUDES = ("include", "cccl/cub", "cccl/libcudacxx/include", "cccl/thrust")
_FLAGS = ("--use_fast_math", "--expt-relaxed-constexpr", "-DNDEBUG")  # as FlashInfer builds them
_ROW_STATES_BYTES = 1 << 20
_CUB_LONGEST_ROW = 1 << 21


@TopK.backend("flashinfer", toolchain="cuda")
def build_flashinfer(problem: Any) -> Select:
    _require_whole_rows(problem)
    module = load_cuda(_SOURCES / "_flashinfer.cu", flags=_flags())
    # The kernel needs zeros here, and leaves zeros behind, so FlashInfer too clears it only once.
    row_states = torch.zeros(_ROW_STATES_BYTES, dtype=torch.uint8, device=problem.device)

    def select(scores: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        indices, values = _output(problem, torch.int32), _output(problem, scores.dtype)
        module.top_k(scores, indices, values, row_states, *scores.shape, problem.k)
        return indices

    return select


@TopK.backend("flashinfer-clusters", toolchain="cuda")
def build_flashinfer_clusters(problem: Any) -> Select:
    _require_whole_rows(problem)
    _require_clusters(problem)
    blocks, cached = _blocks_for_a_row(problem), _cached_candidates(problem)
    tvm_ffi = _installed("apache-tvm-ffi", "tvm_ffi/include")  # The header includes its errors.
    module = load_cuda(_SOURCES / "_flashinfer_clusters.cu", flags=[*_flags(), f"-I{tvm_ffi}"])
    # Two buffers of a key and an index for each score. The kernel reads only what it has written.
    shape = (problem.batch, problem.seq_len, 4)
    overflow = torch.empty(shape, dtype=torch.int32, device=problem.device)

    def select(scores: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        indices = _output(problem, torch.int32)
        module.top_k(scores, indices, overflow, *scores.shape, problem.k, blocks, cached)
        return indices

    return select


@TopK.backend("cub", toolchain="cuda")
def build_cub(problem: Any) -> Select:
    _require_whole_rows(problem)
    _require_clusters(problem)
    if problem.seq_len > _CUB_LONGEST_ROW:
        raise Unsupported(f"CUB takes rows of up to {_CUB_LONGEST_ROW:,} scores")
    sizes = {"ROW_LENGTH": problem.seq_len, "CHOSEN": problem.k}
    module = load_cuda(_SOURCES / "_cub.cu", defines=sizes, flags=_flags())
    size = max(module.workspace_bytes(problem.batch), 1)  # With a null one, CUB launches nothing.
    workspace = torch.empty(size, dtype=torch.uint8, device=problem.device)

    def select(scores: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        indices, values = _output(problem, torch.int32), _output(problem, scores.dtype)
        module.top_k(workspace, size, scores, indices, values, problem.batch)
        return indices

    return select


def _blocks_for_a_row(problem: Any) -> int:
    if problem.seq_len < 8192 or problem.batch >= 256:
        return 1
    if problem.batch >= 128:
        return 2
    return 4 if problem.batch > 32 else 8


def _cached_candidates(problem: Any) -> int:
    """How many fit in shared memory beside k indices, with two blocks on an SM."""
    counters = 3 * 256 + 13
    spare_bytes = problem.gpu.shared_bytes // 2 - 4 * (problem.k + counters) - 1024
    if (cached := spare_bytes // 16) < 1:
        raise Unsupported(f"{problem.k:,} indices do not fit in its share of shared memory")
    return cached


def _output(problem: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty(problem.batch, problem.k, dtype=dtype, device=problem.device)


def _require_whole_rows(problem: Any) -> None:
    if problem.dtype is not torch.float32 or problem.ranges != "full":
        raise Unsupported("its wrapper takes whole rows of float32 only")
    if problem.k > problem.seq_len:
        raise Unsupported("it does not pad a row that has fewer than k scores")


def _require_clusters(problem: Any) -> None:
    if problem.gpu.capability < 90:
        raise Unsupported(f"{problem.gpu.architecture} has no clusters: they take sm90")


def _flags() -> list[str]:
    data = _installed("flashinfer-python", "flashinfer/data")
    return [*_FLAGS, *(f"-I{data / folder}" for folder in _INCLUDES)]


def _installed(package: str, folder: str) -> Path:
    """A folder of an installed package, which is not imported."""
    try:
        return Path(str(distribution(package).locate_file(folder)))
    except PackageNotFoundError:
        raise FileNotFoundError(f"it needs headers: pip install --no-deps {package}") from None
