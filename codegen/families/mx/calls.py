"""Calls that convert to and from the microscaling formats."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from codegen import dtypes
from codegen.dtypes import BY_NAME, DType
from codegen.errors import InputError, unknown
from codegen.families.mx.kernels import BYTE, SCALE
from codegen.kernel import constants
from codegen.runtime.binding import bind
from codegen.runtime.call import Op
from codegen.runtime.tensors import Library, Tensor

_FP4 = BY_NAME["f4e2m1"]
_ROUNDINGS = ("floor", "ceil")


def scaled_codes(op: Op, library: Library, codes: Any, scales: Any) -> tuple[Tensor, Tensor, DType]:
    """Both arrays as the kernels take them, and the format of the codes."""
    elements, shared = library.contiguous(codes), library.contiguous(scales)
    if shared.dtype is not SCALE and not str(getattr(scales, "dtype", "")).endswith("uint8"):
        raise InputError(f"{op.name}: scales must be f8e8m0 or uint8, not {shared.dtype}")
    code, shape, shared = elements.dtype, elements.shape, replace(shared, dtype=SCALE)
    covered = tuple(constants.block_size * x for x in shared.shape[-1:])
    if code is BYTE and not (shape and covered == (2 * shape[-1],)):
        raise InputError(
            f"{op.name}: uint8 codes of shape {shape} with scales of shape {shared.shape} are "
            "not packed fp4; name their format with dtype="
        )
    if code not in (BYTE, _FP4):
        return elements, shared, code
    if not (code is BYTE or str(codes.dtype).endswith("uint8")):
        raise InputError(f"{op.name}: fp4 codes must be packed, two to a uint8")
    return replace(elements, dtype=BYTE), shared, _FP4


def quantize(
    op: Op, /, x: Any, to: object, rounding: str = "floor", *, dtype: object = None
) -> Any:
    if rounding not in _ROUNDINGS:
        raise unknown("rounding", str(rounding), _ROUNDINGS)
    with op.arrays([x], dtype) as library:
        source = library.contiguous(x)
        (kernel,) = op.kernels_between(source.dtype, dtypes.parse(to))
        return bind(op, library, kernel, x=source).run(round_up=rounding == "ceil")


def dequantize(op: Op, /, codes: Any, scales: Any, to: object, *, dtype: object = None) -> Any:
    with op.arrays([codes, scales], dtype) as library:
        elements, shared, code = scaled_codes(op, library, codes, scales)
        (kernel,) = op.kernels_between(code, dtypes.parse(to))
        packed = {"columns": 2 * elements.shape[-1]} if code is _FP4 and elements.shape else {}
        return bind(op, library, kernel, packed, codes=elements, scales=shared).run()


CALLS: dict[str, Callable[..., Any]] = {"mx_quantize": quantize, "mx_dequantize": dequantize}
