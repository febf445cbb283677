"""What every op's Python function needs: finding its kernel, checking arguments, launching."""

import math
import numbers
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, cast

import numpy as np

from codegen import dtypes
from codegen.dtypes import DType, Specials
from codegen.errors import InputError
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Known
from codegen.runtime.device import Argument, Device
from codegen.runtime.tensors import (
    Library,
    Shape,
    Tensor,
    is_device_array,
    library_for,
    overlaps_itself,
)
from codegen.tree.manifest import Manifest


class IndexRangeError(InputError, IndexError):
    pass


@dataclass(frozen=True)
class Op:
    """An op of a loaded folder."""

    name: str
    kernels: Sequence[Kernel]
    manifest: Manifest
    device: Device

    def open_library(self, arrays: Sequence[Any], dtype: object) -> Library:
        given = [array for array in arrays if array is not None]
        return library_for(
            self.name, given, self.device.backend, None if dtype is None else dtypes.parse(dtype)
        )

    @contextmanager
    def arrays(self, arrays: Sequence[Any], dtype: object) -> Iterator[Library]:
        """The library of these arrays, with their GPU as the current one."""
        library = self.open_library(arrays, dtype)
        with library.activate():
            yield library

    def axis(self, tensor: Tensor, axis: object) -> int:
        rank = len(tensor.shape)
        if not isinstance(axis, numbers.Integral) or not -rank <= int(axis) < rank:
            raise InputError(f"{self.name}: an array of shape {tensor.shape} has no axis {axis}")
        return int(axis) % rank

    def along(self, x: Any, axis: int, dtype: object, run: Callable[[Library, Tensor], Any]) -> Any:
        """For a kernel that works on the last axis of a dense array. Another changes places."""
        with self.arrays([x], dtype) as library:
            source = library.view(x)
            if self.axis(source, axis) == len(source.shape) - 1:
                return run(library, source if source.is_contiguous else library.contiguous(x))
            swapped = (x if hasattr(x, "swapaxes") else np.asarray(x)).swapaxes(axis, -1)
            return run(library, library.contiguous(swapped)).swapaxes(axis, -1)

    def kernel_for(self, dtype: DType) -> Kernel:
        return self.kernels_for(dtype)[0]

    def kernels_for(self, dtype: DType) -> list[Kernel]:
        found = [kernel for kernel in self.kernels if kernel.dtype is dtype]
        if not found:
            present = tuple(dict.fromkeys(kernel.dtype for kernel in self.kernels))
            raise InputError(
                f"{self.name} does not support {dtype}; it has {dtypes.names(present)}"
            )
        return found

    def kernels_between(self, dtype: DType, target: DType) -> list[Kernel]:
        """For an op with two dtypes."""
        kernels = self.kernels_for(dtype)
        found = [kernel for kernel in kernels if kernel.target is target]
        if not found:
            present = tuple(dict.fromkeys(kernel.target or dtype for kernel in kernels))
            raise InputError(
                f"{self.name} does not support {dtype} with {target}; "
                f"it has {dtypes.names(present)}"
            )
        return found

    def grid(self, kernel: Kernel, counts: Known) -> int:
        return kernel.grid(counts)

    def launch(
        self, library: Library, kernel: Kernel, *arguments: Argument | Tensor | None
    ) -> None:
        """Starts the kernel by its launch rule, unless its n is 0. None is a null pointer."""
        formats = (x.dtype for x in kernel.parameters if x.dtype and x.dtype.template)
        if unused := library.unused_dtype([kernel.dtype, kernel.target, *formats]):
            raise InputError(
                f"{self.name}: dtype={unused} does not apply to arrays of {kernel.dtype}. It says "
                "how to read unsigned integers that hold a format such as f8e4m3, and converts "
                "nothing; to compute in another dtype, cast the input first"
            )
        passed = [x.address if isinstance(x, Tensor) else 0 if x is None else x for x in arguments]
        if passed[0]:
            pairs = zip(kernel.parameters, passed, strict=True)
            counts = {x.name: int(value) for x, value in pairs if x.role is Role.COUNT}
            grid, block = (self.grid(kernel, counts), 1, 1), (kernel.launch.block, 1, 1)
            cluster = kernel.cluster(counts)
            self.device.launch(kernel, grid, block, passed, library.stream, cluster=cluster)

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
        size = dtype.size
        # The GPU gets a dense copy of a NumPy array, so ask the array itself.
        steps = out.strides if isinstance(out, np.ndarray) else [x * size for x in tensor.strides]
        if overlaps_itself(shape, tuple(steps), size):
            raise InputError(f"{self.name}: elements of out share memory, as a broadcast's do")
        return tensor


def _fitted(number: Any, dtype: DType) -> Any:
    """None if the dtype has nothing near it."""
    if not dtype.is_float:
        lowest, highest = dtype.limits
        is_whole = lowest <= number <= highest and number == math.floor(number)
        return dtype.numpy.type(math.floor(number)) if is_whole else None
    if abs(number) > sys.float_info.max and abs(number) != math.inf:
        return None
    with np.errstate(all="ignore"):
        converted = np.array(float(number)).astype(dtype.numpy)[()]
    wanted, got = float(number), float(converted)
    if math.isfinite(wanted) and math.isfinite(got):
        saturates = dtype.layout.specials is Specials.NONE and abs(wanted) > dtype.layout.largest
        return None if saturates else converted
    return converted if got == wanted or (math.isnan(got) and math.isnan(wanted)) else None


def scalar_argument(op: str, parameter: Parameter, value: Any) -> np.generic:
    assert parameter.dtype
    is_element = isinstance(value, np.generic | np.ndarray) and value.size == 1
    number = value.item() if is_element and not getattr(value, "mask", False) else value
    if not isinstance(number, numbers.Real):
        raise InputError(f"{op}: {parameter.name} must be a number, not {type(value).__name__}")
    converted: np.generic | None = _fitted(number, parameter.dtype)
    if converted is None:
        is_long = isinstance(number, int) and number.bit_length() > 128
        shown = f"{Decimal(cast(int, number)):.3g}" if is_long else number
        raise InputError(f"{op}: {parameter.name}={shown} does not fit {parameter.dtype}")
    return converted


def device_scalar(op: Op, library: Library, parameter: Parameter, value: Any) -> Tensor:
    """One number in device memory, from a number or from an array that is there already."""
    is_array = is_device_array(value) or isinstance(value, Tensor)
    if not is_array:
        return library.constant(np.array(scalar_argument(op.name, parameter, value)))
    tensor = library.view(value)
    if tensor.dtype is not parameter.dtype or tensor.count != 1:
        raise InputError(
            f"{op.name}: {parameter.spec_name} must be one {parameter.dtype}, "
            f"not {tensor.dtype} of shape {tensor.shape}"
        )
    return tensor


def apart_from(output: Tensor, tensor: Tensor, library: Library) -> Tensor:
    """The input, or a copy if the kernel might overwrite elements that it has yet to read."""
    same_start = (tensor.address, tensor.dtype.size) == (output.address, output.dtype.size)
    in_place = same_start and tensor.strides_in(output.shape) == output.strides_in(output.shape)
    if in_place or not tensor.overlaps(output):
        return tensor
    return library.view(library.dense_copy(tensor.array))
