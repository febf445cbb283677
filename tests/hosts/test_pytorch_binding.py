"""The package that `extras = ["torch"]` gives, as pip installs it."""

import json
import os
import runpy
import sys

import pytest

from codegen.toolchain import toolkits
from tests.hosts.built_bindings import built, pip_install, settings_for
from tests.hosts.seeded_calls import FAMILIES, Draw
from tests.hosts.torch_tensors import as_tensors, listed, same_bits
from tests.support import GENERATED, cuspec, on_gpu, shell

PREFIXES = {"cpu": "cpu_", "cuda": ""}  # so that one process can import both


@pytest.fixture(scope="module")
def folder(torch, backend, tmp_path_factory):
    root = tmp_path_factory.mktemp("binding")
    names = sorted({family(Draw(seed))[0] for family in FAMILIES for seed in range(4)} | {"add", "mul", "sum", "rms_norm", "rms_norm_backward", "scatter"})  # fmt: skip
    settings = f'ops = {names}\ndtypes = ["bf16", "f8e4m3", "f8e5m2", "f4e2m1", "u8"]\n'
    settings += 'kernels = ["!mul_*_strided", "!argsort_merge_f8e5m2"]\n'
    (root / "cuspec.toml").write_text(settings + settings_for(backend, PREFIXES[backend]))
    cuspec("generate", "--config", root / "cuspec.toml")
    return root / "generated"


@pytest.fixture(scope="module")
def ops(torch, backend, folder):
    binding = built(torch, folder, PREFIXES[backend], backend, kernels_from=GENERATED)
    cuspec("check", "--config", folder.with_name("cuspec.toml"))
    return binding.ops


def in_binding(torch, backend, op, named):
    """It takes C's arguments, and the dtype of a result that the inputs do not tell."""
    given = {name: x for name, x in as_tensors(named, backend).items() if name != "error"}
    return given, {"to": torch.float8_e4m3fn} if op in ("cast", "mx_quantize") else {}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_bits_of_load_and_opcheck(k, torch, backend, ops, family):
    for seed in range(4) if backend == "cuda" else (0, 3):
        op, in_python, in_c = family(Draw(seed))
        expected, function = getattr(k, op)(**as_tensors(in_python, backend)), getattr(ops, op)
        named, result_type = in_binding(torch, backend, op, in_c)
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


def test_a_call_copies_for_a_kernel_that_is_left_out_or_names_it(torch, backend, ops):
    x = torch.arange(12, dtype=torch.bfloat16, device=backend).reshape(3, 4)
    out = torch.zeros_like(x)
    ops.mul.out(x.T, x[:, 0], out=out.T)
    assert torch.equal(out.T, x.T * x[:, 0]) and torch.equal(ops.mul(x.T, x[:, 0]), out.T)
    torch.library.opcheck(ops.mul.default, (x.T, x[:, 0]))
    with pytest.raises(Exception, match="it needs argsort_merge_f8e5m2,"):
        ops.argsort(torch.zeros(5000, device=backend).to(torch.float8_e5m2))


def test_views_and_overlaps_are_copied(torch, backend, ops):
    x = torch.randn(64, 64, device=backend).bfloat16()
    assert torch.equal(ops.argsort(x.T), x.T.argsort(stable=True))
    expected = x + x.T
    ops.add.out(x, x.T, out=x)
    assert torch.equal(x, expected)
    ops.rms_norm.out(expected, out=x.T)
    assert torch.equal(x.T, ops.rms_norm(expected))


def test_a_wrong_call_says_why(torch, backend, ops):
    x = torch.ones(3, device=backend).bfloat16()
    with pytest.raises(RuntimeError, match="add: it does not support f32; it has bf16"):
        ops.add(x.float(), x.float())
    with pytest.raises(RuntimeError, match=r"add: the shapes \(3,\) and \(2,\) do not broadcast"):
        ops.add(x, x[1:])
    if backend == "cuda":
        with pytest.raises(RuntimeError, match="b is not on a GPU"):
            ops.add(x, x.cpu())


def test_writing_over_what_autograd_saved_is_noticed(torch, backend, ops):
    w, saved = (torch.ones(3, device=backend).bfloat16() for _ in range(2))
    loss = (w.requires_grad_() * saved).sum()
    ops.add.out(saved, saved, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_autograd_takes_the_backward(torch, backend, ops, is_compiled):
    x, w = (
        torch.randn(shape).to(backend).bfloat16().requires_grad_() for shape in ((5, 64), (64,))
    )
    dy = torch.randn_like(x)

    def norm(x, w):
        return ops.rms_norm(x, w, eps=0.5)

    norm = torch.compile(norm, fullgraph=True, backend="aot_eager") if is_compiled else norm
    expected = ops.rms_norm_backward(dy, x.detach(), w.detach(), eps=0.5)
    assert same_bits(torch.autograd.grad(norm(x, w), (x, w), dy), expected)
    with pytest.raises(RuntimeError, match=r"add has no gradient.*gradient=True"):
        ops.add(x, w).sum().backward()


@on_gpu
def test_a_graph_captures_a_call_with_a_workspace(torch, backend, ops):
    x = torch.ones(2**20, device=backend).bfloat16()
    ops.sum(x, 0)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total = ops.sum(x, 0)
    for value in (2, 4):
        x.fill_(value)
        graph.replay()
        assert total.item() == value * 2**20


@on_gpu
def test_bench_reports_the_host_s_time(folder, ops):
    report = json.loads(
        cuspec("bench", folder, "--host", "--binding", "cuspec_kernels", "--json").out
    )["calls"]
    assert [x["call"] for x in report] == ["add", "bias add", "rms_norm", "sum", "mx_linear"]
    assert all(0 < x["seconds"][who] < 1e-3 for x in report for who in ("eager", "load", "binding"))


def small_package(project):
    settings = (
        'extras = ["torch"]\nops = ["neg"]\ndtypes = ["f32"]\nbanner = "Low-bit encoding: Acme"'
    )
    (project / "cuspec.toml").write_text(settings)
    cuspec("generate")
    return project / "generated"


def test_pip_builds_the_package_with_nvcc_and_no_gpu(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = toolkits.find("nvcc").program.parent.parent
    (runtime,) = home.glob("lib/libcudart.so.??")
    (tmp_path / "libcudart.so").symlink_to(runtime)  # the wheel has only the versioned name
    env = {"CUDA_HOME": str(home), "TORCH_CUDA_ARCH_LIST": "8.0", "LIBRARY_PATH": str(tmp_path)}
    pip_install(small_package(tmp_path), tmp_path / "site", env=os.environ | env)
    cuspec("check")
    use = "import torch, cuspec_kernels; torch.ops.cuspec_kernels.neg(torch.ones(3))"
    assert "neg: x is not on a GPU" in shell(sys.executable, "-c", use, cwd="site", expect=1)


@pytest.mark.parametrize(
    ("cards", "wanted"),
    [
        ([], None), ([(7, 5)], "7.5"), ([(8, 0)] * 2, "8.0"), ([(8, 9)], "8.9"), ([(9, 0)], "9.0a"),
        ([(10, 0)], "10.0a"), ([(12, 0)], "12.0a"), ([(9, 0), (8, 6)], "8.6;9.0a"),
    ],
)  # fmt: skip
def test_the_package_is_built_for_each_card_s_own_instructions(torch, project, monkeypatch, cards, wanted):  # fmt: skip
    monkeypatch.setattr("torch.utils.cpp_extension.CUDAExtension", lambda *given, **named: None)
    monkeypatch.setattr("setuptools.setup", lambda **named: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    monkeypatch.setattr(os, "environ", {x: y for x, y in os.environ.items() if "ARCH" not in x})
    runpy.run_path(str(small_package(project) / "setup.py"))
    assert os.environ.get("TORCH_CUDA_ARCH_LIST") == wanted
