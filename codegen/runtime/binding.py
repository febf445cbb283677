"""Holds a call's arrays to a kernel's record, and makes from it the rest of the arguments."""

from dataclasses import dataclass
from typing import Any

from codegen.dtypes import BY_NAME
from codegen.errors import InputError
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Axis, Known, Shape, match, shape_of, shape_text, value_of
from codegen.runtime.call import Op, device_scalar, scalar_argument
from codegen.runtime.tensors import Library, Tensor


@dataclass(frozen=True)
class Binding:
    op: Op
    library: Library
    kernel: Kernel
    inputs: dict[str, Tensor | None]
    sizes: dict[str, int | Shape]  # of the axes that the inputs have

    def shape(self, name: str) -> Shape:
        """Of the array of that name."""
        (shape,) = (x.shape for x in self.kernel.parameters if x.name == name)
        assert shape is not None
        return shape_of(shape, self.sizes)

    def _made(self, parameter: Parameter, sizes: Known) -> Tensor:
        assert parameter.shape is not None
        shape, dtype = shape_of(parameter.shape, sizes), parameter.holds or parameter.dtype
        if parameter.role is Role.WORKSPACE:
            return self.library.scratch(shape[0], dtype or BY_NAME["u8"], parameter.zeroed)
        assert dtype
        return self.library.empty(shape, dtype)

    def launch(self, **given: Any) -> dict[str, Any]:
        """Takes the further sizes and arguments, and gives back all the arguments by name.

        An output or a workspace that is not given is allocated. With no output to write, nothing
        is launched.
        """
        op, sizes = self.op, self.sizes | given
        values: dict[str, Any] = given | self.inputs
        for x in self.kernel.with_role(Role.COUNT):
            values[x.name] = value_of(Axis(x.name) if x.value is None else x.value, sizes)
            sizes.setdefault(x.name, values[x.name])
        for x in self.kernel.parameters:
            if x.role is Role.SCALAR:
                values[x.name] = scalar_argument(op.name, x, values[x.name])
            elif x.role is Role.DEVICE_SCALAR and not (x.is_optional and values[x.name] is None):
                values[x.name] = device_scalar(op, self.library, x, values[x.name])
            elif x.role in (Role.OUTPUT, Role.WORKSPACE) and x.name not in values:
                values[x.name] = self._made(x, sizes)
        if any(values[x.name].count for x in self.kernel.with_role(Role.OUTPUT)):
            op.launch(self.library, self.kernel, *(values[x.name] for x in self.kernel.parameters))
        return values

    def run(self, **given: Any) -> Any:
        """Launches, and gives the caller's result: one array, or a tuple of them."""
        values = self.launch(**given)
        found = [self.library.result(values[x.name]) for x in self.kernel.with_role(Role.OUTPUT)]
        return found[0] if len(found) == 1 else tuple(found)


def _require_dtype(op: Op, kernel: Kernel, parameter: Parameter, tensor: Tensor) -> None:
    wanted, first = parameter.holds or parameter.dtype, kernel.with_role(Role.INPUT)[0]
    if tensor.dtype is wanted:
        return
    if wanted is first.dtype:
        raise InputError(
            f"{op.name}: {first.name} is {wanted}, but {parameter.name} is {tensor.dtype}"
        )
    raise InputError(f"{op.name}: {parameter.name} must be {wanted}, not {tensor.dtype}")


def bind(
    op: Op, library: Library, kernel: Kernel, known: Known | None = None, /, **arrays: Any
) -> Binding:
    """Each input is a caller's array, which is made dense, or a Tensor, which is left as it is."""
    sizes: dict[str, int | Shape] = dict(known or {})
    inputs: dict[str, Tensor | None] = {}
    present: list[tuple[Parameter, Tensor]] = []
    for parameter in kernel.with_role(Role.INPUT):
        name, array = parameter.name, arrays[parameter.name]
        assert parameter.shape is not None
        if array is None:
            if not parameter.is_optional:
                raise InputError(f"{op.name} needs '{name}'")
            inputs[name] = None
            continue
        inputs[name] = tensor = array if isinstance(array, Tensor) else library.contiguous(array)
        _require_dtype(op, kernel, parameter, tensor)
        sizes |= match(parameter.shape, tensor.shape, sizes) or {}
        present.append((parameter, tensor))
    for parameter, tensor in present:
        _require_shape(op, parameter, tensor, sizes, present)
    return Binding(op, library, kernel, inputs, sizes)


def _require_shape(
    op: Op,
    parameter: Parameter,
    tensor: Tensor,
    sizes: Known,
    present: list[tuple[Parameter, Tensor]],
) -> None:
    name, symbolic = parameter.name, parameter.shape or ()
    try:
        wanted = shape_of(symbolic, sizes)
    except KeyError:
        wanted = None
    if wanted != tensor.shape:
        others = " and ".join(f"{x.name} is {y.shape}" for x, y in present if x is not parameter)
        raise InputError(
            f"{op.name}: {name} must have shape {shape_text(symbolic)}"
            + ("" if wanted is None else f", here {wanted}")
            + f", not {tensor.shape}"
            + (others and f"; {others}")
        )
    for axis in symbolic:
        if isinstance(axis, Axis) and value_of(axis, sizes) % axis.multiple_of:
            raise InputError(
                f"{op.name}: {name} has shape {shape_text(symbolic)} = {tensor.shape}, and "
                f"{axis} must be a multiple of {axis.multiple_of}"
            )
