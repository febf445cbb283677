"""The primitives that change a value's dtype: `.to`, and those that inference puts in."""

import functools
import operator
from dataclasses import replace
from typing import Any

import mpmath as mp
import numpy as np

from codegen.errors import InputError, Location
from codegen.formats import dtypes
from codegen.formats.dtypes import BY_NAME, F64, I64, Array, DType, Kind, Specials
from codegen.formats.rounding import as_float64, round_to
from codegen.graph import primitives, randomness
from codegen.graph.primitive import ROUNDED, Primitive, Rounding

PACKINGS = {"f4e2m1x2": BY_NAME["f4e2m1"], "u4x2": BY_NAME["u8"], "i4x2": BY_NAME["i8"]}

TO_FLOAT = Primitive("to_float", "static_cast<{T}>({0})", np.asarray, operator.pos, ROUNDED)
TO_FLOAT_EXACTLY = replace(TO_FLOAT, ulps=0)
# An integer against a float, which cannot hold every integer. Only the result's sign is used.
COMPARE = Primitive(
    "comparison",
    "cuspec::integer::compare({0}, {1})",
    lambda integer, real: np.sign(integer.astype(np.longdouble) - real),
    lambda integer, real: mp.sign(integer - real),
)
INTEGER_EXPONENT = replace(primitives.EXPONENT, cuda="cuspec::integer::exponent<{T}>({0})")

# The two ends of `v.at(index)`: the column that an index names, and v's value if the row has it.
TO_COLUMN = Primitive(
    "to_column",
    "cuspec::rows::to_column({0})",
    lambda x: round_to(np.where(x != x, -1, x), I64),
    primitives.TRUNC.precise,
    turns=lambda x: [[0]],
)
IF_IN_ROW = Primitive(
    "picked",
    "",
    lambda is_in_row, x: np.where(is_in_row, x, np.nan),
    lambda is_in_row, x: x if is_in_row else mp.nan,
    bool_operands=1,
    derivative=(None, primitives.unchanged),
)


def parse_storage(value: object, location: Location) -> Rounding:
    if isinstance(value, Rounding):
        return value
    name = str(value).lower().rpartition(".")[2].replace("float4_e2m1fn_", "f4e2m1")
    if name in PACKINGS:
        return Rounding(PACKINGS[name], is_packed=True)
    return Rounding(dtypes.parse(value, location))


def packing_of(storage: Rounding) -> str | None:
    return next((x for x, y in PACKINGS.items() if storage.is_packed and y is storage.dtype), None)


@functools.cache
def to(rounding: Rounding) -> Primitive:
    """Its forms hold once `resolved` has filled in the dtype and the overflow rule."""
    dtype, saturate = rounding.dtype or F64, bool(rounding.saturate)
    facts: dict[str, Any] = {"rounding": rounding, "derivative": (primitives.unchanged,)}
    if rounding.is_stochastic:
        return replace(randomness.dither(dtype if dtype.is_float else F64), **facts)

    def on_arrays(x: Array) -> Array:
        rounded = round_to(np.asarray(x), dtype, saturate)
        return rounded.astype(np.int64) if dtype.kind is Kind.INTEGER else as_float64(rounded)

    def precise(x: Any) -> Any:
        return mp.mpf(on_arrays(np.array(float(x))).item())

    cuda = f"cuspec::round_to<{dtype.cuda}{', cuspec::Overflow::saturate' * saturate}>({{0}})"
    # Past its ends, and in e8m0 at zero, a format may give NaN.
    ends = [*dtype.limits, 0]
    return Primitive("to", cuda, on_arrays, precise, turns=lambda x: [ends], **facts)


def form_between_types(rounding: Primitive, result: DType) -> str:
    """For a `.to` whose source has another type than its result."""
    assert rounding.rounding
    rounded = rounding.cuda.replace("round_to", "cast")
    return rounded if rounding.rounding.dtype is result else f"cuspec::cast<{{T}}>({rounded})"


def always_saturates(dtype: DType) -> bool:
    return not dtype.is_float or dtype.layout.specials is Specials.NONE


def resolved(asked: Rounding, own: DType, saturate: bool, location: Location) -> Rounding:
    """With the op's dtype and the folder's rule wherever the spec names none."""
    dtype = asked.dtype or own
    if dtype.kind in (Kind.SCALE, Kind.BOOL) and asked.saturate is not None:
        raise InputError(f"saturate= does not apply to {dtype}", location)
    if always_saturates(dtype) and asked.saturate is False:
        raise InputError(f"{dtype} has no infinity and no NaN, so it always saturates", location)
    if asked.is_stochastic and not dtype.is_float:
        raise InputError(f"seed= rounds to floats, not to {dtype}", location)
    if asked.is_stochastic and dtype is F64:
        raise InputError(
            "seed= cannot round to f64, since no arithmetic is wider; leave f64 out of dtypes",
            location,
        )
    saturates = dtype.is_fp8 and (saturate if asked.saturate is None else asked.saturate)
    return replace(asked, dtype=dtype, saturate=saturates)
