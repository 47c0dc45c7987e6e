import ast
import shutil
import site
import subprocess
import sys
import tomllib
import zipfile

import pytest
from project import CHECKOUT

from kernsweep.system import python_env
from kernsweep.toolchains import COMPILERS, TOOLCHAINS


def test_a_wheel_runs_outside_the_checkout(project, tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    hatchling = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", build]
    subprocess.run(hatchling, cwd=CHECKOUT, check=True, capture_output=True)
    with zipfile.ZipFile(next(build.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"kernsweep"}
        wheel.extractall(build / "site")

    # -S leaves out the editable install, so only the wheel can serve.
    path = ":".join((str(build / "site"), *site.getsitepackages()))
    command = [
        sys.executable,
        "-S",
        "-m",
        "kernsweep",
        "experiment=topk-scaling",
        "~cases",
        "~expect",
    ]
    ran = subprocess.run(
        [*command, "device=cpu"],
        cwd=project.path,
        env={"PYTHONPATH": path, "HOME": build},
        capture_output=True,
        text=True,
    )
    assert "3 ok, 6 skipped" in ran.stdout, ran.stderr
    assert (
        str(CHECKOUT / "kernels")
        not in next(project.path.glob("outputs/runs/*/plan.json")).read_text()
    )


def test_built_in_kernels_use_the_public_api_only():
    for file in CHECKOUT.glob("kernels/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            names += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            assert not any(name.startswith("kernsweep.") for name in names), file


def test_the_floors_that_messages_name_are_those_of_the_package():
    package = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    required = {line.partition(";")[0] for line in package["dependencies"]}
    assert package["requires-python"] == ">={}.{}".format(*python_env._OLDEST_PYTHON)
    assert "torch>={}.{}".format(*python_env._OLDEST_TORCH) in required
    for name in COMPILERS:
        assert f"{name}>={TOOLCHAINS[name].tested_versions[0]}" in required


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize(("target", "adds_the_tools"), [("demo", False), ("test", True)])
def test_only_make_test_installs_the_test_tools(tmp_path, target, adds_the_tools):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    steps = subprocess.check_output(["make", "--dry-run", target], cwd=tmp_path, text=True)
    [install] = [line for line in steps.splitlines() if "pip install" in line]
    assert ("[dev" in install) == adds_the_tools
    assert "--quiet" not in install
