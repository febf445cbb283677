"""Calls of the ops that read and write by index. Each waits to learn of an index out of range."""

import math
from typing import Any

from codegen.dtypes import BY_NAME
from codegen.errors import InputError
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Shape, Tensor

_PER_ELEMENT = ("gather", "scatter", "scatter_add")


class IndexRangeError(InputError, IndexError):
    pass


def _walked_shape(op: Op, x: Tensor, indices: Tensor, axis: int) -> tuple[Shape, int]:
    """The shape of what the indices walk over, and how many steps that takes along the axis."""
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    if op.kernels[0].pattern not in _PER_ELEMENT:
        return (*before, *indices.shape, *after), indices.count
    if len(indices.shape) != len(x.shape) or (indices.shape[:axis], indices.shape[axis + 1 :]) != (
        before,
        after,
    ):
        raise InputError(
            f"{op.name}: indices of shape {indices.shape} must match x, of shape {x.shape}, "
            f"on every axis but {axis}"
        )
    return indices.shape, indices.shape[axis]


def _run(op: Op, library: Library, x: Any, indices: Any, source: Any, axis: int) -> Any:
    base, positions = library.contiguous(x), library.indices(op.name, indices)
    kernel, axis = op.kernel_for(base.dtype), op.axis(base, axis)
    walked, picks = _walked_shape(op, base, positions, axis)
    sources = [] if source is None else [op.operand(library, "source", source, base.dtype, walked)]
    out = library.empty(base.shape if sources else walked, base.dtype)
    size, inner = base.shape[axis], math.prod(base.shape[axis + 1 :])
    error = library.scratch(1, BY_NAME["i32"], zeros=1)
    op.launch(library, kernel, out.count, size, picks, inner, base, positions, *sources, out, error)
    if library.to_host(error)[0] or (positions.count and not size):
        raise IndexRangeError(
            f"{op.name}: an index is out of range for axis {axis}, of size {size}"
        )
    return library.result(out)


def read(op: Op, /, x: Any, indices: Any, axis: int = 0, *, dtype: object = None) -> Any:
    with op.arrays([x, indices], dtype) as library:
        return _run(op, library, x, indices, None, axis)


def write(
    op: Op, /, x: Any, indices: Any, source: Any, axis: int = 0, *, dtype: object = None
) -> Any:
    if source is None:
        raise InputError(f"{op.name} needs a source")
    with op.arrays([x, indices, source], dtype) as library:
        return _run(op, library, x, indices, source, axis)
