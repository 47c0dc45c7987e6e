"""Runs a backend on meta tensors with its launches intercepted, to compile it without a GPU."""

import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch

from kernsweep.errors import Unsupported

_NEEDS_VALUES = re.compile(
    r"meta tensor|'Meta' backend|Meta kernel|meta device|got: meta|data-independent implementation"
    r"|not compiled with CUDA|no NVIDIA driver|No CUDA GPUs"
)


@contextmanager
def intercepted(target: str) -> Iterator[list[object]]:
    """Yields the list of kernels that would have been launched. Import the compilers first."""
    capability = int(target.removeprefix("sm"))
    launched: list[object] = []
    with ExitStack() as stack:
        if "triton" in sys.modules:
            _intercept_triton(stack, capability, launched.append)
        if "tilelang" in sys.modules:
            _intercept_tilelang(stack, capability, launched.append)
        try:
            yield launched
        except (RuntimeError, AssertionError, ValueError) as error:
            line = traceback.extract_tb(error.__traceback__)[-1].line or ""
            if _NEEDS_VALUES.search(str(error)) or ("assert" in line and "cuda" in line):
                cause = (str(error).strip() or line).splitlines()[0]
                raise Unsupported(
                    f"needs real values or a GPU, which {target} lacks: {cause}"
                ) from None
            raise


class _AbsentDriver:
    """As much of Triton's driver as compiling asks for."""

    def __init__(self, capability: int) -> None:
        self._capability = capability

    def get_current_target(self) -> Any:
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self._capability, 32)

    def get_current_device(self) -> int:
        return -self._capability  # keys Triton's kernel cache, apart from any real device

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> torch.device:
        return torch.device("meta")

    def get_benchmarker(self) -> None:
        return None

    def __getattr__(self, name: str) -> Any:
        raise Unsupported(f"needs a GPU: it asks Triton's driver for '{name}'")


def _intercept_triton(stack: ExitStack, capability: int, note: Callable[[object], None]) -> None:
    from triton.runtime import Autotuner, JITFunction, driver

    launch = JITFunction.run

    def compile_only(self: Any, *arguments: Any, **keywords: Any) -> Any:
        note(compiled := launch(self, *arguments, **keywords | {"warmup": True}))
        return compiled

    def compile_each(self: Any, *arguments: Any, **keywords: Any) -> Any:
        self.nargs = dict(zip(self.arg_names, arguments, strict=False))
        configs = self.prune_configs(keywords)
        return [self.fn.run(*arguments, **keywords, **c.all_kwargs()) for c in configs][-1]

    stack.enter_context(patch.object(driver, "_active", _AbsentDriver(capability)))
    stack.enter_context(patch.object(JITFunction, "run", compile_only))
    stack.enter_context(patch.object(Autotuner, "run", compile_each))


def _intercept_tilelang(stack: ExitStack, capability: int, note: Callable[[object], None]) -> None:
    from tilelang import JITKernel
    from tilelang.autotuner import AutoTuner

    def refuse(*_: Any, **__: Any) -> None:
        raise Unsupported("TileLang's autotuner needs a GPU to choose on")

    def outputs_only(self: Any, *arguments: Any) -> Any:
        note(self)
        outputs = [self.params[index] for index in self.adapter.result_idx]
        inputs = [p for index, p in enumerate(self.params) if index not in self.adapter.result_idx]
        sizes = {
            str(symbol): size
            for parameter, argument in zip(inputs, arguments, strict=True)
            for symbol, size in zip(parameter.shape, getattr(argument, "shape", ()), strict=False)
        }
        tensors = [_meta_tensor(parameter, sizes) for parameter in outputs]
        return tensors[0] if len(tensors) == 1 else tensors or None

    # From Hopper on, the suffix unlocks an architecture's own instructions.
    target = {"kind": "cuda", "arch": f"sm_{capability}{'a' * (capability >= 90)}"}
    stack.enter_context(patch.dict(os.environ, TILELANG_DEFAULT_TARGET=json.dumps(target)))
    stack.enter_context(patch.object(AutoTuner, "run", refuse))
    stack.enter_context(patch.object(JITKernel, "__call__", outputs_only))


def _meta_tensor(parameter: Any, sizes: dict[str, int]) -> torch.Tensor:
    names = [str(size) for size in parameter.shape]
    if unknown := [name for name in names if not name.isdigit() and name not in sizes]:
        raise Unsupported(f"needs a GPU: an output's size {unknown[0]} is known only at launch")
    shape = [int(name) if name.isdigit() else sizes[name] for name in names]
    return torch.empty(shape, dtype=parameter.torch_dtype(), device="meta")
