import shlex

import pytest
import yaml


@pytest.fixture
def project(project):
    return project.add_plugins("scale")


def sizes(project, *overrides):
    return [p["dims"]["n"] for p in project.plan("kernel=scale", "backend=torch", *overrides)]


def test_points_come_in_the_order_typed(project):
    points = project.plan("kernel=topk", "shape.seq_len=16384,4096")
    assert [(p["dims"]["seq_len"], p["backend"]) for p in points] == [
        (size, backend) for size in (16384, 4096) for backend in ("torch", "triton", "tilelang")
    ]
    assert points[0]["dims"] == {"batch": 1, "seq_len": 16384, "k": 256}
    assert not (project.path / "outputs").exists()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["shape.n=4k,8K,1M,1e4,4_097,010"], [4096, 8192, 1 << 20, 10_000, 4097, 10]),
        (["shape.n=range(1,6,2)"], [1, 3, 5]),
        (["shape.n=choice(3,2)"], [3, 2]),
        (["shape.n=sort(3,1,2)"], [1, 2, 3]),
        (["shape.n=4096,", "16384"], [4096, 16384]),
        (["shape.n=4096", ",", "16384,"], [4096, 16384]),
        (["shape.n", "=", "5"], [5]),
        (["+shape.n=5"], [5]),
        (["++shape.n=5"], [5]),
        (["shape.n=5", "shape.n=6"], [6]),
        (["shape.n=5", "~shape.n"], [1024]),
        (["shape={n:5},{n:6}"], [5, 6]),
        (["shape.n=4096,4k"], [4096]),
        (["seed=7,8", "shape.n=${seed}"], [7, 8]),
        (["+size=3", "shape.n=${size}k"], [3072]),
        (["shape.n=1,2", "-m", "seed=1"], [1, 2]),
    ],
)
def test_sizes_are_read_as_people_type_them(project, typed, expected):
    assert sizes(project, *typed) == expected


def test_names_are_read_in_any_case_and_kernels_by_index(project):
    (point,) = project.plan("kernel=TopK", "dtype=BF16", "backend=Triton", "device=CPU")
    assert (point["kernel"], point["dtype"], point["backend"]) == ("topk", "bfloat16", "triton")
    listed = project.call("list", "--json").json
    assert [project.plan(f"kernel={e['index']}")[0]["kernel"] for e in listed] == [
        e["name"] for e in listed
    ]


def test_glob_picks_from_a_group(project):
    points = project.plan("kernel=glob([sc*,top*])", "backend=glob(t*,exclude=tilelang)")
    assert [(p["kernel"], p["backend"]) for p in points] == [
        ("scale", "torch"),
        ("topk", "torch"),
        ("topk", "triton"),
    ]


def test_a_value_applies_where_it_is_declared(project):
    points = project.plan("kernel=scale,mat-vec", "shape.m=2,3", "options.chunks=1,2")
    assert [(p["kernel"], p["backend"], p["dims"].get("m"), p["options"]) for p in points] == [
        ("scale", "torch", None, {}),
        ("scale", "chunked", None, {"chunks": 1}),
        ("scale", "chunked", None, {"chunks": 2}),
        ("mat-vec", "torch", 2, {}),
        ("mat-vec", "torch", 3, {}),
    ]
    assert [p["kernel"] for p in project.plan("kernel=scale,topk", "backend=chunked")] == ["scale"]


def test_fields_take_their_declared_types(project):
    typed = ("shape.m=3", "kernel.layout=Columns", "kernel.bias=yes", "kernel.tiles=[1k,2]")
    (point,) = project.plan("kernel=mat-vec", *typed)
    assert point["dims"] == {"m": 3, "width": 12, "seed": 0}
    assert point["params"] == {"layout": "columns", "act": "none", "bias": True, "tiles": [1024, 2]}
    assert point["dtype"] == "bfloat16"


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ("kernel=mat-vec shape.m=13", "13 rows are unlucky"),
        ("kernel=mat-vec dtype=fp16", "supports bfloat16, float32"),
        ("kernel=topk backend=triton device=cpu", "device=interpret"),
        ("kernel=topk backend=tilelang device=interpret", "device=sm90"),
        ("kernel=topk backend=triton device=interpret dtype=bf16", "bfloat16 wrongly"),
        ("kernel=topk backend=torch device=sm90", "only compiles"),
        ("kernel=topk backend=torch device=cpu timer=events", "timer=wall"),
    ],
)
def test_what_cannot_run_is_skipped_with_the_reason(project, overrides, reason):
    (point,) = project.plan(*overrides.split())
    assert reason in point["skip_reason"]


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("kernel=tpok", "Did you mean 'topk'?"),
        ("kernel=99", "no kernel 99"),
        ("shape.n=3", "say which kernel"),
        (
            "kernel=topk shape.seqlen=3",
            "kernel 'topk' has no dimension 'seqlen'. Did you mean 'seq_len'?",
        ),
        ("kernel=topk +shape.seqlen=3", "Did you mean 'seq_len'?"),
        ("kernel=topk seq_len=3", "Did you mean 'shape.seq_len'?"),
        ("kernel=topk kernel.k=3", "Did you mean 'shape.k'?"),
        ("kernel=topk shape.factor=3", "no dimension 'factor'"),
        ("kernel=topk kernel.mod=impl", "Did you mean 'mode'?"),
        ("kernel=topk kernel.mode=imp", "Did you mean 'impl'?"),
        ("kernel=topk backend=trition", "Did you mean 'triton'?"),
        ("kernel=topk backend=chunked", "no backend 'chunked' for 'topk'"),
        ("kernel=topk baseline=trch", "Did you mean 'torch'?"),
        ("kernel=topk dtype=flaot16", "Did you mean 'float16'?"),
        ("kernel=topk device=cuda:1", "device.index=1"),
        ("kernel=topk timer=evnets", "Did you mean 'events'?"),
        ("kernel=topk timer.itres=3", "Did you mean 'timer.iters'?"),
        ("kernel=topk timer.cache=hot", "one of cold, warm"),
        ("kernel=topk timer=wall timer.gate=banana", "true or false"),
        ("kernel=topk timeout=3", "Did you mean 'timeout_s'?"),
        ("kernel=scale options.chunk=3", "Did you mean 'chunks'?"),
        ("kernel=scale backend=torch options.chunks=3", "no selected backend"),
        ("kernel=scale shape.n=0", "shape.n must be at least 1"),
        ("kernel=scale shape.n=-4", "shape.n must be at least 1"),
        ("kernel=scale shape.n=2.5", "shape.n must be an integer"),
        ("kernel=scale shape.n=true", "shape.n must be an integer"),
        ("kernel=scale shape.n=1e30", "64 bits"),
        ("kernel=scale shape.n=[1,2]", "without brackets"),
        ("kernel=scale shape.n=4,096", "thousands"),
        ("kernel=scale shape.n=4.000", "thousands"),
        ("kernel=scale shape.n=range(1,5,0)", "holds no values"),
        ("kernel=scale shape.n=range(1,1000000000)", "max_points=100000"),
        ("kernel=scale shape.n=1,2,3 max_points=5", "max_points=5"),
        ("kernel=scale shape.n=${shape.n}", "does not end"),
        ("kernel=scale shape.n=${sead}", "Did you mean 'seed'?"),
        ("kernel=scale executor=local,inline", "cannot be swept"),
        ("kernel=scale 4096", "not an override"),
        ("kernel=scale --jsno", "Did you mean '--json'?"),
    ],
)
def test_a_mistake_exits_2_and_names_its_cause(project, overrides, words):
    assert words in project.refusal("plan", *overrides.split())


def test_a_point_id_names_what_was_asked(project):
    grid = ("kernel=scale", "shape.n=1,2", "seed=0,1", "timer.cache=cold,warm", "dtype=fp16,fp32")
    ids = [point["point_id"] for point in project.plan(*grid, "device=cuda", "device.index=0,1")]
    assert len(set(ids)) == len(ids) == 64
    alone = ("kernel=scale", "backend=torch", "device=cuda")
    (first,) = project.plan(*alone)
    (same,) = project.plan(*alone, "shape.n=1k", "device.index=3", "timeout_s=5", "output_dir=x")
    assert first["point_id"] == same["point_id"]


def test_the_command_of_a_point_plans_that_point_alone(project):
    note = r"""kernel.note='a, "b" \${c} $(d); ../é'"""
    grid = ("kernel=scale,mat-vec", note, "timer=naive,graph", "device=cuda", "check.atol=1e-7")
    points = project.plan(*grid, "seed=3")
    assert points[0]["params"]["note"] == 'a, "b" ${c} $(d); ../é'
    for point in points:
        assert project.plan(*shlex.split(point["command"])[3:]) == [point]


def test_cfg_job_prints_the_composed_config(project):
    ran = project.call("kernel=topk", "shape.seq_len=4k,8k", "device=cuda", "--cfg", "job")
    config = yaml.safe_load(ran.out)
    assert config["shape"] == {"batch": 1, "seq_len": 4096, "k": 256}
    assert (config["kernel"]["name"], config["timer"]["name"]) == ("topk", "events")
    assert config["sweep"] == {"shape.seq_len": ["4k", "8k"]}
    assert yaml.safe_load(project.call("--cfg", "job").out)["timeout_s"] == 60
