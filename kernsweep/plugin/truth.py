"""The right answer for a set of inputs, and the judging of an output against it."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from kernsweep.plugin.comparison import Agreement, Target, compare
from kernsweep.plugin.tolerance import Conditions

if TYPE_CHECKING:
    from kernsweep.plugin.base import Kernel

_HIGHER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}
# Beyond this, widened copies would crowd out the kernel under test.
_MAX_WIDENED_BYTES = 1 << 30
_MATRIX_PRODUCTS = frozenset(
    {"addbmm", "addmm", "baddbmm", "bilinear", "bmm", "einsum", "linear", "matmul", "mm"}
    | {"__matmul__", "__rmatmul__", "addmm_", "inner", "linalg_matmul", "linalg_multi_dot"}
    | {"tensordot", "gru", "lstm", "multi_head_attention_forward", "scaled_dot_product_attention"}
    | {f"conv{kind}{n}d" for kind in ("", "_transpose") for n in (1, 2, 3)}
)


@dataclass(frozen=True)
class Outcome:
    output: Any
    inputs: tuple[Any, ...]  # as the call left them


class _ProductWatcher(TorchFunctionMode):
    seen = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.seen |= getattr(func, "__name__", "") in _MATRIX_PRODUCTS
        return func(*args, **(kwargs or {}))


def duplicate(value: Any, dtypes: Mapping[torch.dtype, torch.dtype] | None = None) -> Any:
    """A copy of every tensor in a structure, converted where `dtypes` names its type."""

    def one(tensor: torch.Tensor) -> torch.Tensor:
        dtype = (dtypes or {}).get(tensor.dtype, tensor.dtype)
        return tensor.detach().to(dtype, copy=True).requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, one, value)


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """The values inside tuples, lists, dicts and dataclasses, each with its path."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from leaves(value[key], f"{name}[{key!r}]")
    elif isinstance(value, tuple | list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{name}[{index}]")
    elif value is not None:
        yield name, value


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value, "") if isinstance(leaf, torch.Tensor)]


def in_higher_precision(problem: "Kernel", inputs: Sequence[Any]) -> Outcome | None:
    """The reference on widened inputs, or None if there is nothing to widen or it cannot run so."""
    narrow = [tensor for tensor in tensors_in(inputs) if tensor.dtype in _HIGHER]
    if not 0 < sum(tensor.numel() * tensor.itemsize for tensor in narrow) <= _MAX_WIDENED_BYTES:
        return None
    widened = copy.copy(problem)
    widened.dtype = _HIGHER.get(problem.dtype, problem.dtype)
    try:
        return _run(widened.reference, duplicate(tuple(inputs), _HIGHER))
    except Exception:
        return None  # It holds weights of one dtype, say, or needs more memory than there is.


def _run(function: Callable[..., Any], inputs: tuple[Any, ...]) -> Outcome:
    return Outcome(function(*inputs), inputs)


class Truth:
    """What a kernel must return for these inputs, and leave in those that it may change."""

    def __init__(self, problem: "Kernel", inputs: Sequence[Any], *, overridden: bool) -> None:
        with _ProductWatcher() as watcher:
            native = _run(problem.reference, duplicate(tuple(inputs)))
        kept = tuple(v if i in problem.mutates else None for i, v in enumerate(native.inputs))
        native = Outcome(native.output, kept)  # Frees the other copies before the next is made.
        # The reference may write into a buffer that it shares with a backend.
        native = Outcome(duplicate(native.output), kept)
        precise = (
            _run(problem.expected, duplicate(tuple(inputs)))
            if overridden
            else in_higher_precision(problem, inputs)
        )
        largest = max((tensor.numel() for tensor in tensors_in(inputs)), default=1)
        self._conditions = Conditions(problem.rtol, problem.atol, watcher.seen, largest)
        self._changed = [i for i in problem.mutates if not _same(native.inputs[i], inputs[i])]
        self._returns = any(leaves(native.output, ""))
        self._targets: dict[str, Target] = {}

        finer = self._parts(precise.output, precise.inputs) if precise else {}
        for name, value in self._parts(native.output, native.inputs).items():
            best = finer.get(name)
            if overridden and name.startswith("output"):
                if best is None:
                    raise ValueError(f"reference() returns {name}, and expected() does not")
                self._targets[name] = Target(best, value.dtype)
            elif best is None or best.shape != value.shape or overridden:
                self._targets[name] = Target(value, value.dtype)
            else:
                self._targets[name] = Target(best, value.dtype, native=value)
        if not self._targets:
            raise ValueError(
                "reference() returns nothing and changes no input listed in `mutates`, "
                "so there is nothing to check"
            )

    def _parts(self, output: Any, inputs: Sequence[Any] | None) -> dict[str, torch.Tensor]:
        parts = dict(leaves(output, "output")) if self._returns else {}
        for index in self._changed if inputs is not None else ():
            parts.update(leaves(inputs[index], f"input {index}"))  # type: ignore[index]
        return {name: _as_tensor(name, value) for name, value in parts.items()}

    def judge(self, output: Any, inputs_after: Sequence[Any] | None = None) -> Agreement:
        """Raise AssertionError unless the output, and the changed inputs if given, are right."""
        try:
            actual = self._parts(output, inputs_after)
        except TypeError as error:
            raise AssertionError(str(error)) from None
        wanted = [n for n in self._targets if inputs_after is not None or n.startswith("output")]
        if list(actual) != wanted:
            found = ", ".join(actual) or "nothing"
            raise AssertionError(f"returns {found}; the reference returns {', '.join(wanted)}")
        agreements = [compare(n, actual[n], self._targets[n], self._conditions) for n in wanted]
        return max(agreements, default=Agreement(0.0, 0.0, 0.0))


def _as_tensor(name: str, value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value.detach() if value.layout is torch.strided else value.detach().to_dense()
    if isinstance(value, int | float | complex | numpy.ndarray | numpy.generic):
        return torch.tensor(value, device="cpu")
    raise TypeError(f"{name} is a {type(value).__name__}, not a tensor or a number")


def _same(left: Any, right: Any) -> bool:
    return all(map(torch.equal, tensors_in(left), tensors_in(right)))
