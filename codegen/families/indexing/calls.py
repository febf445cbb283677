"""Calls of the ops that read and write by index. Each waits to learn of an index out of range."""

from typing import Any

from codegen.runtime.binding import bind
from codegen.runtime.call import IndexRangeError, Op


def _run(op: Op, x: Any, indices: Any, axis: int, dtype: object, **source: Any) -> Any:
    with op.arrays([x, indices, *source.values()], dtype) as library:
        base, positions = library.contiguous(x), library.indices(op.name, indices)
        kernel, axis = op.kernel_for(base.dtype), op.axis(base, axis)
        size, around = base.shape[axis], {"outer": base.shape[:axis]}
        used = bind(op, library, kernel, around, x=base, indices=positions, **source).launch()
        if library.to_host(used["error"])[0] or (positions.count and not size):
            raise IndexRangeError(
                f"{op.name}: an index is out of range for axis {axis}, of size {size}"
            )
        return library.result(used["out"])


def read(op: Op, /, x: Any, indices: Any, axis: int = 0, *, dtype: object = None) -> Any:
    return _run(op, x, indices, axis, dtype)


def write(
    op: Op, /, x: Any, indices: Any, source: Any, axis: int = 0, *, dtype: object = None
) -> Any:
    return _run(op, x, indices, axis, dtype, source=source)


CALLS = {
    "index_select": read,
    "gather": read,
    "scatter": write,
    "scatter_add": write,
    "index_add": write,
}
