"""The controller's end of the driver: start it, talk to it, and leave nothing of it behind."""

import os
import shutil
import signal
import site
import socket
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kernsweep.execute.ray import bundle
from kernsweep.execute.ray.messages import Failed, Node
from kernsweep.system.child_python import python_command

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # The bundle is the working directory, also under `ray job submit` and `uv run`.
    "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_LOCAL_ENVIRONMENT = {
    # Despite its name, this is what makes Ray use loopback on Linux too, and not look for the
    # address that leads to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Ray would end the actor for its worker's use of memory, where the kernel ends the worker.
    "RAY_memory_monitor_refresh_ms": "0",
    # A process for each core would start, and none could serve a job with a bundle.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_OBJECT_STORE_BYTES = 256 << 20  # It holds only large logs and traces, on their way back.
_PROBE_S = 10.0
_CONNECT_S = 120.0
_EXIT_S = 15.0


class Link:
    """The connection to a driver. Its methods raise ChildProcessError, if the driver fails."""

    def __init__(self, address: str | None) -> None:
        self._address = address
        self._process: subprocess.Popen[bytes] | None = None
        self._connected = False
        # Not TMPDIR: Ray's sockets lie in it, and their paths must be short.
        parent = os.environ.get("RAY_TMPDIR", "/tmp")
        self._folder = Path(tempfile.mkdtemp(prefix="kernsweep-", dir=parent)).resolve()

    def connect(self, files: dict[str, Path] | None = None, **resources: int) -> list[Node]:
        """The cluster's nodes. `files` travel with the job; `resources` size a local instance."""
        options: dict[str, Any] = {"address": self._address or "local", "log_to_driver": False}
        variables = dict(_ENVIRONMENT)
        if self._address:
            _probe(self._address)
        else:
            # Without this file in HOME, Ray asks the clouds' metadata services where it is.
            (self._folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
            variables |= _LOCAL_ENVIRONMENT
            variables |= {"HOME": str(self._folder), "PYTHONUSERBASE": site.getuserbase()}
            options |= resources | {
                "include_dashboard": False,
                "object_store_memory": _OBJECT_STORE_BYTES,
                "_temp_dir": str(self._folder),
            }
        if files:
            bundle.write(files, archive := self._folder / "bundle.zip")
            options["runtime_env"] = {"working_dir": str(archive)}
        self._start(variables)
        self.send(options)
        if not self._connection.poll(_CONNECT_S):
            raise ChildProcessError(f"Ray gave no answer within {_CONNECT_S:g} s")
        nodes = self.receive()
        self._connected = True
        return nodes

    def _start(self, variables: dict[str, str]) -> None:
        if path := os.environ.get("PYTHONPATH"):  # The driver has another current folder.
            entries = (str(Path(entry).absolute()) for entry in path.split(os.pathsep))
            variables["PYTHONPATH"] = os.pathsep.join(entries)
        self._connection, theirs = Pipe()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                python_command(f"{__package__}.driver:main", theirs.fileno()),
                cwd=self._folder,
                env=os.environ | variables,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the controller to handle.
            )

    def send(self, message: object) -> None:
        with suppress(OSError):  # The next `receive` finds it dead.
            self._connection.send(message)

    def receive(self) -> Any:
        try:
            message = self._connection.recv()
        except (EOFError, OSError):
            self._output.seek(0)
            lines = self._output.read().decode(errors="replace").strip().splitlines()
            last = f" ({lines[-1][-500:]})" if lines else ""
            raise ChildProcessError(f"the connection to Ray was lost{last}") from None
        if isinstance(message, Failed):
            raise ChildProcessError(message.cause)
        return message

    def close(self) -> None:
        try:
            if self._process and self._connected:
                self._process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_EXIT_S)
        finally:
            if self._process:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)  # a local instance too
                self._process.wait()
                self._connection.close()
                self._output.close()
            shutil.rmtree(self._folder, ignore_errors=True)


def host_and_port(address: str) -> tuple[str, int] | None:
    """None if the address is neither HOST:PORT nor ray://HOST:PORT."""
    with suppress(ValueError):
        parts = urlsplit(f"//{address.removeprefix('ray://')}")
        if parts.hostname and parts.port and address.endswith(parts.netloc):
            return parts.hostname, parts.port
    return None


def _probe(address: str) -> None:
    """Fail at once if the port is closed, which Ray itself would try for many minutes."""
    if place := host_and_port(address):
        try:
            socket.create_connection(place, timeout=_PROBE_S).close()
        except (OSError, UnicodeError) as error:
            raise ChildProcessError(f"nothing answers at {address} ({error})") from None
