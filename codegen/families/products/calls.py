"""Calls of the matrix products."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.errors import InputError
from codegen.families.mx.calls import scaled_codes
from codegen.families.products.kernels import TILES
from codegen.kernel import constants, grids
from codegen.kernel.record import Kernel
from codegen.kernel.structs import OUTPUT_TYPES
from codegen.runtime.binding import Binding, bind
from codegen.runtime.call import Op
from codegen.runtime.layout import make_layout
from codegen.runtime.tensors import Library, Shape, Tensor, is_device_array

_MULTIPROCESSORS = 128  # fixed, so that the order of a sum does not depend on the card
_LEAST_DEPTH = 512  # of a split that pays


def _output(call: Binding, wanted: object, shape: Shape | None = None) -> dict[str, Any]:
    own = call.kernel.dtype
    dtype = own if wanted is None else dtypes.parse(wanted)
    if dtype is not own and dtype.name not in OUTPUT_TYPES:
        choices = " ".join(dict.fromkeys((own.name, *OUTPUT_TYPES[1:])))
        raise InputError(f"{call.op.name}: out_dtype must be one of {choices}, not {dtype}")
    return {
        "out": call.library.empty(call.shape("out") if shape is None else shape, dtype),
        "out_type": np.int32(0 if dtype is own else OUTPUT_TYPES.index(dtype.name)),
    }


def _splitting(call: Binding, batch: int, rows: int, splits: int | None) -> dict[str, Any]:
    """How many blocks share each tile's depth. One alone needs no workspace."""
    tile, columns, depth = call.kernel.tile, call.shape("out")[-1], call.sizes["depth"]
    assert tile and isinstance(depth, int)
    tiles = grids.tiles(rows, columns, tile.rows, tile.columns, batch, 0)
    if splits is None:
        parts, resident = TILES[tile.rows, tile.columns]
        room = _MULTIPROCESSORS * resident // (tiles or 1)
        splits = max(1, min(room, depth // (parts * _LEAST_DEPTH)))
    elif not isinstance(splits, numbers.Integral) or splits < 1:
        raise InputError(f"{call.op.name}: splits must be a whole number from 1 up, not {splits!r}")
    splits = min(int(splits), -(-depth // constants.split_depth))
    if splits < 2 or not 0 < tiles <= constants.ticket_count:
        return {"splits": 1, "workspace": None}
    return {"splits": splits}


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
        mismatch = InputError(f"{op.name}: shapes {left.shape} and {right.shape} do not multiply")
        if not left.shape or left.shape[-1:] != right.shape[-2:][:1]:
            raise mismatch
        try:
            batches = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        except ValueError:
            raise mismatch from None
        # As in NumPy, a vector's missing axis is missing from the result too.
        own_rows, own_columns = left.shape[-2:-1], right.shape[-2:][1:]
        shape = (*batches, *own_rows, *own_columns)
        rows, columns, depth = math.prod(own_rows), math.prod(own_columns), left.shape[-1]
        steps = [
            replace(x, shape=x.shape[:-2], strides=x.strides[:-2]).strides_in(batches)
            for x in (left, right)
        ]
        layout, batch = make_layout(batches, *steps), math.prod(batches)
        if left.is_contiguous and not any(steps[1]) and left.shape[:-2] == batches:
            batch, rows = 1, batch * rows  # one tall product reads b less often
        left = replace(left, shape=(batch, rows, depth))
        call = bind(op, library, kernel, a=left, b=replace(right, shape=(batch, depth, columns)))
        return call.run(
            **_output(call, out_dtype, shape),
            **_splitting(call, batch, rows, splits),
            transposed=transposed,
            scale_a=scale_a,
            scale_b=scale_b,
            layout=layout,
        )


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
        has_several = len(matrices.shape) == 3 and matrices.shape[0] > 1
        if has_several and matrices.strides[0] != math.prod(matrices.shape[1:]):
            matrices, transposed = library.contiguous(weights), np.False_
        kernel, starts = op.kernel_for(tokens.dtype), library.indices(op.name, offsets)
        call = bind(
            op, library, kernel, x=tokens, weights=matrices, offsets=starts, routing=routing
        )
        values, rows = library.to_host(starts), tokens.shape[0]
        if values[0] != 0 or values[-1] != rows or (values[1:] < values[:-1]).any():
            raise InputError(
                f"{op.name}: offsets must rise from 0 to the {rows} rows of x: {values}"
            )
        return call.run(
            **_output(call, out_dtype),
            transposed=transposed,
            scale_x=scale_x,
            scale_weights=scale_weights,
        )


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
        weights, shared, code = scaled_codes(op, library, codes, scales)
        rows = math.prod(source.shape[:-1])
        kernel = _snuggest(op.kernels_between(source.dtype, code), rows)
        call = bind(op, library, kernel, x=source, codes=weights, scales=shared)
        return call.run(**_output(call, out_dtype), **_splitting(call, 1, rows, splits))


CALLS: dict[str, Callable[..., Any]] = {
    "matmul": matmul,
    "grouped_matmul": grouped_matmul,
    "mx_linear": mx_linear,
}
