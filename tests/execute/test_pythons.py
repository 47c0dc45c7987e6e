"""`python=`, on real environments that lack kernsweep and its dependencies."""

import json
import shlex
import sys

import pytest
from environments import Environment
from repository import commit, nap

from kernsweep.system.python_env import PythonEnv

BOTH = "python=old/bin/python,new/bin/python"
POINT = ("kernel=versioned", "backend=library", "device=cpu")
FAST = "def double(x):\n    return x + x\n"
SLOW = "import time\ndef double(x):\n    time.sleep(0.02)\n    return x + x\n"


def with_environments(project, new_code=SLOW):
    project.old, project.new = (Environment(project.path / name) for name in ("old", "new"))
    project.old.install("doubling", "1.0", FAST)
    project.new.install("doubling", "2.0", new_code)
    project.new.link("triton")
    return project


def printed(text, topic):
    lines = (line for line in text.splitlines() if line.startswith(topic))
    return [json.loads(line.removeprefix(topic)) for line in lines]


@pytest.fixture(scope="module")
def swept(new_project):
    """A sweep whose controller has a third version of the library on its PYTHONPATH."""
    project = with_environments(new_project("versioned"))
    controller = new_project()
    controller.write("leaked.py", "")
    folder = controller.write("doubling.py", f"__version__ = '3.0'\n{FAST}").parent
    path = ":".join([str(folder), *sys.path])
    grid = ("kernel=versioned", "backend=torch,library", "device=cpu", "timer.iters=9", BOTH, "-m")
    project.ran = project.run(*grid, env={"PYTHONPATH": path})
    assert project.ran.code == 0, project.ran.out + project.ran.err
    return project


@pytest.fixture
def project(project):
    return project.add_plugins("versioned")


def test_each_environment_runs_its_own_library_and_sees_none_of_the_controllers(swept):
    old, new = str(swept.path / "old"), str(swept.path / "new")
    assert printed(swept.log(), "built:") == [["1.0", old, []], ["2.0", new, []]]
    assert not swept.processes()


def test_a_row_describes_its_own_worker(swept):
    envs = {row["config"]["python"]: row["env"] for row in swept.stored()}
    assert envs["old/bin/python"]["package.doubling"] == "1.0"
    assert envs["new/bin/python"]["package.doubling"] == "2.0"
    assert "triton" not in envs["old/bin/python"]
    assert "triton" in envs["new/bin/python"]


def test_an_environment_inside_the_project_is_no_part_of_its_code(swept):
    rows = [row for row in swept.stored() if row["backend"] == "library"]
    assert rows[0]["source_hash"] == rows[1]["source_hash"]


def test_a_rows_command_plans_its_point(swept):
    row = swept.stored()[-1]
    (point,) = swept.plan(*shlex.split(row["info"]["command"])[3:])
    assert point["point_id"] == row["point_id"]


def test_each_environment_is_ranked_against_its_own_baseline(swept):
    assert "python=old/bin/python" in swept.ran.out
    assert "python=new/bin/python" in swept.ran.out
    lines = swept.call("show", "--format", "markdown").out.splitlines()
    baselines = [line for line in lines if "| torch" in line]
    assert ["1.00×" in line for line in baselines] == [True, True]
    assert ["python=old/bin/python" in line for line in baselines] == [True, False]


def test_compare_by_python_finds_the_slowdown_and_names_the_versions(swept):
    ran = swept.call("compare", "latest", "--by", "python")
    assert ran.code == 1
    lines = [line.split() for line in ran.out.splitlines()]
    assert ["slower", "versioned", "library"] in [line[:3] for line in lines]
    assert ["doubling", "1.0", "2.0"] in lines


def test_resume_notices_an_upgrade(swept):
    swept.old.install("doubling", "1.1", FAST)
    try:
        ran = swept.call("resume")
    finally:
        swept.old.install("doubling", "1.0", FAST)
    assert ran.code == 2
    assert "comparable: under python=old/bin/python, doubling was 1.0 and is 1.1.\n" in ran.err


def test_a_compiler_counts_as_installed_where_the_point_runs(swept):
    old, new = swept.plan("kernel=versioned", "backend=triton", "device=sm80", BOTH)
    assert "triton is not installed" in old["skip_reason"]
    assert new["skip_reason"] is None


def test_null_is_the_point_without_the_key_and_a_value_of_its_own(swept):
    own, old = swept.plan(*POINT, "python=null,old/bin/python")
    assert own == swept.plan(*POINT)[0]
    assert old["point_id"] != own["point_id"]
    assert "null, old/bin/python" in swept.call("plan", *POINT, "python=null,old/bin/python").out


@pytest.mark.parametrize(
    ("excluded", "left"), [("null", "old/bin/python"), ("./old/bin/python", None)]
)
def test_a_filter_names_an_interpreter_as_the_key_does(swept, excluded, left):
    swept.write("conf/experiment/some.yaml", f"exclude: [{{python: {excluded}}}]")
    points = swept.plan("experiment=some", *POINT, "python=null,old/bin/python")
    assert [point["config"].get("python") for point in points] == [left]


def test_the_pool_compiles_in_the_points_environment(project):
    with_environments(project)
    grid = ("kernel=versioned", "backend=triton", "options.block=32,64", "device=sm80", BOTH)
    cache = {"TRITON_CACHE_DIR": str(project.path / "cache")}
    rows = project.run(*grid, "executor.compile_ahead=2", "-m", "--json", env=cache).json
    assert [row["status"] for row in rows] == ["skipped", "compiled"] * 2
    assert ["ahead_s" in row["metrics"] for row in rows] == [False, True] * 2
    logs = "".join(f.read_text() for f in project.path.glob("outputs/runs/*/logs/compiler-*.log"))
    assert printed(logs, "compiling:") == [["2.0", str(project.path / "new")]] * 2


def test_the_child_of_a_worker_stays_in_its_environment(swept):
    """Profilers and the sanitizer start theirs with `python_command`."""
    swept.write(
        "nested.py",
        """
        import subprocess, sys
        from importlib.util import find_spec
        from kernsweep.system.child_python import python_command
        from kernsweep.system.python_env import answer

        def worker():
            subprocess.run(python_command("nested:child"))

        def child():
            import doubling
            found = [bool(find_spec(name)) for name in ("hydra", "benchmarks")]
            answer([doubling.__version__, *found])
        """,
    )
    found = PythonEnv("old/bin/python", str(swept.path)).ask("nested:worker")
    assert found == ["1.0", False, False]  # `benchmarks` lies beside the controller's kernsweep.


def test_debug_launches_in_the_environment(project):
    with_environments(project, "def double(x):\n    return x * 3\n")
    (record,) = project.run("debug", *POINT, "python=new/bin/python", "--json").json
    assert record["status"] == "incorrect"
    assert record["python"] == "new/bin/python"


def test_each_side_of_a_review_runs_its_own_code_in_the_working_trees_environment(project):
    editable = Environment(project.path / "env").site / "editable.pth"
    editable.write_text(str(project.path / "src"))
    project.write(".gitignore", "env\noutputs\n__pycache__\n")
    project.write("kernels/nap.py", nap("nap", "from pauses import pause_s"))
    project.write("conf/experiment/e.yaml", "{sweep: {kernel: nap}, python: env/bin/python}")
    project.write("src/pauses/__init__.py", "pause_s = 0.002")
    commit(project.path)
    project.write("src/pauses/__init__.py", "pause_s = 0.1")
    ran = project.run("review", "main", "device=cpu", "timer.iters=3", "repeats=1", "check.calls=3")
    assert "1 slower" in ran.out, ran.out + ran.err
    assert ran.code == 1


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (None, "there is no interpreter at"),
        ("not a program", "cannot be run as Python"),
        ("#!/bin/sh\necho hello", "not a Python interpreter"),
        ("#!/bin/sh\necho Python 3.10.4", "Python 3.10.4 is too old"),
    ],
)
def test_what_is_no_fit_python_is_refused(project, script, cause):
    if script:
        project.write("bin/python", script).chmod(0o755)
    assert cause in project.refusal(*POINT, "python=bin/python")


def test_an_environment_without_a_fit_torch_is_refused(project):
    bare = Environment(project.path / "bare", modules=())
    assert "Name its interpreter: bare/bin/python" in project.refusal(*POINT, "python=bare")
    assert "Name its interpreter: bare/bin/python" in project.refusal(*POINT, "python=bare/bin")
    assert "torch is not installed" in project.refusal(*POINT, "python=bare/bin/python")
    bare.install("torch", "2.4.1")
    assert "torch 2.4.1 is too old" in project.refusal(*POINT, "python=bare/bin/python")
    bare.install("torch", "2.13.0", "import its_library")
    assert "No module named 'its_library'" in project.refusal(*POINT, "python=bare/bin/python")


def test_a_gpu_point_needs_a_torch_that_sees_the_gpu(swept):
    grid = ("kernel=versioned", "device=cuda", "python=old/bin/python", "output_dir=unused", "-m")
    ran = swept.run(*grid, env={"CUDA_VISIBLE_DEVICES": ""})
    assert ran.code == 2
    assert "python=old/bin/python: its torch" in ran.err
    assert not (swept.path / "unused").exists()


@pytest.mark.parametrize("executor", ["inline", "ray", "slurm"])
def test_other_executors_refuse(project, executor):
    error = project.refusal(*POINT, f"python={sys.executable}", f"executor={executor}")
    assert "use executor=local" in error


def test_yaml_names_only_an_interpreter_inside_the_project(project):
    Environment(project.path / "env")
    (project.path / "python").symlink_to(sys.executable)
    project.write("conf/experiment/e.yaml", "python: ./env/bin/python")
    assert project.plan("experiment=e", *POINT)[0]["config"]["python"] == "env/bin/python"
    for path in (sys.executable, "../env/bin/python", "python"):
        project.write("conf/experiment/e.yaml", f"python: {path}")
        assert "leads outside the project" in project.refusal("experiment=e", *POINT)


def test_a_library_that_the_controller_lacks_belongs_in_the_builder(project):
    plugin = project.path / "kernels/versioned.py"
    plugin.write_text(plugin.read_text().replace("import json", "import json, doubling"))
    assert "inside the builder" in project.refusal(*POINT, f"python={sys.executable}")
    project.write("conf/experiment/e.yaml", "sweep: {kernel: versioned, python: [env/bin/python]}")
    assert "inside the builder" in project.refusal("experiment=e")
    assert "inside the builder" not in project.refusal(*POINT)


@pytest.mark.gpu
def test_two_environments_measure_on_the_gpu(project):
    with_environments(project, "def double(x):\n    return x.repeat(64)[: len(x)] * 2\n")
    grid = ("kernel=versioned", "backend=library,triton", "shape.n=1M", "device=cuda", BOTH)
    rows = project.run(*grid, "-m", "--json").json
    assert [row["status"] for row in rows] == ["ok", "ok", "skipped", "ok"], project.log()
    assert [row["env"]["package.doubling"] for row in rows] == ["1.0", "2.0"] * 2
    assert "sm_clock_mhz" in rows[0]["metrics"]
    assert [found for _, _, found in printed(project.log(), "built:")] == [[], []]
    library, _ = project.call("compare", "latest", "--by", "python", "--json").json
    assert library["verdict"] == "slower"
    assert library["peak_memory_grew"]
