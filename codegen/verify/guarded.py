"""Runs an op's Python function with every array between guards, and every result poisoned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codegen.errors import LaunchError
from codegen.formats import dtypes
from codegen.formats.dtypes import Array, DType
from codegen.runtime.call import Op
from codegen.runtime.device import Buffer, Device
from codegen.runtime.launches import Plan
from codegen.runtime.tensors import Library, Shape, Tensor, row_major
from codegen.verify.harness import GUARD_BYTES, guard_pattern


@dataclass(frozen=True)
class Conditions:
    """How a call is run. None of it may change a result."""

    poison: int = 0xFF  # the byte that fresh outputs start as
    grid: int | None = None  # None: by the launch rule
    fenced: bool = False  # nothing after each array, rather than guards

    def __str__(self) -> str:
        return f"{self.grid} block(s)" if self.grid else "the usual launch"


@dataclass(frozen=True)
class _Allocation:
    buffer: Buffer
    before: Array
    first: int  # the byte at which element 0 lies


def _window(data: Array, first: int, tensor: Tensor) -> Array:
    """The tensor's elements within a host copy of its allocation."""
    if not tensor.count:
        return np.empty(tensor.shape, tensor.dtype.unsigned)
    strides = [stride * tensor.dtype.size for stride in tensor.strides]
    return np.ndarray(tensor.shape, tensor.dtype.unsigned, data.data, first, strides)


class FarTable(np.ndarray[Any, Any]):
    """The last rows of a table. Its first `skipped` have no memory, so that it can be huge."""

    skipped = 0


class GuardedLibrary(Library[Tensor]):
    """Keeps a NumPy view's strides and alignment on the device."""

    waits = True

    def __init__(self, device: Device, conditions: Conditions) -> None:
        super().__init__(None)
        self._device, self._conditions = device, conditions
        self._tensors: dict[int, Tensor] = {}  # by the id of the array, so that in place stays so
        self._arrays: list[Any] = []
        self._written: set[int] = set()
        self.results: dict[int, Array] = {}  # by the id of the caller's array that was written

    def _place(
        self, shape: Shape, strides: Shape, dtype: DType, values: Array, offset: int = 0
    ) -> Tensor:
        blank = Tensor(None, 0, shape, strides, dtype)
        low, high = blank.span if blank.count else (0, 0)
        first = GUARD_BYTES + (offset + low) % 16 - low
        after = GUARD_BYTES
        if self._conditions.fenced:
            # A fence aligns the end, so this padding keeps a misaligned start misaligned.
            after = -(first + high) % 16 if first % 16 else 0
        data = guard_pattern(first + high + after)
        _window(data, first, blank)[...] = values
        buffer = self._device.upload(data, self._conditions.fenced)
        tensor = Tensor(
            _Allocation(buffer, data, first), buffer.address + first, shape, strides, dtype
        )
        self._tensors[id(tensor)] = tensor
        return tensor

    def view(self, array: Any) -> Tensor:
        if id(array) not in self._tensors:
            dtype = dtypes.parse(array.dtype)
            strides = tuple(stride // dtype.size for stride in array.strides)
            owner = array
            while isinstance(owner.base, np.ndarray):
                owner = owner.base
            offset = array.ctypes.data - owner.ctypes.data
            self._arrays.append(array)
            tensor = self._place(array.shape, strides, dtype, array.view(dtype.unsigned), offset)
            skipped = array.skipped * array.strides[0] if isinstance(array, FarTable) else 0
            self._tensors[id(array)] = replace(tensor, address=(tensor.address - skipped) % 2**64)
        return self._tensors[id(array)]

    def describe(self, array: Any) -> Tensor:
        tensor = self.view(array)
        if not getattr(array, "skipped", 0):
            return tensor
        return replace(tensor, address=0, shape=(array.skipped + len(array), *array.shape[1:]))

    def gathered(self, tensor: Tensor, shape: Shape, strides: Shape) -> Tensor:
        values = self.to_host(replace(tensor, shape=shape, strides=strides))
        return self._place(
            shape, row_major(shape), tensor.dtype, values.view(tensor.dtype.unsigned)
        )

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        data = np.full(math.prod(shape) * dtype.size, self._conditions.poison, np.uint8)
        tensor = self._place(
            shape, row_major(shape), dtype, data.view(dtype.unsigned).reshape(shape)
        )
        self._written.add(id(tensor.array))
        return tensor

    def constant(self, value: Array) -> Tensor:
        return self.view(value)

    def to_host(self, tensor: Tensor) -> Array:
        allocation: _Allocation = tensor.array
        return (
            _window(allocation.buffer.read(), allocation.first, tensor)
            .copy()
            .view(tensor.dtype.numpy)
        )

    def result(self, tensor: Tensor, out: Any = None) -> Any:
        self._written.add(id(tensor.array))
        self.results[id(out)] = found = self.to_host(tensor)
        return found

    def require_intact(self) -> None:
        for tensor in {id(tensor): tensor for tensor in self._tensors.values()}.values():
            allocation: _Allocation = tensor.array
            after = allocation.buffer.read()
            if id(allocation) in self._written:
                original = _window(allocation.before, allocation.first, tensor)
                _window(after, allocation.first, tensor)[...] = original
            changed = np.flatnonzero(after != allocation.before)
            if changed.size:
                element = math.floor((changed[0] - allocation.first) / tensor.dtype.size)
                raise LaunchError(
                    f"wrote where it must not, at offset {element} of the {tensor.dtype} "
                    f"array of shape {tensor.shape}"
                )


@dataclass(frozen=True)
class GuardedOp(Op):
    conditions: Conditions = Conditions()
    libraries: list[GuardedLibrary] = field(default_factory=list)
    launched: list[str] = field(default_factory=list)

    def open_library(self, arrays: Sequence[Any], dtype: DType | None) -> Library[Any]:
        self.libraries.append(GuardedLibrary(self.device, self.conditions))
        return self.libraries[-1]

    def plan(self, given: Sequence[Any], named: Mapping[str, Any]) -> Plan:
        plan, grid = super().plan(given, named), self.conditions.grid
        self.launched.extend(x.kernel.name for x in plan.launches)
        return replace(plan, launches=[replace(x, blocks=grid or x.blocks) for x in plan.launches])

    def left_in(self, array: Any) -> Array:
        """What the call has made of an argument that it writes."""
        return self.libraries[-1].results[id(array)]

    def require_intact(self) -> None:
        for library in self.libraries:
            library.require_intact()
