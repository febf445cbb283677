"""What a plan sees of its host. hosts/support/ defines the same in C++ and Rust."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]
# Settings that only a host which allocates the outputs needs. The others leave them empty.
ResultType = Annotated[str, "result"]
ResultShape = Annotated[Shape, "result"]  # of an op that has no input
OwnType = Annotated[str, "own"]  # the op's dtype, where no input has it
Saturates = Annotated[bool, "overflow"]  # by default as the folder's overflow rule says


class RefusalError(Exception):
    """A call that a plan cannot make. Its kind is "dtype", "shape", "layout", "index" or
    "argument".
    """

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class Tensor:
    exists: bool = False
    is_given: bool = False  # by the caller, so that it may overlap others
    source: int = 0  # the host's handle for the array
    address: int = 0
    dtype: str = ""
    item_bytes: int = 0
    shape: Shape = ()
    strides: Shape = ()  # in elements

    def viewed(self, shape: Shape, strides: Shape) -> "Tensor":
        return replace(self, shape=shape, strides=strides)

    def retyped(self, dtype: str) -> "Tensor":
        return replace(self, dtype=dtype)


@dataclass(frozen=True)
class Dimension:
    """A part of an operand's shape: a named axis, any number of them, or a derived size."""

    name: str
    is_several: bool
    multiple_of: int
    size: Callable[["CallState"], int]


@dataclass(frozen=True)
class Operand:
    """A parameter of a kernel's record."""

    name: str
    spec_name: str
    role: str
    size: int  # its bytes in the kernel's list of arguments
    is_optional: bool
    zeroed: int
    packing: str
    stride_of: str
    usage: str  # of an input: "updated", "apart" or "unused", if it is not simply read
    read_as: str  # the integer dtype to which the kernel converts a scalar
    shape: Sequence[Dimension]
    shape_text: str
    count: Callable[["CallState"], int]  # its value if it is a count, and a workspace's elements


@dataclass(frozen=True)
class Entry:
    """A kernel's record. A dtype that it lacks is ""."""

    name: str
    file: str
    spec: str
    pattern: str
    dtype: str
    target: str
    saturate: bool
    operands: Sequence[Operand]
    dtypes: Sequence[str]  # of the operands; kept apart so that an op's kernels can share those
    columns: int  # the one width that it is built for, or 0
    threads: int
    elements_per_block: int
    tile_rows: int
    tile_columns: int
    resident_blocks: int
    blocks: Callable[["CallState"], int]
    cluster: Callable[["CallState"], int]
    is_dependent: bool
    batch_invariant: bool


def product(shape: Shape) -> int:
    return math.prod(shape)


def reciprocal(size: int, shift: int) -> int:
    """The bits of ceil(2^(64 + shift) / size)."""
    return -(-(1 << (64 + shift)) // size)


class CallState:
    """The arguments of one call, by the names of its kernels' operands."""

    kernels: Sequence[Entry]
    dtypes: str  # the op's, for messages

    def __init__(self, kernels: Sequence[Entry], dtypes: str) -> None:
        self.kernels, self.dtypes = kernels, dtypes
        self.tensors: dict[str, Tensor] = {}
        self.sizes: dict[str, Shape] = {}
        self.words: dict[str, list[int]] = {}

    def tensor(self, name: str) -> Tensor:
        return self.tensors.get(name, Tensor())

    def put(self, name: str, tensor: Tensor) -> None:
        self.tensors[name] = tensor

    def knows(self, name: str) -> bool:
        return name in self.sizes

    def axes(self, name: str) -> Shape:
        return self.sizes.get(name, (0,))

    def size(self, name: str) -> int:
        return product(self.axes(name))

    def set_axes(self, name: str, shape: Shape) -> None:
        self.sizes[name] = shape

    def add_word(self, name: str, word: int) -> None:
        """Appends eight bytes to a struct or scalar argument that the plan builds."""
        self.words.setdefault(name, []).append(word)

    def can_copy(self) -> bool:
        return True

    def copy(self, name: str) -> None:
        """Replaces an input by a dense copy. A host that cannot allocate refuses."""
        raise NotImplementedError

    def allocate(self, name: str, dtype: str, shape: Shape) -> None:
        """A new dense output, later copied into the caller's if there is one. A host may refuse."""
        raise NotImplementedError

    def outputs_are_known(self) -> None:
        """A host that wants only the outputs' shapes ends the plan here."""

    def scratch(self, name: str, dtype: str, count: int, zeroed: int) -> None:
        """A vector in the workspace that starts with zeros. Ask for all before any `start`."""
        raise NotImplementedError

    def start(self, kernel: Entry, blocks: int, cluster: int) -> None:
        raise NotImplementedError
