"""Calls of elementwise ops and casts."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import F64, I64, DType
from codegen.errors import InputError
from codegen.kernel.record import Kernel, Role
from codegen.runtime.arguments import arguments_for, common_shape, is_number, kernels_for_inputs
from codegen.runtime.call import Op, apart_from, device_scalar, scalar_argument
from codegen.runtime.device import Argument
from codegen.runtime.layout import make_layout
from codegen.runtime.tensors import Library, Shape, Tensor, is_device_array

_SCALARS = (Role.SCALAR, Role.DEVICE_SCALAR)


def _run(
    op: Op,
    library: Library,
    kernels: Sequence[Kernel],
    inputs: Sequence[Tensor],
    scalars: Sequence[Argument | Tensor],
    shape: Shape,
    out: Any,
) -> Any:
    by_pattern = {kernel.pattern: kernel for kernel in kernels}
    output = op.output(library, out, shape, kernels[0].output)
    inputs = [apart_from(output, tensor, library) for tensor in inputs]
    operands = (*inputs, output)
    arguments = (output.count, *inputs, *scalars, output)
    if "elementwise" in by_pattern and all(
        x.is_contiguous and x.count == output.count for x in operands
    ):
        op.launch(library, by_pattern["elementwise"], *arguments)
    else:
        layout = make_layout(shape, *(tensor.strides_in(shape) for tensor in operands))
        op.launch(library, by_pattern["strided"], *arguments, layout)
    return library.result(output, out)


def _dtype_of_numbers(op: Op, values: Sequence[Any]) -> DType | None:
    """As NumPy has it, for when no array decides."""
    kinds = {type(value) for value in values if is_number(value)}
    natural = F64 if float in kinds else I64 if int in kinds else None
    return natural if any(kernel.dtype is natural for kernel in op.kernels) else None


def _scalars(
    op: Op, library: Library, kernel: Kernel, values: Sequence[Any]
) -> list[Argument | Tensor]:
    return [
        scalar_argument(op.name, x, value)
        if x.role is Role.SCALAR
        else device_scalar(op, library, x, value)
        for x, value in zip(kernel.with_role(*_SCALARS), values, strict=True)
    ]


def _without_inputs(
    op: Op, given: Sequence[Any], named: dict[str, Any], out: Any, dtype: object
) -> Any:
    """The first argument gives the shape: as a tuple, or as an array to match."""
    like = given[0] if given else out
    if like is None:
        raise InputError(f"{op.name} needs a shape, an array to match, or out=")
    values = arguments_for(op, op.kernels[0].with_role(*_SCALARS), given[1:], named)
    is_shape = isinstance(like, numbers.Integral | tuple | list)
    with op.arrays(
        [None if is_shape else like, *filter(is_device_array, values), out], dtype
    ) as library:
        model = out if is_shape else like
        if dtype is None and model is None:
            raise InputError(f"{op.name} needs dtype= along with a shape")
        matched = None if model is None else library.view(model).dtype
        kernels = op.kernels_for(matched if matched and dtype is None else dtypes.parse(dtype))
        sizes = np.atleast_1d(like).tolist() if is_shape else like.shape
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise InputError(f"{op.name}: {like} is not a shape")
        return _run(
            op, library, kernels, [], _scalars(op, library, kernels[0], values), tuple(sizes), out
        )


def apply(op: Op, /, *given: Any, out: Any = None, dtype: object = None, **named: Any) -> Any:
    input_count = len(op.kernels[0].with_role(Role.INPUT))
    if not input_count:
        return _without_inputs(op, given, named, out, dtype)
    values = arguments_for(op, op.kernels[0].with_role(Role.INPUT, *_SCALARS), given, named)
    operands = values[:input_count]
    with op.arrays(
        [
            *(x for x in operands if not is_number(x)),
            *filter(is_device_array, values[input_count:]),
            out,
        ],
        dtype,
    ) as library:
        arrays = [None if is_number(x) else library.view(x) for x in operands]
        chosen = _dtype_of_numbers(op, operands) if dtype is None else dtype
        kernels = kernels_for_inputs(
            op, op.kernels, [x.dtype if x else None for x in arrays], chosen
        )
        parameters = kernels[0].with_role(Role.INPUT)
        inputs = [
            array or library.constant(np.array(scalar_argument(op.name, parameter, value)))
            for array, parameter, value in zip(arrays, parameters, operands, strict=True)
        ]
        scalars = _scalars(op, library, kernels[0], values[input_count:])
        return _run(op, library, kernels, inputs, scalars, common_shape(op, inputs), out)


def _cast_kernels(
    op: Op, source: DType, target: DType, saturate: bool, scaled: bool
) -> list[Kernel]:
    form = (target, saturate and target.is_fp8, scaled)
    found = [
        kernel
        for kernel in op.kernels_for(source)
        if (kernel.target, kernel.saturate, bool(kernel.with_role(Role.DEVICE_SCALAR))) == form
    ]
    if not found:
        kind = "scaled cast" if scaled else "cast"
        hint = "; a scale goes between fp8 and a wider float" if scaled else ""
        raise InputError(f"this folder has no {kind} from {source} to {target}{hint}")
    return found


def cast(
    op: Op,
    /,
    x: Any,
    to: object,
    *,
    saturate: bool | None = None,
    scale: Any = None,
    out: Any = None,
    dtype: object = None,
) -> Any:
    if saturate is None:
        saturate = op.manifest.overflow == "saturate"
    with op.arrays([x, out, scale if is_device_array(scale) else None], dtype) as library:
        source = library.view(x)
        kernels = _cast_kernels(
            op, source.dtype, dtypes.parse(to), bool(saturate), scale is not None
        )
        scales = (
            []
            if scale is None
            else [device_scalar(op, library, kernels[0].with_role(Role.DEVICE_SCALAR)[0], scale)]
        )
        return _run(op, library, kernels, [source], scales, source.shape, out)


CALLS = {"elementwise": apply, "cast": cast}
