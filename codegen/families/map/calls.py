"""Calls of elementwise ops and casts."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import F64, I64, DType
from codegen.errors import InputError, unknown
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.runtime.call import Op, device_scalar, scalar_argument
from codegen.runtime.device import Argument
from codegen.runtime.layout import make_layout
from codegen.runtime.tensors import Library, Shape, Tensor, is_device_array


def _common_shape(op: Op, inputs: Sequence[Tensor]) -> Shape:
    shapes = [tensor.shape for tensor in inputs]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise InputError(f"{op.name}: the shapes {listed} do not broadcast together") from None


def _apart_from(output: Tensor, tensor: Tensor, library: Library) -> Tensor:
    """The input, or a copy if the kernel might overwrite elements that it has yet to read."""
    same_start = (tensor.address, tensor.dtype.size) == (output.address, output.dtype.size)
    in_place = same_start and tensor.strides_in(output.shape) == output.strides_in(output.shape)
    if in_place or not tensor.overlaps(output):
        return tensor
    return library.view(library.dense_copy(tensor.array))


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
    inputs = [_apart_from(output, tensor, library) for tensor in inputs]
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


def _bind(
    op: Op, parameters: Sequence[Parameter], given: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """Matches arguments to parameters as Python does."""
    names = [parameter.name for parameter in parameters]
    if len(given) > len(names):
        raise InputError(f"{op.name} takes ({', '.join(names)}), but got {len(given)} arguments")
    values = dict(zip(names, given, strict=False))
    for name, value in named.items():
        if name not in names:
            raise unknown(f"parameter of {op.name}", name, [*names, "out", "dtype"])
        if name in values:
            raise InputError(f"{op.name} got '{name}' twice")
        values[name] = value
    for parameter in parameters:
        if values.setdefault(parameter.name, parameter.default) is None:
            raise InputError(f"{op.name} needs '{parameter.name}'")
    return [values[name] for name in names]


def _kernels_for_inputs(op: Op, given: Sequence[DType | None], dtype: object) -> list[Kernel]:
    """None is a Python number, which takes the dtype that the kernel has there."""

    def fits(kernel: Kernel) -> bool:
        return all(x in (None, y) for x, y in zip(given, kernel.dtypes(Role.INPUT), strict=True))

    found = list(filter(fits, op.kernels))
    if len({kernel.dtype for kernel in found}) > 1:  # no array has the op's own dtype
        if dtype is None:
            raise InputError(f"{op.name} needs dtype= to choose its result's dtype")
        return op.kernels_for(dtypes.parse(dtype))
    if found:
        return found
    sample = op.kernels[0]
    pairs = zip(given, sample.dtypes(Role.INPUT), strict=True)
    varying = [x for x, wanted in pairs if x and wanted is sample.dtype]
    wanted = op.kernels_for(varying[0] if varying else sample.dtype)[0].with_role(Role.INPUT)
    got = ", ".join(f"{x.name} is {y or 'a number'}" for x, y in zip(wanted, given, strict=True))
    needs = ", ".join(str(parameter.dtype) for parameter in wanted)
    raise InputError(f"{op.name}: the dtypes do not match: {got}; expected {needs}")


def _is_number(value: object) -> bool:
    return type(value) in (bool, int, float)  # NumPy's scalars have a dtype of their own


def _dtype_of_numbers(op: Op, values: Sequence[Any]) -> DType | None:
    """As NumPy has it, for when no array decides."""
    kinds = {type(value) for value in values if _is_number(value)}
    natural = F64 if float in kinds else I64 if int in kinds else None
    return natural if any(kernel.dtype is natural for kernel in op.kernels) else None


def _scalars(op: Op, kernel: Kernel, values: Sequence[Any]) -> list[Argument]:
    pairs = zip(kernel.with_role(Role.SCALAR), values, strict=True)
    return [scalar_argument(op.name, parameter, value) for parameter, value in pairs]


def _without_inputs(
    op: Op, given: Sequence[Any], named: dict[str, Any], out: Any, dtype: object
) -> Any:
    """The first argument gives the shape: as a tuple, or as an array to match."""
    like = given[0] if given else out
    if like is None:
        raise InputError(f"{op.name} needs a shape, an array to match, or out=")
    values = _bind(op, op.kernels[0].with_role(Role.SCALAR), given[1:], named)
    is_shape = isinstance(like, numbers.Integral | tuple | list)
    with op.arrays([None if is_shape else like, out], dtype) as library:
        model = out if is_shape else like
        if dtype is None and model is None:
            raise InputError(f"{op.name} needs dtype= along with a shape")
        matched = None if model is None else library.view(model).dtype
        kernels = op.kernels_for(matched if matched and dtype is None else dtypes.parse(dtype))
        sizes = np.atleast_1d(like).tolist() if is_shape else like.shape
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise InputError(f"{op.name}: {like} is not a shape")
        return _run(op, library, kernels, [], _scalars(op, kernels[0], values), tuple(sizes), out)


def apply(op: Op, /, *given: Any, out: Any = None, dtype: object = None, **named: Any) -> Any:
    input_count = len(op.kernels[0].with_role(Role.INPUT))
    if not input_count:
        return _without_inputs(op, given, named, out, dtype)
    values = _bind(op, op.kernels[0].with_role(Role.INPUT, Role.SCALAR), given, named)
    operands = values[:input_count]
    with op.arrays([*(x for x in operands if not _is_number(x)), out], dtype) as library:
        arrays = [None if _is_number(x) else library.view(x) for x in operands]
        chosen = _dtype_of_numbers(op, operands) if dtype is None else dtype
        kernels = _kernels_for_inputs(op, [x.dtype if x else None for x in arrays], chosen)
        parameters = kernels[0].with_role(Role.INPUT)
        inputs = [
            array or library.constant(np.array(scalar_argument(op.name, parameter, value)))
            for array, parameter, value in zip(arrays, parameters, operands, strict=True)
        ]
        scalars = _scalars(op, kernels[0], values[input_count:])
        return _run(op, library, kernels, inputs, scalars, _common_shape(op, inputs), out)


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
        scales = [] if scale is None else [device_scalar(op, library, "scale", scale)]
        return _run(op, library, kernels, [source], scales, source.shape, out)


CALLS = {"elementwise": apply, "cast": cast}
