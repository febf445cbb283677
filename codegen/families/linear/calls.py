"""Calls of the linear layers on packed weights."""

from collections.abc import Callable
from typing import Any

from codegen.families.packing.calls import parts_of
from codegen.families.products.calls import checked_splits, name_of_dtype, sorted_rows
from codegen.runtime.call import Op
from codegen.runtime.host import PythonCall, call_plan, outs_of


def linear(
    op: Op,
    /,
    x: Any,
    packed: Any,
    bias: Any = None,
    out_dtype: object = None,
    *,
    splits: int | None = None,
    out: Any = None,
    dtype: object = None,
) -> Any:
    values = {"x": x, **parts_of(op, packed), "bias": bias}
    return call_plan(op, values, out, dtype, name_of_dtype(out_dtype), checked_splits(op, splits))


def grouped_linear(
    op: Op,
    /,
    x: Any,
    packed: Any,
    offsets: Any,
    routing: Any = None,
    *,
    out_dtype: object = None,
    out: Any = None,
    wait: bool = True,
    dtype: object = None,
) -> Any:
    """With wait=False the offsets go unchecked. Wrong ones give wrong rows, but no bad access."""
    outs, weights = outs_of(op, out), parts_of(op, packed)
    with op.arrays([x, *weights.values(), offsets, routing, *outs], dtype) as library:
        values = {**sorted_rows(op, library, x, offsets, wait), **weights, "routing": routing}
        return PythonCall(op, library).run(op.kernels[0], values, outs, name_of_dtype(out_dtype))[0]


CALLS: dict[str, Callable[..., Any]] = {"linear": linear, "grouped_linear": grouped_linear}
