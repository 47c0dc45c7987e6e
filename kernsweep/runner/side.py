"""One side of a comparison: a folder's code, with a process that measures it a round at a time.

The process is `side_controller`. It lives as long as the side, so torch and the compilers are
imported once, and two versions of a plugin never meet.
"""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from kernsweep.runner.revision import uninterrupted
from kernsweep.store.runs import RunFolder
from kernsweep.store.schema import Key, Row
from kernsweep.system.child_python import python_command
from kernsweep.system.process_name import process_name
from kernsweep.text import ending


@dataclass(frozen=True)
class Refusal:
    """Why a side has no finished run."""

    cause: str
    broke_off: bool  # as against a grid that this code does not have


def can_take_turns(folder: Path) -> bool:
    """False for an early commit of kernsweep itself, whose own copy would run and has no sides."""
    package = folder / "kernsweep"
    return not (package / "__init__.py").exists() or (package / "runner/side.py").exists()


class Side:
    """Starts planning at once. A side that fails gets a `refusal`, and then ignores every call."""

    def __init__(
        self,
        name: str,
        folder: Path,
        overrides: Sequence[str],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        """`environment` takes the place of this process's."""
        self.rows: list[Row] = []  # without their samples
        self.planned: Sequence[Key] = ()
        self.max_repeats: Mapping[str, int] = {}
        self.remote = False
        self.refusal: Refusal | None = None
        self._run: RunFolder | None = None
        self._compiled = False
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                python_command(f"{__package__}.side_controller:main", theirs.fileno()),
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=2,  # What a plugin prints is no part of the verdict.
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches it once, from `close`.
            )
        self._send({"name": name, "overrides": list(overrides), "caller": process_name()})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def begin(self) -> None:
        """Wait for the plan, and create the run. The side compiles from then on."""
        if not self._run and (reply := self._ask({"begin": True})):
            self._run = RunFolder(Path(reply["output_dir"]), reply["run_id"])
            self.planned, self.max_repeats = reply["planned"], reply["max_repeats"]
            self.remote = reply["remote"]

    def wait_until_compiled(self) -> None:
        self.begin()
        if not self._compiled:
            self._compiled = bool(self._receive())

    def measure(self, keys: Sequence[Key]) -> None:
        """Measure these rounds of points in fresh workers. Only meanwhile is the GPU held."""
        self.wait_until_compiled()
        if reply := self._ask({"measure": list(keys)}):
            self.rows += reply["rows"]

    def finish(self) -> RunFolder | Refusal:
        """End the process, and return its stored run."""
        self.wait_until_compiled()
        if self._ask({"finish": True}):
            self._process.wait()
        outcome = self.refusal or self._run
        assert outcome is not None
        return outcome

    def close(self) -> None:
        """Stop the process. What it has measured stays stored."""
        with uninterrupted():
            self._process.terminate()
            self._process.wait()
        self._connection.close()

    def _ask(self, request: dict[str, Any]) -> dict[str, Any] | None:
        self._send(request)
        return self._receive()

    def _send(self, request: dict[str, Any]) -> None:
        with suppress(OSError):  # The next `_receive` finds out why it has ended.
            self._connection.send(request)

    def _receive(self) -> dict[str, Any] | None:
        if self.refusal:
            return None
        try:
            reply: dict[str, Any] = self._connection.recv()
        except (EOFError, OSError):
            reply = {"refusal": f"kernsweep {ending(self._process.wait())}", "broke_off": True}
        if "refusal" not in reply:
            return reply
        self.refusal = Refusal(reply["refusal"], reply["broke_off"])
        return None
