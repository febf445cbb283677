"""The reducers' interval rules: what each may give along the last axis, in any order of terms."""

import math
from collections.abc import Callable

import numpy as np

from codegen.formats.dtypes import Array, DType
from codegen.formats.rounding import unit_roundoff
from codegen.graph import primitives
from codegen.graph.intervals import Interval, Step, image


def _any(where: Array) -> Array:
    return np.asarray(where.any(-1, keepdims=True))


def _relative_error(x: Interval, compute: DType) -> float:
    return (16 + math.sqrt(x.low.shape[-1])) * unit_roundoff(compute)


def finite_part(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def magnitude(terms: Interval) -> Array:
    return np.asarray(np.maximum(np.abs(finite_part(terms.low)), np.abs(finite_part(terms.high))))


def widened(total: Interval, margin: Array) -> Interval:
    return total.replaced(margin > 0, total.low - margin, total.high + margin)


def of_sum(compute: DType, terms: Step, is_running: bool = False) -> Interval:
    """A running sum has one for the terms up to each column."""

    def summed(x: Array) -> Array:
        return np.asarray(x.cumsum(-1) + 0 if is_running else x.sum(-1, keepdims=True, initial=0))

    def has(where: Array) -> Array:
        return np.logical_or.accumulate(where, -1) if is_running else _any(where)

    if not compute.is_float:
        found = terms.rounded.with_ends(summed).astype(compute.numpy)
        unwrapped = terms.rounded.astype(np.dtype(np.longdouble)).with_ends(summed)
        return Interval.around(*found.ends).unless_wrapped(unwrapped, compute)
    wide, layout = terms.loosely(), compute.layout
    count, size = wide.low.shape[-1], summed(magnitude(wide))
    low, high = summed(wide.low), summed(wide.high)
    # Where infinities cancel at one end, the other end is the only number left.
    total = Interval(np.fmin(low, high), np.fmax(low, high), has(wide.may_be_nan))
    margin = min(count, 8 + math.sqrt(count)) * unit_roundoff(compute) * size
    if terms.unrounded:  # each fused product may round among the subnormals
        margin += (size > 0) * count * layout.smallest_normal * 2 * unit_roundoff(compute)
    are_integers = ~has((wide.low != wide.high) | (wide.low != np.rint(wide.low)))
    total = widened(total, np.where(are_integers & (size * unit_roundoff(compute) <= 1), 0, margin))

    ups, downs = (
        summed(np.maximum(finite_part(side), 0)) + margin > layout.largest
        for side in (wide.high, -wide.low)
    )
    is_number = ~np.isnan(total.low)
    low = np.where(downs & is_number & (total.low < np.inf), -np.inf, total.low)
    high = np.where(ups & is_number & (total.high > -np.inf), np.inf, total.high)
    cancels = (ups | has(wide.high == np.inf)) & (downs | has(wide.low == -np.inf))
    return Interval(low, high, total.may_be_nan | cancels).astype(compute.numpy)


def of_mean(compute: DType, terms: Step) -> Interval:
    total, count = of_sum(compute, terms), compute.numpy.type(terms.rounded.low.shape[-1])
    return Interval(total.low / count, total.high / count, total.may_be_nan | (count == 0))


def of_extremum(exact: Callable[[Array], Array], compute: DType, terms: Step) -> Interval:
    x = terms.rounded.astype(compute.numpy)
    return Interval(exact(x.low), exact(x.high), _any(x.may_be_nan))


def of_exp_sum(compute: DType, terms: Step) -> Interval:
    """The rounding of a term's distance from the peak is magnified by exp."""
    x = terms.loosely()
    lowest, highest = (end.max(-1, keepdims=True, initial=-np.inf) for end in (x.low, x.high))

    def total(end: Array, peak: Array, sign: int) -> Array:
        distance = np.fmin(np.where(end == -np.inf, end, end - peak), 0)
        error = _relative_error(x, compute) + 4 * unit_roundoff(compute) * np.fmin(-distance, 1000)
        return np.asarray((np.exp(distance) * (1 + sign * error)).sum(-1, keepdims=True))

    low = np.maximum(total(x.low, highest, -1), 1 - _relative_error(x, compute))
    is_nan = np.isnan(lowest) | (lowest == np.inf) | (highest == -np.inf)
    may_be_nan = is_nan | _any(x.may_be_nan) | np.isinf(lowest) | np.isinf(highest)
    found = Interval(low, total(x.high, lowest, 1), may_be_nan)
    return found.replaced(is_nan, np.nan, np.nan).astype(compute.numpy)


def _mean(x: Array) -> Array:
    return np.asarray(x.sum(-1, keepdims=True) / x.shape[-1])


def of_moments(
    exact: Callable[..., Array],
    compute: DType,
    terms: Step,
    added: Step | None = None,
    *,
    is_centered: bool,
    keeps_elements: bool,
) -> Interval:
    """A norm moves by no more than the norm of what its elements move."""
    x, eps = terms.loosely(), added and added.loosely()
    unit, error = unit_roundoff(compute), _relative_error(x, compute)
    middle, radius = x.low / 2 + x.high / 2, x.high / 2 - x.low / 2
    centered, drift = x, np.zeros((len(middle), 1), middle.dtype)
    if is_centered:
        drift = 4 * unit * _mean(np.abs(middle))  # of the mean, by its own rounding
        middle = middle - middle[:, :1]
        middle, room = middle - _mean(middle), radius + _mean(radius) + drift
        # A zero may have either sign.
        centered = Interval(-(room - middle), middle + room + 0.0, x.may_be_nan)
    spread, doubt = np.sqrt(_mean(middle**2)), np.sqrt(_mean(radius**2)) + drift
    low = np.maximum(spread - doubt, 0) ** 2 * (1 - error)
    high = (spread + doubt) ** 2 * (1 + error)
    found = Interval(low, high, _any(x.may_be_nan) | np.isnan(low))
    if eps:
        total = Interval(low + eps.low, high + eps.high, found.may_be_nan | eps.may_be_nan)
        root = image(np.sqrt, [total], primitives.SQRT.turns)
        above = centered if keeps_elements else Interval.around(np.ones_like(root.low))
        root = root.rearranged(lambda y: np.broadcast_to(y, above.low.shape))
        found = image(np.divide, [above, root], primitives.DIV.turns)
        ends = [end * (1 + sign * 12 * unit) for end in (found.low, found.high) for sign in (-1, 1)]
        found = found.hull(Interval.around(*ends))

    # One infinity or NaN decides its row, whatever the other elements are.
    at_ends = [exact(y, *([eps.low] if eps else [])) for y in (x.low, x.high)]
    is_decided = _any(np.isnan(x.low) | (np.isinf(x.low) & (x.low == x.high)))
    is_open = _any(np.isinf(x.low) | np.isinf(x.high)) & ~is_decided
    decided = Interval.around(*at_ends)
    found = found.replaced(is_open, -np.inf, np.inf).replaced(is_decided, decided.low, decided.high)
    may_be_nan = np.where(is_decided, decided.may_be_nan | _any(x.may_be_nan), found.may_be_nan)
    return Interval(found.low, found.high, may_be_nan | is_open).astype(compute.numpy)
