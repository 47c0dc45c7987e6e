"""Implementations that fail, each followed by one that must not suffer for it."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import torch

from kernsweep import Kernel, kernel


@kernel(name="fragile")
class Fragile(Kernel):
    broken: str = "nothing"

    def inputs(self):
        assert self.broken != "inputs", "no inputs today"
        return (torch.randn(256, device=self.device),)

    def reference(self, x):
        assert self.broken != "reference", "no reference today"
        if self.broken == "reference-memory":
            exhaust(x)
        return x * 2


def exhaust(x):
    return torch.empty(1 << 46, device=x.device)


def witness(problem):
    """Fails if an earlier point has left anything behind."""
    assert torch.get_default_dtype() is torch.float32
    assert torch.is_grad_enabled()
    assert torch.get_float32_matmul_precision() == "highest"
    assert "LEFT_BEHIND" not in os.environ
    warnings.warn("only a warning", stacklevel=1)
    print("stdout is open")
    assert torch.neg(torch.ones(1)) == -1
    time.sleep(0.3 * Path("ticking").exists())
    Path("ticking").unlink(missing_ok=True)
    return lambda x: x + x


def in_builder(name):
    def declare(action):
        Fragile.backend(name)(lambda problem: (action(), lambda x: x + x)[1])
        Fragile.backend(f"after-{name}")(witness)

    return declare


def in_call(name, number=0):
    def declare(action):
        def builder(problem):
            calls = iter(range(1 << 62))
            return lambda x: (next(calls) == number and action(x), x + x)[1]

        Fragile.backend(name)(builder)
        Fragile.backend(f"after-{name}")(witness)

    return declare


Fragile.backend("plain")(witness)
in_builder("builder-raises")(lambda: 1 / 0)
in_call("call-raises")(lambda x: [][0])
in_call("timed-call-raises", 4)(lambda x: [][0])
in_call("segfault")(lambda x: ctypes.string_at(0))
in_call("hard-exit")(lambda x: os._exit(7))
in_call("soft-exit")(lambda x: sys.exit(0))
in_call("killed")(lambda x: os.kill(os.getpid(), signal.SIGKILL))
in_call("kills-server")(lambda x: (os.kill(os.getppid(), signal.SIGKILL), time.sleep(30)))
in_call("hangs", 3)(lambda x: time.sleep(600))
in_call("out-of-memory")(exhaust)
in_call("out-of-memory-at-last", 10)(exhaust)
in_call("reads-stdin")(lambda x: input())


@in_builder("compiler-hangs")
def compiler_hangs():
    sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
    subprocess.Popen(sleeper, start_new_session=True)
    subprocess.run(sleeper)


@in_builder("loud")
def loud():
    print("from Python " + "x" * 2_000_000)
    os.write(2, b"from a descriptor\n")
    ctypes.CDLL(None).printf(b"from C\n")


@in_builder("changes-settings")
def changes_settings():
    torch.set_default_dtype(torch.float64)
    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("medium")


in_builder("changes-environment")(lambda: os.environ.update(LEFT_BEHIND="1"))
in_builder("closes-stdout")(lambda: sys.stdout.close())
in_builder("strict-warnings")(lambda: warnings.simplefilter("error"))
in_builder("patches-torch")(lambda: setattr(torch, "neg", torch.abs))


@in_builder("leaves-a-thread")
def leaves_a_thread():
    def crash_during_the_next_point():
        while "after-leaves-a-thread" not in Path("/proc/self/fd/1").read_text()[-400:]:
            time.sleep(0.01)
        os._exit(9)

    Path("ticking").touch()
    threading.Thread(target=crash_during_the_next_point, daemon=True).start()
