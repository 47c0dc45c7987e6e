"""Makes `subprocess` fork a process that has imported torch, where it would start a new Python.

That import is most of the cost of a small sweep, and a review makes it six times. The fork is a
true child of its caller, with the streams, folder and environment that it was to get, and it
imports all of kernsweep itself. Its own Pythons, such as the fork server, start warm too.
Whatever a fork could not imitate starts cold. `warm_server.py` is the other end.
"""

import ctypes
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

MARK = "KERNSWEEP_TEST"
# These mean nothing to the server's imports, which leave CUDA unstarted, or the fork applies them
# itself. Any other variable might mean something. A test of a real GPU's allocator starts cold,
# since torch chooses the backend as it is imported.
READ_LATE = re.compile(
    r"(GIT|KERNSWEEP|SIMULATED|SLURM|TILELANG|TL|TORCHINDUCTOR|TRITON|TVM|XDG)_\w+"
    r"|COLUMNS|CUDA_VISIBLE_DEVICES|OPENBLAS_NUM_THREADS|PATH|PYTEST_CURRENT_TEST|TERM|TMPDIR"
    r"|PYTORCH_NVML_BASED_CUDA_CHECK|RAY_ADDRESS|RAY_JOB_CONFIG_JSON_ENV_VAR|TORCH_EXTENSIONS_DIR"
    r"|PYTHONPATH|PYTHONUNBUFFERED|PYTORCH_(CUDA_)?ALLOC_CONF"
)
_PR_SET_CHILD_SUBREAPER = 36

_chosen = ContextVar("warm_start", default=None)
_fork_exec = subprocess._fork_exec


class Request(NamedTuple):
    """The descriptors travel beside it: one for each of `numbers`, and one for the answer."""

    arguments: list[str]  # Python's, from `-m` or `-c` on
    folder: str
    variables: dict[str, str]
    numbers: list[int]
    new_session: bool
    ignored_signals: set[int]


def conditions(variables):
    """What a fork takes from the server, where a cold start takes it from the caller."""
    here = Path("/proc/thread-self")
    return (
        {name: value for name, value in variables.items() if not READ_LATE.fullmatch(name)},
        {link.readlink() for link in (here / "ns").iterdir()},
        re.findall(r"(?:Umask|SigBlk|Cpus_allowed):.*", (here / "status").read_text()),
        (here / "limits").read_text(),
    )


def ignored():
    return {n for n in signal.valid_signals() if signal.getsignal(n) == signal.SIG_IGN}


class WarmStart:
    def __init__(self, usual_variables, preexec_fn=None, requests=None):
        """It serves only starts that have this `preexec_fn`, which runs once, for the server.

        `usual_variables` is a function, since libraries set variables as tests import them.
        `requests` leads to a server that is already a child of this process.
        """
        self._usual, self._preexec_fn, self._requests = usual_variables, preexec_fn, requests
        self._conditions, self._owner = conditions(usual_variables()), os.getpid()
        self._server, self._lock = None, threading.Lock()

    def start(self, request, descriptors, preexec_fn):
        """The id of a new child of this process, or None if it has to start cold."""
        if preexec_fn != self._preexec_fn or os.getpid() != self._owner:
            return None
        if (wanted := conditions(request.variables)) != conditions(self._usual()):
            return None
        ours, theirs = socket.socketpair()
        with self._lock, ours, _adopting_orphans():
            with theirs:
                if not self._requests or wanted != self._conditions:
                    self.close()
                    self._requests, self._conditions = self._start_server(), wanted
                message = pickle.dumps(request)
                socket.send_fds(self._requests, [message], [*descriptors, theirs.fileno()])
            answer = ours.recv(16)
        assert answer, "the warm process has died"
        return int(answer) or None

    def _start_server(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("warm_server.py"), str(theirs.fileno())],
                env=self._usual() | {MARK: "-" * 5000},  # Room for any path.
                pass_fds=[theirs.fileno()],
                preexec_fn=self._preexec_fn,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        return ours

    def close(self):
        if self._requests:
            self._requests.shutdown(socket.SHUT_RDWR)
            self._requests.close()
        if self._server:
            assert self._server.wait(60) == 0


@contextmanager
def starting_with(warm_start):
    """Within this block and thread, `python -m` and `python -c` start warm, or with None cold."""
    if warm_start:
        subprocess._fork_exec = _start
    token = _chosen.set(warm_start)
    try:
        yield
    finally:
        _chosen.reset(token)


def _start(*given):
    """Stands in for the call with which `subprocess` starts a child. Returns the child's id."""
    words, _, close_fds, kept, folder, entries, *rest = given
    stdin, _, _, stdout, _, stderr, _, failure, _, new_session, group, *identity = rest[:15]
    python, *arguments = map(os.fsdecode, words)
    folder = Path(os.fsdecode(folder or "."))
    if (
        (warm_start := _chosen.get())
        and [python, *arguments[:1]] in ([sys.executable, "-m"], [sys.executable, "-c"])
        and (close_fds, group, identity) == (True, -1, [None, None, None, -1])
        and folder.is_dir()
    ):
        variables = os.environ
        if entries is not None:
            variables = (os.fsdecode(entry).split("=", 1) for entry in entries)
        passed = {n: n if fd == -1 else fd for n, fd in enumerate((stdin, stdout, stderr))}
        passed |= {fd: fd for fd in kept if fd != failure}
        request = Request(
            arguments, str(folder.resolve()), dict(variables), [*passed], new_session, ignored()
        )
        if pid := warm_start.start(request, passed.values(), preexec_fn=rest[15]):
            return pid
    return _fork_exec(*given)


@contextmanager
def _adopting_orphans():
    """The server orphans its fork, which thereby becomes a child of this process."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0), 0, 0, 0)
