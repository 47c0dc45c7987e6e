"""Triton's interpreter, which runs kernels on the CPU."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def mended_interpreter() -> Iterator[None]:
    """Let `range` take a run-time bound, and an autotuner take its first configuration.

    Triton 3.6 calls `int()` on an array of one element for the bound, which NumPy 2.4 refuses.
    """
    if "triton" not in sys.modules:
        yield
        return
    from triton.runtime import Autotuner, interpreter

    patch_tensor = interpreter._patch_lang_tensor

    def with_index(tensor: Any, scope: Any) -> None:
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    with (
        patch.object(interpreter, "_patch_lang_tensor", with_index),
        patch.object(Autotuner, "_bench", lambda *_, **__: [1.0]),
    ):
        yield
