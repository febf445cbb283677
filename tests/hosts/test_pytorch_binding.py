"""The package that `extras = ["torch"]` gives, as pip installs it."""

import importlib
import json
import sys

import pytest

import codegen
from tests.hosts.seeded_calls import FAMILIES, Draw
from tests.hosts.torch_tensors import as_tensors, listed, same_bits
from tests.support import GENERATED, cuspec, shell

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def folder(torch, tmp_path_factory):
    root = tmp_path_factory.mktemp("binding")
    names = sorted({family(Draw(seed))[0] for family in FAMILIES for seed in range(4)} | {"add", "sum", "rms_norm", "rms_norm_backward", "scatter"})  # fmt: skip
    settings = (
        f'extras = ["torch"]\nops = {names}\ndtypes = ["bf16", "f8e4m3", "f8e5m2", "f4e2m1"]\n'
    )
    (root / "cuspec.toml").write_text(settings)
    cuspec("generate", "--config", root / "cuspec.toml")
    install = ("pip", "install", "--no-build-isolation", "--no-deps", "--target", root / "site")
    shell(sys.executable, "-m", *install, root / "generated")
    cuspec("check", "--config", root / "cuspec.toml")
    sys.path.append(str(root / "site"))
    return root / "generated"


@pytest.fixture(scope="module")
def ops(torch, folder):
    importlib.import_module("cuspec_kernels")
    return torch.ops.cuspec_kernels


def in_binding(torch, op, named):
    """It takes C's arguments, and the dtype of a result that the inputs do not tell."""
    given = {name: x for name, x in as_tensors(named).items() if name != "error"}
    return given, {"to": torch.float8_e4m3fn} if op in ("cast", "mx_quantize") else {}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bits_of_load_and_opcheck(torch, ops, family):
    gpu = codegen.load(GENERATED, backend="cuda")
    for seed in range(4):
        op, in_python, in_c = family(Draw(seed))
        expected, function = getattr(gpu, op)(**as_tensors(in_python)), getattr(ops, op)
        named, result_type = in_binding(torch, op, in_c)
        assert same_bits(function(**named, **result_type), expected), seed
        names = (name + "_" * (name in named) for name in getattr(expected, "_fields", ["out"]))
        outs = dict(zip(names, map(torch.zeros_like, listed(expected)), strict=True))
        function.out(**named, **outs)
        assert same_bits(tuple(outs.values()), expected), seed
    # opcheck compares values with functions that fp8 lacks, so there it checks the shapes alone.
    has_fp8 = any("float8" in str(getattr(x, "dtype", "")) for x in (named | outs).values())
    checks = {"test_utils": ("test_faketensor", "test_autograd_registration")} if has_fp8 else {}
    torch.library.opcheck(function.default, (), named | result_type, **checks)
    torch.library.opcheck(function.out, (), named | outs, **checks)


def test_views_and_overlaps_are_copied(torch, ops):
    x = torch.randn(64, 64, device="cuda").bfloat16()
    assert torch.equal(ops.argsort(x.T), x.T.argsort(stable=True))
    expected = x + x.T
    ops.add.out(x, x.T, out=x)
    assert torch.equal(x, expected)
    ops.rms_norm.out(expected, out=x.T)
    assert torch.equal(x.T, ops.rms_norm(expected))


def test_a_wrong_call_says_why(torch, ops):
    x = torch.ones(3, device="cuda").bfloat16()
    with pytest.raises(RuntimeError, match="add: it does not support f32; it has bf16"):
        ops.add(x.float(), x.float())
    with pytest.raises(RuntimeError, match=r"add: the shapes \(3,\) and \(2,\) do not broadcast"):
        ops.add(x, x[1:])
    with pytest.raises(RuntimeError, match="b is not on a GPU"):
        ops.add(x, x.cpu())


def test_writing_over_what_autograd_saved_is_noticed(torch, ops):
    w, saved = (torch.ones(3, device="cuda").bfloat16() for _ in range(2))
    loss = (w.requires_grad_() * saved).sum()
    ops.add.out(saved, saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autograd_takes_the_backward(torch, ops, is_compiled):
    x, w = (torch.randn(shape).cuda().bfloat16().requires_grad_() for shape in ((5, 64), (64,)))
    dy = torch.randn_like(x)

    def norm(x, w):
        return ops.rms_norm(x, w, eps=0.5)

    norm = torch.compile(norm, fullgraph=True, backend="aot_eager") if is_compiled else norm
    expected = ops.rms_norm_backward(dy, x.detach(), w.detach(), eps=0.5)
    assert same_bits(torch.autograd.grad(norm(x, w), (x, w), dy), expected)
    with pytest.raises(RuntimeError, match=r"add has no gradient.*gradient=True"):
        ops.add(x, w).sum().backward()


def test_a_graph_captures_a_call_with_a_workspace(torch, ops):
    x = torch.ones(2**20, device="cuda").bfloat16()
    ops.sum(x, 0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total = ops.sum(x, 0)
    for value in (2, 4):
        x.fill_(value)
        graph.replay()
        assert total.item() == value * 2**20


def test_bench_reports_the_host_s_time(folder):
    report = json.loads(
        cuspec("bench", folder, "--host", "--binding", "cuspec_kernels", "--json").out
    )["calls"]
    assert [x["call"] for x in report] == ["add", "bias add", "rms_norm", "sum", "mx_linear"]
    assert all(0 < x["seconds"][who] < 1e-3 for x in report for who in ("eager", "load", "binding"))
