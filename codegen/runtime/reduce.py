"""Calls of reductions."""

import math
from collections.abc import Sequence
from typing import Any

from codegen.dtypes import BY_NAME
from codegen.emit import loops
from codegen.errors import InputError
from codegen.runtime.call import Op
from codegen.runtime.layout import make_layout

_FEWEST_TO_SHARE = 1024  # elements to a result; below it, a workspace costs more than it gains


def _workspace_bytes(n: int, count: int) -> int:
    """As reduce.cuh asks; 0 where the kernel would not use one."""
    if count < _FEWEST_TO_SHARE or not 0 < n <= loops.reduce_tasks * loops.block // 2:
        return 0
    return loops.ticket_bytes + 16 * min(loops.partial_slots, n * count // 16)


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
        if not count and kernel.pattern == "nonempty_reduction":
            raise InputError(
                f"{op.name} needs an element, and shape {source.shape} has none along {axis=}"
            )

        with_ones = tuple(1 if i in reduced else size for i, size in enumerate(source.shape))
        out = library.empty(with_ones if keepdims else shapes[0], kernel.output)
        size = _workspace_bytes(n, count)
        workspace = library.scratch(size, BY_NAME["u8"], loops.ticket_bytes) if size else None
        layouts = (
            make_layout(shape, [source.strides[i] for i in axes])
            for shape, axes in zip(shapes, (kept, reduced), strict=True)
        )
        op.launch(library, kernel, n, count, source, out, workspace, *layouts)
        return library.result(out)
