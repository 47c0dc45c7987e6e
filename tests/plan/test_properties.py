import hydra
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf
from project import CHECKOUT

KEYS = st.sampled_from(
    [
        "kernel",
        "kernel.name",
        "kernel.note",
        "kernel.tiles",
        "kernel.layout",
        "shape",
        "shape.n",
        "shape.m",
        "dtype",
        "backend",
        "options",
        "options.chunks",
        "device",
        "device.index",
        "timer",
        "timer.iters",
        "timer.cache",
        "check",
        "check.rtol",
        "seed",
        "executor",
        "executor.workers",
        "experiment",
        "max_points",
        "output_dir",
        "baseline",
        "description",
        "timeout_s",
        "sweep",
        "sweep.shape.n",
        "cases",
        "exclude",
        "expect",
        "where",
        "status",
        "case",
        "defaults",
        "hydra.sweeper.params",
        "profiler",
        "x",
        "_self_",
        "timer.name",
        "timer.needs_cuda",
        "device.default_timer",
    ]
)
WORDS = st.sampled_from(
    [
        "scale",
        "mat-vec",
        "torch",
        "all",
        "cpu",
        "cuda",
        "none",
        "events",
        "fp16",
        "ok",
        "0",
        "1",
        "7",
        "-1",
        "2.5",
        "1e400",
        "nan",
        "4k",
        "010",
        "null",
        "true",
        "???",
        "${seed}",
        "${x}",
        "${.n}",
        "${shape}",
        "${",
        "${a:b}",
        "range(1,3)",
        "range(3)",
        "range(0,1,0.5)",
        "range(1,inf)",
        "glob(*)",
        "interval(0,1)",
        "choice()",
        "sort(a,1)",
        "shuffle(1,2)",
        "int(x)",
        "tag(a,1)",
        "[]",
        "{}",
        "[1,2]",
        "{n:1}",
        "{1:2}",
        "''",
        '"',
        "../",
        "é",
    ]
)
VALUES = st.lists(WORDS | st.text(max_size=4), min_size=1, max_size=3).map(",".join)
OVERRIDES = st.text(max_size=12) | st.builds(
    "{}{}={}".format, st.sampled_from(["", "", "", "+", "++", "~"]), KEYS, WORDS | VALUES
)
TREES = st.recursive(
    WORDS | st.none() | st.integers(-1, 9) | st.floats() | st.booleans(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
DOCUMENTS = st.dictionaries(KEYS, TREES, min_size=1, max_size=2).map(yaml.safe_dump).map(str.encode)
NOISE = st.binary(max_size=20) | st.text("abn:-[]{}&*!<|>'\"#%@ ,\n\t?0", max_size=20).map(
    str.encode
)
FILES = ["experiment/it", "experiment/it", "kernel/scale", "timer/wall", "backend/all", "kernsweep"]


@pytest.fixture
def project(project):
    return project.add_plugins("scale")


def gives_a_plan_or_exit_2(project, *overrides):
    ran = project.call("plan", "--json", "kernel=scale,mat-vec", "device=cpu", "--", *overrides)
    assert (ran.code == 0 and ran.json) or (ran.code == 2 and ran.err.startswith("error: ")), ran


@settings(max_examples=200)
@given(st.lists(OVERRIDES, min_size=1, max_size=2))
def test_any_override_gives_a_plan_or_exit_2(project, overrides):
    gives_a_plan_or_exit_2(project, *overrides)


@settings(max_examples=200)
@given(st.sampled_from(FILES), DOCUMENTS | DOCUMENTS | NOISE)
def test_any_yaml_gives_a_plan_or_exit_2(project, name, content):
    file = project.write(f"conf/{name}.yaml", content)
    try:
        gives_a_plan_or_exit_2(project, *["experiment=it"] * name.startswith("experiment"))
    finally:
        file.unlink()


@settings(max_examples=8)
@given(
    st.lists(st.integers(1, 1 << 20), min_size=1, max_size=2, unique=True),
    st.sampled_from(["events", "graph", "naive", "cupti", "wall"]),
    st.sampled_from(["timer.cache=warm", "timer.iters=7", "seed=3", "shape.k=${shape.seq_len}"]),
)
def test_each_point_is_what_hydra_itself_composes(project, lengths, timer, extra):
    fixed = ["kernel=topk", "backend=torch", "device=cuda", f"timer={timer}", extra]
    points = project.plan(*fixed, f"shape.seq_len={','.join(map(str, lengths))}")
    for point, length in zip(points, lengths, strict=True):
        with hydra.initialize_config_dir(str(CHECKOUT / "conf"), version_base="1.3"):
            composed = hydra.compose("kernsweep", [*fixed, f"shape.seq_len={length}"])
        config = OmegaConf.to_container(composed, resolve=True)
        assert (point["dims"], point["seed"]) == (config["shape"], config["seed"])
        assert {"name": point["kernel"], **point["params"]} == config["kernel"]
        assert point["timer"] == config["timer"].pop("name")
        config["timer"].pop("needs_cuda", None)
        ours = {k.removeprefix("timer."): v for k, v in point["config"].items() if "timer." in k}
        assert ours == config["timer"]
