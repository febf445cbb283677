"""Calls of convolution, pooling and resizing."""

from collections.abc import Mapping, Sequence
from typing import Any

from codegen.runtime.call import Op
from codegen.runtime.host import call_plan
from codegen.runtime.scalars import whole_numbers

Sizes = int | Sequence[int]


def _run(op: Op, values: Mapping[str, Any], out: Any, dtype: object, **settings: Sizes) -> Any:
    listed = (whole_numbers(op.name, name, value) for name, value in settings.items())
    return call_plan(op, values, out, dtype, *listed)


def convolve(
    op: Op,
    /,
    x: Any,
    weight: Any,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    out: Any = None,
    dtype: object = None,
) -> Any:
    return _run(
        op,
        {"x": x, "weight": weight},
        out,
        dtype,
        stride=stride,
        padding=padding,
        dilation=dilation,
    )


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
    out: Any = None,
    dtype: object = None,
) -> Any:
    settings = {"stride": stride, "padding": padding, "output_padding": output_padding or 0}
    return _run(op, {"x": x, "weight": weight}, out, dtype, **settings, dilation=dilation)


def im2col(
    op: Op,
    /,
    x: Any,
    kernel_size: Sizes,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    out: Any = None,
    dtype: object = None,
) -> Any:
    settings = {"kernel_size": kernel_size, "stride": stride, "padding": padding}
    return _run(op, {"x": x}, out, dtype, **settings, dilation=dilation)


def pool(
    op: Op,
    /,
    x: Any,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    *,
    out: Any = None,
    dtype: object = None,
) -> Any:
    step = kernel_size if stride is None else stride
    return _run(op, {"x": x}, out, dtype, kernel_size=kernel_size, stride=step, padding=padding)


def upsample_nearest(
    op: Op, /, x: Any, size: Sizes, *, out: Any = None, dtype: object = None
) -> Any:
    return _run(op, {"x": x}, out, dtype, size=size)


def upsample_bilinear(
    op: Op,
    /,
    x: Any,
    size: Sizes,
    align_corners: bool = False,
    *,
    out: Any = None,
    dtype: object = None,
) -> Any:
    return _run(op, {"x": x, "align_corners": bool(align_corners)}, out, dtype, size=size)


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
