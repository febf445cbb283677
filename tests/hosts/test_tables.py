"""A cache write and a rope, from C and Rust, and from PyTorch through `load` and the binding."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import codegen
from tests.hosts import compiled_hosts as hosts
from tests.hosts.built_bindings import built, settings_for
from tests.support import ROOT, assert_same, cuspec, on_gpu, shell

SPECS = (ROOT / "docs/examples/engine_specs.py").as_posix()
SELECTION = (
    f'specs = ["{SPECS}"]\nops = ["store_kv", "norm_rope", "conv_step"]\ndtypes = ["bf16"]\n'
)


def generated(root, settings):
    (root / "cuspec.toml").write_text(SELECTION + settings)
    cuspec("generate", "--config", root / "cuspec.toml")
    return root / "generated"


def arrays():
    rng = np.random.default_rng(0)
    qkv, weight, caches = (
        rng.normal(size=x).astype(bfloat16) for x in ((3, 6, 128), 128, (2, 2, 16, 1, 128))
    )
    return qkv, weight, rng.random((32, 128), "f4"), np.array([[17], [4], [31]]), caches


@pytest.mark.parametrize(
    "build", [hosts.build_c, pytest.param(hosts.build_rust, marks=pytest.mark.rust)]
)
def test_c_and_rust_need_no_copy(tmp_path, build):
    folder = generated(tmp_path, 'extras = ["c", "rust"]\nexport = true\n')
    k = codegen.load(folder, "cpu")
    host = hosts.CompiledHost(folder, build, k._ops["store_kv"].device)
    qkv, weight, cos_sin, slot, caches = arrays()
    expected, heads = k.norm_rope(qkv[:, :5], weight, slot, cos_sin), qkv[:, :5]
    status = host(
        "norm_rope", x=heads, weight=weight, position=slot, cos_sin=cos_sin, eps=1e-6, out=heads
    )
    assert (status.message, len(host.launches)) == (b"", 1)
    assert_same(heads, expected)
    named = {"k": qkv[:, 4:5], "v": qkv[:, 5:], "k_cache": caches[0], "v_cache": caches[1]}
    assert (host("store_kv", slot=slot, **named).message, len(host.launches)) == (b"", 1)
    assert_same(caches.reshape(2, 32, 128)[:, slot[:, 0]], qkv[:, 4:].swapaxes(0, 1))
    error = np.zeros(1, "i4")
    assert (host("store_kv", slot=slot + 1, error=error, **named).code, error.item()) == (
        hosts.OK,
        1,
    )
    status = host("store_kv", slot=slot, **named | {"v_cache": caches[0]})
    assert (status.code, host.launches) == (hosts.BAD_LAYOUT, [])


@pytest.mark.gpu
def test_c_on_a_gpu(torch, tmp_path):
    folder = generated(tmp_path, 'extras = ["c"]\nexport = true\n')
    sources = (folder / "engine_specs_bf16.cu", folder / "cuspec/ops.cpp")
    shell("nvcc", "-arch=native", "-shared", "-Xcompiler", "-fPIC", *sources, "-o", folder / "c.so")
    host, k = hosts.GpuHost(folder, folder / "c.so"), codegen.load(folder, "cuda")
    qkv, weight, cos_sin, slot, caches = tensors(torch, "cuda")
    expected, heads = k.norm_rope(qkv[:, :5], weight, slot, cos_sin), qkv[:, :5]
    assert (
        host(
            "norm_rope", x=heads, weight=weight, position=slot, cos_sin=cos_sin, eps=1e-6, out=heads
        ).message
        == b""
    )
    assert (
        host(
            "store_kv", k=qkv[:, 4:5], v=qkv[:, 5:], slot=slot, k_cache=caches[0], v_cache=caches[1]
        ).message
        == b""
    )
    assert torch.equal(heads, expected)
    assert torch.equal(caches.view(2, 32, 128)[:, slot[:, 0]], qkv[:, 4:].swapaxes(0, 1))


def tensors(torch, backend):
    found = (
        torch.from_numpy(x.view("i2")).view(torch.bfloat16)
        if x.dtype == bfloat16
        else torch.from_numpy(x)
        for x in arrays()
    )
    return [x.to(backend) for x in found]


@pytest.fixture(scope="module")
def folder(torch, backend, tmp_path_factory):
    return generated(tmp_path_factory.mktemp("tables"), settings_for(backend, f"tables_{backend}_"))


@pytest.fixture(params=["load", "binding"])
def ops(request, torch, folder, backend):
    torch.compiler.reset()
    if request.param == "load":
        return codegen.load(folder, backend, copy=False)
    return built(torch, folder, f"tables_{backend}_", backend).ops


@pytest.fixture
def layer(ops):
    rope, keyword = (
        (ops.norm_rope.into, "into") if hasattr(ops.norm_rope, "into") else (ops.norm_rope, "out")
    )

    def layer(qkv, weight, cos_sin, slot, k_cache, v_cache):
        qkv = qkv * 2
        heads = qkv[:, :5]
        rope(heads, weight, slot, cos_sin, **{keyword: heads})
        ops.store_kv(qkv[:, 4:5], qkv[:, 5:], slot, k_cache, v_cache)
        return qkv, k_cache.float().sum()

    return layer


def assert_written(torch, ops, results, qkv, weight, cos_sin, slot, *caches):
    assert torch.equal(results[0][:, :5], ops.norm_rope(2 * qkv[:, :5], weight, slot, cos_sin))
    for head, cache in enumerate(caches, 4):
        assert torch.equal(cache.view(32, 128)[slot[:, 0]], results[0][:, head])
    torch.testing.assert_close(results[1], caches[0].float().sum())


def layer_arguments(torch, backend):
    *others, caches = tensors(torch, backend)
    return [*others, *(x.clone() for x in caches)]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_layer_sees_its_own_write(torch, backend, ops, layer, is_compiled):
    compiler = "inductor" if backend == "cuda" else "aot_eager"
    run = torch.compile(layer, fullgraph=True, backend=compiler) if is_compiled else layer
    given = layer_arguments(torch, backend)
    assert_written(torch, ops, run(*given), *given)


@on_gpu
def test_a_graph_reads_new_slots_at_each_replay(torch, backend, ops, layer):
    given = layer_arguments(torch, backend)
    layer(*given)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = layer(*given)
    for _ in range(2):
        given[3] -= 1
        graph.replay()
        assert_written(torch, ops, results, *given)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_op_with_a_result_and_a_table(torch, backend, ops, is_compiled):
    def step(x, weight, slot, history):
        return ops.conv_step(x, weight, slot, history)

    x, weight, history = (
        torch.full(y, z, device=backend).bfloat16()
        for y, z in (((1, 8), 7), ((32,), 4), ((2, 24), 1))
    )
    step = torch.compile(step, fullgraph=True, backend="aot_eager") if is_compiled else step
    assert step(x, weight, torch.ones(1, dtype=torch.int32, device=backend), history).tolist() == [
        [40] * 8
    ]
    assert history.tolist() == [[1] * 24, [1] * 16 + [7] * 8]


def test_autograd_takes_the_named_gradients_and_notices_a_store(torch, backend, ops):
    qkv, weight, cos_sin, slot, k_cache, v_cache = layer_arguments(torch, backend)
    x, weight = qkv.requires_grad_(), weight.requires_grad_()
    dy = torch.ones_like(x)
    found = torch.autograd.grad(ops.norm_rope(x, weight, slot, cos_sin), (x, weight), dy)
    dx, dweight = ops.norm_rope_backward(dy, x.detach(), weight.detach(), slot, cos_sin)
    assert torch.equal(found[0], dx) and torch.equal(found[1], dweight.sum((0, 1)))
    loss = (weight * k_cache).sum()
    ops.store_kv(dx[:, :1], dx[:, :1], slot, k_cache, v_cache)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    ops.store_kv(x[:, :1], x[:, :1], slot, k_cache, v_cache)
    with pytest.raises(RuntimeError, match="store_kv has no gradient"):
        k_cache.sum().backward()
