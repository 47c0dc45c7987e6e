import pytest
from project import DEVICES

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.table, self.linear = nn.Embedding(50, width), nn.Linear(width, 8)

    def forward(self, x, rows, factor):
        return self.linear(x + self.table(rows)).relu() * factor

def get_inputs():
    return [torch.rand(16, 32), torch.randint(50, (16,)), 0.5]

def get_init_inputs():
    return [32]
"""
RIGHT = PROBLEM.replace("class Model", "class ModelNew").replace(".relu()", ".clamp(min=0)")
WRONG = RIGHT.replace("* factor", "* factor * 1.1")
FOLDERS = ("kernel=kernelbench", "kernel.problem=level1", "kernel.candidate=mine")


@pytest.fixture
def project(project):
    for name, candidate in (
        ("1_Right", RIGHT),
        ("2_Wrong", WRONG),
        ("3_Empty", ""),
        ("4_Alone", None),
    ):
        project.write(f"level1/{name}.py", PROBLEM)
        if candidate is not None:
            project.write(f"mine/{name}.py", candidate)
    return project


@pytest.mark.parametrize("device", DEVICES)
def test_folders_pair_by_name_and_models_share_their_weights(project, device):
    ran = project.run(*FOLDERS, f"device={device}", "timer.iters=3", "seed=3", "--json")
    assert [
        (r["params"]["problem"], r["status"]) for r in ran.json if r["backend"] == "candidate"
    ] == [
        ("level1/1_Right.py", "ok"),
        ("level1/2_Wrong.py", "incorrect"),
        ("level1/3_Empty.py", "error"),
    ]
    assert [row["status"] for row in ran.json if row["backend"] == "torch"] == ["ok"] * 4
    assert "defines no ModelNew" in ran.json[5]["message"]
    assert "4_Alone.py is in only one" in ran.err
    assert len({row["source_hash"] for row in ran.json}) == 4

    project.write("mine/2_Wrong.py", RIGHT)
    assert "has changed" in project.call("resume").err


def test_plan_lists_the_files_and_runs_none(project):
    project.write("level1/1_Right.py", "open('ran', 'w')")
    overrides = (
        "kernel.problem=./level1/1_Right.py",
        "kernel.candidate=mine/1_Right.py,mine/2_Wrong.py",
    )
    listed = project.call("plan", "kernel=kernelbench", *overrides).out.splitlines()
    assert [line.split()[-1] for line in listed if line.startswith("runs the code")] == [
        "level1/1_Right.py",
        "mine/1_Right.py",
        "mine/2_Wrong.py",
    ]
    assert not (project.path / "ran").exists()
    assert "Did you mean '1_Right.py'" in project.refusal(
        "plan", FOLDERS[0], "kernel.problem=level1/1_Rihgt.py"
    )


def test_yaml_may_name_only_code_inside_the_project(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "problem.py"
    outside.write_text(PROBLEM)
    (project.path / "level1/5_Link.py").symlink_to(outside)
    for path in (outside, f"../{outside.parent.name}/problem.py", "level1/5_Link.py", "level1"):
        project.write("conf/experiment/it.yaml", f"kernel: kernelbench\nkernel.problem: {path}")
        message = project.refusal("plan", "experiment=it")
        assert ("it.yaml:2" in message, "outside the project" in message) == (True, True)
    assert project.plan("kernel=kernelbench", f"kernel.problem={outside}")[0]["source_files"] == [
        str(outside)
    ]


@pytest.mark.gpu
def test_inputs_of_several_gigabytes_are_checked(project):
    large = """
        import torch

        class Model(torch.nn.Module):
            def forward(self, x):
                return x.softmax(1)

        class ModelNew(torch.nn.Module):
            def forward(self, x):
                out = x.softmax(1)
                out[-1, -1] = 0
                return out

        get_inputs = lambda: [torch.rand(4096, 393_216)]
        get_init_inputs = list
        """
    project.write("23_Large.py", large)
    rows = project.sweep(
        "kernel=kernelbench", "kernel.problem=23_Large.py", "kernel.candidate=23_Large.py"
    )
    right, wrong = rows.values()
    assert (right["status"], "unchecked" in right["flags"]) == ("ok", False)
    assert "1 of 1,610,612,736 elements" in wrong["message"]
