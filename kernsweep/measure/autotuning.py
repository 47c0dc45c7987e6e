"""Notes the configurations that Triton's and TileLang's autotuners chose for a call."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch


@contextmanager
def noting_choices(info: dict[str, str]) -> Iterator[None]:
    """Sets `info["autotune"]` to JSON: for each tuned kernel launched inside, its configuration."""
    chosen: dict[str, Any] = {}
    with ExitStack() as stack:
        if "triton" in sys.modules:
            from triton.runtime import Autotuner

            tune = Autotuner.run

            def run(self: Any, *arguments: Any, **keywords: Any) -> Any:
                launched = tune(self, *arguments, **keywords)
                chosen[self.base_fn.__name__] = self.best_config.all_kwargs()
                return launched

            stack.enter_context(patch.object(Autotuner, "run", run))
        if "tilelang" in sys.modules:
            from tilelang import JITKernel

            launch = JITKernel.__call__

            def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
                if config := getattr(self, "config", None):
                    chosen[str(self.prim_func.attrs["global_symbol"])] = config
                return launch(self, *arguments, **keywords)

            stack.enter_context(patch.object(JITKernel, "__call__", call))
        yield
    if chosen:
        info["autotune"] = json.dumps(chosen, default=str)
