"""PyTorch's tensors as arrays of a call. Imported only once a caller has passed one."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from codegen.errors import InputError, MachineError
from codegen.formats import dtypes
from codegen.formats.dtypes import DType
from codegen.runtime.driver import enter_gpu
from codegen.runtime.tensors import Library, Shape, Tensor, require_library, row_major

OLDEST = "2.8"
if torch.__version__ < OLDEST:
    raise MachineError(f"cuspec needs PyTorch {OLDEST} or later, not {torch.__version__}")

_increment_version = torch._C._increment_version


def _require_plain(op: str, array: Any) -> None:
    is_dense = array.layout is torch.strided and not (array.is_nested or array.is_quantized)
    if not is_dense or type(array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InputError(
            f"{op} takes plain dense tensors, not a {type(array).__name__} that is sparse, "
            "nested, quantized or a wrapper"
        )


class _PyTorchLibrary(Library[Any]):
    """It holds tensors as they are, since wrapping each would show in a repeated call's time."""

    holds_results = True

    def __init__(self, read_bytes_as: DType | None, device: Any) -> None:
        super().__init__(read_bytes_as)
        self._device = device

    def view(self, array: Any) -> Any:
        return array.resolve_neg()  # a negated view has its sign in a flag, not in memory

    def needs_copy(self, array: Any) -> bool:
        return bool(array.is_neg())

    def holds_as_given(self, array: Any) -> bool:
        return not array.is_neg()

    def describe(self, array: Any) -> Tensor:
        require_library("torch", array)
        held = self.view(array)
        shape, strides = tuple(held.shape), tuple(held.stride())
        return Tensor(held, self.address(held), shape, strides, self._dtype_of(array))

    def _storage(self, dtype: DType) -> Any:
        return getattr(torch, self._storage_name(dtype), torch.uint8)

    def empty(self, shape: Shape, dtype: DType) -> Any:
        return torch.empty(shape, dtype=self._storage(dtype), device=self._device)

    def gathered(self, held: Any, shape: Shape, strides: Shape) -> Any:
        return held.as_strided(shape, strides).clone(memory_format=torch.contiguous_format)

    def constant(self, value: dtypes.Array) -> Any:
        bits = value.view(f"i{value.itemsize}")
        storage = getattr(torch, bits.dtype.name)
        return torch.full((), bits.item(), dtype=storage, device=self._device)

    def trap_unless(self, is_valid: Callable[[Any], Any], held: Any, rule: str) -> None:
        torch._assert_async(is_valid(held), rule)

    def to_host(self, held: Any) -> dtypes.Array:
        return np.asarray(held.cpu().numpy())

    def result(self, held: Any, out: Any = None) -> Any:
        """Only a call with `out=` needs this."""
        if out is not held:
            out.detach().copy_(held.view(out.dtype))
        _increment_version((out,))  # so that autograd notices a change to what it has saved
        return out


class ShapeLibrary(_PyTorchLibrary):
    """For fake tensors, which have no memory."""

    wants_only_shapes = True

    def __init__(self, read_bytes_as: DType | None, device: Any) -> None:
        super().__init__(read_bytes_as, device)
        self.address = lambda _: 0


class _PyTorchOnCpu(_PyTorchLibrary):
    waits = True

    def __init__(self, read_bytes_as: DType | None, device: Any) -> None:
        super().__init__(read_bytes_as, device)
        self.address = self._address

    @staticmethod
    def _address(tensor: Any) -> int:
        if not tensor.is_cpu:  # a plan's key does not tell a meta tensor from one of the CPU
            raise InputError(f"the arrays must lie on the CPU, not on {tensor.device}")
        return int(tensor.data_ptr())


class _PyTorchOnGpu(_PyTorchLibrary):
    def __init__(self, read_bytes_as: DType | None, device: Any) -> None:
        super().__init__(read_bytes_as, device)
        self.gpu, self.address = device.index, torch.Tensor.data_ptr
        # With one GPU there is no need to ask; `int()` is the quickest 0.
        self.current_gpu = torch._C._cuda_getDevice if torch.cuda.device_count() > 1 else int
        self.stream = functools.partial(torch._C._cuda_getCurrentRawStream, self.gpu)

    @contextmanager
    def activate(self) -> Iterator[None]:
        with torch.cuda.device(self._device.index):
            enter_gpu(self._device.index)  # a new thread has no context yet
            yield

    def is_capturing(self) -> bool:
        return bool(torch.cuda.is_current_stream_capturing())

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[Any], Any]:
        # Inductor's code allocates so too. It skips the dispatcher, which is half of `empty`.
        allocate = torch._C._dynamo.guards._empty_strided_cuda
        strides, storage = row_major(tuple(max(x, 1) for x in shape)), self._storage(dtype)
        return lambda _: allocate(shape, strides, storage)


def pytorch_library(op: str, arrays: Sequence[Any], read_bytes_as: DType | None) -> Library[Any]:
    for array in arrays:
        _require_plain(op, array)
    return (_PyTorchOnCpu if arrays[0].is_cpu else _PyTorchOnGpu)(read_bytes_as, arrays[0].device)
