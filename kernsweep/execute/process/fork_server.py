"""The controller's end of the process that holds the heavy imports and forks workers.

multiprocessing's fork server would import the caller's main script again, and cannot start before
the controller knows what to preload.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

from kernsweep.execute.process.wire import send_descriptor
from kernsweep.system.child_python import python_command
from kernsweep.system.python_env import PythonEnv

_ENVIRONMENT = {
    # Otherwise a mere question whether there is a GPU starts the driver, which a fork cannot use.
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
    # Threads do not survive a fork, and compiler pools would compete with the timed host code.
    "OPENBLAS_NUM_THREADS": "1",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}
_EXIT_S = 1.0


class ForkServer:
    def __init__(self, python: PythonEnv | None = None) -> None:
        self.python = python
        self.environment: Mapping[str, str] | None = None
        self._libraries: dict[str, None] = {}
        self._children: set[int] = set()
        self._start()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        command = self.python.command if self.python else python_command
        variables = self.python.variables() if self.python else dict(os.environ)
        try:
            self._process = subprocess.Popen(
                command(f"{__package__}.forking:main", theirs.fileno(), os.getpid()),
                env=variables | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the controller to handle.
            )
        except OSError as error:  # An environment may be deleted during a run.
            raise ChildProcessError(
                f"the process that forks workers cannot start: {error}"
            ) from None
        finally:
            theirs.close()

    def preload(self, libraries: Iterable[str]) -> None:
        """Have these imported before any later fork."""
        self._libraries |= dict.fromkeys(libraries)

    def import_now(self) -> None:
        """Import what the next fork would have to wait for."""
        with suppress(EOFError, OSError):  # That fork starts a dead server again.
            self._prepare()

    def _prepare(self) -> None:
        # Another environment must find none of the controller's packages.
        path = [] if self.python else sys.path
        self._ask("prepare", path, self.environment, list(self._libraries))

    def fork(self, assignment: object) -> tuple[int, Connection]:
        """A new worker's process id and connection. A dead server is started again, once."""
        try:
            return self._fork(assignment)
        except (EOFError, OSError):
            self.close()
            self._start()
        try:
            return self._fork(assignment)
        except (EOFError, OSError):
            raise ChildProcessError("the process that forks workers keeps dying") from None

    def _fork(self, assignment: object) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        with theirs:
            self._prepare()
            pid: int = self._ask("fork", assignment, descriptor=theirs.fileno())
        self._children.add(pid)
        return pid, ours

    def stop(self, pid: int, grace_s: float) -> int | None:
        """End a worker and all that it started. Returns its exit code, if that is known."""
        if pid not in self._children:
            return None
        self._children.remove(pid)
        try:
            return self._ask("stop", pid, grace_s)
        except (EOFError, OSError):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            return None

    def _ask(self, *request: Any, descriptor: int | None = None) -> Any:
        try:
            self._connection.send(request)
            if descriptor is not None:
                send_descriptor(self._connection, descriptor)
            return self._connection.recv()
        except KeyboardInterrupt:
            self.close()  # Its answer would be taken for the next request's.
            raise

    def close(self) -> None:
        self._connection.close()
        self._children.clear()
        self._process.terminate()
        try:
            self._process.wait(_EXIT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class ForkServers:
    """One server for each environment. The first starts at once, to import while others plan."""

    def __init__(self) -> None:
        self._servers = [ForkServer()]

    def with_environment(
        self, environment: Mapping[str, str], python: PythonEnv | None = None
    ) -> ForkServer:
        """The server that has these variables, and this interpreter."""
        fitting = (s for s in self._servers if s.environment in (None, environment))
        if (server := next((s for s in fitting if s.python == python), None)) is None:
            self._servers.append(server := ForkServer(python))
        server.environment = environment
        return server

    def close(self) -> None:
        while self._servers:
            self._servers.pop().close()
