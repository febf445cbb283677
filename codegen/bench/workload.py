"""A call set up for timing, and the data that it is timed on."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array, DType
from codegen.formats.rounding import round_to
from codegen.runtime.call import Op
from codegen.runtime.cuda import require_cupy
from codegen.runtime.launches import Runner, Slots
from codegen.runtime.libraries import CuPyLibrary
from codegen.runtime.tensors import Library, Shape, Tensor, row_major
from codegen.verify.inputs import random_bits

_PERIOD = (1 << 20) + 1  # the random data repeats after this many elements; the addresses do not

Peer = Callable[..., Any]


@dataclass(frozen=True)
class Workload:
    case: str  # the shape, where the kernel's name does not say all
    inputs: Sequence[Tensor]
    call: Callable[[Op], Any]  # gives the result's Tensor, or several
    is_right: Callable[[Any], bool]
    # Given the torch module, PyTorch's form as a function of the inputs; None if it has none.
    peer: Callable[[Any], Peer | None]
    bytes_read: int | None = None  # where that is not all of the inputs
    # If not 0, the call and its peer each make this many brief launches, on different weights.
    turns: int = 0
    copies: Sequence["Workload"] = ()  # of a brief call, on other arrays; a graph replays them all
    libraries: Mapping[str, Peer] = field(default_factory=dict)  # further peers, by name


class _TensorLibrary(CuPyLibrary):
    """Takes and gives Tensors as they are."""

    def view(self, array: Any) -> Tensor:
        tensor: Tensor = array
        return tensor

    def indices(self, op: str, array: Any) -> Any:
        return array

    def empty(self, shape: Shape, dtype: DType) -> Tensor:
        return wrap(require_cupy().full(shape, 0x55, dtype.unsigned), dtype)

    def result(self, tensor: Tensor, out: Any = None) -> Any:
        return tensor


@dataclass(frozen=True)
class RecordingOp(Op):
    """Keeps a call's launches, so that they can be timed without its Python."""

    runs: list[tuple[Runner, Slots]] = field(default_factory=list)  # the slots keep the arrays

    def open_library(self, arrays: Sequence[Any], dtype: DType | None) -> Library[Any]:
        return _TensorLibrary(None, None)

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        runner, slots = Runner(self.plan(given, named), self.device), [*given, *named.values()]
        self.runs.append((runner, slots))
        return runner.run(slots)

    def replay(self, stream: int) -> None:
        for runner, _ in self.runs:
            for _name, start, packed in runner.launches:
                start(stream, packed.address, 0)


def wrap(bits: Any, dtype: DType) -> Tensor:
    """A dense CuPy array of unsigned integers, read as this dtype."""
    return Tensor(bits, bits.data.ptr, bits.shape, row_major(bits.shape), dtype)


@functools.cache
def _pattern(dtype: DType, seed: int, positive: bool, scale: float) -> Any:
    rng = np.random.default_rng(seed)
    if dtype.is_float:
        normal = rng.standard_normal(_PERIOD) * scale
        values = round_to(np.abs(normal) if positive else normal, dtype)
    else:
        values = random_bits(dtype, _PERIOD, rng)
    return require_cupy().asarray(values.view(dtype.unsigned))


def random_tensor(
    dtype: DType, shape: Shape, seed: int = 0, positive: bool = False, scale: float = 1
) -> Tensor:
    count = math.prod(shape)
    bits = require_cupy().tile(_pattern(dtype, seed, positive, scale), -(-count // _PERIOD))
    return wrap(bits[:count].reshape(shape), dtype)


def restrided(tensor: Tensor, shape: Shape, strides: Shape) -> Tensor:
    return replace(tensor, shape=shape, strides=strides)


def view_of(space: Tensor, shape: Shape, strides: Shape, start: int = 0) -> Tensor:
    """Within a dense tensor, from its element `start`."""
    return restrided(wrap(space.array.reshape(-1)[start:], space.dtype), shape, strides)


def stored_bytes(tensor: Tensor) -> int:
    """Without the repeats of a broadcast."""
    pairs = zip(tensor.shape, tensor.strides, strict=True)
    return math.prod(size for size, stride in pairs if stride) * tensor.dtype.size


def elements_at(tensor: Tensor, *coordinates: Array) -> Array:
    offsets = sum(x * stride for x, stride in zip(coordinates, tensor.strides, strict=True))
    bits = tensor.array.reshape(-1)[require_cupy().asarray(offsets)]
    return np.asarray(bits.get()).view(tensor.dtype.numpy)


def rows_from(tensor: Tensor, first_row: int = 0) -> Array:
    """A tensor with any strides, from that row on, on the host."""
    coordinates = np.ix_(np.arange(first_row, tensor.shape[0]), *map(np.arange, tensor.shape[1:]))
    return elements_at(tensor, *coordinates)


def part_of(tensor: Tensor, index: Any = ...) -> Array:
    """A slice of a dense tensor, on the host."""
    return np.asarray(tensor.array[index].get()).view(tensor.dtype.numpy)


def as_torch(torch: Any, tensor: Tensor) -> Any:
    """The same memory, or None if PyTorch lacks the format."""
    storage = getattr(torch, tensor.dtype.numpy.name, None)
    if storage is None:
        return None
    flat = torch.from_dlpack(tensor.array.reshape(-1).view(f"i{tensor.dtype.size}"))
    return flat.view(storage).as_strided(tensor.shape, tensor.strides)
