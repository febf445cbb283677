"""For a call whose parameters are a spec's own: matches the arguments, and finds their kernels."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import DType
from codegen.errors import InputError, unknown
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.runtime.call import Op
from codegen.runtime.tensors import Shape, Tensor

_OPTIONS = ("out", "dtype")


def is_number(value: object) -> bool:
    return type(value) in (bool, int, float)  # NumPy's scalars have a dtype of their own


def common_shape(op: Op, inputs: Sequence[Tensor]) -> Shape:
    shapes = [tensor.shape for tensor in inputs]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise InputError(f"{op.name}: the shapes {listed} do not broadcast together") from None


def _default(parameter: Parameter) -> Any:
    """An array that is left out is None."""
    if parameter.default is None:
        return inspect.Parameter.empty
    return None if parameter.role is Role.INPUT else parameter.default


def signature_of(parameters: Sequence[Parameter]) -> inspect.Signature:
    described: list[inspect.Parameter] = []
    kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
    for x in parameters:
        if x.default is None and described and described[-1].default is not inspect.Parameter.empty:
            kind = inspect.Parameter.KEYWORD_ONLY
        described.append(inspect.Parameter(x.spec_name, kind, default=_default(x)))
    taken = {x.name for x in described}
    options = (
        inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=None)
        for x in _OPTIONS
        if x not in taken
    )
    return inspect.Signature([*described, *options])


def arguments_for(
    op: Op, parameters: Sequence[Parameter], given: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    """Matches arguments to parameters as Python does."""
    names = [parameter.spec_name for parameter in parameters]
    if len(given) > len(names):
        raise InputError(f"{op.name} takes ({', '.join(names)}), but got {len(given)} arguments")
    values = dict(zip(names, given, strict=False))
    for name, value in named.items():
        if name not in names:
            raise unknown(f"parameter of {op.name}", name, [*names, *_OPTIONS])
        if name in values:
            raise InputError(f"{op.name} got '{name}' twice")
        values[name] = value
    for name, parameter in zip(names, parameters, strict=True):
        value = values.setdefault(name, _default(parameter))
        if value is inspect.Parameter.empty or (value is None and not parameter.is_optional):
            raise InputError(f"{op.name} needs '{name}'")
    return [values[name] for name in names]


def kernels_for_inputs(
    op: Op, kernels: Sequence[Kernel], given: Sequence[DType | None], dtype: object
) -> list[Kernel]:
    """None is a Python number, which takes the dtype that the kernel has there."""

    def fits(kernel: Kernel) -> bool:
        return all(x in (None, y) for x, y in zip(given, kernel.dtypes(Role.INPUT), strict=True))

    found = list(filter(fits, kernels))
    if len({kernel.dtype for kernel in found}) > 1:  # no array has the op's own dtype
        if dtype is None:
            raise InputError(f"{op.name} needs dtype= to choose its result's dtype")
        return [x for x in op.kernels_for(dtypes.parse(dtype)) if x in kernels]
    if found:
        return found
    sample = kernels[0]
    pairs = zip(given, sample.dtypes(Role.INPUT), strict=True)
    varying = [x for x, wanted in pairs if x and wanted is sample.dtype]
    wanted = op.kernels_for(varying[0] if varying else sample.dtype)[0].with_role(Role.INPUT)
    present = [(x, y) for x, y in zip(wanted, given, strict=True) if y or not x.is_optional]
    got = ", ".join(f"{x.spec_name} is {y or 'a number'}" for x, y in present)
    needs = ", ".join(str(x.dtype) for x, _ in present)
    raise InputError(f"{op.name}: the dtypes do not match: {got}; expected {needs}")
