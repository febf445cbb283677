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
    backend: str

    def library(self, arrays: Sequence[Any], dtype: object) -> Library:
        given = [array for array in arrays if array is not None]
        return library_for(given, self.backend, None if dtype is None else dtypes.parse(dtype))

    def entries_for(self, dtype: DType) -> list[Entry]:
        found = [entry for entry in self.entries if entry.dtype is dtype]
        if not found:
            present = tuple(dict.fromkeys(entry.dtype for entry in self.entries))
            raise InputError(
                f"{self.name} does not support {dtype}; this folder has it for {dtypes.names(present)}"
            )
        return found

    def launch(
        self, library: Library, entry: Entry, work: int, arguments: Sequence[Argument]
    ) -> None:
        """Starts the kernel by its launch rule, unless there is no work."""
        if work:
            grid, block = (entry.launch.grid(work), 1, 1), (entry.launch.block, 1, 1)
            self.device.launch(entry, grid, block, arguments, library.stream)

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
