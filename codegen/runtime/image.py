"""Calls of convolution, pooling and resizing."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.dtypes import Array
from codegen.errors import InputError
from codegen.kernel.structs import SWEEP_TYPE
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Shape, Tensor

Sizes = int | Sequence[int]


def _image(op: Op, library: Library, x: Any) -> Tensor:
    tensor = library.contiguous(x)
    axes = "batch, channel, " + (
        "length" if op.kernels[0].pattern.endswith("1d") else "height, width"
    )
    if len(tensor.shape) != axes.count(",") + 1:
        raise InputError(f"{op.name}: x must be ({axes}), not of shape {tensor.shape}")
    return tensor


def _per_axis(op: Op, x: Tensor, name: str, value: Sizes, least: int) -> Shape:
    axes = len(x.shape) - 2
    values = tuple(value) if isinstance(value, Sequence) else (value,) * axes
    if len(values) != axes or not all(
        isinstance(v, numbers.Integral) and least <= v < 2**31 for v in values
    ):
        raise InputError(
            f"{op.name}: {name} must be {axes} whole number(s) from {least} up, not {value}"
        )
    return tuple(map(int, values))


def _sweeps(
    op: Op,
    x: Tensor,
    taps: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    output_padding: Sizes | None = None,
) -> tuple[Shape, list[Array]]:
    """The output's sizes, and each axis's Sweep. With an output padding, it is a transpose."""
    settings = zip(
        x.shape[2:],
        _per_axis(op, x, "the kernel's size", taps, 1),
        _per_axis(op, x, "stride", stride, 1),
        _per_axis(op, x, "padding", padding, 0),
        _per_axis(op, x, "dilation", dilation, 1),
        _per_axis(op, x, "output_padding", output_padding or 0, 0),
        strict=True,
    )
    sizes, sweeps = [], []
    for size, count, step, pad, gap, extra in settings:
        reach = gap * (count - 1) + 1
        if output_padding is None:
            sizes.append((size + 2 * pad - reach) // step + 1)
        else:
            sizes.append((size - 1) * step - 2 * pad + reach + extra)
        if sizes[-1] < 1 or not size:
            raise InputError(
                f"{op.name}: a kernel of size {taps} leaves nothing of x, of shape {x.shape}"
            )
        sweeps.append(np.array((size, sizes[-1], count, step, pad, gap), SWEEP_TYPE))
    return tuple(sizes), sweeps


def _convolve(op: Op, x: Any, weight: Any, settings: Sequence[Any], dtype: object) -> Any:
    is_transposed = len(settings) == 4
    with op.arrays([x, weight], dtype) as library:
        source = _image(op, library, x)
        kernel, weights = (
            op.kernel_for(source.dtype),
            op.operand(library, "weight", weight, source.dtype),
        )
        if (
            len(weights.shape) != len(source.shape)
            or weights.shape[not is_transposed] != source.shape[1]
        ):
            raise InputError(
                f"{op.name}: weight {weights.shape} does not fit x, of shape {source.shape}"
            )
        sizes, sweeps = _sweeps(op, source, weights.shape[2:], *settings)
        channels = weights.shape[is_transposed]
        out = library.empty((source.shape[0], channels, *sizes), source.dtype)
        op.launch(
            library, kernel, out.count, source.shape[1], channels, source, weights, out, *sweeps
        )
        return library.result(out)


def convolve(
    op: Op,
    /,
    x: Any,
    weight: Any,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    dtype: object = None,
) -> Any:
    return _convolve(op, x, weight, (stride, padding, dilation), dtype)


def convolve_transposed(
    op: Op,
    /,
    x: Any,
    weight: Any,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    dtype: object = None,
) -> Any:
    return _convolve(op, x, weight, (stride, padding, dilation, output_padding or 0), dtype)


def im2col(
    op: Op,
    /,
    x: Any,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    dtype: object = None,
) -> Any:
    with op.arrays([x], dtype) as library:
        source = _image(op, library, x)
        sizes, sweeps = _sweeps(op, source, kernel_size, stride, padding, dilation)
        rows = source.shape[1] * math.prod(int(sweep["taps"]) for sweep in sweeps)
        out = library.empty((source.shape[0], rows, math.prod(sizes)), source.dtype)
        op.launch(library, op.kernel_for(source.dtype), out.count, source, out, *sweeps)
        return library.result(out)


def pool(
    op: Op,
    /,
    x: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    dtype: object = None,
) -> Any:
    with op.arrays([x], dtype) as library:
        source = _image(op, library, x)
        sizes, sweeps = _sweeps(
            op, source, kernel_size, kernel_size if stride is None else stride, padding, 1
        )
        if any(sweep["padding"] >= sweep["taps"] for sweep in sweeps):
            raise InputError(
                f"{op.name}: padding {padding} must be less than the kernel's size, {kernel_size}"
            )
        out = library.empty((*source.shape[:2], *sizes), source.dtype)
        op.launch(library, op.kernel_for(source.dtype), out.count, source, out, *sweeps)
        return library.result(out)


def _resize(op: Op, x: Any, size: Sizes, switches: Sequence[np.bool_], dtype: object) -> Any:
    with op.arrays([x], dtype) as library:
        source = _image(op, library, x)
        sizes = _per_axis(op, source, "size", size, 1)
        if 0 in source.shape[2:]:
            raise InputError(f"{op.name}: x, of shape {source.shape}, has no pixels")
        out = library.empty((*source.shape[:2], *sizes), source.dtype)
        kernel = op.kernel_for(source.dtype)
        op.launch(library, kernel, out.count, *source.shape[2:], *sizes, source, *switches, out)
        return library.result(out)


def upsample_nearest(op: Op, /, x: Any, size: Sizes, *, dtype: object = None) -> Any:
    return _resize(op, x, size, [], dtype)


def upsample_bilinear(
    op: Op, /, x: Any, size: Sizes, align_corners: bool = False, *, dtype: object = None
) -> Any:
    return _resize(op, x, size, [np.bool_(align_corners)], dtype)
