"""Calls that convert to and from the microscaling formats."""

from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import BY_NAME, DType
from codegen.emit.loops import mx_block
from codegen.errors import InputError, unknown
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Shape, Tensor

_SCALE, _BYTE, _FP4 = (BY_NAME[name] for name in ("f8e8m0", "u8", "f4e2m1"))
_ROUNDINGS = ("floor", "ceil")


def _scales_shape(op: Op, name: str, shape: Shape) -> Shape:
    if not shape or shape[-1] % mx_block:
        raise InputError(
            f"{op.name}: the last axis of {name} must be a multiple of {mx_block}, "
            f"and the shape is {shape}"
        )
    return (*shape[:-1], shape[-1] // mx_block)


def scaled_codes(
    op: Op, library: Library, codes: Any, scales: Any
) -> tuple[Tensor, Tensor, DType, Shape]:
    """Both arrays, checked against each other, and the format and shape of what they encode."""
    elements, shared = library.contiguous(codes), library.contiguous(scales)
    if shared.dtype is not _SCALE and not str(getattr(scales, "dtype", "")).endswith("uint8"):
        raise InputError(f"{op.name}: scales must be f8e8m0 or uint8, not {shared.dtype}")
    code, shape = elements.dtype, elements.shape
    is_packed = bool(shape) and tuple(32 * x for x in shared.shape[-1:]) == (2 * shape[-1],)
    if code is _BYTE and not is_packed:
        raise InputError(
            f"{op.name}: uint8 codes of shape {shape} with scales of shape {shared.shape} are "
            "not packed fp4; name their format with dtype="
        )
    if code in (_BYTE, _FP4) and shape:
        if not (code is _BYTE or str(codes.dtype).endswith("uint8")):
            raise InputError(f"{op.name}: fp4 codes must be packed, two to a uint8")
        code, shape = _FP4, (*shape[:-1], 2 * shape[-1])
    wanted = _scales_shape(op, "the codes", shape)
    if shared.shape != wanted:
        raise InputError(
            f"{op.name}: codes of shape {elements.shape} need scales of shape {wanted}, "
            f"not {shared.shape}"
        )
    return elements, shared, code, shape


def quantize(
    op: Op, /, x: Any, to: object, rounding: str = "floor", *, dtype: object = None
) -> tuple[Any, Any]:
    if rounding not in _ROUNDINGS:
        raise unknown("rounding", str(rounding), _ROUNDINGS)
    with op.arrays([x], dtype) as library:
        source, code = library.contiguous(x), dtypes.parse(to)
        (kernel,) = op.kernels_between(source.dtype, code)
        scales = library.empty(_scales_shape(op, "x", source.shape), _SCALE)
        if code is _FP4:
            codes = library.empty((*source.shape[:-1], source.shape[-1] // 2), _BYTE)
        else:
            codes = library.empty(source.shape, code)
        round_up = np.bool_(rounding == "ceil")
        op.launch(library, kernel, scales.count, source, round_up, codes, scales)
        return library.result(codes), library.result(scales)


def dequantize(op: Op, /, codes: Any, scales: Any, to: object, *, dtype: object = None) -> Any:
    with op.arrays([codes, scales], dtype) as library:
        elements, shared, code, shape = scaled_codes(op, library, codes, scales)
        target = dtypes.parse(to)
        (kernel,) = op.kernels_between(code, target)
        out = library.empty(shape, target)
        op.launch(library, kernel, shared.count, elements, shared, out)
        return library.result(out)
