"""The state of a process that a plugin can change, and that would then affect the next point."""

import os
import signal
import sys
import threading
from typing import Any

import torch

from kernsweep.check.switches import Switches
from kernsweep.devices.device import Device
from kernsweep.system.process_tree import children_of
from kernsweep.toolchains import inductor, native


class ProcessState:
    """A snapshot of this process. A worker that no longer matches it is replaced, not repaired."""

    def __init__(self, device: Device) -> None:
        self.switches = Switches.current()
        self._rest = _rest(device)
        self._device = device

    def changed(self) -> bool:
        return self.switches.changed() or self._rest != _rest(self._device)


def _rest(device: Device) -> tuple[Any, ...]:
    return (
        {name: value for name, value in os.environb.items() if name not in inductor.OWN_VARIABLES},
        inductor.configuration(),
        native.state.burden(),
        torch.is_inference_mode_enabled(),
        torch._C._len_torch_function_stack() + torch._C._len_torch_dispatch_stack(),
        sys.float_info.min / 2 > 0,  # False once denormals are flushed.
        [getattr(stream, "closed", False) for stream in (sys.stdout, sys.stderr)],
        sys.gettrace() or sys.getprofile(),
        device.settings(),
        # What is still running could fail during a later point, and be charged to that one.
        {t.ident for t in threading.enumerate() if not type(t).__module__.startswith("tqdm")},
        signal.getitimer(signal.ITIMER_REAL)[0] > 0,
        _has_children(),
    )


def _has_children() -> bool:
    if not hasattr(os, "waitid"):  # macOS, before Python 3.13
        return bool(children_of(os.getpid()))
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
