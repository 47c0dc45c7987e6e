"""`capture`: which calls become which cases, and the preset that it writes."""

import shlex

import pytest
import torch
from torch.nn import functional

import kernsweep
from kernsweep import UsageError, capture

LLAMA = """
    import torch, kernsweep
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=96, hidden_size=64, intermediate_size=176, num_hidden_layers=3,
        num_attention_heads=4, num_key_value_heads=2, rms_norm_eps=1e-5,
    )
    model, tokens = LlamaForCausalLM(config).bfloat16().eval(), torch.randint(96, (2, 24))
    with torch.no_grad():
        plain = model(tokens).logits
        with kernsweep.capture("conf/shape/llama.yaml"):
            assert model(tokens).logits.equal(plain)
"""
PLUGIN = """
    import torch
    from kernsweep import Kernel, Unsupported, claim, dim, kernel

    @kernel(name="silu")
    class Silu(Kernel):
        count: int = dim(8)

        def inputs(self):
            return (torch.randn(self.count, dtype=self.dtype),)

        def reference(self, x):
            return torch.nn.functional.silu(x)

    @claim(Silu, torch.ops.aten.silu, "mine::silu", "aten::layer_norm")
    def elements(x):
        if x.ndim > 2:
            raise Unsupported("too deep")
        return {"count": x.numel() if x.ndim else 1 / 0}
"""


@pytest.fixture(autouse=True)
def in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def found(model):
    """The cases and the uncovered operators, which must not depend on torch's mode."""
    seen = []
    for mode in (torch.no_grad, torch.inference_mode):
        with mode(), capture() as captured:
            model()
        cases = [(c.kernel, c.dims | c.params, c.dtype, c.count) for c in captured.cases]
        seen.append((cases, {u.operator: u.reason for u in captured.uncovered}))
    assert seen[0] == seen[1]
    return seen[0]


def product(m, n, k, transposed=""):
    return {"m": m, "n": n, "k": k} | {f"transpose_{x}": x in transposed for x in "ab"}


@pytest.mark.skipif(
    torch.__version__ < "2.9", reason="before torch 2.9, the CPU has no fused grouped attention"
)
def test_a_llama_gives_the_products_of_its_configuration_and_the_preset_sweeps(project):
    ran = project.python(LLAMA, warm=True, env={"HF_HUB_OFFLINE": "1"})
    assert ran.code == 0, ran.err
    assert "aten::silu" in ran.out
    command = shlex.split(ran.out.splitlines()[-1])[3:]
    points = project.plan(*command, "backend=torch", "device=cpu")
    attention = {"batch": 2, "heads": 4, "kv_heads": 2, "seq_len": 24, "head_dim": 16}
    assert {p["case"]: (p["dims"] | p["params"], *p["counts"].values()) for p in points} == {
        "q_proj+o_proj": (product(48, 64, 64, "b"), 6),
        "k_proj+v_proj": (product(48, 32, 64, "b"), 6),
        "gate_proj+up_proj": (product(48, 176, 64, "b"), 6),
        "down_proj": (product(48, 64, 176, "b"), 3),
        "lm_head": (product(48, 96, 64, "b"), 1),
        "self_attn": (attention | {"causal": True}, 3),
        "input_layernorm+more": ({"m": 48, "n": 64, "eps": 1e-5}, 7),
    }
    assert {point["dtype"] for point in points} == {"bfloat16"}

    swept = project.run(*command, "backend=torch", "device=cpu", "timer.iters=5")
    assert swept.code == 0, swept.err
    assert "llama: the total of 32 calls to rmsnorm, gemm, attention" in swept.out
    assert "llama: the total of 32 calls" in project.call("show").out


def test_each_claimed_operator_becomes_a_case():
    x, weight, batch = torch.ones(2, 3, 8), torch.ones(5, 8), torch.ones(1, 4, 8).half()

    def model():
        functional.linear(x, weight), functional.linear(x, weight, weight[:, 0])
        weight.T @ weight, batch @ batch.mT
        x.softmax(-1), x.topk(2), functional.rms_norm(x, (3, 8), eps=0.5)

    assert found(model)[0] == [
        ("gemm", product(6, 5, 8, "b"), "float32", 2),
        ("gemm", product(8, 8, 5, "a"), "float32", 1),
        ("gemm", product(4, 4, 8, "b"), "float16", 1),
        ("softmax", {"m": 6, "n": 8}, "float32", 1),
        ("topk", {"batch": 6, "seq_len": 8, "k": 2}, "float32", 1),
        ("rmsnorm", {"m": 2, "n": 24, "eps": 0.5}, "float32", 1),
    ]


def test_a_backward_pass_adds_its_products():
    linear, x = torch.nn.Linear(8, 5, bias=False), torch.ones(3, 8, requires_grad=True)
    with capture() as captured:
        (linear(x) ** 3).sum().backward()
    assert sorted(tuple(case.dims.values()) for case in captured.cases) == [
        (3, 5, 8),
        (3, 8, 5),
        (5, 8, 3),
    ]


def test_a_backward_pass_adds_no_norm():
    x = torch.ones(3, 8, requires_grad=True)
    with capture() as captured:
        (x * x.square().mean(-1, True).rsqrt()).sum().backward()
    assert [(case.kernel, case.count) for case in captured.cases] == [("rmsnorm", 1)]


def test_what_no_kernel_covers_is_listed_with_the_reason():
    q, wide, sparse = torch.ones(1, 2, 4, 8), torch.eye(3).double(), torch.eye(3).to_sparse()

    def model():
        functional.scaled_dot_product_attention(q[:, :, :1], q, q)
        (
            q @ q.mT,
            wide @ wide,
            q.softmax(1),
            q.sin(),
            torch.addmm(q[0, 0, :3, :3], sparse, sparse.to_dense()),
        )

    cases, reasons = found(model)
    assert cases == []
    assert (
        reasons.items()
        >= {
            "aten::_scaled_dot_product_flash_attention_for_cpu": (
                "attention: it takes no keys and queries of different lengths"
            ),
            "aten::bmm": "gemm: it has no batch",
            "aten::mm": "gemm: it has no float64",
            "aten::addmm": "gemm: an operand is sparse or nested",
            "aten::_softmax": "softmax: it works on the last dimension",
            "aten::sin": None,
        }.items()
    )


@pytest.mark.parametrize(
    "norm",
    [
        lambda x, w: w * (x.float() * (x.float().pow(2).mean(-1, True) + 0.25).rsqrt()).to(x),
        lambda x, w: x / ((x * x).mean(2, keepdim=True) + 0.25).sqrt() * w,
        lambda x, w: (x.square().mean(-1) + 0.25).rsqrt()[..., None] * x,
    ],
)
def test_a_norm_that_is_spelled_out_counts_as_one(norm):
    x, weight = torch.ones(2, 3, 8).half(), torch.ones(8).half()
    cases, others = found(lambda: norm(x, weight))
    assert cases == [("rmsnorm", {"m": 6, "n": 8, "eps": 0.25}, "float16", 1)]
    assert others.keys() <= {"aten::_to_copy"}


@pytest.mark.parametrize(
    "other",
    [
        lambda x: (x - 1) * ((x - 1).pow(2).mean(-1, True) + 0.25).rsqrt(),
        lambda x: x * (x.pow(2).mean(0, True) + 0.25).rsqrt(),
        lambda x: x * (x.pow(4).mean(-1, True) + 0.25).rsqrt(),
        lambda x: x.pow(2).mean(-1).sqrt(),
    ],
)
def test_what_only_resembles_that_norm_does_not(other):
    x = torch.ones(4, 8)
    cases, others = found(lambda: other(x))
    assert cases == []
    assert "aten::mean" in others


def test_a_plugin_claims_operators_and_a_faulty_claim_stops_nothing(project, capsys):
    project.write("kernels/silu.py", PLUGIN)

    library = torch.library.Library("mine", "DEF")
    library.define("silu(Tensor x, int unused=0) -> Tensor")
    library.impl("silu", lambda x: x * x.sigmoid(), "CPU")

    with capture("conf/shape/my model.yaml") as captured:
        functional.silu(torch.ones(2, 3)), torch.ops.mine.silu(torch.ones(6))
        functional.silu(torch.ones(1, 1, 1)), functional.silu(torch.ones(()))
    assert {u.reason for u in captured.uncovered if u.operator == "aten::silu"} == {
        "silu: too deep",
        "silu: its claim raised ZeroDivisionError: division by zero",
    }
    assert "claims aten::layer_norm, but torch runs that as other" in capsys.readouterr().out
    (point,) = project.plan(*shlex.split(captured.command)[3:], "device=cpu")
    assert point["dims"] == {"count": 6}
    assert point["counts"] == {"my model/silu": 2}


def test_a_file_of_claims_alone_is_a_plugin_and_goes_before_the_built_in_ones(project):
    project.write(
        "kernels/claims.py",
        """
        from kernsweep import claim, find

        @claim(find("add"), "aten::add", "aten::mm")
        def sums(x, y, *, alpha=None):
            return {"n": x.numel() * (alpha or 1)}
        """,
    )
    x = torch.ones(2, 2)
    assert found(lambda: (x + x, x @ x, x.add(x, alpha=3)))[0] == [
        ("add", {"n": 4}, "float32", 2),
        ("add", {"n": 12}, "float32", 1),
    ]
    assert project.call("list").code == 0
    (project.path / "kernels/claims.py").unlink()
    assert found(lambda: x + x)[0] == []


def test_a_claim_of_a_python_function_is_refused():
    with pytest.raises(UsageError, match="is no operator"):
        kernsweep.claim(kernsweep.find("add"), functional.silu)


def test_no_file_is_lost(project):
    own = project.write("conf/shape/own.yaml", "kernels: {}")
    for path, words in (
        (own, "capture did not write it"),
        ("model.py", "is a YAML file"),
        (torch.nn.Linear(2, 2), "got a Linear. Call the model inside"),
    ):
        with pytest.raises(UsageError, match=words), capture(path):
            pytest.fail("the model must not run")
    assert own.read_text() == "kernels: {}"

    file, x = project.path / "conf/shape/model.yaml", torch.ones(2, 2)
    with capture(file):
        x @ x
    first = file.read_text()
    with pytest.raises(ZeroDivisionError), capture(file):
        x.softmax(1), 1 / 0
    with capture(file):
        x.sin()
    assert file.read_text() == first
