"""What the two back ends have in common."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from codegen.errors import LaunchError
from codegen.formats.dtypes import Array
from codegen.kernel.record import Kernel

BACKENDS = ("cpu", "cuda")

Shape3 = tuple[int, int, int]
# An int is an address or a size_t; anything of NumPy's is passed as its bytes.
Argument = int | np.generic | Array
# Takes the last three arguments of cuLaunchKernel, and raises RuntimeError if it fails.
Start = Callable[[int, int, int], None]


@dataclass(frozen=True)
class DeviceOptions:
    backend: str = "cpu"
    toolkit: str | None = None
    arch: str | None = None  # whose code to run; a GPU's driver finishes an older one's PTX
    fast_math: bool = False
    prebuilt: Path | None = None
    watches_races: bool = False  # which only the cpu back end can


class Buffer(Protocol):
    @property
    def address(self) -> int: ...

    def read(self) -> Array:
        """Its bytes, once earlier launches have finished."""


class PackedArguments:
    """The `void**` that a launch takes. A ctypes word is not copied, so it may change later."""

    def __init__(self, arguments: Sequence[Argument | bytes | ctypes.c_uint64]) -> None:
        values = (np.uint64(x) if isinstance(x, int) else x for x in arguments)
        data = (x if isinstance(x, bytes | ctypes.c_uint64) else x.tobytes() for x in values)
        self._storage = [
            ctypes.create_string_buffer(x) if isinstance(x, bytes) else x for x in data
        ]
        self.pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, self._storage))
        self.address = ctypes.addressof(self.pointers)


class Device(ABC):
    backend: str
    is_brief = False  # whether another build has had the full trial of the same kernel

    @property
    @abstractmethod
    def description(self) -> str:
        """What runs the kernels, and what compiled them."""

    @property
    def alone(self) -> "Device":
        """For a launch that need not be repeated in the builds that run beside this one."""
        return self

    def is_usable(self) -> bool:
        """A GPU is not, in this process, once a kernel has faulted."""
        return True

    @abstractmethod
    def prepare(self, file: str) -> None:
        """Compiles and loads a file now rather than at its first launch."""

    @abstractmethod
    def launcher(
        self, kernel: Kernel, grid: Shape3, block: Shape3, shared_bytes: int, cluster: int
    ) -> Start:
        """For the current GPU. The grid counts clusters, which are single blocks if it has none."""

    def launch(
        self,
        kernel: Kernel,
        grid: Shape3,
        block: Shape3,
        arguments: Sequence[Argument],
        stream: int = 0,
        shared_bytes: int = 0,
    ) -> None:
        start = self.launcher(kernel, grid, block, shared_bytes, 1)
        packed = PackedArguments(arguments)
        try:
            start(stream, packed.address, 0)
        except RuntimeError as error:
            raise LaunchError(f"{kernel.name}: {error}") from None

    @abstractmethod
    def zero(self, address: int, size: int, stream: int) -> None: ...

    @abstractmethod
    def upload(self, data: Array, fenced: bool = False) -> Buffer:
        """A copy of these bytes, aligned to 256. A fenced one ends where its allocation does."""
