"""An op of a loaded folder, as a function that plans each call and runs the plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from codegen.formats import dtypes
from codegen.formats.dtypes import DType
from codegen.kernel.record import Kernel
from codegen.runtime.device import Device
from codegen.runtime.interface import Interface
from codegen.runtime.launches import Plan, Runner
from codegen.runtime.libraries import library_for
from codegen.runtime.planning import PythonCall
from codegen.runtime.tensors import Library, device_arrays
from codegen.tree.manifest import Manifest


@dataclass(frozen=True)
class Op:
    name: str
    kernels: Sequence[Kernel]
    manifest: Manifest
    device: Device
    may_copy: bool = field(default=True, kw_only=True)

    @cached_property
    def interface(self) -> Interface:
        return Interface(self.kernels, self.manifest.overflow == "saturate")

    def open_library(self, arrays: Sequence[Any], dtype: DType | None) -> Library[Any]:
        """For a call with these arrays of PyTorch or CuPy, which may be none."""
        return library_for(self.name, arrays, self.device.backend, dtype)

    def plan(self, given: Sequence[Any], named: Mapping[str, Any]) -> Plan:
        dtype = None if named.get("dtype") is None else dtypes.parse(named["dtype"])
        library = self.open_library(device_arrays([*given, *named.values()]), dtype)
        with library.activate():
            return PythonCall(
                self.interface, library, self.device, given, named, self.may_copy
            ).plan()

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        return Runner(self.plan(given, named), self.device).run([*given, *named.values()])


@dataclass(frozen=True)
class LoadedOp:
    op: Op
    function: Callable[..., Any]
    untraced: Callable[..., Any]  # it launches even while PyTorch traces or transforms calls


LOADED: dict[str, LoadedOp] = {}  # by a key that a compiled graph can hold
BACKWARD_KEYS: dict[str, str] = {}  # by the key of the op that each differentiates
