"""Calls of the matrix products."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import BY_NAME, F32, DType
from codegen.emit import loops
from codegen.errors import InputError
from codegen.kernel.record import Kernel
from codegen.kernel.structs import OUTPUT_TYPES
from codegen.runtime.call import Op
from codegen.runtime.elementwise import device_scalar
from codegen.runtime.layout import make_layout
from codegen.runtime.mx import scaled_codes
from codegen.runtime.tensors import Library, Tensor, is_device_array

_MULTIPROCESSORS = 128  # fixed, so that the order of a sum does not depend on the card
_LEAST_DEPTH = 512  # of a split that pays


def _output(op: Op, own: DType, wanted: object) -> tuple[DType, np.int32]:
    dtype = own if wanted is None else dtypes.parse(wanted)
    if dtype is not own and dtype.name not in OUTPUT_TYPES:
        choices = dict.fromkeys((own.name, *OUTPUT_TYPES[1:]))
        raise InputError(f"{op.name}: out_dtype must be one of {' '.join(choices)}, not {dtype}")
    return dtype, np.int32(0 if dtype is own else OUTPUT_TYPES.index(dtype.name))


def _splitting(
    op: Op, library: Library, kernel: Kernel, sizes: tuple[int, int, int, int], splits: int | None
) -> tuple[int, Tensor | None]:
    """How many blocks share each tile's depth, and their workspace."""
    assert kernel.tile
    batch, rows, columns, depth = sizes
    tiles = kernel.tile.count(rows, columns, batch)
    if splits is None:
        parts, resident = loops.product_tiles[kernel.tile.rows, kernel.tile.columns]
        room = _MULTIPROCESSORS * resident // (tiles or 1)
        splits = max(1, min(room, depth // (parts * _LEAST_DEPTH)))
    elif not isinstance(splits, numbers.Integral) or splits < 1:
        raise InputError(f"{op.name}: splits must be a whole number from 1 up, not {splits!r}")
    splits = min(int(splits), -(-depth // loops.split_depth))
    if splits < 2 or not 0 < tiles <= loops.ticket_bytes // 4:
        return 1, None
    size = loops.ticket_bytes + 16 * splits * batch * rows * -(-columns // 4)
    return splits, library.scratch(size, BY_NAME["u8"], loops.ticket_bytes)


def _has_dense_matrices(tensor: Tensor, transposed: bool = False) -> bool:
    order = -1 if transposed else 1
    shape, strides = tensor.shape[-2:][::order], tensor.strides[-2:][::order]
    return replace(tensor, shape=shape, strides=strides).is_contiguous


def _right_operand(library: Library, array: Any) -> tuple[Tensor, np.bool_]:
    """Either order of its matrices needs no copy. The flag is for a transposed one."""
    tensor = library.view(array)
    if _has_dense_matrices(tensor, transposed=True):
        return tensor, np.True_
    return tensor if _has_dense_matrices(tensor) else library.contiguous(array), np.False_


def _arrays_among(scales: Sequence[Any]) -> list[Any]:
    return [scale for scale in scales if is_device_array(scale)]


def _scales(op: Op, library: Library, **scales: Any) -> list[Tensor | None]:
    return [None if x is None else device_scalar(op, library, key, x) for key, x in scales.items()]


def matmul(
    op: Op,
    /,
    a: Any,
    b: Any,
    *,
    scale_a: Any = None,
    scale_b: Any = None,
    out_dtype: object = None,
    splits: int | None = None,
    dtype: object = None,
) -> Any:
    with op.arrays([a, b, *_arrays_among([scale_a, scale_b])], dtype) as library:
        left, (right, transposed) = library.view(a), _right_operand(library, b)
        left = left if _has_dense_matrices(left) else library.contiguous(a)
        kernel = op.kernel_for(left.dtype)
        if right.dtype is not left.dtype:
            raise InputError(f"{op.name}: a is {left.dtype}, but b is {right.dtype}")
        mismatch = InputError(f"{op.name}: shapes {left.shape} and {right.shape} do not multiply")
        if not left.shape or left.shape[-1:] != right.shape[-2:][:1]:
            raise mismatch
        try:
            batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        except ValueError:
            raise mismatch from None
        # As in NumPy, a vector's missing axis is missing from the result too.
        own_rows, own_columns = left.shape[-2:-1], right.shape[-2:][1:]
        output, out_type = _output(op, left.dtype, out_dtype)
        out = library.empty((*batches, *own_rows, *own_columns), output)

        batch, rows, columns = (math.prod(x) for x in (batches, own_rows, own_columns))
        steps = [
            replace(x, shape=x.shape[:-2], strides=x.strides[:-2]).strides_in(batches)
            for x in (left, right)
        ]
        if left.is_contiguous and not any(steps[1]) and left.shape[:-2] == batches:
            batch, rows = 1, batch * rows  # one tall product reads b less often
        depth = left.shape[-1]
        splits, workspace = _splitting(op, library, kernel, (batch, rows, columns, depth), splits)
        scales = _scales(op, library, scale_a=scale_a, scale_b=scale_b)
        if out.count:
            sizes, layout = (rows, columns, depth, batch, splits), make_layout(batches, *steps)
            operands = (left, right, transposed, *scales)
            op.launch(library, kernel, *sizes, *operands, out, out_type, workspace, layout)
        return library.result(out)


def _offsets(op: Op, library: Library, offsets: Any, experts: int, rows: int) -> Tensor:
    starts = library.indices(op.name, offsets)
    if starts.shape != (experts + 1,):
        raise InputError(
            f"{op.name}: {experts} experts need offsets of shape {(experts + 1,)}, "
            f"not {starts.shape}"
        )
    values = library.to_host(starts)
    if values[0] != 0 or values[-1] != rows or (values[1:] < values[:-1]).any():
        raise InputError(f"{op.name}: offsets must rise from 0 to the {rows} rows of x: {values}")
    return starts


def grouped_matmul(
    op: Op,
    /,
    x: Any,
    weights: Any,
    offsets: Any,
    routing: Any = None,
    *,
    scale_x: Any = None,
    scale_weights: Any = None,
    out_dtype: object = None,
    dtype: object = None,
) -> Any:
    arrays = [x, weights, offsets, routing, *_arrays_among([scale_x, scale_weights])]
    with op.arrays(arrays, dtype) as library:
        tokens, (matrices, transposed) = library.contiguous(x), _right_operand(library, weights)
        kernel = op.kernel_for(tokens.dtype)
        if matrices.dtype is not tokens.dtype:
            raise InputError(f"{op.name}: x is {tokens.dtype}, but weights is {matrices.dtype}")
        if len(matrices.shape) != 3 or tokens.shape[1:] != matrices.shape[1:2]:
            raise InputError(
                f"{op.name} takes x of shape (M, K) and weights of shape (E, K, N), "
                f"not {tokens.shape} and {matrices.shape}"
            )
        (experts, depth, columns), rows = matrices.shape, tokens.shape[0]
        if experts > 1 and matrices.strides[0] != depth * columns:
            matrices, transposed = library.contiguous(weights), np.False_
        starts = _offsets(op, library, offsets, experts, rows)
        factors = None if routing is None else library.contiguous(routing)
        if factors and (factors.dtype, factors.shape) != (F32, (rows,)):
            raise InputError(
                f"{op.name}: routing must be f32 of shape {(rows,)}, "
                f"not {factors.dtype} of shape {factors.shape}"
            )
        output, out_type = _output(op, tokens.dtype, out_dtype)
        out = library.empty((rows, columns), output)
        scales = _scales(op, library, scale_x=scale_x, scale_weights=scale_weights)
        operands = (tokens, matrices, transposed, starts, factors, *scales)
        op.launch(library, kernel, rows, columns, depth, experts, *operands, out, out_type)
        return library.result(out)


def _snuggest(kernels: Sequence[Kernel], rows: int) -> Kernel:
    """The smallest tile that holds all rows, or else the largest."""
    heights = {kernel.tile.rows: kernel for kernel in kernels if kernel.tile}
    return heights[min((x for x in heights if x >= rows), default=max(heights))]


def mx_linear(
    op: Op,
    /,
    x: Any,
    codes: Any,
    scales: Any,
    out_dtype: object = None,
    *,
    splits: int | None = None,
    dtype: object = None,
) -> Any:
    with op.arrays([x, codes, scales], dtype) as library:
        source = library.contiguous(x)
        weights, shared, code, shape = scaled_codes(op, library, codes, scales)
        rows = math.prod(source.shape[:-1])
        kernel = _snuggest(op.kernels_between(source.dtype, code), rows)
        if len(shape) != 2 or source.shape[-1:] != shape[1:]:
            raise InputError(
                f"{op.name} takes x of shape (..., K) and codes of shape (N, K), "
                f"not {source.shape} and {shape}"
            )
        columns, depth = shape
        output, out_type = _output(op, source.dtype, out_dtype)
        out = library.empty((*source.shape[:-1], columns), output)
        splits, workspace = _splitting(op, library, kernel, (1, rows, columns, depth), splits)
        sizes = (rows, columns, depth, splits)
        op.launch(library, kernel, *sizes, source, weights, shared, out, out_type, workspace)
        return library.result(out)
