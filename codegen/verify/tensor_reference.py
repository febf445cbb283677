"""The right results of reductions and tensor ops, and the error that each may have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import F64, DType
from codegen.language.instance import Promise
from codegen.language.reduction import POSITION, ReductionInstance
from codegen.language.tensor import TensorInstance
from codegen.verify.folding import unit_roundoff
from codegen.verify.reduction_reference import expect_reduction
from codegen.verify.rounding import as_float64
from codegen.verify.verdict import Expectation

_CALL_OPTIONS = ("out_dtype", "splits")  # no part of an op's definition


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
    slack = spec.bound.function(exact, *wide, **own) * unit_roundoff(compute)
    floor = 4 * compute.layout.smallest_normal * unit_roundoff(compute)  # two subnormals
    return [Expectation(exact, dtype, saturate, Promise(1), slack + floor)]


def expect(
    instance: ReductionInstance | TensorInstance,
    arrays: Sequence[Any],
    settings: Mapping[str, Any],
    is_exact: bool = False,
) -> list[Expectation]:
    """One for each of the call's results."""
    with np.errstate(all="ignore"):
        if isinstance(instance, ReductionInstance):
            return [expect_reduction(instance, arrays[0], settings["axis"])]
        return _of_tensor_op(instance, arrays, settings, is_exact)
