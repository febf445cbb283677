"""PyTorch's autograd through a loaded folder, against PyTorch's own ops in f64."""

import pytest

import codegen
from tests.support import cuspec, write_spec

LABELS = [0, 36, -100, 5]
CALLS = {
    "gelu_mul": (
        lambda k, x, w: k.gelu_mul(x, up=w),
        lambda f, x, w: f.gelu(x) * w,
    ),
    "softmax": (
        lambda k, x, w: k.softmax(x * w, axis=0),
        lambda f, x, w: f.softmax(x * w, 0),
    ),
    "layer_norm": (
        lambda k, x, w: k.layer_norm(x, bias=w, eps=0.5),
        lambda f, x, w: f.layer_norm(x, w.shape, None, w, 0.5),
    ),
    "add_rms_norm": (
        lambda k, x, w: k.add_rms_norm(x, x * x, w).y,
        lambda f, x, w: f.rms_norm(x + x * x, w.shape, w, 1e-5),
    ),
    "cross_entropy": (
        lambda k, x, w: k.cross_entropy(x + w, x.new_tensor(LABELS).long()),
        lambda f, x, w: f.cross_entropy(x + w, x.new_tensor(LABELS).long(), reduction="none"),
    ),
}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("op", CALLS)
def test_gradients_agree_with_those_of_pytorch(k, torch, backend, op, is_compiled):
    ours, theirs = CALLS[op]
    if is_compiled:
        ours = torch.compile(ours, fullgraph=True, backend="aot_eager")
    narrow = [torch.randn(shape).to(backend).requires_grad_() for shape in ((4, 37), (37,))]
    wide = [x.detach().double().requires_grad_() for x in narrow]
    expected = torch.autograd.grad(theirs(torch.nn.functional, *wide).sin().sum(), wide)
    for _ in range(3):  # the later calls reuse the first one's plans
        got = torch.autograd.grad(ours(k, *narrow).sin().sum(), narrow)
        torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


def test_what_has_no_gradient_says_so(k, torch, backend):
    x = torch.ones(4).to(backend).requires_grad_()
    with pytest.raises(RuntimeError, match=r"exp has no gradient.*gradient=True"):
        k.exp(x).sum().backward()
    with pytest.raises(RuntimeError, match="silu has no gradient when it writes to out="):
        k.silu(x, out=torch.empty_like(x)).sum().backward()
    (slope,) = torch.autograd.grad(k.silu(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="silu_backward has no gradient"):
        slope.sum().backward()


def test_a_scalar_on_the_device_is_not_taken_for_a_constant(torch, backend, project):
    write_spec(
        '@elementwise(dtypes="f32", gradient=True)\ndef scaled(x, *, by: OnDevice):\n    return x * by\n'
    )
    cuspec("generate", "--specs", "ops.py")
    k, x, by = (
        codegen.load(backend=backend),
        torch.ones(2).to(backend).requires_grad_(),
        torch.tensor(3.0).to(backend),
    )
    k.scaled(x, by=by).sum().backward()
    assert x.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="no gradient for by; see its spec's gradient="):
        k.scaled(x, by=by.requires_grad_()).sum().backward()
