"""Runs a point's steps in a child process, under a tool that must start the process itself.

The two meet in a temporary folder, because such tools do not pass open files on.
"""

import faulthandler
import os
import pickle
import select
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from kernsweep.devices.cuda import neighbours
from kernsweep.devices.cuda.device import CudaDevice
from kernsweep.files import replacing
from kernsweep.measure.attempt import Attempt
from kernsweep.measure.context import WorkerContext
from kernsweep.measure.outcome import Steps, run_steps
from kernsweep.plugin.output import flush_output
from kernsweep.records import Result, Status
from kernsweep.stages import Stage, Stages
from kernsweep.system.child_python import python_command
from kernsweep.system.process_tree import descendants_of
from kernsweep.text import ending

_POLL_S = 0.05


def run_under(
    prefix: Sequence[str],
    steps: Steps,
    attempt: Attempt,
    environment: Mapping[str, str] | None = None,
    tool: str | None = None,
) -> Result:
    """The result of `steps` in a fresh Python, whose command line follows `prefix`.

    The tool and the child write to this process's stdout and stderr, and have ended on return.
    The tool's exit code counts only if the child gave no result. Of several runs, the last counts.
    `tool` is its name in messages, where that is not the program's.
    """
    stages, context = attempt.stages, attempt.context
    stages.enter(Stage.START)
    # The child would otherwise take this idle process for a rival at the GPU.
    idle = isinstance(context.device, CudaDevice) and context.device.is_open
    path = os.pathsep.join(entry or str(Path.cwd()) for entry in sys.path)
    with TemporaryDirectory(prefix="kernsweep-") as name:
        folder = Path(name)
        request = (steps, attempt.point, context.machine, int(idle), torch.get_num_threads())
        (folder / "request").write_bytes(pickle.dumps(request))
        command = [*prefix, *python_command(f"{__name__}:serve", name)]
        variables = {**os.environ, "PYTHONPATH": path, **(environment or {})}
        context.works_in_child = True
        try:
            exit_code = _follow(command, variables, folder / "stages", stages)
        finally:
            context.works_in_child = False
        with suppress(FileNotFoundError):
            result: Result = pickle.loads((folder / "result").read_bytes())
            return result

    ended = f"{tool or Path(prefix[0]).name} {ending(exit_code)}"
    if stages.current is Stage.START:
        return attempt.result(Status.ERROR, f"{ended} before the point began")
    return attempt.result(Status.CRASHED, f"the point died during {stages.current}, and {ended}")


def _follow(command: list[str], variables: dict[str, str], fifo: Path, stages: Stages) -> int:
    """Run the command to its end, and pass on each stage that the child enters."""
    os.mkfifo(fifo)
    flush_output()
    # Open for writing too, so that it does not read as ended before a child has opened it.
    with fifo.open("r+b", buffering=0) as pipe:
        process = subprocess.Popen(command, env=variables, stdin=subprocess.DEVNULL)
        try:
            while True:
                ended = process.poll() is not None
                if select.select([pipe], [], [], 0 if ended else _POLL_S)[0]:
                    stages.enter(Stage[pipe.readline().decode().strip()])
                elif ended:
                    return process.returncode
        finally:
            if process.poll() is None:
                for pid in (*descendants_of(process.pid), process.pid):
                    with suppress(ProcessLookupError, PermissionError):
                        os.kill(pid, signal.SIGKILL)
                process.wait()


def serve() -> None:
    """The child's side."""
    faulthandler.enable()
    folder = Path(sys.argv[1])
    (folder / "result").unlink(missing_ok=True)
    steps, point, machine, idle, threads = pickle.loads((folder / "request").read_bytes())
    torch.set_num_threads(threads)
    context = WorkerContext(point.placement, machine)
    context.device_state = neighbours.monitor(context.device, machine, ours=1 + idle)
    with (folder / "stages").open("w") as pipe:
        outcome = run_steps(steps, point, context, lambda s: print(s.name, file=pipe, flush=True))
    with replacing(folder / "result") as file:
        pickle.dump(outcome.result, file)
