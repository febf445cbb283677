"""The cpu back end. It takes the branches of the GPU that it is disguised as, or else of none."""

import copy
import ctypes
import mmap
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from codegen.errors import MachineError
from codegen.formats.dtypes import Array
from codegen.kernel import constants
from codegen.kernel.record import Kernel
from codegen.runtime.cpu_build import THUNK_PREFIX, CpuCompiler
from codegen.runtime.device import Device, DeviceOptions, Shape3, Start
from codegen.runtime.guards import Disguise
from codegen.runtime.races import with_source_lines
from codegen.toolchain.capabilities import FEATURES, Arch
from codegen.toolchain.sources import Sources
from codegen.tree.manifest import Manifest

_one_launch_at_a_time = threading.Lock()  # since the scheduler's state is global
_libc = ctypes.CDLL(None)
_FENCE_BYTES = 1 << 28  # address space only; large, since a wrong grid can write far off


@dataclass(frozen=True)
class _HostBuffer:
    data: Array
    address: int

    def read(self) -> Array:
        return self.data.copy()


class CpuDevice(Device):
    backend = "cpu"

    def __init__(self, sources: Sources, manifest: Manifest, options: DeviceOptions) -> None:
        self.sources, self._manifest = sources, manifest
        self.compiler = CpuCompiler(options.toolkit, options.watches_races)
        self.disguise = Disguise(Arch.parse(options.arch)) if options.arch else None
        toolkit = self.compiler.toolkit
        if self.disguise and self.disguise.arch.is_newer_than(toolkit):
            raise MachineError(
                f"{self.disguise} needs newer headers than those of CUDA {toolkit[0]}.{toolkit[1]}"
            )
        self.kernels: Sequence[Kernel] = manifest.kernels  # those that `prepare` builds
        # A GPU too may make clusters smaller. Large ones take long, so they need an explicit arch.
        self._largest_cluster = constants.largest_cluster if options.arch else 4
        self._is_watched = True  # for races, if the options ask for that
        self._libraries: dict[str, ctypes.CDLL] = {}  # by kernel
        self._prepared = frozenset[str]()
        self._launch = ctypes.CDLL(str(self.compiler.support / "scheduler.so")).cuspec_launch
        self._launch.restype = ctypes.c_char_p

    @property
    def description(self) -> str:
        return f"cpu ({self.compiler.description})"

    def disguised(
        self, disguise: Disguise, kernels: Sequence[Kernel], is_watched: bool
    ) -> "CpuDevice":
        """The same, for another build. It compiles other kernels only if they are launched."""
        other = copy.copy(self)
        other.disguise, other.kernels, other._libraries = disguise, kernels, {}
        other._is_watched, other._prepared = is_watched, frozenset()
        return other

    def _load(self, file: str, kernels: Iterable[Kernel]) -> None:
        sizes = {x.name: [y.size for y in x.parameters] for x in kernels if x.file == file}
        source = self.sources.of(file)
        path = self.compiler.build_library(source, sizes, self.disguise, self._is_watched)
        self._libraries |= dict.fromkeys(sizes.keys() - self._libraries, ctypes.CDLL(str(path)))

    def prepare(self, file: str) -> None:
        if file not in self._prepared:
            self._load(file, self.kernels)
            self._prepared |= {file}

    def library_of(self, kernel: Kernel) -> Path:
        if kernel.name not in self._libraries and kernel in self.kernels:
            self.prepare(kernel.file)
        if kernel.name not in self._libraries:
            self._load(kernel.file, (x for x in self._manifest.kernels if x.op == kernel.op))
        return Path(self._libraries[kernel.name]._name)

    def launcher(
        self, kernel: Kernel, grid: Shape3, block: Shape3, shared_bytes: int, cluster: int
    ) -> Start:
        library = self.library_of(kernel)
        thread = self._libraries[kernel.name][THUNK_PREFIX + kernel.name]
        has_clusters = self.disguise and FEATURES["clusters"].is_native(
            self.disguise.arch, self.compiler.toolkit
        )
        sizes = (ctypes.c_uint * 7)(
            *grid, *block, min(cluster, self._largest_cluster if has_clusters else 1)
        )

        def start(stream: int, arguments: int, extra: int) -> None:
            with _one_launch_at_a_time:
                error = self._launch(thread, sizes, ctypes.c_void_p(arguments))
            if error:
                source = self.sources.of(kernel.file)
                raise RuntimeError(with_source_lines(error.decode(), library, source))

        return start

    def zero(self, address: int, size: int, stream: int) -> None:
        ctypes.memset(address, 0, size)

    def upload(self, data: Array, fenced: bool = False) -> _HostBuffer:
        """Between pages that fault, so that a stray write cannot damage this process."""
        end = _FENCE_BYTES + -(-data.size // mmap.PAGESIZE) * mmap.PAGESIZE
        space = np.frombuffer(mmap.mmap(-1, end + _FENCE_BYTES, mmap.MAP_PRIVATE), np.uint8)
        for fence in (space.ctypes.data, space.ctypes.data + end):
            _libc.mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(_FENCE_BYTES), 0)
        start = end - data.size if fenced else _FENCE_BYTES
        space[start : start + data.size] = data
        return _HostBuffer(space[start : start + data.size], space.ctypes.data + start)
