"""Makes the kernsweep processes on one machine take turns at a GPU.

A lock on one file decides who has the GPU. Beside it is a folder of tickets, which only serve to
keep the order of arrival, to tell the holder that someone waits, and to name the holder.
"""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp

from kernsweep.records import Machine
from kernsweep.system.process_name import process_name

POLL_S = 0.1
# A new worker takes about a second to open the GPU, so much shorter turns would get little done.
_TURN_S = 5.0
# A waiter touches its ticket at each try. One that has stopped, as by Ctrl-Z, holds up nobody.
_ABSENT_S = 3.0
_WAITING, _HOLDING = ".waiting", ".holding"
_NAME_BYTES = 400


class GpuLock:
    """The lock of a machine's GPU. It ends with the process, however that ends.

    On a machine that names no GPU, it is always free, and nobody else wants it.
    """

    def __init__(self, machine: Machine, say: Callable[[str], None]) -> None:
        self.held = False
        self._device_name, self._say = machine.device_name, say
        uuid = machine.env.get("gpu_uuid")
        # Not TMPDIR, which differs between the users and jobs that must meet here.
        self._file = Path(f"/tmp/kernsweep-{uuid}.lock") if uuid else None
        self._tickets = Path(f"/tmp/kernsweep-{uuid}.turns")
        self._ticket: Path | None = None
        self._descriptors: list[int] = []
        self._named: set[str] = set()
        self._taken_at = 0.0
        self._wanted, self._looked_at = False, -POLL_S

    @property
    def waiting(self) -> bool:
        return self._ticket is not None and not self.held

    @property
    def wanted(self) -> bool:
        """Whether another process waits for the GPU that this one holds."""
        if self.held and self._file and time.monotonic() - self._looked_at >= POLL_S:
            self._wanted, self._looked_at = bool(self._waiters()), time.monotonic()
        return self.held and self._wanted

    @property
    def turn_is_over(self) -> bool:
        return self.wanted and time.monotonic() - self._taken_at >= _TURN_S

    def acquire(self) -> None:
        while not self.try_in_line():
            time.sleep(POLL_S)

    def try_in_line(self) -> bool:
        """Take the GPU if it is this process's turn. If not, keep a place, and say who has it."""
        if self.try_if_free():
            return True
        if self._ticket and self._ticket.exists():
            self._ticket.touch()
        else:
            self._write_ticket(_WAITING)
        if (holder := self._holder()) is not None and holder not in self._named:
            self._named.add(holder)
            self._say(f"Waiting for another kernsweep's turn at the {self._device_name}{holder}")
        return False

    def try_if_free(self) -> bool:
        """Take the GPU if nobody has it, and nobody is ahead in the line."""
        if self.held or not self._file:
            self.held = True
            return True
        if any(not self._ticket or other < self._ticket for other in self._waiters()):
            return False
        lock = _open_shared(self._file)
        if not _try_to_lock(lock, fcntl.LOCK_EX):
            os.close(lock)
            return False
        self.release()
        self._descriptors.append(lock)
        self.held, self._wanted, self._taken_at = True, False, time.monotonic()
        for left_behind in self._tickets.glob(f"*{_HOLDING}"):
            with suppress(OSError):
                left_behind.unlink()
        self._write_ticket(_HOLDING)
        return True

    def release(self) -> None:
        """Give up the GPU, or the place in line."""
        if self._ticket:
            self._ticket.unlink(missing_ok=True)
        while self._descriptors:
            descriptor = self._descriptors.pop()
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A plugin's forked child may share it.
            os.close(descriptor)
        self.held, self._ticket = False, None

    def _write_ticket(self, suffix: str) -> None:
        with suppress(FileExistsError):
            self._tickets.mkdir()
            self._tickets.chmod(0o777)  # Every user adds tickets, and clears those of the dead.
        descriptor, name = mkstemp(suffix, f"{time.monotonic_ns():020}-", self._tickets)
        self._descriptors.append(descriptor)
        self._ticket = Path(name)
        os.fchmod(descriptor, 0o644)
        with suppress(OSError):  # On a full disk, the holder only goes unnamed.
            os.write(descriptor, os.fsencode(process_name())[:_NAME_BYTES])
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def _waiters(self) -> list[Path]:
        """The tickets of the others who wait. Their names sort by arrival."""
        present = []
        for ticket in self._tickets.glob(f"*{_WAITING}"):
            with suppress(OSError):
                if abs(time.time() - ticket.stat().st_mtime) > _ABSENT_S:
                    ticket.unlink()
                elif ticket != self._ticket:
                    present.append(ticket)
        return present

    def _holder(self) -> str | None:
        """The end of a sentence that names the holder. None while the GPU changes hands."""
        for ticket in self._tickets.glob(f"*{_HOLDING}"):
            with suppress(OSError), ticket.open("rb") as file:
                if not _try_to_lock(file.fileno(), fcntl.LOCK_SH):  # Its owner lives.
                    return f": {os.fsdecode(file.read(_NAME_BYTES))}"
        # An earlier version of kernsweep takes the lock, and writes no ticket.
        assert self._ticket
        waited_s = (time.monotonic_ns() - int(self._ticket.name.partition("-")[0])) / 1e9
        return "." if waited_s > _ABSENT_S and not self._named else None


def _try_to_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _open_shared(path: Path) -> int:
    try:
        lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    os.fchmod(lock, 0o444)  # Other users must open it too, whatever the umask.
    return lock
