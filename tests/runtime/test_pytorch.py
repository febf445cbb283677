"""What PyTorch's views, autograd, threads and graphs ask of a call."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import codegen
from tests.support import GENERATED

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    return codegen.load(GENERATED, backend="cuda")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("part", [lambda x: x[0], lambda x: x.T, lambda x: x[:, :1]])
def test_an_input_that_the_output_overlaps_is_read_first(gpu, torch, part):
    x = torch.randn(4096, 4096, device="cuda")
    expected = x - part(x)
    assert gpu.sub(x, part(x), out=x) is x and torch.equal(x, expected)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("add", lambda k, w: k.add(w, w)),
        ("add", lambda k, w: k.add(w, w, out=w.detach().clone())),
        ("sum", lambda k, w: k.sum(w)),
        ("quantize_fp8_rows", lambda k, w: k.quantize_fp8_rows(w).scales),
        ("cast", lambda k, w: k.cast(w, "f32")),
        ("matmul", lambda k, w: k.matmul(w, w)),
    ],
)
def test_backward_names_the_op_that_has_no_gradient(gpu, torch, op, call):
    w = torch.ones(32, 32, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    with pytest.raises(codegen.CuspecError, match=f"cuspec's {op} has no gradient"):
        (w + call(gpu, w)).sum().backward()
    with torch.no_grad():
        assert not call(gpu, w).requires_grad


def test_writing_over_what_autograd_saved_is_noticed(gpu, torch):
    w, saved = torch.ones(3, device="cuda", requires_grad=True), torch.ones(3, device="cuda")
    loss, version = (w * saved).sum(), saved._version
    gpu.neg(saved, out=saved)
    assert saved._version > version
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_parameter_can_be_updated_in_place(gpu, torch):
    w = torch.ones(3, device="cuda", requires_grad=True)
    assert gpu.mul(w, 0.5, out=w) is w and w.is_leaf and w.tolist() == [0.5] * 3


def test_inference_mode(gpu, torch):
    with torch.inference_mode():
        x = torch.ones(3, device="cuda")
        assert gpu.neg(x, out=x).tolist() == [-1] * 3


def test_a_negated_view_keeps_its_sign(gpu, torch):
    z = torch.tensor([1 + 2j, 3 - 4j], device="cuda")
    assert gpu.copy(z.conj().imag).tolist() == [-2, 4]
    assert gpu.sum(z.conj().imag) == 2 and gpu.argsort(z.conj().imag).tolist() == [0, 1]
    gpu.copy(z.real, out=z.conj().imag)
    assert z.tolist() == [1 - 1j, 3 - 3j]


def test_a_call_from_a_new_thread_and_from_backward(torch):
    x = torch.ones(3, device="cuda", requires_grad=True)
    with ThreadPoolExecutor(1) as thread:
        fresh = codegen.load(GENERATED, backend="cuda")
        assert thread.submit(fresh.neg, x.detach()).result().tolist() == [-1] * 3

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return fresh.square(x)

        @staticmethod
        def backward(context, gradient):
            return fresh.mul(fresh.affine(*context.saved_tensors, mul=2), gradient)

    Square.apply(x).sum().backward()
    assert x.grad.tolist() == [2] * 3


def test_numbers_do_not_break_the_capture_of_a_graph(gpu, torch):
    x = torch.ones(32, 32, device="cuda", dtype=torch.bfloat16)

    def work():
        codes = gpu.cast(gpu.mul(x, 4.0), "f8e4m3", scale=2.0)
        return gpu.matmul(codes, codes, scale_a=2.0, out_dtype="f32")

    work()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = work()
    x.fill_(2)
    graph.replay()
    assert result.unique().tolist() == [4 * 4 * 32 * 2]


def test_tensors_whose_memory_is_not_their_elements_are_refused(gpu, torch):
    x = torch.eye(3, device="cuda")
    with pytest.raises(codegen.CuspecError, match="plain dense"):
        gpu.neg(x.to_sparse())
    with pytest.raises(codegen.CuspecError, match="share memory"):
        gpu.neg(x, out=x[0].expand(3, 3))
