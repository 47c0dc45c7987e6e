import pytest
from project import CHECKOUT

PRESET = """
source: made up
kernels:
  scale:
    small: {n: 2}
    large: {shape.n: 4k, kernel.factor: 3, dtype: bf16}
"""


@pytest.fixture
def project(project):
    project.add_plugins("scale").write("conf/shape/model.yaml", PRESET)
    return project


def test_a_preset_gives_named_cases_to_the_kernels_that_it_covers(project):
    points = project.plan("kernel=scale,add", "shape=model", "backend=torch")
    assert [(p["kernel"], p["case"], p["dims"]["n"], p["dtype"]) for p in points] == [
        ("scale", "small", 2, "float32"),
        ("scale", "large", 4096, "bfloat16"),
    ]
    assert "no case for 'add', only for scale" in project.refusal(
        "plan", "kernel=add", "shape=model"
    )


def test_an_experiment_and_the_command_line_lie_over_a_preset(project):
    project.write(
        "conf/experiment/it.yaml", "shape: model\nkernel.factor: 5\ncases: {mine: {seed: 1}}"
    )
    points = project.plan("experiment=it", "kernel=scale", "backend=torch", "shape.n=9")
    assert [(p["case"], p["dims"]["n"], p["params"]["factor"]) for p in points] == [
        ("mine/small", 9, 5),
        ("mine/large", 9, 5),
    ]


def test_a_mistake_in_a_preset_names_its_line(project):
    project.write("conf/shape/model.yaml", PRESET.replace("{n: 2}", "{nn: 2}"))
    message = project.refusal("plan", "kernel=scale", "shape=model")
    assert "model.yaml:5: kernel 'scale' has no dimension 'nn'" in message


@pytest.mark.parametrize("file", sorted(CHECKOUT.glob("conf/shape/*.yaml")), ids=lambda f: f.stem)
def test_every_shipped_preset_plans_and_names_its_source(project, file):
    points = project.plan("kernel=glob(*)", f"shape={file.stem}", "device=cuda")
    assert {"gemm", "rmsnorm", "softmax"} < {point["kernel"] for point in points}
    assert [point["skip_reason"] for point in points if point["skip_reason"]] == []
    assert "\nsource: " in file.read_text()
