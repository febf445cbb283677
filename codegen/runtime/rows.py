"""Calls of the ops along rows, sorting among them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen.emit import loops
from codegen.errors import InputError
from codegen.kernel.record import Role
from codegen.runtime.call import Op, scalar_argument
from codegen.runtime.layout import make_layout
from codegen.runtime.tensors import Library, Tensor, row_major


def _rows(tensor: Tensor) -> tuple[int, int]:
    columns = tensor.shape[-1]
    return (tensor.count // columns if columns else 0), columns


def _along(
    op: Op, x: Any, axis: int, dtype: object, run: Callable[[Library, Tensor], Tensor]
) -> Any:
    """The kernels work on the last axis, so another changes places with it."""
    with op.arrays([x], dtype) as library:
        source = library.view(x)
        is_last = op.axis(source, axis) == len(source.shape) - 1
        if is_last:
            return library.result(
                run(library, source if source.is_contiguous else library.contiguous(x))
            )
        swapped = (x if hasattr(x, "swapaxes") else np.asarray(x)).swapaxes(axis, -1)
        return library.result(run(library, library.contiguous(swapped))).swapaxes(axis, -1)


def softmax(op: Op, /, x: Any, axis: int = -1, *, dtype: object = None) -> Any:
    def run(library: Library, source: Tensor) -> Tensor:
        kernel, out = op.kernel_for(source.dtype), library.empty(source.shape, source.dtype)
        op.launch(library, kernel, *_rows(source), source, out)
        return out

    return _along(op, x, axis, dtype, run)


def argsort(
    op: Op, /, x: Any, axis: int = -1, descending: bool = False, *, dtype: object = None
) -> Any:
    def run(library: Library, source: Tensor) -> Tensor:
        kernels = {kernel.pattern: kernel for kernel in op.kernels_for(source.dtype)}
        (n, columns), order, position = (
            _rows(source),
            np.bool_(descending),
            kernels["argsort"].output,
        )
        out, length = library.empty(source.shape, position), loops.sort_run
        op.launch(library, kernels["argsort"], n, columns, source, order, out)
        spare = library.empty(source.shape, position) if length < columns else out
        while length < columns:
            op.launch(
                library, kernels["argsort_merge"], n, columns, length, source, out, order, spare
            )
            out, spare, length = spare, out, 2 * length
        return out

    return _along(op, x, axis, dtype, run)


def _norm(op: Op, x: Any, factors: dict[str, Any], eps: float, dtype: object) -> Any:
    with op.arrays([x, *factors.values()], dtype) as library:
        source = library.contiguous(x)
        op.axis(source, -1)
        kernel = op.kernel_for(source.dtype)
        tensors = [
            None
            if array is None
            else op.operand(library, name, array, source.dtype, source.shape[-1:])
            for name, array in factors.items()
        ]
        epsilon = scalar_argument(op.name, kernel.with_role(Role.SCALAR)[0], eps)
        out = library.empty(source.shape, source.dtype)
        op.launch(library, kernel, *_rows(source), source, *tensors, epsilon, out)
        return library.result(out)


def rms_norm(
    op: Op, /, x: Any, weight: Any = None, eps: float = 1e-5, *, dtype: object = None
) -> Any:
    return _norm(op, x, {"weight": weight}, eps, dtype)


def layer_norm(
    op: Op,
    /,
    x: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    dtype: object = None,
) -> Any:
    return _norm(op, x, {"weight": weight, "bias": bias}, eps, dtype)


def rope(op: Op, /, x: Any, cos: Any, sin: Any, *, dtype: object = None) -> Any:
    with op.arrays([x, cos, sin], dtype) as library:
        source = library.contiguous(x)
        by_tables = {x.dtypes(Role.INPUT)[-1]: x for x in op.kernels_for(source.dtype)}
        half, odd = divmod(source.shape[op.axis(source, -1)], 2)
        cosines, sines = library.contiguous(cos), library.contiguous(sin)
        if cosines.dtype not in by_tables or sines.dtype is not cosines.dtype:
            raise InputError(
                f"{op.name}: x is {source.dtype}, but cos is {cosines.dtype} and sin is "
                f"{sines.dtype}; both must be {' or '.join(map(str, by_tables))}"
            )
        if sines.shape != cosines.shape:
            raise InputError(f"{op.name}: sin must have shape {cosines.shape}, not {sines.shape}")
        kernel = by_tables[cosines.dtype]
        pairs, table = (*source.shape[:-1], half), cosines.shape
        broadcasts = all(x in (1, y) for x, y in zip(table[::-1], pairs[::-1], strict=False))
        if odd or table[-1:] != (half,) or len(table) > len(pairs) or not broadcasts:
            raise InputError(
                f"{op.name}: x of shape {source.shape} needs an even last axis, and cos and sin "
                f"that broadcast to {pairs}; theirs is {table}"
            )
        strides = row_major(pairs if kernel.pattern == "rope_interleaved" else source.shape)
        layout = make_layout(pairs, strides, cosines.strides_in(pairs))
        out = library.empty(source.shape, source.dtype)
        op.launch(library, kernel, source.count // 2, half, source, cosines, sines, out, layout)
        return library.result(out)
