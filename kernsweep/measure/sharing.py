"""Keeps a problem's inputs and truth for its next backend.

Only a kernel that declares itself pure is spared `inputs()` and `reference()`. Any other may keep
state anywhere, so both run again, and the truth is used only if they give what they gave before.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from kernsweep.check.memory.outputs import identical
from kernsweep.check.memory.structure import is_dense, leaves, tensors_in
from kernsweep.check.truth.truth import Truth
from kernsweep.devices.architectures import GpuSpec
from kernsweep.devices.device import Device
from kernsweep.plugin.base import Kernel, fields, is_pure, overrides

Inputs = tuple[Any, ...]

_SETTINGS = ("dtype", "device", "target", "rtol", "atol")
_PLAIN = (bool, int, float, str, torch.dtype)


@dataclass
class _Draw:
    inputs: Inputs  # No backend sees these, only copies.
    trusted: bool  # whether the problem was still pure after making them, and their truth
    truth: Truth | None = None


class SharedProblem:
    """The inputs and truths of the problem that a worker is on, for the next backend to reuse."""

    def __init__(self, device: Device) -> None:
        self._room_bytes = device.spare_bytes
        self.wanted = True  # whether the next point may have the same problem
        self.forget()

    def forget(self) -> None:
        self._problem: object = None
        self._seed: tuple[int, bool] | None = None  # and whether there is an upstream gradient
        self._draws: dict[int, _Draw] = {}
        self._latest: _Draw | None = None
        self._held_bytes = 0

    def turn_to(self, problem: Kernel, seed: int, *, upstream: bool = False) -> None:
        """Drop what belongs to another problem."""
        if not self._is_for(problem) or (seed, upstream) != self._seed:
            self.forget()
            self._problem, self._seed = _identity(problem), (seed, upstream)
        self._kernel = problem

    def inputs(self, problem: Kernel, seed: int, draw: Callable[[], Inputs]) -> Inputs:
        known = self._latest = self._draws.get(seed) if self._is_for(problem) else None
        if known and known.trusted and _trusts(problem):
            return known.inputs
        inputs = draw()
        if known and identical(known.inputs, inputs):
            known.inputs = inputs
        else:
            self._latest = self._entry_for(problem, inputs)
            if self._latest:
                self._draws[seed] = self._latest
        return inputs

    def truth(self, holds: Callable[[Truth], bool]) -> Truth | None:
        """The truth for the latest inputs, if an earlier point has worked it out."""
        known, problem = self._latest, self._kernel
        if not (known and known.truth and self._is_for(problem)):
            return None
        if known.trusted and _trusts(problem):
            return known.truth
        return known.truth if not overrides(problem, "expected") and holds(known.truth) else None

    def keep(self, truth: Truth) -> None:
        problem = self._kernel
        answers = [(target.truth, target.native) for target in truth.targets.values()]
        if self._latest and self._is_for(problem) and self._admit(answers):
            self._latest.truth = truth
            self._latest.trusted &= _trusts(problem)

    def _is_for(self, problem: Kernel) -> bool:
        return self._problem == _identity(problem)

    def _entry_for(self, problem: Kernel, inputs: Inputs) -> _Draw | None:
        if not (self.wanted and self._is_for(problem)):
            return None
        if not (all(_is_plain(leaf) for _, leaf in leaves(inputs)) and self._admit(inputs)):
            return None
        return _Draw(inputs, _trusts(problem))

    def _admit(self, value: Any) -> bool:
        size_bytes = sum(tensor.untyped_storage().nbytes() for tensor in tensors_in(value))
        if fits := self._held_bytes + size_bytes <= self._room_bytes:
            self._held_bytes += size_bytes
        return fits


def _is_plain(leaf: Any) -> bool:
    """Whether a backend gets a copy of it, and so cannot spoil it for the next."""
    is_tensor = type(leaf) is torch.Tensor and leaf.is_leaf and is_dense(leaf)
    return is_tensor or type(leaf) in _PLAIN


def _identity(problem: Kernel) -> object:
    names = (*fields(type(problem)), *_SETTINGS)
    return type(problem), repr([getattr(problem, name) for name in names])


def _trusts(problem: Kernel) -> bool:
    """A problem that holds more than its fields is not pure, whatever it declares."""
    known = {*fields(type(problem)), *_SETTINGS, "needs_gradients", "_kernsweep_gpu"}
    if isinstance(vars(problem).get("gpu"), GpuSpec):  # left there by reading `problem.gpu`
        known.add("gpu")
    return is_pure(problem) and vars(problem).keys() <= known
