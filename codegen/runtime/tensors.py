"""What a call needs of an array library: where elements lie, and how to make more arrays."""

import contextlib
import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np

from codegen.errors import InputError
from codegen.formats import dtypes
from codegen.formats.dtypes import DType
from codegen.kernel.record import Kernel
from codegen.kernel.sizes import Shape as Shape
from codegen.plans.arrays import row_major as row_major

Held = TypeVar("Held")


@dataclass(frozen=True)
class Tensor:
    array: Any  # keeps the memory alive
    address: int
    shape: Shape
    strides: Shape  # in elements
    dtype: DType

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """From its lowest byte to past its highest, relative to its address."""
        reach = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(x for x in reach if x < 0), sum(x for x in reach if x > 0)
        return low * self.dtype.size, (high + 1) * self.dtype.size


def _overlaps_itself(shape: Shape, byte_strides: Shape, size: int) -> bool:
    """Whether two elements of `size` bytes share memory."""
    axes = sorted((abs(step), n) for step, n in zip(byte_strides, shape, strict=True) if n != 1)
    if 0 in shape:
        return False
    reach = size
    for step, count in axes:
        if step < reach:
            break
        reach += step * (count - 1)
    else:
        return False
    if size * math.prod(shape) > size + sum(step * (count - 1) for step, count in axes):
        return True
    # The axes interleave, which they may do without meeting.
    offsets = sum(np.ix_(*(step * np.arange(count) for step, count in axes)))
    return bool((np.diff(np.sort(offsets, axis=None)) < size).any())


@functools.cache
def _library_of_type(kind: type) -> str:
    roots = {cls.__module__.partition(".")[0] for cls in kind.__mro__}
    has_device = hasattr(kind, "device")  # unlike PyTorch's dtypes and sizes
    return next((name for name in ("torch", "cupy") if name in roots and has_device), "numpy")


def library_name(array: object) -> str:
    kind: type = type(array)
    return _library_of_type(kind)


def is_device_array(array: object) -> bool:
    return library_name(array) != "numpy"


def device_arrays(arguments: Sequence[Any]) -> list[Any]:
    """Those of PyTorch or CuPy among a call's arguments, and in its tuples, lists and dicts."""
    found: list[Any] = []
    for x in arguments:
        if is_device_array(x):
            found.append(x)
        elif isinstance(x, tuple | list | Mapping):
            found += filter(is_device_array, x.values() if isinstance(x, Mapping) else x)
    return found


def require_library(name: str, array: object) -> None:
    if library_name(array) != name:
        raise InputError(f"one call cannot mix arrays of {library_name(array)} and {name}")


class Library(ABC, Generic[Held]):
    """The arrays of one kind of call. `dtype=` makes plain bytes read as a format that it lacks.

    Between a plan's steps it holds each array in a form of its own, which is usually a Tensor.
    """

    holds_results = False  # whether what it allocates can be returned as it is
    plans_are_reusable = True
    wants_only_shapes = False
    waits = False  # whether every call ends only when its kernels have

    def __init__(self, read_bytes_as: DType | None) -> None:
        self._read_bytes_as = read_bytes_as
        self._carriers: dict[DType, str] = {}
        self.gpu: int | None = None
        # These are attributes, so that they can be a library's own built-in functions.
        self.current_gpu: Callable[[], int | None] = lambda: None
        self.stream: Callable[[], int] = lambda: 0
        self.address: Callable[[Held], int] = operator.attrgetter("address")

    def _dtype_of(self, array: Any) -> DType:
        name, wanted = str(array.dtype).removeprefix("torch."), self._read_bytes_as
        if wanted and wanted.template and name == wanted.unsigned.name:
            self._carriers[wanted] = name
            return wanted
        return dtypes.parse("uint8" if name == "float4_e2m1fn_x2" else name)

    def require_dtype_used(self, op: str, kernel: Kernel) -> None:
        """The call's `dtype=` must be one of the kernel's, or one that an array was read as."""
        formats = (x.dtype for x in kernel.parameters if x.dtype and x.dtype.template)
        if self._read_bytes_as not in (
            None,
            *self._carriers,
            kernel.dtype,
            kernel.target,
            *formats,
        ):
            raise InputError(
                f"{op}: dtype={self._read_bytes_as} does not apply to arrays of {kernel.dtype}. It "
                "says how to read unsigned integers that hold a format such as f8e4m3, and "
                "converts nothing; to compute in another dtype, cast the input first"
            )

    def _storage_name(self, dtype: DType) -> str:
        """A format that came as plain bytes is returned as plain bytes."""
        return self._carriers.get(dtype, dtype.numpy.name)

    def activate(self) -> AbstractContextManager[object]:
        """Makes the arrays' GPU the current one."""
        return contextlib.nullcontext()

    def is_capturing(self) -> bool:
        """Whether launches go into a CUDA graph now."""
        return False

    def trap_unless(self, is_valid: Callable[[Any], Any], held: Held, rule: str) -> None:
        """Has the GPU check an array, since a CUDA graph cannot wait for the host to."""
        raise InputError(f"{rule}, which a CUDA graph cannot wait to check; pass wait=False")

    @abstractmethod
    def view(self, array: Any) -> Held:
        """A caller's array, where a kernel can reach it."""

    def needs_copy(self, array: Any) -> bool:
        """Whether `view` must rearrange its elements. Bringing it to the GPU does not count."""
        return False

    def holds_as_given(self, array: Any) -> bool:
        """Whether `view` has nothing to do, for this array and any with its key."""
        return False

    def describe(self, array: Any) -> Tensor:
        """How `view` will lay it out. The address is 0 if it can overlap no other array."""
        return cast(Tensor, self.view(array))

    @abstractmethod
    def empty(self, shape: Shape, dtype: DType) -> Held: ...

    def allocator(self, shape: Shape, dtype: DType) -> Callable[[Any], Held]:
        """`empty`, as a step of a plan."""
        return lambda _: self.empty(shape, dtype)

    @abstractmethod
    def gathered(self, held: Held, /, shape: Shape, strides: Shape) -> Held:
        """A dense copy of the elements that these strides reach from the array's first."""

    def indices(self, op: str, array: Any) -> Any:
        """A caller's array of any integer type in i64, as the kernels take it."""
        array = array if hasattr(array, "dtype") else np.asarray(array)
        name = str(array.dtype).removeprefix("torch.")
        if not name.startswith(("int", "uint")):
            raise InputError(f"{op}: indices must be integers, not {name}")
        if name == "int64":
            return array
        return array.long() if hasattr(array, "long") else array.astype("int64")

    @abstractmethod
    def constant(self, value: dtypes.Array) -> Held:
        """One element. A copy from the host would wait for the GPU, and break a graph's capture."""

    @abstractmethod
    def to_host(self, held: Held, /) -> dtypes.Array: ...

    @abstractmethod
    def result(self, held: Held, /, out: Any = None) -> Any:
        """What the caller gets back: `out` if there is one, with these values."""


def require_writable(op: str, out: Any, library: Library[Any], name: str = "out") -> None:
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InputError(f"{op}: {name} is read-only")
    if not hasattr(out, "shape"):
        raise InputError(f"{op}: {name} must be an array, not {type(out).__name__}")
    tensor = library.describe(out)
    size = tensor.dtype.size
    # The GPU gets a dense copy of a NumPy array, so ask the array itself.
    steps = out.strides if isinstance(out, np.ndarray) else [x * size for x in tensor.strides]
    if _overlaps_itself(tensor.shape, tuple(steps), size):
        raise InputError(f"{op}: elements of {name} share memory, as a broadcast's do")
