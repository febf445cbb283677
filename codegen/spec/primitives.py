"""The operations that formulas are made of: each one's CUDA forms beside its reference forms."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import mpmath as mp
import numpy as np

from codegen.dtypes import Array

EXACT = 0.0
ROUNDED = 0.5  # correctly rounded, as IEEE 754 asks


@dataclass(frozen=True, eq=False)
class Primitive:
    """In the CUDA forms, {0} is an operand, {f} is "f" for float, and {T} is the type."""

    name: str
    cuda: str  # on float and double
    numpy: Callable[..., Array]  # on float64, and on integers if there is an integer form
    precise: Callable[..., Any]  # on mpmath numbers
    ulps: float = EXACT  # the bound on `cuda`, on the GPU and on the CPU
    approximate: str | None = None  # on float, for results of 16 bits or fewer
    for_short: str | None = None  # on float, for a final result of 16 bits
    for_small: str | None = None  # on float, for a final result of 8 bits or fewer
    half2: str | None = None  # exact or correctly rounded
    half2_for_small: str | None = None  # as good, between formats of 8 bits or fewer
    on_doubt: str | None = None  # on double, for what bounds.cuh brackets in f16 and bf16
    has_f16_bounds: bool = False  # shorter ones, whose name ends in _f16
    for_bf16: str | None = None  # on float, and correctly rounded to bf16 with no settling
    integer: str | None = None
    gives_bool: bool = False
    bool_operands: int = 0  # how many of the first operands are conditions
    can_underflow: bool = False  # whether nonzero operands can give a result that rounds to zero


def _operator(name: str, symbol: str, function: Callable[..., Any]) -> Primitive:
    return Primitive(
        name,
        f"{{0}} {symbol} {{1}}",
        _divide if name == "div" else function,
        function,
        ROUNDED,
        half2=None if name == "div" else f"__h{name}2({{0}}, {{1}})",
        integer=f"cuspec::integer::{name}<{{T}}>({{0}}, {{1}})",
        can_underflow=symbol in "*/",
    )


def _predicate(name: str, text: str, function: Callable[..., Any], bools: int = 0) -> Primitive:
    return Primitive(
        name, text, function, function, integer=text, gives_bool=True, bool_operands=bools
    )


def _library(
    name: str,
    numpy: Callable[..., Array],
    precise: Callable[..., Any],
    ulps: float = EXACT,
    *,
    has_approximate: bool = False,
    can_underflow: bool = False,
) -> Primitive:
    approximate = f"cuspec::approx::{name}({{0}})" if has_approximate else None
    cuda = f"{name}{{f}}({{0}})"
    plain = Primitive(name, cuda, numpy, precise, ulps, approximate, can_underflow=can_underflow)
    return replace(plain, on_doubt=f"{name}({{0}})") if ulps > ROUNDED else plain


def _activation(
    name: str,
    numpy: Callable[..., Array],
    precise: Callable[..., Any],
    ulps: float,
    *,
    has_f16_bounds: bool = False,
) -> Primitive:
    spaces = ("activation", "approx", "on_doubt")
    cuda, approximate, on_doubt = (f"cuspec::{space}::{name}({{0}})" for space in spaces)
    plain = Primitive(name, cuda, numpy, precise, ulps, approximate, can_underflow=True)
    return replace(plain, on_doubt=on_doubt, has_f16_bounds=has_f16_bounds)


def _extremum(name: str, precise: Callable[..., Any], prefer: Callable[..., Any]) -> Primitive:
    def on_arrays(a: Array, b: Array) -> Array:
        first = np.where(a == b, prefer(np.signbit(b), np.signbit(a)), prefer(a, b))
        return np.where(first | np.isnan(a), a, b)

    return Primitive(
        name,
        f"cuspec::math::{name}({{0}}, {{1}})",
        on_arrays,
        precise,
        half2=f"cuspec::packed::{name}({{0}}, {{1}})",
        integer=f"cuspec::integer::{name}<{{T}}>({{0}}, {{1}})",
    )


def _divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    divisor = np.where(b == 0, 1, b).astype(b.dtype)
    return np.where(b == 0, 0, (a - np.fmod(a, divisor)) // divisor).astype(a.dtype)


def _power(a: Array, b: Array) -> Array:
    # Quiet NaNs, as pow(1, NaN) is 1 whatever the payload. The copy also keeps NumPy from swapping
    # in sqrt for a constant exponent of 0.5, which differs at -0 and -inf.
    return np.asarray(np.power(*(np.where(np.isnan(x), np.nan, x) for x in (a, b))))


def _select(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.copysign(1.0, x), whole)


def _gated(x: Array, argument: Array) -> Array:
    """x * sigmoid(argument), without underflow before the end."""
    root = np.exp(-np.abs(argument) / 2)
    return np.asarray(np.where(x < 0, np.maximum(x, -1e4) * root * root, x) / (1 + root * root))


_erf = np.vectorize(math.erf, otypes=[np.float64])
_erfc = np.vectorize(math.erfc, otypes=[np.float64])

ADD = _operator("add", "+", operator.add)
SUB = _operator("sub", "-", operator.sub)
MUL = _operator("mul", "*", operator.mul)
DIV = replace(
    _operator("div", "/", operator.truediv), half2_for_small="cuspec::packed::div({0}, {1})"
)
POW = Primitive(
    "pow",
    "pow{f}({0}, {1})",
    _power,
    mp.power,
    4,
    for_short="cuspec::approx::pow({0}, {1})",
    for_small="cuspec::ties::pow({0}, {1})",
    half2_for_small="cuspec::packed::pow({0}, {1})",
    can_underflow=True,
)
MINIMUM = _extremum("minimum", min, operator.lt)
MAXIMUM = _extremum("maximum", max, operator.gt)

EQ = _predicate("eq", "{0} == {1}", operator.eq)
NE = _predicate("ne", "{0} != {1}", operator.ne)
LT = _predicate("lt", "{0} < {1}", operator.lt)
LE = _predicate("le", "{0} <= {1}", operator.le)
GT = _predicate("gt", "{0} > {1}", operator.gt)
GE = _predicate("ge", "{0} >= {1}", operator.ge)
AND = _predicate("logical_and", "{0} && {1}", np.logical_and, bools=2)
OR = _predicate("logical_or", "{0} || {1}", np.logical_or, bools=2)
XOR = _predicate("logical_xor", "{0} != {1}", np.logical_xor, bools=2)
NOT = _predicate("logical_not", "!{0}", np.logical_not, bools=1)
WHERE = Primitive(
    "where",
    "{0} ? {1} : {2}",
    _select,
    lambda condition, a, b: a if condition else b,
    integer="{0} ? {1} : {2}",
    bool_operands=1,
)

NEG = Primitive("neg", "-{0}", operator.neg, operator.neg, integer="cuspec::integer::neg<{T}>({0})")
ABS = Primitive("abs", "fabs{f}({0})", np.abs, abs, integer="cuspec::integer::abs<{T}>({0})")
SIGN = Primitive(
    "sign",
    "cuspec::math::sign({0})",
    lambda x: _select(x == 0, x, np.sign(x)),
    mp.sign,
    integer="cuspec::integer::sign<{T}>({0})",
)
FLOOR = _library("floor", np.floor, mp.floor)
CEIL = _library("ceil", np.ceil, mp.ceil)
TRUNC = _library("trunc", np.trunc, lambda x: mp.sign(x) * mp.floor(abs(x)))
RINT = _library("rint", np.rint, mp.nint)
ROUND = _library("round", _round_away, lambda x: mp.sign(x) * mp.floor(abs(x) + 0.5))

SQRT = _library("sqrt", np.sqrt, mp.sqrt, ROUNDED)
RSQRT = _library("rsqrt", lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x), 2)
EXP = _library("exp", np.exp, mp.exp, 2, has_approximate=True, can_underflow=True)
EXP2 = _library("exp2", np.exp2, lambda x: mp.power(2, x), 2, can_underflow=True)
EXPM1 = _library("expm1", np.expm1, mp.expm1, 2, has_approximate=True)
LOG = _library("log", np.log, mp.log, 1)
LOG2 = _library("log2", np.log2, lambda x: mp.log(x, 2), 1)
LOG1P = replace(
    _library("log1p", np.log1p, mp.log1p, 1, has_approximate=True),
    on_doubt="cuspec::on_doubt::log1p({0})",
)
SIN = _library("sin", np.sin, mp.sin, 2)
COS = _library("cos", np.cos, mp.cos, 2)
TANH = replace(_library("tanh", np.tanh, mp.tanh, 2), on_doubt="cuspec::on_doubt::tanh({0})")
ERF = _library("erf", _erf, mp.erf, 2)

# As formulas, these would cancel, overflow or underflow in their tails.
SIGMOID = _activation(
    "sigmoid",
    lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))),
    lambda x: 1 / (1 + mp.exp(-x)),
    4,
)
SILU = _activation("silu", lambda x: _gated(x, x), lambda x: x / (1 + mp.exp(-x)), 8)
GELU = _activation(
    "gelu",
    lambda x: np.maximum(x, -1e4) / 2 * _erfc(-x / math.sqrt(2)),
    lambda x: x * mp.ncdf(x),
    12,
)
# Bounds would cost a fifth of its speed, so f16 stays at 1 ulp.
GELU = replace(GELU, on_doubt=None, for_bf16="cuspec::bounds::rounded_gelu({0})")
GELU_TANH = _activation(
    "gelu_tanh",
    lambda x: _gated(x, math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    lambda x: x / (1 + mp.exp(-mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3))),
    8,
    has_f16_bounds=True,
)
SOFTPLUS = _activation(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    lambda x: max(x, 0) + mp.log1p(mp.exp(-abs(x))),
    4,
    has_f16_bounds=True,
)
