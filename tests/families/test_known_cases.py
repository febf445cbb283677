"""Cases that broke other projects."""

import os

import ml_dtypes
import numpy as np
import pytest

from tests.support import array, assert_same, bits

NAN, INF = np.nan, np.inf


def test_overflow(k):
    x = array([464, 465, INF, NAN], "f32")
    assert_same(k.cast(x, "f8e4m3"), array([448, NAN, NAN, NAN], "f8e4m3"))
    assert_same(k.cast(x, "f8e4m3", saturate=True), array([448, 448, 448, NAN], "f8e4m3"))
    assert bits(k.cast(array([61439, 61440], "f32"), "f8e5m2")) == [0x7B, 0x7C]
    assert bits(k.cast(array([7, -INF, NAN, -NAN], "f32"), "f4e2m1")) == [7, 15, 0, 0]


def test_no_double_rounding(k):
    assert k.cast(np.array([1.0625 + 2**-40]), "f8e4m3").astype(float) == 1.125
    assert k.cast(np.array([2**62 + 2**54 + 1]), "bf16").astype(float) == 2**62 + 2**55
    assert k.cast(np.array([16842753], np.uint32), "bf16").astype(float) == 16908288


def test_float_to_integer(k):
    assert k.cast(array([300, NAN, -1, 2.9], "f32"), "u8").tolist() == [255, 0, 0, 2]
    assert k.cast(array([INF, -INF, NAN, -2.9], "bf16"), "i64").tolist() == [
        2**63 - 1,
        -(2**63),
        0,
        -2,
    ]


def test_tails(k):
    assert k.silu(array([-12], "f16")).item() == pytest.approx(-7.37e-5, rel=1e-3)
    assert float(k.gelu_tanh(array([-3.5], "bf16"))[0]) == pytest.approx(-0.000618, rel=1e-3)
    for op in (k.silu, k.gelu, k.gelu_tanh):
        for dtype in ("f8e5m2", "bf16", "f32", "f64"):
            assert_same(op(array([-INF, INF], dtype)), array([-0.0, INF], dtype))


def test_64_bit_integers_pass_whole(k):
    x = np.array([2**32 + 1, -(2**53) - 1])
    for result in (k.copy(x), k.cast(x, "i64"), k.where(x != 0, x, x), k.affine(x, mul=1, add=0)):
        assert result.tolist() == x.tolist()
    assert k.fill(1, 2**53 + 1, dtype="i64").tolist() == [2**53 + 1]


def test_views_that_start_at_element_one(k):
    x, out = array(range(101), "bf16"), array([0] * 101, "bf16")
    k.neg(x[1:], out=out[1:])
    assert out.astype(float).tolist() == [-i for i in range(101)]


def test_empty(k):
    x = np.zeros((2, 1, 1, 0), ml_dtypes.bfloat16)
    assert k.add(x, x).shape == k.cast(x, "f32").shape == x.shape


def test_scale_ends(k):
    result = k.cast(np.array([0, 255], np.uint8), "f32", dtype="f8e8m0")
    assert bits(result)[0] == 0x00400000 and np.isnan(result[1])
    assert bits(k.cast(array([1.49, 1.5, 0, -1], "f32"), "f8e8m0")) == [127, 128, 255, 255]


@pytest.mark.skipif(
    os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") < 12 << 30,
    reason="unverified: needs 12 GiB",
)
@pytest.mark.slow
def test_the_last_of_2_to_the_32_plus_1_elements_is_written(k):
    result = k.fill(2**32 + 1, value=7, dtype="u8")
    assert result[[0, 2**31, 2**32 - 1, 2**32]].tolist() == [7] * 4
