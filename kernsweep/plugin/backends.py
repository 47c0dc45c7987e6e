"""A backend: one implementation of a kernel, made by a builder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from kernsweep.errors import UsageError, suggest
from kernsweep.plugin.fields import Field


@dataclass(frozen=True)
class Staged:
    """A timed call between two untimed steps.

    `prepare(*inputs)` gives the call's arguments, and `finish(output)` gives what is checked.
    """

    call: Callable[..., Any]
    prepare: Callable[..., Any] | None = None
    finish: Callable[[Any], Any] | None = None

    def arguments(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return as_arguments(self.prepare(*inputs)) if self.prepare else inputs

    def answer(self, output: Any) -> Any:
        return self.finish(output) if self.finish else output

    def __call__(self, *inputs: Any) -> Any:
        return self.answer(self.call(*self.arguments(inputs)))


def as_arguments(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


@dataclass(frozen=True)
class Backend:
    name: str
    builder: Callable[..., Any]
    options: Mapping[str, Field] = field(default_factory=dict)
    module: str | None = None  # None for the two that every kernel has

    def build(self, problem: Any, options: Mapping[str, Any]) -> Callable[..., Any]:
        for name in options.keys() - self.options.keys():
            hint = suggest(name, self.options)
            raise UsageError(f"backend '{self.name}' has no option '{name}'. {hint}")
        chosen = {name: f.read(options.get(name, f.default)) for name, f in self.options.items()}
        built: Callable[..., Any] = self.builder(problem, **chosen)
        if not callable(built):
            raise TypeError(
                f"the builder of backend '{self.name}' must return the function to time, "
                f"not {type(built).__name__}"
            )
        return built


def language_of(backend: str) -> str | None:
    """The GPU language that a backend's name announces."""
    return next((name for name in ("triton", "tilelang") if backend.startswith(name)), None)


IMPLICIT = {
    "torch": Backend("torch", lambda problem: problem.reference),
    "compile": Backend("compile", lambda problem: torch.compile(problem.reference, dynamic=False)),
}
