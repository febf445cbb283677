"""Calls of reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.runtime.call import Op
from codegen.runtime.host import call_plan
from codegen.runtime.scalars import whole_numbers


def reduce(
    op: Op,
    /,
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: object = None,
) -> Any:
    """With no axis, it reduces all of them."""
    rank = x.ndim if hasattr(x, "ndim") else len(np.shape(x))
    axes = whole_numbers(op.name, "axis", range(rank) if axis is None else axis)
    return call_plan(op, {"x": x}, out, dtype, axes, bool(keepdims))


CALLS = {"reduction": reduce}
