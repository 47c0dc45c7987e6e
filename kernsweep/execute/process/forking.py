"""The process that holds the heavy imports, forks workers, and leaves none of them behind."""

import ctypes
import gc
import os
import signal
import sys
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from kernsweep.execute.process.wire import receive_descriptor
from kernsweep.system.process_tree import children_of

# Their imports take seconds, so they come after the request to die with the controller.
_WORKER = "kernsweep.execute.process.worker"
_FORK_SAFETY = "kernsweep.devices.cuda.fork_safety"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
# A killed worker lingers while the driver frees its memory, or waits for a kernel to end.
_REAP_S = 30.0
# macOS denies a signal to a group whose members have all ended, and are yet to be reaped.
_ENDED = (ProcessLookupError, PermissionError)


def main() -> None:
    descriptor, controller = map(int, sys.argv[1:])
    server = _Server(Connection(descriptor))
    signal.signal(signal.SIGTERM, lambda *_: server.exit())
    _die_with(controller, signal.SIGTERM)
    # What a worker starts comes to this process when the worker dies, even from a new session.
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    gc.disable()  # It would take a sixth of the imports' time, and free next to nothing.
    import_module(_WORKER)
    with suppress(EOFError, OSError):
        while True:
            name, *arguments = server.connection.recv()
            server.connection.send(getattr(server, name)(*arguments))
    server.exit()


class _Server:
    """Each public method answers the controller's request of that name."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._workers: set[int] = set()

    def prepare(
        self, path: list[str], environment: Mapping[str, str], libraries: list[str]
    ) -> None:
        sys.path[:0] = [entry for entry in path if entry not in sys.path]
        os.environ.update(environment)
        with import_module(_FORK_SAFETY).driver_left_unstarted():
            for library in libraries:
                with suppress(Exception):  # The point that needs it reports the failure.
                    import_module(library)
        gc.freeze()  # Collections in a worker then skip the imports' million objects.

    def fork(self, assignment: Any) -> int:
        parent, descriptor = os.getpid(), receive_descriptor(self.connection)
        if pid := os.fork():
            os.close(descriptor)
            self._workers.add(pid)
            return pid
        try:
            gc.enable()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.setpgid(0, 0)
            _die_with(parent, signal.SIGKILL)
            self.connection.close()
            os.set_inheritable(descriptor, False)
            import_module(_WORKER).serve(Connection(descriptor), assignment)
        except (EOFError, ConnectionError):
            pass  # The controller has gone.
        except BaseException:
            traceback.print_exc()
        os._exit(1)

    def stop(self, pid: int, grace_s: float) -> int | None:
        exit_code = _reap(pid, grace_s)
        self._workers.discard(pid)
        with suppress(*_ENDED):
            os.killpg(pid, signal.SIGKILL)
        if exit_code is None:
            os.kill(pid, signal.SIGKILL)
            exit_code = _reap(pid, _REAP_S)
        self._kill_strays()
        return exit_code

    def exit(self) -> NoReturn:
        self._workers.clear()
        self._kill_strays()
        os._exit(0)

    def _kill_strays(self) -> None:
        """Kill what dead workers have started. Its orphans come here too, so repeat until none."""
        seen = set(self._workers)
        while strays := children_of(os.getpid()) - seen:
            seen |= strays
            for pid in strays:
                for kill in (os.killpg, os.kill):
                    with suppress(*_ENDED):
                        kill(pid, signal.SIGKILL)
            for pid in strays:
                _reap(pid, 1.0)


def _reap(pid: int, patience_s: float) -> int | None:
    deadline = time.monotonic() + patience_s
    while True:
        found, status = os.waitpid(pid, os.WNOHANG)
        if found:
            return os.waitstatus_to_exitcode(status)
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.002)


def _die_with(parent: int, death_signal: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, death_signal)
    if os.getppid() != parent:  # It died before the request was made.
        os._exit(1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
