"""What selection chooses in NumPy: exactly, and for all values within their intervals.

Everything works along the last axis. NaN ranks above all, and among equals the lower position.
"""

import math

import numpy as np

from codegen.formats.dtypes import F32, Array, DType
from codegen.formats.rounding import unit_roundoff
from codegen.graph import randomness
from codegen.graph.intervals import Interval

_SPEED_ERROR = 2.0**-16, 2.0**-21  # of draw.cuh's logarithms: absolute, and relative


def reversed_order(x: Array) -> Array:
    return np.asarray(-x if x.dtype.kind == "f" else ~x)


def ranking(x: Array) -> Array:
    """The positions, from the highest rank down."""
    return np.lexsort((reversed_order(x), x == x), axis=-1)


def largest(x: Array, k: int) -> Array:
    """Selection gives every zero as +0."""
    return np.asarray(np.take_along_axis(x, ranking(x)[..., :k], -1) + x.dtype.type(0))


def largest_within(x: Interval, k: int) -> Interval:
    may_be_nan = np.arange(min(k, x.low.shape[-1])) < x.may_be_nan.sum(-1, keepdims=True)
    high = (
        np.where(x.may_be_nan & (x.low == x.low), np.inf, x.high) if x.may_be_nan.any() else x.high
    )
    return Interval(largest(x.low, k), largest(high, k), may_be_nan)


def _places(x: Interval) -> tuple[Array, Array]:
    """Where each entry's high end and its low end stand, in one ranking of all the ends."""
    high = np.where(x.may_be_nan, np.nan, x.high) if x.may_be_nan.any() else x.high
    ends = np.stack([high, x.low], -1).reshape(*high.shape[:-1], 2 * high.shape[-1])
    places = np.argsort(ranking(ends), -1)
    return places[..., ::2], places[..., 1::2]


def _ahead(x: Interval, least: Array, most: Array) -> tuple[Array, Array]:
    """The weight of the others that surely rank above each entry, and of those that may."""
    highs, lows = _places(x)

    def before(weights: Array, where: Array, places: Array) -> Array:
        listed = np.zeros((*highs.shape[:-1], 2 * highs.shape[-1]), weights.dtype)
        np.put_along_axis(listed, where, weights, -1)
        return np.take_along_axis(listed.cumsum(-1), places, -1)

    return before(least, lows, highs), before(most, highs, lows) - most


def ranks_within(x: Interval) -> tuple[Array, Array]:
    ones = np.ones(x.low.shape, np.int64)
    return _ahead(x, ones, ones)


def first_positions(x: Array, k: int) -> Array:
    """An empty row gives position 0."""
    return ranking(x)[..., :k] if x.shape[-1] else np.zeros((*x.shape[:-1], k), np.int64)


def positions_within(x: Interval, k: int) -> Interval:
    """Where a place is in doubt, any position may take it."""
    found = first_positions(x.low, k)
    if not x.low.shape[-1]:
        return Interval.around(found)
    best, worst = (np.take_along_axis(y, found, -1) for y in ranks_within(x))
    return Interval.around(found).replaced(best != worst, 0, x.low.shape[-1] - 1)


def can_lead(x: Interval, claimed: Array) -> Array:
    """For each row, whether some values put just these positions first, in this order."""
    count, (highs, lows) = x.low.shape[-1], _places(x)
    if not count:
        return np.zeros((len(claimed), 1), bool)
    is_valid = ((claimed >= 0) & (claimed < count)).all(-1, keepdims=True)
    is_valid &= (np.diff(np.sort(claimed, -1)) != 0).all(-1, keepdims=True)
    claimed, others = np.where(is_valid, claimed, 0), lows.copy()
    np.put_along_axis(others, claimed, 2 * count, -1)
    later = np.concatenate(
        [np.take_along_axis(lows, claimed, -1), others.min(-1, keepdims=True)], -1
    )
    bars = np.minimum.accumulate(later[..., ::-1], -1)[..., ::-1][..., 1:]
    return np.asarray(
        is_valid & (np.take_along_axis(highs, claimed, -1) < bars).all(-1, keepdims=True)
    )


def in_top_k(x: Array, k: Array | int) -> Array:
    return np.asarray(np.argsort(ranking(x), -1) < k)


def in_top_k_within(x: Interval, least: Array | int, most: Array | int) -> Interval:
    best, worst = ranks_within(x)
    return Interval(worst < least, best < most, np.zeros(best.shape, bool))


def in_top_p(x: Array, p: Array) -> Array:
    """An infinity or a NaN reaches any share alone. With no weight, the first entry is chosen."""
    order, weights = ranking(x), np.where(x <= 0, 0, x)
    ordered, total = np.take_along_axis(weights, order, -1), weights.sum(-1, keepdims=True)
    ahead = np.concatenate([np.zeros_like(total), ordered.cumsum(-1)], -1)[..., :-1]
    ranks, is_first = np.argsort(order, -1), np.arange(x.shape[-1]) == 0
    is_needed = np.isfinite(total) & ((np.take_along_axis(ahead, ranks, -1) < p * total) | (p == 1))
    found = np.where(total == 0, is_first & (x == 0), (weights != 0) & (is_needed | (ranks == 0)))
    return np.asarray(found | (p > 1))


def in_top_p_within(x: Interval, p: Interval, compute: DType) -> Interval:
    least, most = (np.where(y <= 0, 0, y) for y in (x.low, x.high))
    error, layout = 2 * (16 + math.sqrt(x.low.shape[-1])) * unit_roundoff(compute), compute.layout
    floor = 4 * layout.smallest_normal * unit_roundoff(compute)  # two subnormals
    (surely, maybe), (best, worst) = _ahead(x, least, most), ranks_within(x)
    smallest, greatest = least.sum(-1, keepdims=True), most.sum(-1, keepdims=True)
    low = (worst == 0) | (p.low == 1) | (maybe * (1 + error) + floor < p.low * smallest)
    high = (best == 0) | (p.high >= 1) | (surely < p.high * greatest * (1 + error) + floor)
    found = Interval(
        (low & (least > 0)) | (p.low > 1),
        (high & (most > 0)) | (p.high > 1),
        np.zeros(low.shape, bool),
    )
    has_nan = x.may_be_nan.any(-1, keepdims=True)
    is_odd = has_nan | p.may_be_nan | (smallest == 0) | ~(greatest * (1 + error) < layout.largest)
    is_point = ((x.low == x.high) & ~x.may_be_nan | np.isnan(x.low)).all(-1, keepdims=True)
    finite = np.where(np.isfinite(most), most, 0).sum(-1, keepdims=True)
    is_known = is_point & (p.low == p.high) & (finite * (1 + error) < layout.largest)
    exact = in_top_p(x.low, p.low)
    return found.replaced(is_odd & ~(p.low > 1), exact & is_known, exact | ~is_known)


def speeds(weights: Array, seed: Array, stream: Array, first: Array) -> Array:
    """In the race of draw.cuh, whose fastest is drawn."""
    bits = randomness.words(seed, stream, first.astype(np.int64) + np.arange(weights.shape[-1]))
    uniform = ((bits.astype(F32.numpy).astype(float) + 0.5) / 2**32).astype(F32.numpy)
    times = -np.log1p(-np.minimum(uniform.astype(float), 1 - 2.0**-24))
    return np.where(weights > 0, np.log2(weights) - np.log2(times), -np.inf).astype(float)


def speeds_within(weights: Interval, *numbers: Array) -> Interval:
    def moved(end: Array, sign: int) -> Array:
        found, (absolute, relative) = speeds(end, *numbers), _SPEED_ERROR
        return np.where(
            np.isfinite(found), found + sign * (absolute + relative * abs(found)), found
        )

    low = moved(np.where(weights.may_be_nan, 0, weights.low), -1)
    return Interval(low, moved(weights.high, 1), np.zeros(low.shape, bool))


def groups_in(width: int, size: int) -> tuple[Array, Array]:
    """The columns of each full group, and those of the rest."""
    full = width // size * size
    return np.arange(full).reshape(full // size, size), np.arange(full, width)[None]


def as_rows(groups: Array) -> Array:
    return groups.reshape(len(groups), math.prod(groups.shape[1:]))
