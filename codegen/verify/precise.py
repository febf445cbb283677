"""Evaluates a formula with mpmath, for the results that float64 cannot decide."""

import math
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from typing import Any

import mpmath as mp

from codegen.language.expression import Call, Constant, Operand
from codegen.language.instance import Instance

_BITS = 320  # silu of bf16's smallest number differs from a midpoint in bit 135
_FAR = 1 << 14  # an exponent past this stands for infinity or zero, or exp(exp(x)) would hang


def _apply(instance: Instance, call: Call, operands: list[Any]) -> Any:
    value = call.primitive.precise(*operands)
    if call.is_bool:
        return bool(value)
    if call in instance.expression.whole:
        return mp.mpf((int(value) + 2**63) % 2**64 - 2**63)
    if not isinstance(value, mp.mpf) or not mp.isfinite(value) or mp.mag(value) > _FAR:
        raise ArithmeticError
    return value if mp.mag(value) > -_FAR else mp.mpf(0)


def _to_float64(value: Any, to_odd: bool) -> float:
    """Rounding to odd leaves a later rounding to a shorter format exact."""
    mantissa, exponent = value.man_exp
    exact = abs(int(mantissa)) * Fraction(2) ** int(exponent)
    try:
        nearest = float(exact)
    except OverflowError:
        nearest = math.inf
    if (
        to_odd
        and 0 < nearest < math.inf
        and nearest != exact
        and nearest / math.ulp(nearest) % 2 == 0
    ):
        nearest = math.nextafter(nearest, math.inf if exact > nearest else 0)
    return -nearest if value < 0 else nearest


def evaluate(instance: Instance, operands: Mapping[Operand, float], to_odd: bool) -> float | None:
    """None where mpmath has nothing to add: it has no signed zero, and no rules for NaN."""

    def leaf(node: Operand | Constant) -> Any:
        value = instance.constant(node) if isinstance(node, Constant) else operands[node]
        return bool(value) if node.is_bool else mp.mpf(value)

    expression = instance.expression
    with mp.workprec(_BITS):
        try:
            result = expression.evaluate(leaf, partial(_apply, instance))[expression.result]
        except (ArithmeticError, ValueError):
            return None
        return _to_float64(result, to_odd) if result and mp.isfinite(result) else None
