"""Broadcasts, tables, parts of a row and totals, beyond what the engine's specs show."""

import json
from pathlib import Path

import numpy as np
import pytest

import codegen
from codegen.errors import InputError
from tests.support import assert_same, cuspec, edit, write_spec

SPECS = """
@rowwise(dtypes="f32", inputs={"slot": "i64"})
def swap(x, slot: PerRow, cache: Table):
    old = cache[slot]
    cache.put(slot, x)
    return old

@rowwise(dtypes="f32", inputs={"slot": "i32", "codes": "i4x2"})
def store_scaled(x, slot: PerRow, codes: Table, scales: Table[PerGroup[8]], norms: Table[PerRow]):
    scale = abs(x).max(group=8)
    codes.put(slot, c.rint(7 * x / scale).to("i4x2"))
    scales.put(slot, scale)
    norms.put(slot, (x * x).sum())

@rowwise(dtypes="f32", gradient=["x", "gain"])
def braided(x, bias: PerColumn, *, gain: OnDevice):
    a, b = x[2:].chunk(2)
    return concat(x[..., :2], interleave(a * gain, a * b) + bias)

@rowwise(dtypes="f32", columns=(8, 24))
def halves_apart(x):
    a, b = (x - x.mean()).chunk(2)
    return a - b

@rowwise(dtypes="f32")
def summary(x, weight):
    y = x * weight
    return y.sum(axis=None), y.min(axis=None), y.max()

@rowwise(dtypes="f32")
def modulated(x, gate, offset: PerRow):
    return (x - x.max()) * gate + offset
"""
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("addressing")
    cuspec("generate", "--specs", write_spec(SPECS, root / "ops.py"), "--out", root / "generated")
    return root / "generated"


@pytest.fixture(scope="module")
def k(folder, backend):
    return codegen.load(folder, backend, copy=False)


def whole(*shape):
    """Small integers, whose sums and products are exact."""
    return rng.integers(-9, 10, shape).astype("f4")


def test_three_leading_axes_each_with_strides_of_its_own(k):
    x, gate, offset = whole(4, 2, 3, 20).transpose(1, 2, 0, 3), whole(2, 1, 4, 20), whole(3, 1)
    out = np.zeros((3, 2, 4, 24), "f4")[..., 2:22].swapaxes(0, 1)
    k.modulated(x, gate, offset, out=out)
    assert_same(out, (x - x.max(-1, keepdims=True)) * gate + offset[..., None])


def test_rows_that_lie_2_to_the_31_elements_apart(folder):
    """The memory between them is never touched, so it costs nothing."""
    x = np.lib.stride_tricks.as_strided(np.zeros(2**31 + 16, "f4"), (2, 16), (2**33, 4))
    x[:] = whole(2, 16)
    k, gate = codegen.load(folder, "cpu", copy=False), whole(16)
    assert (k.modulated(x, gate, np.zeros(1, "f4")) == (x - x.max(-1, keepdims=True)) * gate).all()
    assert k.summary(x, gate)[0] == (x * gate).sum()


def test_a_copy_is_refused_by_name(folder):
    k, x = codegen.load(folder, copy=False), whole(4, 8)
    arguments, options = (x, whole(8), whole(4)), {"out": x[::-1]}
    with pytest.raises(InputError, match=r"modulated.* x\b.*copy"):
        k.modulated(*arguments, **options)
    expected = k.modulated(*arguments)
    assert_same(codegen.load(folder).modulated(*arguments, **options), expected)


def test_a_row_loads_before_it_stores_and_padding_is_zero(k):
    x, cache = whole(3, 2, 50), whole(4, 2, 50)
    before = cache.copy()
    old = k.swap(x, np.array([[3], [-5], [0]]), cache)
    assert_same(old, np.stack([before[3], np.zeros_like(x[0]), before[0]]))
    assert_same(cache, np.stack([x[2], before[1], before[2], x[0]]))


def test_of_rows_that_store_to_one_place_each_element_is_one_of_theirs(k):
    x, cache = np.arange(40 * 64, dtype="f4").reshape(40, 64), np.zeros((2, 64), "f4")
    k.swap(x, np.ones(40, "i8"), cache)
    assert (cache[1] == x).any(0).all() and not cache[0].any()


@pytest.mark.parametrize("index", [4, 2**32, 2**63 - 1])
def test_an_index_past_the_end_touches_nothing(k, index):
    space, error = whole(6, 8), np.zeros(1, "i4")
    before, arguments = space.copy(), (whole(1, 8), np.array([index]), space[1:5])
    with pytest.raises(IndexError, match="swap"):
        k.swap(*arguments)
    k.swap(*arguments, error=error)
    assert error.item() == 1 and (space == before).all()


def test_tables_of_nibbles_of_groups_and_of_numbers(k):
    x = np.tile(np.array([7, -7, 0, 1, -2, 3, 4, -5], "f4"), (2, 2)) * [[1], [2]]
    codes, scales, norms = np.zeros((3, 8), "u1"), np.zeros((3, 2), "f4"), np.zeros(3, "f4")
    k.store_scaled(x.astype("f4"), np.array([2, 0], "i4"), codes, scales, norms)
    assert codes[2].tobytes().hex() == codes[0].tobytes().hex() == "97103eb4" * 2
    assert (scales.tolist(), norms.tolist()) == ([[14, 14], [0, 0], [7, 7]], [1224, 0, 306])


def test_parts_have_gradients_and_so_has_a_scalar_on_the_device(k):
    x, bias, dy = whole(5, 14), whole(12), whole(5, 14)
    a, b, even, odd = x[:, 2:8], x[:, 8:], dy[:, 2::2], dy[:, 3::2]
    pairs = np.stack([3 * a, a * b], -1).reshape(5, 12)
    assert (k.braided(x, bias, gain=3) == np.hstack([x[:, :2], pairs + bias])).all()
    dx, dgain = k.braided_backward(dy, x, bias, gain=3)
    assert (dx == np.hstack([dy[:, :2], 3 * even + b * odd, a * odd])).all()
    assert dgain == (a * even).sum()


def test_the_output_may_overwrite_the_input_though_its_parts_move(k, folder, backend):
    x, bias = whole(3, 3002), whole(3000)
    expected = k.braided(x, bias, gain=2)
    assert_same(codegen.load(folder, backend).braided(x, bias, gain=2, out=x), expected)


def test_each_listed_width_has_a_kernel(k):
    for width in (8, 24):
        x = whole(3, width)
        np.testing.assert_allclose(k.halves_apart(x), np.subtract(*np.split(x, 2, -1)), atol=1e-5)


def test_totals_over_the_whole_tensor(k):
    x, weight = whole(700, 3, 37), whole(3, 1) * np.ones(37, "f4")
    total, least, peaks = k.summary(x, weight)
    assert (total, least) == ((x * weight).sum(), (x * weight).min())
    assert (peaks == (x * weight).max(-1)).all()
    assert [y.item() for y in k.summary(x[:0], weight)[:2]] == [0, np.inf]


def test_a_wrong_call_says_why_and_writes_nothing(k):
    x, slot, cache = whole(3, 8), np.arange(3), whole(4, 8)
    before = cache.copy()
    for words, call in {
        "slot is f64, .* expected f32, i64, f32": lambda: k.swap(x, slot / 1, cache),
        r"cache must have shape .*\(4, 7\)": lambda: k.swap(x, slot, cache[:, :7]),
        "do not broadcast": lambda: k.swap(x, slot[:2], cache),
        "the table cache overlaps x": lambda: k.swap(cache[:3], slot, cache),
        "the table cache overlaps out": lambda: k.swap(x, slot, cache, out=cache[1:]),
        r"only for the widths \(24, 8\)|only for the widths \(8, 24\)": lambda: k.halves_apart(
            whole(2, 16)
        ),
        "must be a multiple of 2": lambda: k.braided(whole(2, 7), whole(5), gain=1),
        "bias must have shape": lambda: k.braided(x, whole(8), gain=1),
    }.items():
        with pytest.raises(InputError, match=words):
            call()
    assert_same(cache, before)


@pytest.mark.parametrize(
    ("options", "line", "words"),
    [
        ("", "return x[:4] + x[4:10]", "values of 4 and 6 columns meet"),
        ("", "return x[::3]", "step"),
        ("", "return x[:slot]", "constant"),
        ("", "return t[x.sum()]", "integer"),
        ("", "return t[slot] + t[slot, slot]", "by one index and by two"),
        ("", "return x - x.max(axis=None)", "OnDevice"),
        ("", "return t + x", "table"),
        (", columns=6", "return x.chunk(4)[0] + t[slot]", "6"),
        (", gradient=['x']", "return t.put(slot, x) or x", "no gradient"),
    ],
)
def test_a_wrong_formula_is_refused_at_its_line(project, options, line, words):
    head = f"@rowwise(dtypes='f32', inputs={{'slot': 'i32'}}{options})"
    spec = write_spec(f"{head}\ndef f(x, slot: PerRow, t: Table):\n    {line}")
    error = cuspec("generate", "--specs", spec, expect=2).err
    assert "ops.py:4" in error and words in error
    assert not Path("generated").exists()


def kernel_names():
    listed = json.loads(cuspec("list", "--json").out)
    return sorted(x["name"] for op in listed.values() for x in op["kernels"])


def test_the_config_fixes_an_op_s_widths(project):
    config = Path("cuspec.toml")
    config.write_text('kernels = ["rms_norm_f32"]\ncolumns = { rms_norm = [64, 8] }\n')
    assert kernel_names() == ["rms_norm_f32_64", "rms_norm_f32_8"]
    cuspec("generate")
    assert codegen.load().rms_norm(np.full((2, 8), 3, "f4"), eps=0).tolist() == [[1] * 8] * 2
    for wrong, words in {
        "{ rms_nrom = [8] }": "rms_norm",
        "{ add = [8] }": "add is no row spec",
        "{ rms_norm = [0] }": "'rms_norm' takes a width",
        "[8]": "widths of each op",
    }.items():
        config.write_text(f'ops = ["rms_norm"]\ncolumns = {wrong}\n')
        error = cuspec("generate", expect=2).err
        assert "cuspec.toml:2" in error and words in error


def test_an_audit_holds_a_function_to_the_rest_of_its_table(folder):
    def swap(x, slot, cache):
        old = np.where(slot[:, None] < 0, np.float32(0), cache[slot])
        cache[slot[slot >= 0]] = x[slot >= 0]
        return old

    def careless(x, slot, cache):
        old = swap(x, slot, cache)
        cache[slot] = x  # padding goes to the last row
        return old

    options = {
        "op": "swap",
        "dtype": "f32",
        "specs": [str(folder.with_name("ops.py"))],
        "columns": [40],
    }
    assert codegen.audit(swap, **options).passed
    assert any("in cache" in x for x in codegen.audit(careless, **options).findings)


def test_an_audit_of_a_kernel_with_a_table(folder, project):
    Path("theirs.cu").write_text("""
        __global__ void swap(int width, const float* x, const long long* slot, float* cache, float* out) {
          const long long row = slot[blockIdx.x];
          for (int i = threadIdx.x; i < width; i += blockDim.x) {
            out[blockIdx.x * width + i] = row < 0 ? 0 : cache[row * width + i];
            if (row >= 0) cache[row * width + i] = x[blockIdx.x * width + i];
          }
        }
    """)
    options = ("--kernel", "swap", "--op", "swap", "--dtype", "f32", "--specs", folder.with_name("ops.py"), "--parameters", "columns:i32,x,slot,cache,out", "--columns", "40", "--arch", "sm_80")  # fmt: skip
    cuspec("audit", "theirs.cu", *options)
    edit("theirs.cu", "row >= 0", "row > 0")
    assert "in cache" in cuspec("audit", "theirs.cu", *options, expect=1).out


def test_diff_finds_what_changed_in_a_table(project):
    for name, value in (("old", "x"), ("new", "x * 1.5")):
        spec = write_spec(SPECS.replace("put(slot, x)", f"put(slot, {value})"))
        cuspec("generate", "--specs", spec, "--ops", "swap", "--out", name)
    report = cuspec("diff", "old", "new", "--results").out
    assert "cache was" in report and "out was" not in report


@pytest.mark.slow
def test_they_all_verify(folder, backend, every_build):
    assert " 0 failed, 0 unverified" in cuspec("verify", folder, "--backend", backend).out
