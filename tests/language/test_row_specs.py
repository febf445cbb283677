"""A user's row specs, against values worked out without their formulas."""

import ml_dtypes
import numpy as np
import pytest
from scipy import special

import codegen
from tests.support import ROOT, array, assert_same, cuspec, edit, write_spec

SPECS = (ROOT / "tests/language/row_specs.py", ROOT / "docs/examples/fused_specs.py")
BF16, FP8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "generated"
    cuspec("generate", "--out", path, "--specs", *SPECS)
    return path


@pytest.fixture(scope="session")
def own(folder, backend):
    return codegen.load(folder, backend)


def normal(*shape, dtype="bf16", seed=0):
    return array(np.random.default_rng(seed).normal(size=shape), dtype)


def wide(*arrays):
    return [x.astype(np.float64) for x in arrays]


def assert_near(actual, exact, relative=2**-8, absolute=1e-6):
    assert actual.shape == exact.shape
    np.testing.assert_allclose(actual.astype(np.float64), exact, relative, absolute)


@pytest.mark.parametrize(
    ("forms", "count"),
    [
        ("!*_strided,!*_wide,!*_broadcast", 22),
        pytest.param("*_strided,*_wide,*_broadcast", 49, marks=pytest.mark.slow),
    ],
)
@pytest.mark.long
def test_all_of_them_verify(folder, backend, forms, count):
    options = ("--backend", backend, "--dtypes", "bf16,f32", "--kernels", forms, "-j1")
    assert f" {count} passed, 0 failed" in cuspec("verify", folder, *options).out


@pytest.mark.parametrize("width", [5, 1000, 30_000])
def test_a_residual_updated_in_place_is_added_once(own, width):
    x, residual, weight = normal(3, width), normal(3, width, seed=1), normal(width, seed=2)
    right = x + residual
    codes, scales, total = own.norm_quant(x, residual, weight, out={"total": residual})
    assert total is residual and (codes.dtype, scales.dtype) == (FP8, np.float32)
    assert_same(residual, right)
    t, w = wide(right, weight)
    y = t / np.sqrt((t * t).mean(-1, keepdims=True) + 1e-5) * w
    assert_near(scales, np.abs(y).max(-1) / 448, 1e-5, 0)
    assert_near(codes, y / scales[:, None], 2**-4, 2**-10)


def test_half_of_a_wider_array_is_read_and_written_where_it_lies(own):
    both, weight = normal(4, 2, 64), normal(32)
    before = both.copy()
    right = own.norm_quant(both[..., :32].copy(), both[..., 32:].copy(), weight)
    got = own.norm_quant(both[..., :32], both[..., 32:], weight, out=(None, None, both[..., 32:]))
    for name in right._fields:
        assert_same(getattr(got, name), getattr(right, name))
    assert_same(both, np.concatenate([before[..., :32], right.total], -1))


def test_each_reducer(own):
    x = normal(2, 3, 77, dtype="f32") + np.float32(1000)
    (exact,) = wide(x)
    forms = (np.sum, np.mean, np.max, np.min, np.var, special.logsumexp)
    for actual, form in zip(own.statistics(x), forms, strict=True):
        assert_near(actual, form(exact, axis=-1), 1e-4)
    assert own.statistics(np.full(9, -np.inf, np.float32))[-1] == -np.inf


def test_the_last_group_may_be_short(own):
    x = normal(3, 60)
    parts = np.split(wide(x)[0], [24, 48], -1)
    for actual, form in zip(own.by_groups(x), (np.sum, np.mean, np.min), strict=True):
        assert_near(actual, np.stack([form(part, -1) for part in parts], -1))


def test_packed_fp4_has_the_first_in_the_low_nibble(own):
    x = array([[0.5, -6, 3, 1.5, *[0] * 12, 12, 2]], "bf16")
    codes, scales = own.to_fp4(x)
    assert codes.tolist() == [[0xF1, 0x35, 0, 0, 0, 0, 0, 0, 0x27]]
    assert scales.astype(float).tolist() == [[1, 2]]
    assert_same(own.from_fp4(codes, scales), x)
    assert_same(own.from_fp4(codes, scales, array([2], "bf16")), x + x)


@pytest.mark.parametrize("rows", [0, 1, 700])
def test_a_sum_over_all_rows(own, rows):
    dy, x = normal(rows, 40), normal(rows, 40, seed=1)
    d, v = wide(dy, x)
    exact = d * v / np.sqrt((v * v).mean(-1, keepdims=True) + 1e-5)
    product, total = own.weight_gradient(dy, x)
    assert_near(product, exact)
    assert_near(total, exact.sum(0), 1e-5, 1e-4)


def test_an_index_out_of_range_gives_nan(own):
    x, labels = array([[1, 5, 2]] * 4, "f32"), np.array([1, 0, 3, -1], np.int32)
    assert_same(own.margin(x, labels, gain=2), array([6, -8, np.nan, np.nan], "f32"))


def test_at_reads_groups_and_packed_codes(own):
    codes, packed = np.ones((4, 8), "f4"), np.tile(np.uint8([0x21, 0, 0xF0, 0]), (4, 1))
    scales, i = np.float32([[10, 11], [12, 13]] * 2), np.float32([1, 5, np.nan, 8])
    scaled, decoded = own.picked_codes(codes, packed, scales, i)
    assert_same(scaled, np.float32([10, 13, np.nan, np.nan]))
    assert_same(decoded, np.float32([1, -6, np.nan, np.nan]))


def test_a_row_that_is_all_masked_by_a_finite_value_is_uniform(own):
    x = np.full((2, 4), np.finfo(np.float32).min)
    assert own.scaled_softmax(x).tolist() == [[0.25] * 4] * 2


def test_another_axis(own):
    x = normal(6, 5)
    assert_same(own.centered(x, axis=0), own.centered(x.T.copy()).T)


def test_an_elementwise_op_with_two_outputs_broadcasts(own):
    a, b = array([[0], [3], [np.nan]], "f16"), array([1, 2], "f16")
    tail, flag = own.tail_and_flag(a, b)
    assert_near(tail, special.erfc(*wide(a)) * [1, 2], 1e-3)
    assert flag.tolist() == [[False] * 2, [False] * 2, [True] * 2]
    assert own.tail_and_flag(np.float16(0), 3).tail == 3


def test_gemmas_norm(own):
    x, weight = normal(3, 2304), normal(2304, dtype="f32", seed=1)
    v, w = wide(x, weight)
    assert_near(
        own.gemma_norm(x, weight), v / np.sqrt((v * v).mean(-1, keepdims=True) + 1e-6) * (1 + w)
    )


def test_the_capped_and_masked_softmax(own):
    scores, lengths = normal(3, 197) * BF16(100), np.array([1, 50, 197], np.int32)
    actual = own.capped_softmax(scores, lengths, scale=0.125, cap=30)
    for row, given, length in zip(actual, wide(scores)[0], lengths, strict=True):
        assert_near(
            row[:length], special.softmax(30 * np.tanh(given[:length] / 240)), absolute=1e-30
        )
        assert not row[length:].any()


def test_int8_by_groups(own):
    x = normal(5, 192)
    codes, scales = own.quantize_int8_groups(x)
    groups = wide(x)[0].reshape(5, 3, 64)
    assert_same(scales, (np.abs(groups).max(-1) / 127).astype(np.float16))
    assert_same(codes, np.rint(groups / scales[..., None]).astype(np.int8).reshape(x.shape))


def test_dropout_and_its_backward_draw_one_mask(own):
    ones = np.ones(20_000, np.float32)
    kept = own.dropout(ones, p=0.2, seed=7)
    assert set(kept) == {0, 1.25} and abs(kept.mean() - 1) < 0.015
    assert_same(own.dropout_backward(ones, ones, p=0.2, seed=7), kept)


def test_adamw_in_place(own):
    state = (
        normal(1000),
        normal(1000, dtype="f32", seed=1),
        normal(1000, dtype="f32", seed=2) ** 2,
    )
    gradient = normal(1000, seed=3)
    w, m, v, g = wide(*state, gradient)
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    own.adamw(state[0], gradient, *state[1:], lr=0.1, seed=1, out=state)
    either_neighbour = 2**-7  # since the weights round stochastically
    assert_near(state[0], w * (1 - 0.1 * 0.01) - 0.1 * m / (np.sqrt(v) + 1e-8), either_neighbour)
    assert_near(state[1], m, 1e-5)
    assert_near(state[2], v, 1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda k, x: k.norm_quant(x, x[[0, 1, 0]], x[0]),
            r"residual must have shape .* do not broadcast",
        ),
        (lambda k, x: k.norm_quant(x, x, x[0, :7]), r"weight must have shape .* here \(8,\)"),
        (lambda k, x: k.norm_quant(x, x), "needs 'weight'"),
        (lambda k, x: k.norm_quant(x, x, x[0], out=x), "a tuple of 3"),
        (lambda k, x: k.norm_quant(x, x, x[0], out={"totl": x}), "did you mean 'total'"),
        (lambda k, x: k.norm_quant(x, x, x[0], out={"codes": x}), "the result is f8e4m3"),
        (lambda k, x: k.gemma_norm(x, x[0]), "weight is bf16; expected bf16, f32"),
        (lambda k, x: k.to_fp4(x[:, :7]), "multiple of 2"),
        (lambda k, x: k.by_groups(x, out=(x[:, :1],) * 3), "share memory"),
    ],
)
def test_a_wrong_operand_is_refused_and_nothing_is_written(own, call, words):
    x = normal(2, 8)
    with pytest.raises(codegen.CuspecError, match=words):
        call(own, x)
    assert_same(x, normal(2, 8))


def test_the_cuda_of_a_built_in_follows_its_spec(project):
    (project / "rows.py").write_text((ROOT / "specs/rows.py").read_text())
    options = ("generate", "--specs", "rows.py", "--ops", "rms_norm", "--dtypes", "f32")
    cuspec(*options)
    x = np.ones((1, 4), np.float32)
    assert codegen.load().rms_norm(x, eps=0).tolist() == [[1] * 4]
    edit("rows.py", "x.rms_normalized(eps) * weight", "x.rms_normalized(eps) * (weight + 2)")
    cuspec(*options)
    assert codegen.load().rms_norm(x, eps=0).tolist() == [[3] * 4]


def test_a_copy_of_a_built_in_formula_gets_the_same_code(project):
    spec = write_spec("@rowwise\ndef mine(x):\n    return c.softmax(x)")
    cuspec("generate", "--specs", spec, "--ops", "mine,softmax", "--dtypes", "bf16")
    mine, theirs = ((project / f"generated/{x}_bf16.cu").read_text() for x in ("ops", "rows"))
    body = mine[mine.index("struct ") :].replace("Mine", "Softmax").replace("mine", "softmax")
    assert "".join(body.split()) in "".join(theirs.split())
