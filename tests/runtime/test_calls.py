import inspect
import pydoc
import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codegen
from codegen.errors import MachineError
from codegen.runtime.cuda import require_cupy
from tests.hosts.seeded_calls import FAMILIES, Draw
from tests.hosts.torch_tensors import listed
from tests.strategies import broadcast_pair, views
from tests.support import GENERATED, array, assert_same, bits, cuspec, write_spec

X = array([1, -2, 3], "bf16")


def test_scalars_go_by_keyword_position_or_default(k):
    assert_same(k.affine(X, mul=2, add=1), array([3, -3, 7], "bf16"))
    assert_same(k.affine(X, 2), array([2, -4, 6], "bf16"))
    assert_same(k.leaky_relu(X, negative_slope=ml_dtypes.bfloat16(0.5)), array([1, -1, 3], "bf16"))


def test_scaled_casts(k):
    codes = k.cast(
        array([100, 1e6], "f32"), ml_dtypes.float8_e4m3fn, scale=np.float32(50), saturate=True
    )
    assert_same(codes, array([2, 448], "f8e4m3"))
    assert_same(k.cast(codes, "f32", scale=np.array([0.5], np.float32)), array([1, 224], "f32"))


def test_bytes_are_read_as_told_and_come_back_as_bytes(k):
    codes = np.array([0x38, 0x40], np.uint8)
    result = k.add(codes, codes, dtype="f8e4m3")
    assert result.dtype == np.uint8 and bits(result) == [0x40, 0x48]


def test_any_nonzero_byte_is_a_true_condition(k):
    condition = np.array([0, 2, 255], np.uint8).view(bool)
    assert_same(k.where(condition, X, -X), array([-1, -2, 3], "bf16"))


def test_in_place_and_overlapping_outputs(k):
    x = np.arange(1000, dtype=np.float32)
    assert k.neg(x, out=x) is x
    k.neg(x[:-1], out=x[1:])
    assert x[1:].tolist() == list(range(999))


def test_byte_order_and_rank_zero(k):
    assert k.neg(np.array([1, 2], ">f4")).tolist() == [-1, -2]
    assert k.neg(np.float32(3)).shape == ()


@given(pair=broadcast_pair("f32"))
def test_any_two_views_broadcast_as_in_numpy(k, pair):
    assert_same(k.sub(*pair), np.asarray(pair[0] - pair[1]))


@given(
    x=st.sampled_from(["u8", "bf16", "f32", "i64"]).flatmap(
        lambda dtype: views(dtype, sides=(0, 1, 2, 8, 31, 32, 33, 64, 65, 128, 129), most_axes=3)
    )
)
def test_any_view_copies(k, x):
    assert_same(k.copy(x), x.copy())


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda k: k.exp(np.zeros(1, np.int32)), "exp does not support i32"),
        (lambda k: k.add(X, X.astype(np.float32)), "a is bf16, b is f32"),
        (lambda k: k.add(X, X[:2]), r"\(3,\) and \(2,\)"),
        (lambda k: k.add(X), "needs 'b'"),
        (lambda k: k.add(X, X, X), "got 3 arguments"),
        (lambda k: k.affine(X, mull=2), "did you mean 'mul'"),
        (lambda k: k.affine(X, mul="2"), "must be a number"),
        (lambda k: k.affine(np.zeros(1, np.uint8), mul=0.5), "does not fit u8"),
        (lambda k: k.neg(X, out=np.zeros(3, np.float32)), "out is f32"),
        (lambda k: k.neg(X, out=np.broadcast_to(X, 3)), "read-only"),
        (lambda k: k.cast(X, "f32", scale=2), "no scaled cast from bf16 to f32"),
        (lambda k: k.cast(X, ml_dtypes.float8_e4m3), "float8_e4m3fn"),
        (lambda k: k.neg(np.zeros(1, np.complex64)), "unknown dtype 'complex64'"),
        (lambda k: k.fill((2, 3), value=1), "needs dtype="),
        (lambda k: k.sum(X, dtype="f32"), "dtype=f32 does not apply .* how to read unsigned"),
        (lambda k: k.neg(X, dtype="f8e4m3"), "does not apply"),
        (lambda k: k.softmax(X, dtype="f32"), "does not apply"),
        (lambda k: k.neg(np.ma.array([1.0, 2.0], mask=[0, 1])), "mask"),
        (lambda k: k.sum(np.ma.array([1.0, 2.0], mask=[0, 1])), "mask"),
        (
            lambda k: k.neg(X, out=np.lib.stride_tricks.as_strided(X.copy(), (3,), (0,))),
            "share memory",
        ),
        (lambda k: k.neg(X, out=[0, 0, 0]), "out must be an array"),
        (lambda k: k.affine(X, mul=1e300), "mul=1e.300 does not fit f32"),
        (lambda k: k.affine(X, mul=10**400), "mul=1.00e.400 does not fit f32"),
        (lambda k: k.rms_norm(X, eps=1e300), "does not fit f32"),
        (lambda k: k.mul(array([1], "u8"), 256), "does not fit u8"),
        (lambda k: k.sum(X, outt=X), "sum: .*'outt'"),
        (lambda k: k.neg(np.zeros(1, np.uint16)), "uint16"),
        (lambda k: k.gleu(X), "did you mean 'gelu'"),
    ],
)
def test_bad_calls_are_refused_by_name(k, call, words):
    with pytest.raises(ValueError, match=words):
        call(k)


def test_a_machine_without_a_compiler_or_gpu_says_so(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(MachineError, match="no-such-compiler"):
        codegen.load(GENERATED)
    monkeypatch.setitem(sys.modules, "cupy", None)
    require_cupy.cache_clear()
    assert "needs CuPy" in cuspec("verify", GENERATED, "--backend", "cuda", expect=3).err


def test_a_python_number_takes_the_dtype_of_the_array(k):
    assert_same(k.mul(X, 2.0), array([2, -4, 6], "bf16"))
    assert_same(k.sub(10, array([1, 2], "u8")), array([9, 8], "u8"))
    assert_same(k.where(np.array([True, False, True]), X, 0), array([1, 0, 3], "bf16"))


def test_an_output_may_interleave_its_axes_if_no_elements_meet(k):
    memory = np.zeros(8, np.float32)
    out = np.lib.stride_tricks.as_strided(memory, (3, 2), (8, 12))
    k.neg(np.ones((3, 2), np.float32), out=out)
    assert memory.tolist() == [-1, 0, -1, -1, -1, -1, 0, -1]


def test_rope_takes_f32_tables(k):
    x, angle = array([1, 1], "bf16"), np.array([0.785])
    cos, sin = (f(angle).astype(np.float32) for f in (np.cos, np.sin))
    for rope in (k.rope, k.rope_interleaved):
        assert rope(x, cos, sin)[0] == array(5.646e-4, "bf16")
        assert rope(x, cos.astype(x.dtype), sin.astype(x.dtype))[0] == 0


def test_a_loaded_folder_stays_as_it_was_loaded(project, backend):
    source = "@elementwise(dtypes='f32')\ndef f(x, *, {}):\n    return x * mul + add"
    cuspec("generate", "--specs", write_spec(source.format("mul, add")))
    k = codegen.load("generated", backend)
    cuspec("generate", "--specs", write_spec(source.format("add, mul")))
    assert k.f(np.float32(2), mul=10, add=1) == 21


def test_help_and_repr_describe_the_ops(k):
    assert (
        str(inspect.signature(k.rms_norm)) == "(x, weight=None, eps=1e-05, *, out=None, dtype=None)"
    )
    assert "Gives: y, total" in pydoc.render_doc(k.add_rms_norm)
    assert all(getattr(k, op).__doc__ and "out" in inspect.signature(getattr(k, op)).parameters for op in dir(k))  # fmt: skip
    assert repr(k).startswith(f"<cuspec: {len(dir(k))} ops from ")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_writes_to_out(k, family):
    op, named, _ = family(Draw(1))
    expected = listed(getattr(k, op)(**named))
    # As views, which no kernel but an elementwise one can write.
    outs = tuple(np.zeros((*x.shape, 2), x.dtype)[..., 0] for x in expected)
    results = listed(getattr(k, op)(**named, out=outs))
    for result, out, right in zip(results, outs, expected, strict=True):
        assert result is out
        assert_same(out, right)


def test_a_call_that_does_not_wait_skips_a_bad_index(k):
    x, indices = np.array([1, 2, 3], "f4"), np.array([2, 2**40, -1])
    assert k.index_select(x, indices, wait=False).tolist() == [3, 0, 0]
    assert k.scatter(x, indices, -x, wait=False).tolist() == [1, 2, -1]
