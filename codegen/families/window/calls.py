"""Calls of convolution, pooling and resizing."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.errors import InputError
from codegen.families.window.kernels import OUT_SIZES, SWEEPS, TAPS
from codegen.kernel.structs import SWEEP_TYPE
from codegen.runtime.binding import Binding, bind
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Shape, Tensor

Sizes = int | Sequence[int]


def _bound(op: Op, library: Library, x: Any, **others: Any) -> tuple[Binding, Tensor]:
    source = library.contiguous(x)
    return bind(op, library, op.kernel_for(source.dtype), x=source, **others), source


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
) -> dict[str, Any]:
    """By name, each axis's Sweep and sizes. With an output padding, it is a transpose."""
    settings = zip(
        x.shape[2:],
        _per_axis(op, x, "the kernel's size", taps, 1),
        _per_axis(op, x, "stride", stride, 1),
        _per_axis(op, x, "padding", padding, 0),
        _per_axis(op, x, "dilation", dilation, 1),
        _per_axis(op, x, "output_padding", output_padding or 0, 0),
        strict=True,
    )
    found: dict[str, Any] = {}
    for axis, (size, count, step, pad, gap, extra) in enumerate(settings, 2 - len(x.shape)):
        reach = gap * (count - 1) + 1
        if output_padding is None:
            out_size = (size + 2 * pad - reach) // step + 1
        else:
            out_size = (size - 1) * step - 2 * pad + reach + extra
        if out_size < 1 or not size:
            raise InputError(
                f"{op.name}: a kernel of size {taps} leaves nothing of x, of shape {x.shape}"
            )
        sweep = np.array((size, out_size, count, step, pad, gap), SWEEP_TYPE)
        found |= {SWEEPS[axis]: sweep, OUT_SIZES[axis].name: out_size, TAPS[axis].name: count}
    return found


def _convolve(op: Op, x: Any, weight: Any, settings: Sequence[Any], dtype: object) -> Any:
    with op.arrays([x, weight], dtype) as library:
        call, source = _bound(op, library, x, weight=weight)
        return call.run(**_sweeps(op, source, call.shape("weight")[2:], *settings))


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
        call, source = _bound(op, library, x)
        return call.run(**_sweeps(op, source, kernel_size, stride, padding, dilation))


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
        call, source = _bound(op, library, x)
        step = kernel_size if stride is None else stride
        sweeps = _sweeps(op, source, kernel_size, step, padding, 1)
        if any(sweeps[name]["padding"] >= sweeps[name]["taps"] for name in SWEEPS):
            raise InputError(
                f"{op.name}: padding {padding} must be less than the kernel's size, {kernel_size}"
            )
        return call.run(**sweeps)


def _resize(op: Op, x: Any, size: Sizes, dtype: object, **switches: bool) -> Any:
    with op.arrays([x], dtype) as library:
        call, source = _bound(op, library, x)
        height, width = _per_axis(op, source, "size", size, 1)
        if 0 in source.shape[2:]:
            raise InputError(f"{op.name}: x, of shape {source.shape}, has no pixels")
        return call.run(out_height=height, out_width=width, **switches)


def upsample_nearest(op: Op, /, x: Any, size: Sizes, *, dtype: object = None) -> Any:
    return _resize(op, x, size, dtype)


def upsample_bilinear(
    op: Op, /, x: Any, size: Sizes, align_corners: bool = False, *, dtype: object = None
) -> Any:
    return _resize(op, x, size, dtype, align_corners=bool(align_corners))


CALLS = {
    "conv1d": convolve,
    "conv2d": convolve,
    "conv_transpose1d": convolve_transposed,
    "conv_transpose2d": convolve_transposed,
    "im2col": im2col,
    "max_pool2d": pool,
    "avg_pool2d": pool,
    "upsample_nearest2d": upsample_nearest,
    "upsample_bilinear2d": upsample_bilinear,
}
