"""The right results of reductions and tensor ops, and the error that each may have."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import F64, Array, DType
from codegen.spec.instance import Instance, Promise
from codegen.spec.reduction import POSITION, ReductionInstance
from codegen.spec.tensor import TensorInstance
from codegen.verify import reference
from codegen.verify.comparison import Comparison, compare
from codegen.verify.rounding import as_float64, round_to

_CALL_OPTIONS = ("out_dtype", "splits")  # no part of an op's definition


@dataclass(frozen=True)
class Expectation:
    exact: Array
    dtype: DType
    saturate: bool
    promise: Promise
    slack: Array | float = 0.0

    @property
    def rounded(self) -> Array:
        if self.exact.dtype == self.dtype.numpy and not self.saturate:
            return self.exact.reshape(-1)
        return round_to(self.exact.reshape(-1), self.dtype, self.saturate)

    def compare(self, actual: Array) -> Comparison:
        """The ulps are those from the correctly rounded result, whatever the slack allows."""
        exact = self.exact.reshape(-1)
        found = compare(actual, self.rounded, exact, self.dtype, self.promise)
        if not self.promise.ulps:
            return found
        slack = as_float64(np.broadcast_to(self.slack, self.exact.shape).reshape(-1))
        slack = np.where(np.isfinite(slack), slack, 0)
        with np.errstate(all="ignore"):
            # Any number within the slack may be the one that the kernel rounded.
            nearest = np.clip(as_float64(actual), exact - slack, exact + slack)
        nearest = np.where(np.isnan(nearest), exact, nearest)
        rounded = round_to(nearest, self.dtype, self.saturate)
        allowed = compare(actual, rounded, exact, self.dtype, self.promise, slack)
        return Comparison(found.ulps, found.wrong & allowed.wrong)


def _unit(compute: DType) -> float:
    return 2.0 ** -(compute.layout.mantissa_bits + 1)


def _widened(value: Any, dtype: DType) -> Any:
    """f64 results need a reference with more bits, and more range, than float64."""
    if not isinstance(value, np.ndarray) or value.dtype.kind in "iub":
        return value
    return value.astype(np.longdouble) if dtype is F64 else as_float64(value)


def _of_tensor_op(
    instance: TensorInstance, arrays: Sequence[Any], settings: Mapping[str, Any], is_exact: bool
) -> list[Expectation]:
    spec, compute = instance.spec, instance.compute
    wide = [_widened(array, instance.dtype) for array in arrays]
    own = {key: value for key, value in settings.items() if key not in _CALL_OPTIONS}
    result = spec.function(*wide, **own)
    if isinstance(result, tuple):  # each in the dtype that stores it
        return [Expectation(x, dtypes.parse(x.dtype), False, Promise(0)) for x in result]
    exact = np.asarray(result)
    dtype = settings.get("out_dtype") or settings.get("to") or instance.dtype
    saturate = instance.saturate and dtype.is_fp8
    if is_exact or instance.is_exact or spec.bound is None:
        return [
            Expectation(exact, POSITION if spec.op == "argsort" else dtype, saturate, Promise(0))
        ]
    slack = spec.bound.function(exact, *wide, **own) * _unit(compute)
    floor = 4 * compute.layout.smallest_normal * _unit(compute)  # two subnormals
    return [Expectation(exact, dtype, saturate, Promise(1), slack + floor)]


def _apply(part: Instance, *operands: Array) -> Array:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    flat = [np.broadcast_to(operand, shape).reshape(-1) for operand in operands]
    values = reference.node_values(part, flat, (), math.prod(shape))
    return values[part.spec.expression.result].reshape(shape)


def _first_unbeaten(beats: Instance, rows: Array) -> Array:
    positions = np.broadcast_to(np.arange(rows.shape[1]), rows.shape)
    while rows.shape[1] > 1:
        later = np.minimum(np.arange(1, rows.shape[1] + 1, 2), rows.shape[1] - 1)
        wins = _apply(beats, rows[:, later], rows[:, ::2])
        rows, positions = (np.where(wins, x[:, later], x[:, ::2]) for x in (rows, positions))
    return positions[:, 0]


def _folded(combine: Instance, terms: Array, identity: float) -> Array:
    padding = np.full((len(terms), 1), identity, terms.dtype)
    terms = np.concatenate([padding, terms], axis=1)
    while terms.shape[1] > 1:
        terms = np.concatenate([terms, padding[:, : terms.shape[1] % 2]], axis=1)
        terms = _apply(combine, terms[:, 0::2], terms[:, 1::2])
    return terms[:, 0]


def _of_reduction(instance: ReductionInstance, x: Array, axis: Sequence[int]) -> Expectation:
    parts, compute, kept = (
        instance.parts,
        instance.compute,
        [i for i in range(x.ndim) if i not in axis],
    )
    shape, count = [x.shape[i] for i in kept], math.prod(x.shape[i] for i in axis)
    rows = x.transpose([*kept, *sorted(axis)]).reshape(math.prod(shape), count)
    rows = as_float64(rows) if compute.is_float else rows
    if instance.spec.is_search:
        return Expectation(
            _first_unbeaten(parts["beats"], rows).reshape(shape), POSITION, False, Promise(0)
        )

    def finished(total: Array) -> Array:
        return _apply(parts["finish"], total, np.array(count).astype(rows.dtype)).reshape(shape)

    terms = _apply(parts["map"], rows).astype(rows.dtype)
    total = _folded(parts["combine"], terms, instance.identity)
    exact, tolerance = finished(total), instance.spec.tolerance
    if instance.is_exact:
        return Expectation(exact, instance.output, instance.saturate, Promise(0))
    if instance.is_sum:
        error = (8 + math.sqrt(count)) * _unit(compute) * np.abs(terms).sum(axis=1)
    else:
        error = (8 + count) * _unit(compute) * np.abs(total)
    slack = np.fmax(*(np.abs(finished(total + change) - exact) for change in (error, -error)))
    own_ulps = sum(call.primitive.ulps for call in parts["finish"].spec.expression.calls)
    slack += 2 * own_ulps * _unit(compute) * np.abs(exact)
    return Expectation(
        exact,
        instance.output,
        instance.saturate,
        Promise(1, tolerance.relative, tolerance.absolute),
        slack,
    )


def expect(
    instance: ReductionInstance | TensorInstance,
    arrays: Sequence[Any],
    settings: Mapping[str, Any],
    is_exact: bool = False,
) -> list[Expectation]:
    """One for each of the call's results."""
    with np.errstate(all="ignore"):
        if isinstance(instance, ReductionInstance):
            return [_of_reduction(instance, arrays[0], settings["axis"])]
        return _of_tensor_op(instance, arrays, settings, is_exact)
