"""NumPy's and CuPy's arrays as those of a call, and which library a call's arrays belong to."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from codegen.errors import InputError
from codegen.formats import dtypes
from codegen.formats.dtypes import DType
from codegen.runtime.cuda import require_cupy
from codegen.runtime.driver import enter_gpu, on_gpu
from codegen.runtime.tensors import Library, Shape, Tensor, library_name, require_library, row_major


def _host_array(array: Any) -> dtypes.Array:
    if isinstance(array, np.ma.MaskedArray) and array.mask.any():
        raise InputError("kernels do not see a masked array's mask; pass its .filled(value)")
    try:
        host = np.asarray(array)
    except ValueError as error:
        raise InputError(f"this {type(array).__name__} is no array: {error}") from None
    return np.require(host, host.dtype if host.dtype.isnative else host.dtype.newbyteorder(), "A")


def _strided(array: Any, address: int, dtype: DType) -> Tensor:
    strides = tuple(stride // dtype.size for stride in array.strides)
    return Tensor(array, address, tuple(array.shape), strides, dtype)


def _in_bytes(strides: Shape, dtype: DType) -> Shape:
    return tuple(stride * dtype.size for stride in strides)


class _NumPyOnCpu(Library[Tensor]):
    waits = True

    def needs_copy(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and not (array.dtype.isnative and array.flags.aligned)

    def view(self, array: Any) -> Tensor:
        host = _host_array(array)
        return _strided(host, host.ctypes.data, self._dtype_of(host))

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        host = np.empty(shape, self._storage_name(dtype))
        return _strided(host, host.ctypes.data, dtype)

    def gathered(self, tensor: Tensor, shape: Shape, strides: Shape) -> Tensor:
        bits, steps = tensor.array.view(tensor.dtype.unsigned), _in_bytes(strides, tensor.dtype)
        copy = np.lib.stride_tricks.as_strided(bits, shape, steps).copy()
        return _strided(copy, copy.ctypes.data, tensor.dtype)

    def constant(self, value: dtypes.Array) -> Tensor:
        return _strided(value, value.ctypes.data, dtypes.parse(value.dtype))

    def to_host(self, tensor: Tensor) -> dtypes.Array:
        return np.asarray(tensor.array)

    def result(self, tensor: Tensor, out: Any = None) -> Any:
        if out is None or out is tensor.array:
            return tensor.array
        out[...] = tensor.array.view(out.dtype) if out.dtype.isnative else tensor.array
        return out


class CuPyLibrary(Library[Tensor]):
    def __init__(self, read_bytes_as: DType | None, device: int | None) -> None:
        super().__init__(read_bytes_as)
        self._cupy = require_cupy()
        cuda = self._cupy.cuda
        self.current_gpu = cuda.runtime.getDevice
        self.gpu = self._index = index = cuda.runtime.getDevice() if device is None else device
        self.stream = lambda: cuda.get_current_stream(index).ptr

    def activate(self) -> AbstractContextManager[object]:
        if self.current_gpu() == self.gpu:
            enter_gpu(self._index)
        return on_gpu(self._index)

    def is_capturing(self) -> bool:
        return bool(self._cupy.cuda.get_current_stream(self._index).is_capturing())

    def view(self, array: Any) -> Tensor:
        require_library("cupy", array)
        return _strided(array, array.data.ptr, self._dtype_of(array))

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        is_bytes = dtype.size == 1 and dtype.template is not None
        array = self._cupy.empty(shape, "uint8" if is_bytes else self._storage_name(dtype))
        return _strided(array, array.data.ptr, dtype)

    def gathered(self, tensor: Tensor, shape: Shape, strides: Shape) -> Tensor:
        dtype, steps = tensor.dtype, _in_bytes(strides, tensor.dtype)
        copy = self._cupy.ndarray(shape, dtype.unsigned, tensor.array.data, steps).copy()
        return _strided(copy, copy.data.ptr, dtype)

    def constant(self, value: dtypes.Array) -> Tensor:
        dtype = dtypes.parse(value.dtype)
        array = self._cupy.full((), value.view(dtype.unsigned).item(), dtype.unsigned)
        return _strided(array, array.data.ptr, dtype)

    def to_host(self, tensor: Tensor) -> dtypes.Array:
        return np.asarray(tensor.array.get()).view(tensor.dtype.numpy)

    def result(self, tensor: Tensor, out: Any = None) -> Any:
        if out is None or out is tensor.array:
            return tensor.array
        out.view(tensor.dtype.unsigned)[...] = tensor.array.view(tensor.dtype.unsigned)
        return out


class _NumPyOnGpu(CuPyLibrary):
    plans_are_reusable = False  # each call goes to the GPU that is current then
    waits = True

    def view(self, array: Any) -> Tensor:
        host = _host_array(array)
        dtype = self._dtype_of(host)
        copy = self._cupy.asarray(np.require(host.view(dtype.unsigned), requirements="C"))
        return _strided(copy, copy.data.ptr, dtype)

    def describe(self, array: Any) -> Tensor:
        host = _host_array(array)
        return Tensor(None, 0, host.shape, row_major(host.shape), self._dtype_of(host))

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        array = self._cupy.empty(shape, dtype.unsigned)
        return _strided(array, array.data.ptr, dtype)

    def result(self, tensor: Tensor, out: Any = None) -> Any:
        host = self.to_host(tensor).view(self._storage_name(tensor.dtype))
        if out is None:
            return host
        out[...] = host.view(out.dtype) if out.dtype.isnative else host
        return out


def library_for(
    op: str, arrays: Sequence[Any], backend: str, read_bytes_as: DType | None
) -> Library[Any]:
    names = sorted({library_name(array) for array in arrays}) or ["numpy"]
    if len(names) > 1:
        raise InputError(f"one call cannot mix arrays of {' and '.join(names)}")
    if names == ["numpy"]:
        return _NumPyOnCpu(read_bytes_as) if backend == "cpu" else _NumPyOnGpu(read_bytes_as, None)
    devices = sorted({str(array.device) for array in arrays})
    if len(devices) > 1 or backend not in devices[0].lower():
        place = "the CPU" if backend == "cpu" else "one GPU"
        raise InputError(
            f"{op}: on the {backend} back end the arrays must lie on {place}, "
            f"not on {' and '.join(devices)}"
        )
    if names == ["cupy"]:
        return CuPyLibrary(read_bytes_as, arrays[0].device.id)
    from codegen.runtime.pytorch import pytorch_library

    return pytorch_library(op, arrays, read_bytes_as)
