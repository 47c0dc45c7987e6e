"""A user's folder, and kernsweep's command line in it."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from warm_start import starting_with

from kernsweep.cli import main

CHECKOUT = Path(__file__).resolve().parents[1]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
KERNSWEEP = ("-m", "kernsweep")


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


class Project:
    warm_start = None  # conftest.py sets it, on Linux

    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return file

    def add_plugins(self, *names):
        (self.path / "kernels").mkdir(exist_ok=True)
        for name in names:
            shutil.copy(CHECKOUT / "tests/plugins" / f"{name}.py", self.path / "kernels")
        return self

    def start(self, *arguments, env=None, program=KERNSWEEP, under=(), warm=False, **options):
        """With `warm`, the command and the Pythons that it starts find torch imported.

        `under` is a tool that starts Python, such as a sanitizer.
        """
        variables = environment({"KERNSWEEP_TEST": str(self.path)} | (env or {}))
        streams = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "stdin": subprocess.DEVNULL,
        }
        options = {"cwd": self.path, "env": variables, "text": True} | streams | options
        with starting_with(self.warm_start if warm else None):
            return subprocess.Popen([*under, sys.executable, *program, *arguments], **options)

    def run(self, *arguments, stdin=None, warm=True, **options):
        """A test of imports, or of how processes start and die, passes `warm=False`."""
        process = self.start(*arguments, stdin=subprocess.PIPE, warm=warm, **options)
        return finish(process, stdin)

    def python(self, code, warm=False, **options):
        """A script. It starts cold unless told, since many a script looks at what is imported."""
        return self.run(program=("-c", textwrap.dedent(code)), warm=warm, **options)

    def call(self, *arguments):
        """The command line in this process, for commands that run no kernel. It saves an import."""
        out, err = io.StringIO(), io.StringIO()
        with (
            starting_with(self.warm_start),
            contextlib.chdir(self.path),
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            code = main(arguments)
        return Ran(code, out.getvalue(), err.getvalue())

    def plan(self, *overrides):
        return self.call("plan", *overrides, "--json").json

    def refusal(self, *arguments):
        ran = self.call(*arguments)
        assert ran.code == 2, ran
        assert not (self.path / "outputs").exists()
        return ran.err

    def sweep(self, *overrides, **options):
        """The rows of a sweep, by kernel and backend."""
        ran = self.run(*overrides, "-m", "--json", **options)
        return {(row["kernel"], row["backend"]): row for row in ran.json}

    def stored(self):
        import kernsweep

        return kernsweep.load(self.path / "outputs").to_pylist(maps_as_pydicts="strict")

    def log(self):
        return "".join(f.read_text() for f in self.path.glob("outputs/runs/*/logs/**/*.log"))

    def processes(self):
        """Every living process that descends from a command started here."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("KERNSWEEP_TEST") == str(self.path):
                    found.append(process)
        return found


def environment(changes):
    variables = os.environ | {"COLUMNS": "80"} | changes
    folders = [str(CHECKOUT), *filter(None, [variables.get("PYTHONPATH")])]
    return variables | {"PYTHONPATH": os.pathsep.join(folders)}


def finish(process, stdin=None):
    try:
        out, err = process.communicate(stdin, timeout=400)
    finally:
        process.kill()
    return Ran(process.returncode, out, err)


def failures(rows, status):
    """The command and the message of each row that has another status."""
    assert rows
    return [(r["info"]["command"], r["message"]) for r in rows if r["status"] != status]


def wait_until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
