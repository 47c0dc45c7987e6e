"""Runs problems and candidates in KernelBench's file format, unchanged.

A problem defines `Model`, `get_inputs()` and `get_init_inputs()`; a candidate defines `ModelNew`.
Models stay in training mode and run without gradients, as KernelBench runs them.
"""

import copy
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from kernsweep import Kernel, Unsupported, kernel, source_file


@kernel(name="kernelbench", description="A KernelBench problem file, and a candidate for it.")
class KernelBench(Kernel):
    problem: Path | None = source_file()
    candidate: Path | None = source_file(backend="candidate")

    def validate(self) -> None:
        if self.problem is None:
            raise Unsupported("name a problem file, or a folder of them: kernel.problem=PATH")

    def inputs(self) -> tuple[Any, ...]:
        _ = self._model  # Built now, so that `compile` does not trace its construction.
        draw = self._defined("get_inputs")
        try:
            with self.device:  # Gigabytes take seconds to draw on the CPU, and as long to copy.
                drawn = draw()
        except (RuntimeError, TypeError):
            drawn = draw()  # It needs CPU tensors, say for NumPy or a generator of its own.
        return tuple(tree_map_only(torch.Tensor, self._placed, list(drawn)))

    def reference(self, *inputs: Any) -> Any:
        model, dtype = self._model
        # The runner asks for higher precision through a copy of this problem with a wider dtype.
        widened = model if dtype is self.dtype else copy.deepcopy(model).to(self.dtype)
        with torch.no_grad():
            return widened(*inputs)

    def construct(self, cls: Callable[..., torch.nn.Module]) -> torch.nn.Module:
        """A model whose weights come from the same seed as every other's of this problem."""
        with torch.random.fork_rng(devices=[self.device] * (self.device.type == "cuda")):
            torch.manual_seed(self._seed)
            arguments = self._defined("get_init_inputs")()
            torch.manual_seed(self._seed)
            model = cls(*tree_map_only(torch.Tensor, self._placed, list(arguments)))
        model = model.to(self.device)
        return model if self.dtype is torch.float32 else model.to(self.dtype)

    @cached_property
    def _seed(self) -> int:
        return torch.initial_seed()

    @cached_property
    def _model(self) -> tuple[torch.nn.Module, torch.dtype]:
        return self.construct(self._defined("Model")), self.dtype

    @cached_property
    def _module(self) -> ModuleType:
        self.validate()
        return _execute(Path(str(self.problem)), "kernelbench_problem")

    def _defined(self, name: str) -> Any:
        return _member(self._module, name)

    def _placed(self, tensor: torch.Tensor) -> torch.Tensor:
        """float32 is the files' own dtype, so it changes nothing."""
        cast = tensor.is_floating_point() and self.dtype is not torch.float32
        return tensor.to(self.device, self.dtype if cast else tensor.dtype)


@KernelBench.backend("torch")
def build_torch(bench: KernelBench) -> Callable[..., Any]:
    return _without_gradients(bench.construct(bench._defined("Model")))


@KernelBench.backend("candidate")
def build_candidate(bench: KernelBench) -> Callable[..., Any]:
    if bench.candidate is None:
        raise Unsupported("name a candidate file: kernel.candidate=PATH")
    _ = bench._model  # The truth's model exists before any of the candidate's code has run.
    module = _execute(bench.candidate, "kernelbench_candidate")
    return _without_gradients(bench.construct(_member(module, "ModelNew")))


def _execute(file: Path, name: str) -> ModuleType:
    """By path, since these files' names start with a digit. Triton reads a kernel's file again."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def _member(module: ModuleType, name: str) -> Any:
    if not hasattr(module, name):
        raise AttributeError(f"{module.__file__} defines no {name}")
    return getattr(module, name)


def _without_gradients(model: torch.nn.Module) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        with torch.no_grad():
            return model(*inputs)

    return call
