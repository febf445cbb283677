"""Calls of reductions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codegen.errors import InputError
from codegen.families.reduce.kernels import needs_elements
from codegen.kernel import constants
from codegen.runtime.binding import bind
from codegen.runtime.call import Op
from codegen.runtime.layout import make_layout

_FEWEST_TO_SHARE = 1024  # elements to a result; below it, a workspace costs more than it gains


def reduce(
    op: Op,
    /,
    x: Any,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    dtype: object = None,
) -> Any:
    with op.arrays([x], dtype) as library:
        source = library.view(x)
        kernel = op.kernel_for(source.dtype)
        every = range(len(source.shape))
        listed = every if axis is None else axis if isinstance(axis, Sequence) else [axis]
        reduced = sorted(op.axis(source, position) for position in listed)
        if len(set(reduced)) < len(reduced):
            raise InputError(f"{op.name}: an axis appears twice in {axis}")
        kept = [position for position in every if position not in reduced]
        shapes = [tuple(source.shape[i] for i in axes) for axes in (kept, reduced)]
        n, count = map(math.prod, shapes)
        if not count and needs_elements(kernel):
            raise InputError(
                f"{op.name} needs an element, and shape {source.shape} has none along {axis=}"
            )

        with_ones = tuple(1 if i in reduced else size for i, size in enumerate(source.shape))
        out = library.empty(with_ones if keepdims else shapes[0], kernel.output)
        strides = [tuple(source.strides[i] for i in axes) for axes in (kept, reduced)]
        sorted_axes = replace(source, shape=shapes[0] + shapes[1], strides=strides[0] + strides[1])
        shares = (
            count >= _FEWEST_TO_SHARE
            and 0 < 2 * n <= constants.most_tasks * constants.block_threads
        )
        return bind(op, library, kernel, {"kept_axes": shapes[0]}, x=sorted_axes).run(
            out=out,
            kept=make_layout(shapes[0], strides[0]),
            reduced=make_layout(shapes[1], strides[1]),
            **({} if shares else {"workspace": None}),
        )


CALLS = {"reduction": reduce}
