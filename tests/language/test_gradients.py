"""Derived gradients, against closed forms that are written out here."""

from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest

import codegen
from codegen.graph import primitives
from codegen.language.loading import builtin_files, load_file
from codegen.verify.derivative import derivative_faults
from tests.support import ROOT, array, cuspec, write_spec

SPECS = ROOT / "tests/language/gradient_specs.py"
BACKWARDS = {
    x.name: x for file in (*builtin_files(), load_file(SPECS)) for x in file.specs if x.forward
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("gradients") / "generated"
    cuspec(
        "generate",
        "--specs",
        SPECS,
        "--out",
        out,
        "--ops",
        ",".join(x.name for x in load_file(SPECS).specs if x.forward),
    )
    return out


@pytest.fixture(scope="module")
def own(folder):
    return codegen.load(folder)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_near(got, expected):
    np.testing.assert_allclose(got.astype(float), expected, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", BACKWARDS)
def test_each_agrees_with_differences(name):
    assert derivative_faults(BACKWARDS[name]) == []


@pytest.mark.long
def test_their_kernels_verify(folder, backend):
    report = cuspec(
        "verify",
        folder,
        "--backend",
        backend,
        "--kernels",
        "!*_strided,!*_wide,!*_totals,!*_broadcast",
    ).out
    assert "8 passed, 0 failed" in report


def test_a_wrong_rule_is_caught(project):
    write_spec('@elementwise(dtypes="f32", gradient=True)\ndef wave(x):\n    return c.sin(x) * x\n')
    right = primitives.SIN.derivative
    # The kernel and its reference both get this rule, and so agree with one another.
    vars(primitives.SIN)["derivative"] = (lambda f, g, y, x: g * f.cos(x) * 1.001,)
    try:
        cuspec("generate", "--specs", "ops.py")
        report = cuspec("verify", "--kernels", "wave_backward_f32", expect=1).out
    finally:
        vars(primitives.SIN)["derivative"] = right
    assert "the derivative of wave is wrong" in report


def test_the_check_holds_a_backward_to_its_own_forward():
    swapped = replace(BACKWARDS["gelu_backward"], forward=BACKWARDS["gelu_tanh_backward"].forward)
    assert "differences give" in derivative_faults(swapped)[0]


@pytest.mark.parametrize(
    ("op", "formula", "points"),
    [
        ("sigmoid", lambda x: 1 / (1 + mp.exp(-x)), [-80, -20, 0.5, 20, 80]),
        ("tanh", mp.tanh, [-40, -9, 1e-9, 9, 40]),
        ("silu", lambda x: x / (1 + mp.exp(-x)), [-80, -20, 0.5, 20]),
        ("gelu", lambda x: x * mp.ncdf(x), [-12, -6, 0.5, 6]),
        ("softplus", lambda x: mp.log1p(mp.exp(x)), [-80, 0, 80]),
    ],
)
@pytest.mark.parametrize(("dtype", "error"), [("f32", 2e-5), ("bf16", 2**-7)])
def test_tails_keep_their_bits(k, op, formula, points, dtype, error):
    x = array([*points, -np.inf, np.inf], dtype)
    *got, low, high = getattr(k, f"{op}_backward")(np.ones_like(x), x).astype(float)
    with mp.workprec(400):
        expected = [float(mp.diff(formula, float(point))) for point in x[:-2]]
    np.testing.assert_allclose(got, expected, rtol=error)
    assert (low, high) == (0, op not in ("sigmoid", "tanh"))


def test_the_norms(k):
    dy, x, weight = normal(700, 37), 3 * normal(700, 37, seed=1) + 1, normal(37, seed=2)
    for is_centered in (False, True):
        c = x.astype(float) - is_centered * x.mean(-1, float, keepdims=True)
        spread = np.sqrt((c * c).mean(-1, keepdims=True) + 0.01)
        jacobians = (np.eye(37) - is_centered / 37) / spread[..., None]
        jacobians -= c[:, :, None] * c[:, None] / (37 * spread[..., None] ** 3)
        op = k.layer_norm_backward if is_centered else k.rms_norm_backward
        found = op(dy, x, weight, eps=0.01)
        assert_near(found.dx, np.einsum("ri,rij->rj", dy * weight, jacobians))
        assert_near(found.dweight / 10, (dy * c / spread).sum(0) / 10)
    assert_near(found.dbias / 10, dy.sum(0, float) / 10)


def test_a_norm_of_huge_values_has_a_gradient(k):
    dy, x = normal(2, 64), normal(2, 64, seed=1)
    scaled = k.rms_norm_backward(dy, x * np.float32(2**100), eps=0).dx
    assert_near(scaled * 2.0**100, k.rms_norm_backward(dy, x, eps=0).dx)


def test_softmax_and_the_loss(k):
    dy, x = normal(4, 50), normal(4, 50, seed=1)
    x[1, :20] = -np.inf
    p = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(-1, keepdims=True)
    assert_near(k.softmax_backward(dy, x), p * (dy - (dy * p).sum(-1, keepdims=True)))
    assert_near(k.log_softmax_backward(dy.T, x.T, axis=0).T, dy - p * dy.sum(-1, keepdims=True))
    labels, x[2] = np.array([0, 49, -100, 7]), np.nan
    expected = (p - (np.arange(50) == labels[:, None])) * dy[:, :1] * (labels[:, None] >= 0)
    assert k.cross_entropy_backward(dy[:, 0], x, labels, out=x) is x
    assert_near(x, expected)


def test_kinks_and_ties_go_as_in_pytorch(own):
    zero, ends = np.zeros(2, np.float32), np.float32([-1, 1])
    found = own.kinks_backward(zero + 8, zero, zero, ends, ends, abs(ends), zero, zero + 0.5)
    assert [x.tolist() for x in found] == [[0, 0], [2, 2], [8, 8], [0, 4], [8, 4], [0, 0], [0, 0]]


def test_ties_share_a_maximum(own):
    x, one = np.float32([[2, 2, -4, 0]]), np.ones(1, np.float32)
    found = own.statistics_backward(one, 0 * one, 0 * x, x, x[0] + 9, one, x[0])
    assert found.dx.tolist() == [[1 + 0.5, 1 + 0.5, -2 - 1, 0]]
    assert found.dunused.tolist() == [0] * 4


def test_a_dropped_branch_adds_no_nan(own):
    x = np.float32([-4, 0, 0.25, 4, 16])
    assert own.guarded_backward(np.ones_like(x), x).tolist() == [2, 2, 5, 1.5, 0.3125]


def test_each_gradient_has_the_dtype_of_its_array(own):
    dx, dscale = own.rounded_backward(
        array([2, 2], "f16"), array([3, 3], "bf16"), np.float32([1.1, 1.1]), np.array([True, False])
    )
    assert (dx.dtype.name, dx.tolist()) == ("bfloat16", [2.203125, 0])
    assert (dscale.dtype.name, dscale.tolist()) == ("float32", [6, 0])


def test_a_gradient_of_zero_is_written_for_every_group(project, backend):
    spec = "@rowwise(dtypes='f32', gradient=True)\ndef op(x, s: PerGroup[16], g: PerGroup[128]):\n    return x * s + c.rint(g)"
    cuspec("generate", "--specs", write_spec(spec))
    x, s, g = (np.ones((4, width), np.float32) for width in (130, 9, 2))
    _, ds, dg = codegen.load("generated", backend).op_backward(x, x, s, g, out={"dg": g * 7})
    assert (ds[0].tolist(), dg.tolist()) == ([16] * 8 + [2], [[0, 0]] * 4)


def test_a_label_out_of_range_gives_its_row_nan_gradients(k):
    logits, labels = np.float32([[1, 0]] * 4), np.int64([2, -1, -100, 0])
    found = k.cross_entropy_backward(np.ones(4, "f4"), logits, labels)
    assert np.isnan(found[:2]).all() and found[2].tolist() == [0, 0]
    assert found[3].tolist() == pytest.approx([-0.26894142, 0.26894142])


def test_a_nan_maximum_gives_its_row_nan_gradients(project, backend):
    cuspec(
        "generate",
        "--specs",
        write_spec("@rowwise(dtypes='f32', gradient=True)\ndef op(x):\n    return x.max()"),
    )
    dx = codegen.load("generated", backend).op_backward(
        np.float32([1, 1]), np.float32([[1, np.nan], [1, 2]])
    )
    assert np.isnan(dx[0]).all() and dx[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("decorator", "last", "line", "words"),
    [
        ("elementwise(", "y > 0", 5, "it has no output that is a float"),
        ("elementwise(", "c.floor(y)", 5, "its gradient is 0 everywhere"),
        # It is the gradient of x * x that would need the sum.
        ("rowwise(", "c.sqrt(y.sum(axis=0))", 4, "a sum over all rows is known only"),
    ],
)
def test_what_cannot_be_differentiated_is_refused_with_its_line(
    project, decorator, last, line, words
):
    write_spec(f"@{decorator}gradient=True)\ndef op(x):\n    y = x * x\n    return {last}\n")
    message = cuspec("generate", "--specs", "ops.py", expect=2).err
    assert f"ops.py:{line}: op cannot be differentiated: {words}" in message


def test_only_a_spec_of_ones_own_brings_its_backward_along(project):
    write_spec('@elementwise(dtypes="f32 i32", gradient=True)\ndef silu(x):\n    return x * x\n')
    cuspec("generate", "--specs", "ops.py", "--ops", "silu,relu")
    k = codegen.load()
    assert dir(k) == ["relu", "silu", "silu_backward"]
    assert k.silu_backward(np.float32([1]), np.float32([3])).tolist() == [6]
