"""Turns settings into a request to Slurm, and hands chunks to submitit."""

import io
import os
import re
import shlex
import shutil
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

from kernsweep import locations
from kernsweep.errors import UsageError
from kernsweep.execute.slurm import Slurm, queue
from kernsweep.execute.slurm.chunks import by_need_of_gpu, split
from kernsweep.execute.slurm.node import Chunk, measure_chunk
from kernsweep.records import Point
from kernsweep.system.child_python import interpreter

_COMMANDS = ("sbatch", "squeue", "scancel", "srun")  # submitit insists on srun.
# To sbatch, such a variable outranks the script's own line. Each goes where its option is given.
_OVERRULING = {
    "partition": "PARTITION",
    "account": "ACCOUNT",
    "qos": "QOS",
    "constraint": "CONSTRAINT",
    "time": "TIMELIMIT",
    "gres": "GRES GPUS GPUS_PER_NODE GPUS_PER_SOCKET GPUS_PER_TASK",
    "cpus-per-task": "CPUS_PER_GPU",
    "mem": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
    "export": "EXPORT",
    "no-requeue": "REQUEUE",
}
_AS_IN_SBATCH = ("partition", "account", "qos", "constraint", "time")
_NEVER_INHERITED = "JOB_NAME ARRAY_INX OUTPUT ERROR OPEN_MODE SIGNAL WAIT CLUSTERS"
_CONNECTION = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")
# Refusals of a trial that are no mistake in the settings. A killed run's own jobs may be the cause.
_PASSING = re.compile("MaxSubmit|nodes are busy")


def require_plain(folder: Path) -> None:
    """Refuse a path that would break an #SBATCH line, or that Slurm would read as a pattern."""
    if odd := [c for c in str(folder) if c in "%\\" or not c.isprintable()]:
        raise UsageError(
            f"Slurm cannot write below {str(folder)!r}, because of the {odd[0]!r} in it. "
            "Choose another output_dir."
        )


def require_submittable(settings: Slurm, points: Sequence[Point]) -> None:
    """Raise UsageError if jobs for these points could not be submitted."""
    groups = by_need_of_gpu(points)
    if index := max(point.device_index for point in points):
        raise UsageError(
            f"device.index={index} means nothing under executor=slurm, where each job is given "
            "one GPU. Choose it with executor.gpu_type."
        )
    if settings.gpu_type and True not in groups:
        raise UsageError(
            f"executor.gpu_type={settings.gpu_type}, but no point runs on a GPU. "
            "Add device=cuda: device=auto looks at this machine, not at the cluster."
        )
    if find_spec("submitit") is None:
        raise UsageError(
            "executor=slurm needs submitit: pip install submitit, or install the extra `slurm`"
        )
    if missing := [name for name in _COMMANDS if not shutil.which(name)]:
        raise UsageError(
            f"executor=slurm needs {missing[0]}, which is not on PATH. "
            "Run this on the cluster's login node, or use executor=local."
        )
    for gpu, group in groups.items():
        _require_accepted(settings, gpu, len(split(group, settings.jobs)))


def _require_accepted(settings: Slurm, gpu: bool, jobs: int) -> None:
    """Has sbatch judge the request, without submitting it."""
    options = _options(settings, gpu) | ({"array": f"0-{jobs - 1}"} if jobs > 1 else {})
    flags = [f"--{name}" if v is True else f"--{name}={v}" for name, v in options.items()]
    try:
        queue.call(
            "sbatch", "--test-only", *flags, "--wrap=true", environment=_environment(options)
        )
    except ChildProcessError as refusal:
        if _PASSING.search(str(refusal)):
            return
        remedy = "Check the executor's settings against `sinfo -o '%P %a %t %l %c %m %G %f'`."
        if "job array" in str(refusal):
            remedy = "Lower executor.jobs to the MaxArraySize that `scontrol show config` gives."
        raise UsageError(
            f"Slurm refuses `sbatch {shlex.join(flags)}`: {refusal}. {remedy}"
        ) from None


def submit(
    name: str, chunks: Sequence[Chunk], settings: Slurm, gpu: bool, folder: Path
) -> list[str]:
    """One array, with a job for each chunk. Returns the jobs' ids."""
    import submitit

    options = _options(settings, gpu)
    executor = submitit.SlurmExecutor(folder, python=f"exec {shlex.join(interpreter())}")
    executor.update_parameters(
        job_name=name,
        time=options["time"],
        array_parallelism=len(chunks),
        use_srun=False,
        stderr_to_stdout=True,
        wckey=None,  # Clusters that enforce these keys would refuse submitit's own.
        additional_parameters=options,
    )
    try:
        # submitit prints sbatch's refusal, besides raising it.
        with (
            patch.dict(os.environ, _environment(options), clear=True),
            redirect_stderr(io.StringIO()),
        ):
            return [job.job_id for job in executor.map_array(measure_chunk, chunks)]
    except RuntimeError as error:  # the base of submitit's errors
        raise ChildProcessError(f"Slurm refused the jobs: {queue.one_line(str(error))}") from None


def _options(settings: Slurm, gpu: bool) -> dict[str, Any]:
    options = {
        **{name: getattr(settings, name) for name in _AS_IN_SBATCH},
        "gres": ":".join(filter(None, ("gpu", settings.gpu_type, "1"))) if gpu else None,
        "cpus-per-task": settings.cpus,
        "mem": settings.memory_gb and f"{settings.memory_gb}G",
        "export": "ALL",
        # A requeued job would start its chunk again. The controller submits only what is left.
        "no-requeue": True,
    }
    return {name: value for name, value in options.items() if value is not None}


def _environment(options: Mapping[str, Any]) -> dict[str, str]:
    overruling = " ".join([_NEVER_INHERITED, *(_OVERRULING.get(name, "") for name in options)])
    dropped = {f"SBATCH_{name}" for name in overruling.split()}
    # The controller may be a job itself, and what describes that job would mislead the new ones.
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in dropped
        and (name.startswith(_CONNECTION) or not name.startswith(("SLURM_", "SUBMITIT_")))
    }
    root = locations.import_root()
    if root != Path(sysconfig.get_path("purelib")).resolve():  # a checkout
        kept["PYTHONPATH"] = os.pathsep.join(filter(None, (kept.get("PYTHONPATH"), str(root))))
    return kept
