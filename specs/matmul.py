"""Matrix products, which accumulate in f32. k is the depth."""

from itertools import pairwise
from typing import Any

import numpy as np

from codegen.dtypes import Array
from codegen.language.tensor import product_op

_DTYPES = "f32 f16 bf16 f8e4m3 f8e5m2"


@product_op(dtypes=_DTYPES)
def matmul(a: Array, b: Array, scale_a: float = 1.0, scale_b: float = 1.0) -> Any:
    """The matrix products of a and b over their last two axes, times both scales."""
    return (a @ b + 0.0) * (scale_a * scale_b)  # a sum starts at +0


@product_op(dtypes=_DTYPES)
def grouped_matmul(
    x: Array,
    weights: Array,
    offsets: Array,
    routing: Array | None = None,
    scale_x: float = 1.0,
    scale_weights: float = 1.0,
) -> Any:
    """Each expert's rows of x times its own matrix, and times each row's routing weight."""
    y = np.zeros((len(x), weights.shape[-1]))
    for matrix, (start, end) in zip(weights, pairwise(offsets), strict=True):
        y[start:end] = matmul.function(x[start:end], matrix, scale_x, scale_weights)
    return y if routing is None else y * routing[:, None]
