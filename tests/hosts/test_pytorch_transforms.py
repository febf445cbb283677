"""Each way in which PyTorch transforms a call gives the right result, or an error with the op's name.

docs/hosts.md has the table. Every test runs through `codegen.load` and through the binding.
"""

import contextlib
import io
import shutil
import sys

import numpy as np
import pytest

import codegen
from codegen.runtime.tensors import Library
from tests.hosts.built_bindings import built, settings_for
from tests.hosts.torch_tensors import same_bits
from tests.support import ROOT, cuspec, on_gpu, shell

SPECS = """
from codegen import Seed, elementwise, uniform

@elementwise(dtypes="f32", gradient=True)
def noisy(x, *, gain=1.0, seed: Seed):
    return x * gain * uniform(seed)
"""
OPS = ["silu", "silu_backward", "affine", "index_select", "dropout", "adamw", "noisy"]
LONG_SEEDS = [2**63, 2**63 + 5, 2**64 - 1]


@pytest.fixture(scope="module")
def folder(torch, backend, tmp_path_factory):
    root = tmp_path_factory.mktemp("transforms")
    shutil.copy(ROOT / "docs/examples/fused_specs.py", root)
    (root / "own.py").write_text(SPECS)
    (root / "cuspec.toml").write_text(
        f'specs = ["fused_specs.py", "own.py"]\nops = {OPS}\ndtypes = ["f32", "bf16"]\n'
        + settings_for(backend, f"on_{backend}_")
    )
    cuspec("generate", "--config", root / "cuspec.toml")
    return root / "generated"


@pytest.fixture(scope="module")
def loaded(folder, backend):
    return codegen.load(folder, backend=backend)


@pytest.fixture(scope="module")
def binding(torch, folder, backend):
    return built(torch, folder, f"on_{backend}_", backend)


@pytest.fixture(params=["load", "binding"])
def host(request):
    return request.param


@pytest.fixture
def ops(request, torch, folder, host):
    torch.compiler.reset()
    if host == "load":
        return request.getfixturevalue("loaded")
    return request.getfixturevalue("binding").ops


@pytest.fixture
def silu_into(ops, host):
    return ops.silu if host == "load" else ops.silu.out


@pytest.fixture
def x(torch, backend, ops):
    """A first call leaves a plan, which a transformed call must not simply run."""
    x = torch.tensor([-2.0, 0.0, 2.0], device=backend)
    ops.silu(x)
    return x


@pytest.fixture
def model(torch, ops, silu_into):
    class Model(torch.nn.Module):
        def forward(self, x):
            y = ops.silu(x + 1) * 2
            silu_into(y, out=y)
            return ops.affine(y, mul=3.0, add=1.0)

    return Model()


def plain_model(x):
    from torch.nn.functional import silu

    return silu(silu(x + 1) * 2) * 3 + 1


def compiled(torch, function):
    return torch.compile(function, fullgraph=True, backend="aot_eager")


def as_it_is(torch, function):
    return function


either_way = pytest.mark.parametrize("prepare", [as_it_is, compiled])


@either_way
def test_autograd(torch, ops, x, prepare):
    x.requires_grad_()
    ours = torch.autograd.grad(prepare(torch, lambda x: ops.silu(x))(x).sum(), x)
    torch.testing.assert_close(ours, torch.autograd.grad(torch.nn.functional.silu(x).sum(), x))
    y = prepare(torch, lambda x: ops.affine(x, mul=2.0))(x)
    assert y.tolist() == [-4, 0, 4]
    with pytest.raises(RuntimeError, match="affine has no gradient"):
        y.sum().backward()


@either_way
@pytest.mark.parametrize("case", ["in place", "from tracked", "over tracked", "over a view"])
def test_autograd_refuses_a_written_output(torch, silu_into, x, prepare, case):
    def write(w):
        out = torch.zeros_like(w) if case == "from tracked" else w + 0
        source = {"in place": out, "from tracked": w}.get(case, x)
        if case == "over a view":
            silu_into(source[1:], out=out[1:])
        else:
            silu_into(source, out=out)
        return out

    result = prepare(torch, write)(x.clone().requires_grad_())
    torch.testing.assert_close(result[1:], torch.nn.functional.silu(x[1:]))
    with pytest.raises(RuntimeError, match="silu has no gradient when it writes to out="):
        result.sum().backward()


def test_a_parameter_is_written_as_by_an_optimizer(torch, silu_into, x):
    w = x.clone().requires_grad_()
    silu_into(w, out=w)
    assert w.is_leaf
    torch.testing.assert_close(w, torch.nn.functional.silu(x))


def test_forward_mode(torch, ops, silu_into, x):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), torch.ones_like(x))
        for call in (
            lambda: ops.silu(dual),
            lambda: silu_into(dual, out=x.clone()),
            lambda: silu_into(x, out=dual),
        ):
            with pytest.raises(RuntimeError, match="silu has no forward-mode derivative"):
                call()
        torch.testing.assert_close(ops.silu(x), torch.nn.functional.silu(x))


@either_way
@pytest.mark.parametrize("transform", ["grad", "jacrev", "jacfwd", "jvp"])
def test_derivatives_of_torch_func(torch, ops, x, prepare, transform):
    def total(x):
        return ops.silu(x).sum()

    def derivative(x):
        if transform == "jvp":
            return torch.func.jvp(total, (x,), (x,))
        return getattr(torch.func, transform)(total)(x)

    with pytest.raises(RuntimeError, match="silu has no"):
        prepare(torch, derivative)(x)


def test_vmap(torch, host, ops, silu_into, x):
    batch = torch.stack([x, x + 1])
    if host == "binding":
        torch.testing.assert_close(torch.vmap(ops.silu)(batch), torch.nn.functional.silu(batch))
    else:
        with pytest.raises(RuntimeError, match="silu"):
            torch.vmap(ops.silu)(batch)
    with pytest.raises(RuntimeError, match="silu"):
        torch.vmap(lambda x: silu_into(x, out=x))(batch)


def test_functionalize(torch, ops, model, x):
    result = torch.func.functionalize(lambda x: ops.silu(x.clone().add_(1)))(x)
    torch.testing.assert_close(result, torch.nn.functional.silu(x + 1))
    with pytest.raises(RuntimeError, match="silu"):
        torch.func.functionalize(model)(x)


def test_compile(torch, model, x):
    run = torch.compile(model, fullgraph=True, dynamic=True)
    for values in (x, x.repeat(3)):
        torch.testing.assert_close(run(values), plain_model(values))


@pytest.mark.parametrize("strict", [False, True])
def test_export(torch, model, x, strict):
    sizes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(model, (x,), dynamic_shapes=sizes, strict=strict)
    torch.export.save(program, stored := io.BytesIO())
    other = x.repeat(2) + 0.5
    for each in (program, program.run_decompositions(), torch.export.load(stored)):
        torch.testing.assert_close(each.module()(other), plain_model(other))


@pytest.mark.parametrize("host", ["load"])
def test_an_exported_program_runs_in_another_process(torch, backend, folder, model, x, tmp_path):
    torch.export.save(torch.export.export(model, (x,)), tmp_path / "model.pt2")
    script = (
        f"import torch, codegen; codegen.load('{folder}', '{backend}')\n"
        f"print(torch.export.load('{tmp_path}/model.pt2').module()(torch.ones(3).to('{backend}')))"
    )
    assert f"{plain_model(torch.ones(())):.4f}" in shell(sys.executable, "-c", script)


@pytest.mark.parametrize(
    "options",
    [{}, {"pre_dispatch": True}, {"tracing_mode": "fake"}, {"tracing_mode": "symbolic"}],
    ids=str,
)
def test_make_fx(torch, model, x, options):
    from torch.fx.experimental.proxy_tensor import make_fx

    model(x)
    graph = make_fx(model, **options)(x)
    torch.testing.assert_close(graph(x + 0.5), plain_model(x + 0.5))


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
@pytest.mark.parametrize("place", [slice(None), 2])
def test_jit_trace(torch, host, ops, model, x, place):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no jit.trace any more")
    model(x := x[place])
    graph = torch.jit.trace(lambda x: ops.affine(ops.silu(x), mul=2.0), x)
    for _ in range(3):  # it is optimized after the first runs
        torch.testing.assert_close(graph(x + 0.5), torch.nn.functional.silu(x + 0.5) * 2)
    if host == "load":
        with pytest.raises(RuntimeError, match="silu cannot write to out="):
            torch.jit.trace(model, x)
    else:
        graph = torch.jit.trace(model, x)
        for _ in range(3):
            torch.testing.assert_close(graph(x + 0.5), plain_model(x + 0.5))


def test_no_grad_leaves_autograd_as_it_was(torch, ops, x, silu_into):
    leaf, out = x.clone().requires_grad_(), torch.zeros_like(x)
    with torch.no_grad():
        assert not ops.silu(leaf).requires_grad
        silu_into(leaf, out=out)
        with pytest.raises((RuntimeError, ValueError), match="support"):
            ops.silu(x.long())
    assert out._version > 0 and ops.silu(leaf).requires_grad


def test_autocast_leaves_the_dtypes_as_they_are(torch, backend, ops, x):
    with torch.autocast(backend, torch.bfloat16):
        results = ops.silu(x), ops.silu(x.bfloat16())
    assert same_bits(results, (ops.silu(x), ops.silu(x.bfloat16())))


def test_numpy_s_arrays_are_not_traced(torch, loaded):
    with torch.autograd.forward_ad.dual_level():
        assert loaded.affine(np.ones(2, "f4"), mul=2.0).tolist() == [2, 2]


@pytest.mark.parametrize("seed", LONG_SEEDS)
def test_a_seed_has_64_bits(torch, loaded, ops, host, x, seed):
    expected = loaded.noisy(x, seed=seed - 2**64)
    into = ops.noisy if host == "load" else ops.noisy.out
    into(x, seed=seed, out=(out := torch.empty_like(x)))
    traced = compiled(torch, lambda x: ops.noisy(x, seed=seed))(x)
    assert same_bits((ops.noisy(x, seed=seed), out, traced), (expected,) * 3)
    with pytest.raises((RuntimeError, ValueError), match="noisy"):
        ops.noisy(x, seed=2**64)


@pytest.mark.parametrize("use", ["forward", "backward", "out"])
@pytest.mark.parametrize("varies", ["seed", "gain", "both"])
def test_a_new_number_at_each_step_compiles_at_most_three_times(torch, ops, host, x, varies, use):
    from torch._dynamo.testing import CompileCounterWithBackend

    into = ops.noisy if host == "load" else ops.noisy.out

    def step(x, gain, seed):
        if use != "out":
            return ops.noisy(x, gain=gain, seed=seed)
        into(x, gain=gain, seed=seed, out=(out := torch.empty_like(x)))
        return out

    counter = CompileCounterWithBackend("inductor" if varies == "both" else "aot_eager")
    run = torch.compile(step, fullgraph=True, backend=counter)
    x.requires_grad_(use == "backward")
    for i, seed in enumerate([2, 3, 0, 1, 4, 5, -7, 2**63 - 1, -(2**63), *LONG_SEEDS]):
        numbers = 0.3 if varies == "seed" else 0.1 * i, 9 if varies == "gain" else seed
        results = [function(x, *numbers) for function in (run, step)]
        if use == "backward":
            results = [torch.autograd.grad(y.sum(), x) for y in results]
        assert same_bits(*results), numbers
    assert counter.frame_count <= 3


@either_way
def test_a_seed_on_the_device(torch, backend, loaded, ops, prepare):
    x = torch.ones(64, device=backend, requires_grad=True)
    seed = torch.zeros((), dtype=torch.int64, device=backend)
    drop = prepare(torch, lambda x, seed: ops.dropout(x, p=0.5, seed=seed))
    for number in (1, 2, 2**64 - 1):
        y = drop(x, seed.fill_(number if number < 2**63 else -1))
        assert torch.equal(y, loaded.dropout(x.detach(), p=0.5, seed=number))
        assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y) and 0 < y.count_nonzero() < 64
    y = drop(x, seed)
    seed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.fixture
def capture(request, torch, backend, host, monkeypatch):
    """On the cpu back end, the hosts are only told that a graph is being captured."""

    @contextlib.contextmanager
    def pretended():
        flag = request.getfixturevalue("binding").is_capturing if host == "binding" else None
        with monkeypatch.context() as patch:
            if flag is None:
                patch.setattr(Library, "is_capturing", lambda self: True)
            else:
                patch.setattr(flag, "value", 1)
            yield

    return (lambda: torch.cuda.graph(torch.cuda.CUDAGraph())) if backend == "cuda" else pretended


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_refuses_a_seed_that_is_a_number(ops, host, x, capture):
    calls = [lambda: ops.noisy(x, seed=1), lambda: ops.noisy_backward(x, x, seed=1)]
    calls += [lambda: ops.dropout(x, seed=1)] * (host == "load")
    for call in calls:
        before = call()
        message = r"(noisy|dropout).*: seed is a number.*OnDevice\[Seed\]"
        with capture(), pytest.raises((RuntimeError, ValueError), match=message):
            call()
        assert same_bits(call(), before)


def test_a_captured_call_does_not_wait_to_check_its_indices(torch, backend, ops, x, capture):
    indices = torch.tensor([2, 0], device=backend)
    ops.index_select(x, indices)
    with capture(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "cpu", None)
        result = ops.index_select(x, indices)
    assert result.shape == (2,)


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)  # a trap ends the use of a GPU
def test_a_captured_call_traps_on_a_bad_index_and_a_later_one_raises(torch, loaded, monkeypatch):
    x, indices = torch.ones(3), torch.tensor([3])
    with monkeypatch.context() as patch, pytest.raises(codegen.CuspecError, match="trap"):
        patch.setattr(Library, "is_capturing", lambda self: True)
        loaded.index_select(x, indices)
    with pytest.raises(IndexError):
        loaded.index_select(x, indices)


@on_gpu
def test_reduce_overhead(torch, ops, x):
    def step(x, indices, seed):
        return ops.dropout(ops.index_select(x, indices), p=0.5, seed=seed)

    torch._dynamo.utils.counters.clear()
    run = torch.compile(step, fullgraph=True, mode="reduce-overhead")
    for number in range(5):  # it warms up, captures, and then replays
        given = x + number, torch.randint(3, (64,)).cuda(), torch.tensor(number).cuda()
        assert same_bits(run(*given), step(*given))
    counts = torch._dynamo.utils.counters["inductor"]
    assert counts["cudagraph_recorded_non_static_inputs"] and not counts["cudagraph_skips"]


@on_gpu
def test_reduce_overhead_does_not_keep_one_value_of_a_float(torch, ops, x):
    run = torch.compile(lambda x, by: ops.affine(x, mul=by), fullgraph=True, mode="reduce-overhead")
    for by in (0.5, 1.5, 2.5, 3.5, 4.5, 5.5):
        assert run(x, by).tolist() == [-2 * by, 0, 2 * by]


def adamw_step(torch, ops, host, backend):
    """Each weight goes from 1 to half way between two values of bf16, and is rounded."""
    ones = torch.ones(4096, device=backend)
    weight, gradient, lr = ones.bfloat16(), ones.bfloat16(), ones.new_tensor(2**-9)
    state, seed = (weight, ones.clone(), ones.clone()), ones.new_zeros((), dtype=torch.int64)
    names = ("weight_", "mean_", "square_")
    outs = {"out": state} if host == "load" else dict(zip(names, state, strict=True))
    adamw = ops.adamw if host == "load" else ops.adamw.out

    def step():
        weight.fill_(1), seed.add_(1)
        adamw(weight, gradient, *state[1:], lr=lr, seed=seed, decay=0.0, **outs)

    return step, weight


def require_new_draws(step, weight):
    draws = set()
    for _ in range(3):
        step()
        assert weight.unique().tolist() == [1 - 2**-8, 1]
        assert 0.45 < (weight == 1).float().mean() < 0.55
        draws.add(tuple(weight.tolist()))
    assert len(draws) == 3


@either_way
def test_adamw_draws_new_numbers_at_each_step(torch, ops, host, backend, prepare):
    step, weight = adamw_step(torch, ops, host, backend)
    require_new_draws(prepare(torch, step), weight)


@on_gpu
def test_adamw_draws_new_numbers_at_each_replay_of_a_graph(torch, ops, host, backend):
    step, weight = adamw_step(torch, ops, host, backend)
    step()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        step()
    require_new_draws(graph.replay, weight)
