"""Evaluates a formula with mpmath, for the results that float64 cannot decide."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import mpmath as mp
import numpy as np

from codegen.formats.dtypes import F64, Array
from codegen.formats.rounding import as_float64, round_to
from codegen.graph.evaluation import widened
from codegen.graph.nodes import Constant, Graph, Map, Node, Store

_BITS = 320  # silu of bf16's smallest number differs from a midpoint in bit 135
_FAR = 1 << 14  # an exponent past this stands for infinity or zero, or exp(exp(x)) would hang
_FLOAT64_ERROR = 2.0**-40  # relative; generous, as exp magnifies the error of its argument


def _number(node: Node, value: Any) -> Any:
    number = float(value) if node.dtype.is_float else int(value)
    return bool(number) if node.is_bool else mp.mpf(number)


def _apply(node: Map, sources: list[Any]) -> Any:
    if not (node.ulps or any(x.dtype.is_float for x in node.sources)):
        # On integers NumPy is exact, and wraps as the kernel does.
        arrays = [
            np.array(int(y), x.dtype.numpy) for x, y in zip(node.sources, sources, strict=True)
        ]
        return _number(node, node.primitive.numpy(*widened(node, arrays)))
    value = node.primitive.precise(*sources)
    if node.is_bool:
        return bool(value)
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


def _evaluate(part: Graph, leaves: Mapping[Node, Any]) -> float | None:
    """None where mpmath has nothing to add: it has no signed zero, and no rules for NaN."""

    def rule(node: Node, sources: list[Any]) -> Any:
        if node in leaves:
            return _number(node, leaves[node])
        return _apply(node, sources) if isinstance(node, Map) else sources[0]

    (store,) = part.stores
    with mp.workprec(_BITS):
        try:
            result = part.evaluate(rule)[store]
        except (ArithmeticError, ValueError):
            return None
        return (
            _to_float64(result, store.dtype is not F64) if result and mp.isfinite(result) else None
        )


def _undecided(store: Store, largest: Array, exact: Array) -> Array:
    """Where NumPy's result is within its own error of a rounding boundary."""
    if store.dtype is F64:
        in_range = np.isfinite(exact) & (exact != 0)
        return np.asarray(np.isfinite(largest) & (in_range | (largest < 4096)) & ~np.isnan(exact))
    below, above = (
        round_to(exact * (1 + error), store.dtype, store.operand.saturate).view(
            store.dtype.unsigned
        )
        for error in (-_FLOAT64_ERROR, _FLOAT64_ERROR)
    )
    return np.asarray(np.isfinite(largest) & (below != above))


def refined(part: Graph, values: Mapping[Node, Array], known: Mapping[Node, Array]) -> Array:
    """One output's values, each good enough to be rounded. The arguments are as for `evaluate`."""
    (store,) = part.stores
    exact = as_float64(np.atleast_2d(values[store]))
    leaves = {
        x: np.broadcast_to(known.get(x, values[x]), exact.shape)
        for x in part.nodes
        if not isinstance(x, Map | Store) or (x in known and x is not store.value)
    }
    sizes = [np.abs(as_float64(y)) for x, y in leaves.items() if not isinstance(x, Constant)]
    for place in np.argwhere(_undecided(store, np.max(sizes, axis=0, initial=0), exact)):
        result = _evaluate(part, {x: y[*place] for x, y in leaves.items()})
        exact[*place] = exact[*place] if result is None else result
    return exact
