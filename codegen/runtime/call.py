"""What every op's Python function needs: finding its kernel, checking arguments, launching."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen import dtypes
from codegen.dtypes import DType, Kind
from codegen.emit.kernel import Entry, Parameter
from codegen.errors import InputError
from codegen.runtime.device import Argument, Device
from codegen.runtime.tensors import Library, Shape, Tensor, library_for
from codegen.tree.manifest import Manifest


@dataclass(frozen=True)
class Op:
    """An op of a loaded folder."""

    name: str
    entries: Sequence[Entry]
    manifest: Manifest
    device: Device

    def library(self, arrays: Sequence[Any], dtype: object) -> Library:
        given = [array for array in arrays if array is not None]
        return library_for(
            given, self.device.backend, None if dtype is None else dtypes.parse(dtype)
        )

    def entries_for(self, dtype: DType) -> list[Entry]:
        found = [entry for entry in self.entries if entry.dtype is dtype]
        if not found:
            present = tuple(dict.fromkeys(entry.dtype for entry in self.entries))
            raise InputError(
                f"{self.name} does not support {dtype}; this folder has it for {dtypes.names(present)}"
            )
        return found

    def grid(self, entry: Entry, arguments: Sequence[Argument]) -> int:
        counts = {
            parameter.name: value
            for parameter, value in zip(entry.parameters, arguments, strict=True)
            if isinstance(value, int)
        }
        return entry.launch.grid(counts["n"], counts.get(entry.launch.row_length or "", 1))

    def launch(self, library: Library, entry: Entry, *arguments: Argument | Tensor | None) -> None:
        """Starts the kernel by its launch rule, unless its n is 0. None is a null pointer."""
        passed = [x.address if isinstance(x, Tensor) else 0 if x is None else x for x in arguments]
        if passed[0]:
            grid, block = (self.grid(entry, passed), 1, 1), (entry.launch.block, 1, 1)
            self.device.launch(entry, grid, block, passed, library.stream)

    def output(self, library: Library, out: Any, shape: Shape, dtype: DType) -> Tensor:
        if out is None:
            return library.empty(shape, dtype)
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise InputError(f"{self.name}: out is read-only")
        if not hasattr(out, "shape"):
            raise InputError(f"{self.name}: out must be an array, not {type(out).__name__}")
        tensor = library.view(out)
        if (tensor.shape, tensor.dtype) != (shape, dtype):
            raise InputError(
                f"{self.name}: out is {tensor.dtype} of shape {tensor.shape}, "
                f"but the result is {dtype} of shape {shape}"
            )
        if tensor.count and any(
            n > 1 and not x for n, x in zip(shape, tensor.strides, strict=True)
        ):
            raise InputError(f"{self.name}: out is broadcast, so its elements share memory")
        return tensor


def scalar_argument(op: str, parameter: Parameter, value: object) -> np.generic:
    dtype = parameter.dtype
    assert dtype
    number: Any = (
        value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
    )
    if not isinstance(number, numbers.Real):
        raise InputError(f"{op}: {parameter.name} must be a number, not {type(value).__name__}")
    if dtype.kind is Kind.INTEGER:
        limits = np.iinfo(dtype.numpy)
        if not (limits.min <= number <= limits.max and number == math.floor(number)):  # type: ignore[operator]
            raise InputError(f"{op}: {parameter.name}={value} does not fit {dtype}")
        number = math.floor(number)
    with np.errstate(over="ignore"):
        converted: np.generic = dtype.numpy.type(number)
    return converted
