import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codegen
from codegen.errors import MachineError
from codegen.runtime.cuda import require_cupy
from tests.strategies import broadcast_pair, views
from tests.support import GENERATED, array, assert_same, bits, cuspec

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
