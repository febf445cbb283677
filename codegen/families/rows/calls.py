"""The call of a row spec. It follows from the kernels' records alone."""

import collections
import functools
import inspect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.dtypes import I64
from codegen.errors import InputError, unknown
from codegen.families.rows import shapes
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Known, shape_of, value_of
from codegen.runtime.arguments import (
    arguments_for,
    common_shape,
    is_number,
    kernels_for_inputs,
    signature_of,
)
from codegen.runtime.binding import bind
from codegen.runtime.call import Op, scalar_argument
from codegen.runtime.tensors import Library, Shape, Tensor, is_device_array

_SCALARS = (Role.SCALAR, Role.DEVICE_SCALAR)
_AXIS = Parameter("axis", Role.SCALAR, I64, default=-1)


def _takes_axis(kernel: Kernel) -> bool:
    arrays = kernel.with_role(Role.INPUT, Role.OUTPUT)
    is_free = all(x.spec_name != _AXIS.name for x in kernel.parameters)
    return is_free and kernel.pattern != shapes.FLAT and all(map(shapes.has_elements, arrays))


def _parameters(op: Op) -> list[Parameter]:
    first = op.kernels[0]
    return [*first.with_role(Role.INPUT, *_SCALARS), *[_AXIS] * _takes_axis(first)]


def _row_stride(tensor: Tensor) -> int | None:
    """None unless its rows are dense, and evenly spaced."""
    *leading, (columns, step) = zip(tensor.shape or (1,), tensor.strides or (1,), strict=True)
    if tensor.is_contiguous:
        return columns
    axes = [x for x in leading if x[0] != 1]
    are_even = all(outer[1] == inner[0] * inner[1] for outer, inner in itertools.pairwise(axes))
    is_usable = axes and are_even and axes[-1][1] >= 0 and (step == 1 or columns == 1)
    return axes[-1][1] if is_usable else None


def _share_memory(a: Tensor, b: Tensor) -> bool:
    """The two halves of a wider array do not."""
    strides = {(_row_stride(x) or 0) * x.dtype.size for x in (a, b)}
    if not a.overlaps(b) or len(strides) > 1 or 0 in strides or not (a.shape and b.shape):
        return a.overlaps(b)
    (stride,), (a_bytes, b_bytes) = strides, (x.shape[-1] * x.dtype.size for x in (a, b))
    return not a_bytes <= (b.address - a.address) % stride <= stride - b_bytes


def _outs(op: Op, out: Any) -> list[Any]:
    names = [x.spec_name for x in op.kernels[0].with_role(Role.OUTPUT)]
    if isinstance(out, Mapping):
        for name in out.keys() - set(names):
            raise unknown(f"output of {op.name}", str(name), names)
        return [out.get(name) for name in names]
    given = [None] * len(names) if out is None else out if isinstance(out, tuple | list) else [out]
    if len(given) != len(names):
        raise InputError(
            f"{op.name} gives ({', '.join(names)}), so out= needs a tuple of {len(names)}, "
            "or a dict by name"
        )
    return list(given)


@functools.cache
def _result_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", names, rename=True)


class _Call:
    def __init__(self, op: Op, library: Library, arrays: Sequence[Any], dtype: object) -> None:
        self.op, self.library = op, library
        self.is_elementwise = any(x.pattern == shapes.FLAT for x in op.kernels)
        self.views = [
            None if x is None or (is_number(x) and self.is_elementwise) else library.view(x)
            for x in arrays
        ]
        firsts = [x for x in op.kernels if x.pattern != shapes.TOTALS]
        self.first = kernels_for_inputs(
            op, firsts, [x.dtype if x else None for x in self.views], dtype
        )[0]
        self.kernels = {x.pattern: x for x in op.kernels_for(self.first.dtype)}
        self.arrays = dict(zip(self.first.with_role(Role.INPUT), arrays, strict=True))
        self.shape = self._shape()
        *rows, columns = self.shape or (1,)
        self.sizes: Known = {shapes.ROWS.name: tuple(rows), shapes.COLUMNS.name: columns}

    def _shape(self) -> Shape:
        """Of an array with an entry for each element."""
        pairs = zip(self.arrays, self.views, strict=True)
        found = [
            replace(y, shape=(*y.shape[:-1], 2 * y.shape[-1]))
            if x.extent == shapes.PAIR and y.shape
            else y
            for x, y in pairs
            if y and shapes.has_elements(x)
        ]
        if self.is_elementwise:
            return common_shape(self.op, found)
        if not found[0].shape:
            raise InputError(f"{self.op.name}: an array of shape () has no axis -1")
        return found[0].shape

    def _shape_of(self, parameter: Parameter) -> Shape:
        return shape_of(parameter.shape or (), self.sizes) if self.shape else ()

    def _fits(self, parameter: Parameter, tensor: Tensor) -> bool:
        has_strides = shapes.has_elements(parameter) and self.kernels.keys() & shapes.WITH_STRIDES
        return tensor.is_contiguous or bool(has_strides and _row_stride(tensor) is not None)

    def _input(self, parameter: Parameter, view: Tensor | None) -> Tensor | None:
        array, library, shape = self.arrays[parameter], self.library, self._shape_of(parameter)
        if array is None:
            return None
        if view is None:
            number = np.array(scalar_argument(self.op.name, parameter, array))
            view = library.constant(number)
            array = view.array if is_device_array(view.array) and not library.uploads else number
        if self.is_elementwise and view.shape != shape and parameter.extent != shapes.PAIR:
            array = library.broadcast(array, shape)
            view = replace(view, shape=shape, strides=view.strides_in(shape))
        return view if self._fits(parameter, view) else library.contiguous(array)

    def _outputs(self, outs: Sequence[Any]) -> dict[Parameter, Tensor]:
        """One that a kernel cannot write where it lies goes through a new array."""
        op, library, wanted = self.op, self.library, self.first.with_role(Role.OUTPUT)
        found = [
            (x, out, op.output(library, out, self._shape_of(x), dtype))
            for x, out, dtype in zip(wanted, outs, self.first.dtypes(Role.OUTPUT), strict=True)
        ]
        for (x, one, a), (y, other, b) in itertools.combinations(found, 2):
            if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
                is_shared = np.shares_memory(one, other)
            elif self._fits(x, a) and self._fits(y, b):
                is_shared = _share_memory(a, b)
            else:
                is_shared = a.count > 0 and a.address == b.address
            if is_shared:
                raise InputError(
                    f"{op.name}: the outputs {x.spec_name} and {y.spec_name} share memory"
                )
        return {x: y if self._fits(x, y) else library.empty(y.shape, y.dtype) for x, _, y in found}

    def _apart(self, x: Parameter, tensor: Tensor, outputs: Mapping[Parameter, Tensor]) -> Tensor:
        """The input, or a copy if the kernel might overwrite what it has yet to read."""

        def place(parameter: Parameter, y: Tensor) -> object:
            return parameter.extent, y.address, y.dtype.size, y.strides_in(y.shape)

        if any(
            _share_memory(tensor, y) and place(x, tensor) != place(name, y)
            for name, y in outputs.items()
        ):
            dense = self.library.dense_copy(self.library.broadcast(tensor.array, tensor.shape))
            return self.library.view(dense)
        return tensor

    def _kernel(self, is_dense: bool) -> Kernel:
        usual = [
            self.kernels[x] for x in (shapes.DENSE, shapes.FLAT) if is_dense and x in self.kernels
        ]
        usual += [self.kernels[x] for x in shapes.WITH_STRIDES if x in self.kernels]
        rows, columns = (value_of(x, self.sizes) for x in (shapes.ROWS, shapes.COLUMNS))
        is_wide = shapes.WIDE in self.kernels and shapes.excess_width(
            rows, columns, usual[0].launch.elements_per_block
        )
        return self.kernels[shapes.WIDE] if is_wide else usual[0]

    def run(self, scalars: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        op, library, first = self.op, self.library, self.first
        inputs = {x: self._input(x, y) for x, y in zip(self.arrays, self.views, strict=True)}

        def bound(kernel: Kernel) -> Any:
            lined = {
                x.name: y and (y if self.shape else replace(y, shape=(1,)))
                for x, y in inputs.items()
            }
            return bind(op, library, kernel, self.sizes, **lined)

        bound(first)  # which checks the inputs, ahead of out=
        outputs = self._outputs(outs)
        inputs = {x: y and self._apart(x, y, outputs) for x, y in inputs.items()}
        tensors = {x.name: y for x, y in (inputs | outputs).items()}
        kernel = self._kernel(all(x.is_contiguous for x in tensors.values() if x))
        given: dict[str, Any] = {x.name: y for x, y in outputs.items()}
        given |= {x.name: y for x, y in zip(first.with_role(*_SCALARS), scalars, strict=True)}
        for x in kernel.with_role(Role.COUNT):
            if x.extent:
                tensor = tensors[x.extent.removeprefix(shapes.STRIDE)]
                given[x.name] = _row_stride(tensor) if tensor else 0
        values = bound(kernel).launch(**given)
        if totals := self.kernels.get(shapes.TOTALS):
            bound(totals).launch(**given, workspace=values["workspace"])
        return [library.result(x, out) for x, out in zip(outputs.values(), outs, strict=True)]


def _swapped(arrays: Sequence[Any], axis: int) -> list[Any]:
    return [
        x if x is None else (x if hasattr(x, "swapaxes") else np.asarray(x)).swapaxes(axis, -1)
        for x in arrays
    ]


class _RowCall:
    def signature(self, op: Op) -> inspect.Signature:
        return signature_of(_parameters(op))

    def __call__(
        self, op: Op, /, *given: Any, out: Any = None, dtype: object = None, **named: Any
    ) -> Any:
        first, outs = op.kernels[0], _outs(op, out)
        values = arguments_for(op, _parameters(op), given, named)
        axis = values.pop() if _takes_axis(first) else -1
        count = len(first.with_role(Role.INPUT))
        arrays, scalars = values[:count], values[count:]
        present = [
            *(x for x in arrays if not is_number(x)),
            *filter(is_device_array, scalars),
            *outs,
        ]
        with op.arrays(present, dtype) as library:
            if type(axis) is int and axis == -1:
                results = _Call(op, library, arrays, dtype).run(scalars, outs)
            else:
                ranks = {len(library.view(x).shape) for x in (*arrays, *outs) if x is not None}
                if len(ranks) > 1:
                    raise InputError(f"{op.name}: its arrays must all have one shape")
                axis = op.axis(library.view(next(x for x in arrays if x is not None)), axis)
                moved = _Call(op, library, _swapped(arrays, axis), dtype).run(
                    scalars, _swapped(outs, axis)
                )
                results = [
                    x if y is None else y for x, y in zip(_swapped(moved, axis), outs, strict=True)
                ]
        names = tuple(x.spec_name for x in first.with_role(Role.OUTPUT))
        return results[0] if len(results) == 1 else _result_type(names)(*results)


CALLS = {"rows": _RowCall()}
