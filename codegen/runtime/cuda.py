"""The cuda back end: cuspec compiles, and CuPy loads and launches."""

import functools
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.errors import LaunchError, MachineError
from codegen.formats.dtypes import Array
from codegen.kernel.record import Kernel
from codegen.runtime.device import Device, DeviceOptions, Shape3, Start
from codegen.runtime.driver import launcher_with_attributes
from codegen.toolchain import toolkits
from codegen.toolchain.capabilities import FEATURES, Arch, Version, own_arch
from codegen.toolchain.compiler import FAST_MATH, Build, compile_source, is_cached
from codegen.toolchain.prebuilt import Prebuilt
from codegen.toolchain.sources import Source, Sources

_HOPPER = FEATURES["clusters"].since[0].sm  # the first whose launches take attributes


def _version(number: int) -> Version:
    return number // 1000, number % 1000 // 10


@functools.cache
def require_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise MachineError("the cuda back end needs CuPy: install cuspec's `cuda` extra") from None
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        driver = _version(cupy.cuda.runtime.driverGetVersion())
        needed = _version(cupy.cuda.driver.get_build_version())
        if 0 < driver[0] < needed[0]:
            raise MachineError(
                f"the NVIDIA driver is too old: it runs CUDA {driver[0]}.{driver[1]}, and this "
                f"CuPy is for CUDA {needed[0]}; update it, or install cupy-cuda{driver[0]}x instead"
            ) from None
        raise MachineError(f"the cuda back end needs a GPU, and found none ({error})") from None
    return cupy


@contextmanager
def _reporting(what: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not type(error).__name__.startswith("CUDA"):
            raise
        raise LaunchError(f"{what}: {error}") from None


@dataclass(frozen=True)
class _DeviceBuffer:
    memory: Any
    size: int

    @property
    def address(self) -> int:
        return int(self.memory.ptr)

    def read(self) -> Array:
        data = np.empty(self.size, np.uint8)
        with _reporting("the GPU faulted"):
            require_cupy().cuda.get_current_stream().synchronize()
            self.memory.copy_to_host(data.ctypes.data, self.size)
        return data


class CudaDevice(Device):
    backend = "cuda"

    def __init__(self, sources: Sources, options: DeviceOptions) -> None:
        self._cupy = require_cupy()
        self._sources, self._options = sources, options
        self._prebuilt = Prebuilt.read(options.prebuilt) if options.prebuilt else None
        self._modules: dict[tuple[int, str, str | None], Any] = {}
        self._functions: dict[tuple[int, str], Any] = {}

    def build(self) -> Build:
        """How to compile for the current GPU."""
        options = self._options
        own = Arch(int(self._cupy.cuda.Device().compute_capability))
        arch = Arch.parse(options.arch) if options.arch else own
        emit = "cubin" if arch.sm == own.sm else "ptx"
        driver = _version(self._cupy.cuda.runtime.driverGetVersion())
        toolkit = toolkits.for_driver(options.toolkit, arch, emit, driver)
        if not options.arch:
            arch = own_arch(own.sm, toolkit.version)
        return Build(toolkit, (arch,), emit, (FAST_MATH,) if options.fast_math else ())

    @functools.cached_property
    def description(self) -> str:
        runtime = self._cupy.cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        return f"{card} ({self._prebuilt.build if self._prebuilt else self.build()})"

    def _load(self, source: Source) -> Any:
        if self._prebuilt:
            binary = self._prebuilt.binary_of(source)
        else:
            binary = compile_source(source, self.build()).path
        module = self._cupy.cuda.Module()
        with _reporting(f"cannot load {source.path}"):
            module.load(binary.read_bytes() + b"\0")  # PTX must end in one
        return module

    def _module(self, file: str, kernels: Collection[str] = ()) -> Any:
        """The entire file, or just the named kernels if the rest would have to be compiled."""
        gpu = self._cupy.cuda.runtime.getDevice()
        for name in (None, *kernels):
            if module := self._modules.get((gpu, file, name)):
                return module
        source = self._sources.of(file)
        is_part = kernels and not self._prebuilt and not is_cached(source, self.build())
        module = self._load(source.with_only(set(kernels)) if is_part else source)
        # Another thread may have loaded it meanwhile, and to replace its module would unload that.
        names: Collection[str | None] = kernels if is_part else [None]
        kept = [self._modules.setdefault((gpu, file, x), module) for x in names]
        return kept[0]

    def is_usable(self) -> bool:
        try:
            self._cupy.cuda.runtime.deviceSynchronize()
        except RuntimeError:
            return False
        return True

    def prepare(self, file: str, kernels: Collection[str] = ()) -> None:
        self._module(file, kernels)

    def launcher(
        self, kernel: Kernel, grid: Shape3, block: Shape3, shared_bytes: int, cluster: int
    ) -> Start:
        cuda = self._cupy.cuda
        key = (cuda.runtime.getDevice(), kernel.name)
        if key not in self._functions:
            module = self._module(kernel.file, [kernel.name])
            with _reporting(kernel.name):
                self._functions[key] = module.get_function(kernel.name)
        function = self._functions[key].ptr
        is_dependent = kernel.launch.is_dependent
        if (cluster > 1 or is_dependent) and int(cuda.Device().compute_capability) >= _HOPPER:
            return launcher_with_attributes(function, grid[0], cluster, block[0], is_dependent)
        return functools.partial(cuda.driver.launchKernel, function, *grid, *block, shared_bytes)

    def zero(self, address: int, size: int, stream: int) -> None:
        self._cupy.cuda.runtime.memsetAsync(address, 0, size, stream)

    def upload(self, data: Array, fenced: bool = False) -> _DeviceBuffer:
        cuda = self._cupy.cuda
        data = np.ascontiguousarray(data)
        with _reporting("the GPU faulted"):
            # Outside the pool, compute-sanitizer knows where the buffer ends.
            memory = (
                cuda.MemoryPointer(cuda.Memory(data.size), 0) if fenced else cuda.alloc(data.size)
            )
            memory.copy_from_host_async(data.ctypes.data, data.size, cuda.get_current_stream())
        return _DeviceBuffer(memory, data.size)
