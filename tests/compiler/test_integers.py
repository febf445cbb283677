"""Integers keep their bits in every kind of spec. The right values are worked out by hand."""

import re
from operator import eq, gt, lt

import numpy as np
import pytest

import codegen
from tests.support import array, assert_same, cuspec, write_spec

SPECS = """
from codegen import exp2, gelu, maximum, rint, where

@elementwise(dtypes="i32")
def divided(a, b):
    q = a / b
    return {"q": q, "r": a - q * b, "half": (a * 0.5).to("f32"), "floor": a // b, "mod": a % b}

@elementwise(dtypes="u32")
def lcg(x):
    return x * 1664525 + 1013904223, x

@rowwise(dtypes="bf16", inputs={"ids": "i32", "i": "i32"})
def by_ids(x, ids, i: PerRow):
    picked = ids.at(i)
    return {
        "picked": picked.to("i32"),
        "largest": ids.max().to("i32"),
        "is_picked": ids == picked,
        "as_float": (picked + 1).to("f32"),
        "total": ids.sum().to("i64"),
    }

@rowwise(dtypes="i64", inputs={"keep": "bool"})
def since_first(t, keep):
    return t - t.min(), where(keep, t, -math.inf).max(), t.sum(group=2), t.sum(axis=0)

@rowwise(dtypes="f32", inputs={"n": "i32"})
def column_totals(x, n):
    return x.sum(axis=0), n.sum(axis=0).to("i64")

@elementwise(dtypes="f32", inputs={"n": "i32"})
def less(n, x):
    return n - x, n.to("f32") - x

@elementwise(dtypes="i64")
def narrowed(x):
    return x.to("i32")

@elementwise(dtypes="i64", output="f64")
def squared(x):
    return x * x

@elementwise(dtypes="f16", strict=True)
def gelu_in_a_dict(x):
    return {"y": gelu(x)}

@elementwise(dtypes="f32", inputs={"n": "i64"})
def exponents(x, n):
    return exponent(x), exponent(n), exp2(exponent(x) - 8)

@rowwise(dtypes="i8")
def scaled_by_position(x, *, gain):
    return where(column() < 200, x * gain, column() // 100), x.mean()

@rowwise(dtypes="bf16", inputs={"period": "i32"})
def router(x, index: PerRow, period: PerRow, *, shift: int = 0):
    first = where(x == x.max(), column(), math.inf).min()
    return where(column() == index, x, ((column() + shift) % period).to("f32") / 2), first.to("i32")

@reduction(dtypes="i64", combine=lambda a, b: a | b, identity=0, output="u8")
def any_bits(x):
    return x >> 56

@reduction(dtypes="i32", combine=c.mul, identity=1, output="f64")
def product(x):
    return x

@reduction(dtypes="i64", combine=c.add, identity=0, finish=lambda total, count: total / count, output="f32")
def mean_low_byte(x):
    return x & 255
"""


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("integers")
    cuspec("generate", "--out", path / "generated", "--specs", write_spec(SPECS, path / "ops.py"))
    return path / "generated"


@pytest.fixture(scope="session")
def own(folder, backend):
    return codegen.load(folder, backend)


def listed(results):
    return [x.tolist() for x in results]


@pytest.mark.slow
def test_all_of_them_verify(folder, backend):
    options = ("--backend", backend, "-j1", "--kernels", "!*_strided,!*_wide,!*_broadcast")
    assert ", 0 failed" in cuspec("verify", folder, *options).out


def test_a_further_output_leaves_division_in_integers(own):
    found = own.divided(np.int32([7, -7, 5]), np.int32([2, 2, 0]))
    assert listed(found) == [[3, -3, 0], [1, -1, 5], [3.5, -3.5, 2.5], [3, -4, 0], [1, 1, 0]]


def test_a_further_output_leaves_a_product_wrapping(own):
    assert own.lcg(np.uint32([123456]))[0].tolist() == [351072415]


def test_ids_keep_every_bit_along_a_row(own):
    ids = np.int32([[20000000, 20000001], [2**31 - 1, 0]])
    found = own.by_ids(array([[0, 0]] * 2, "bf16"), ids, np.int32([1, 2]))
    assert listed(found[:3]) == [
        [20000001, 0],
        [20000001, 2**31 - 1],
        [[False, True], [False, False]],
    ]
    assert_same(found.as_float, np.float32([20000002, np.nan]))
    assert found.total.tolist() == [40000001, 2**31 - 1]


def test_timestamps_keep_every_bit_through_reducers(own):
    t, start = 2**60 + np.int64([[0, 2, 99], [1, 1, 1]]), 2**60
    since, latest, pairs, totals = own.since_first(t, np.array([[True, True, False], [False] * 3]))
    assert listed([since, latest]) == [[[0, 2, 99], [0, 0, 0]], [start + 2, -(2**63)]]
    assert listed([pairs[0], totals - 2 * start]) == [[2 * start + 2, start + 99], [1, 3, 100]]


def test_totals_of_two_types_share_a_workspace(own):
    floats, integers = own.column_totals(
        np.ones((701, 3), "f4"), np.full((701, 3), 2**31 - 1, "i4")
    )
    assert listed([floats, integers]) == [[701] * 3, [701 * (2**31 - 1)] * 3]


def test_a_wide_integer_meets_a_float_in_double_unless_it_is_rounded_first(own):
    assert listed(own.less(np.int32([2**24 + 1]), np.float32([2**24]))) == [[1], [0]]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_an_integer_is_compared_with_a_float_exactly(project, backend, dtype):
    spec = f"@elementwise(dtypes='{dtype}', inputs={{'n': 'i64'}})\ndef order(n, x):\n    return n < x, n == x, n > x"
    cuspec("generate", "--specs", write_spec(spec))
    assert "integer::compare" in (project / f"generated/ops_{dtype}.cu").read_text()
    edges = [0, 1, 2**24, 2**53, 2**63 - 2**39, 2**63 - 2**10, 2**63]
    near = {sign * x + step for x in edges for sign in (1, -1) for step in (-1, 0, 1)}
    integers = sorted(x for x in near if -(2**63) <= x < 2**63)
    reals = array([*near, -0.0, 0.5, -0.5, 1e-45, 1 - 2**-24, 1e30, -1e30, np.inf, -np.inf, np.nan], dtype)  # fmt: skip
    n, x = np.meshgrid(np.int64(integers), reals, indexing="ij")
    right = [[[f(a, b) for b in reals.tolist()] for a in integers] for f in (lt, eq, gt)]
    assert listed(codegen.load("generated", backend).order(n, x)) == right


def test_to_between_integers_keeps_the_low_bits(own):
    assert own.narrowed(np.int64([2**32 + 5, -1])).tolist() == [5, -1]


def test_a_product_past_64_bits_is_still_good_as_a_float(own):
    assert own.squared(np.int64([2**40])).tolist() == [2.0**80]
    assert own.product(np.int32([2**30] * 3)) == 2.0**90


def test_strict_holds_in_a_dict(own, k, folder):
    every = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    assert_same(own.gelu_in_a_dict(every), k.gelu(every))
    assert "exact" in cuspec("list", "gelu_in_a_dict", "--specs", folder.parent / "ops.py").out


def test_exponent_is_exact(own):
    x = np.float32([1, -np.nextafter(np.float32(8), 0), 2**-149, 0, np.inf, np.nan])
    n = np.int64([1, 2**62 - 1, -(2**63), 0, 3, -4])
    of_floats, of_integers, scales = own.exponents(x, n)
    assert_same(of_floats, np.float32([0, 2, -149, -np.inf, np.inf, np.nan]))
    assert of_integers.tolist() == [0, 61, 63, -np.inf, 1, 2]
    assert scales[:2].tolist() == [2**-8, 2**-6]


def test_positions_do_not_wrap_with_the_arrays(own):
    found, mean = own.scaled_by_position(np.full(301, 100, np.int8), gain=3)
    assert (found[[0, 199, 200, 300]].tolist(), mean) == ([44, 44, 2, 3], 100)


def test_a_scalar_that_is_read_as_an_integer_must_be_one(own):
    with pytest.raises(codegen.CuspecError, match=r"gain=0\.5 does not fit i8"):
        own.scaled_by_position(np.zeros(3, np.int8), gain=0.5)


def test_positions_bring_no_double_and_no_long_division(own, folder, project):
    x, period = array([[1, 7, 7, 0]], "bf16"), np.int32([3])
    y, first = own.router(x, array([2], "bf16"), period, shift=2**40 + 1)
    assert (y.astype(float).tolist(), first.tolist()) == ([[1, 0, 7, 1]], [1])
    cuspec("generate", "--specs", folder.parent / "ops.py", "--ops", "router")
    plain = write_spec("@rowwise(dtypes='bf16')\ndef f(x):\n    return x - x.max()", "plain.py")
    cuspec("generate", "--specs", plain, "--out", "plain")
    for name in ("generated", "plain"):
        cuspec("compile", name, "--arch", "sm_90", "--emit", "ptx", "--keep", f"{name}_ptx")
    with_positions, without = (
        next(project.glob(f"{x}_ptx/*/*.ptx")).read_text() for x in ("generated", "plain")
    )
    assert ".f64" not in with_positions
    assert len(re.findall(r"(?:div|rem)\.[su]64", with_positions)) <= len(
        re.findall(r"(?:div|rem)\.[su]64", without)
    )


def test_reductions_take_integer_operators(own):
    x = np.int64([1 << 56 | 1, 4 << 56 | 2])
    assert (own.any_bits(x), own.mean_low_byte(x)) == (5, 1.5)


def test_generate_says_which_line_brings_in_double(project):
    def said(body):
        spec = write_spec(
            f"@elementwise(dtypes='f16 bf16', inputs={{'n': 'i32'}})\ndef f(x, n):\n    return {body}"
        )
        return cuspec("generate", "--specs", spec, "--force").out

    assert "ops.py:4: f computes in f64 for f16, bf16: an integer array meets a float" in said(
        "x * n"
    )
    assert "f64" not in said("x * n.to('f32')") + said("c.where(n > 0, x, 0)")
