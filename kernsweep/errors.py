"""The errors that users are meant to see, and the spelling hint that goes with them."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A mistake in a command, a config or a plugin's declaration. Nothing has run."""


class StoreError(OSError):
    """Results could not be read or written."""


class StoreWarning(UserWarning):
    """Something in an output directory is damaged or out of place, and reading goes on."""


class Unsupported(Exception):
    """Raised by `validate` or by a builder to skip a point. The message is the reason."""


class Incorrect(Exception):
    """The implementation is wrong. The message says how."""


class Implausible(Exception):
    """The time is too short to be true. The message gives the figures."""


class FaultyReference(Exception):
    """The reference fails its own check, so no implementation can be judged by it."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid spelling, or else the valid ones."""
    by_lower = {option.lower(): option for option in valid}
    if not by_lower:
        return "There are none."
    nearest = difflib.get_close_matches(str(name).lower()[:100], by_lower, n=1, cutoff=0.6)
    if nearest:
        return f"Did you mean '{by_lower[nearest[0]]}'?"
    listed = sorted(by_lower.values())
    return f"Choose from: {', '.join(listed[:24])}{', ...' if len(listed) > 24 else '.'}"


def describe(error: BaseException) -> str:
    """An exception's type and text, cut to a length that suits a table cell."""
    text, inner = str(error).strip(), error
    # Triton's CompilationError may show only a line of source, and leave the reason to its cause.
    while getattr(inner, "error_message", "") is None and inner.__cause__:
        inner = inner.__cause__
        text += f"\n{inner}"
    if len(text) > 2000:
        text = f"{text[:1000]} [...] {text[-1000:]}"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def require_callable(name: str, function: object) -> None:
    if not callable(function):
        kind = type(function).__name__
        raise UsageError(f"'{name}' must be a function, and not its result; got a {kind}")
