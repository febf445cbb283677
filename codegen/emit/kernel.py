"""One kernel as a record: what its callers need to know, and the pieces of its text."""

from dataclasses import dataclass
from enum import StrEnum

from codegen.dtypes import DType
from codegen.emit.formula import Formula


class Role(StrEnum):
    COUNT = "count"
    INPUT = "input"
    SCALAR = "scalar"
    DEVICE_SCALAR = "device_scalar"
    OUTPUT = "output"


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    dtype: DType | None = None  # a count has none
    default: float | None = None

    @property
    def size(self) -> int:
        """Its bytes in the kernel's argument list."""
        return self.dtype.size if self.dtype and self.role is Role.SCALAR else 8

    def type(self, on_host: bool = False) -> str:
        if self.dtype is None:
            return "size_t"
        element = (on_host and self.dtype.host_type) or self.dtype.cuda
        if self.role is Role.SCALAR:
            return element
        return f"{element}*" if self.role is Role.OUTPUT else f"const {element}*"


@dataclass(frozen=True)
class Launch:
    """The fastest launch: one block for every `elements_per_block`. Any other is right too."""

    block: int
    elements_per_block: int

    def grid(self, count: int) -> int:
        return min(max(1, -(-count // self.elements_per_block)), 2**31 - 1)


@dataclass(frozen=True)
class Entry:
    """A kernel as the manifest lists it."""

    name: str
    file: str
    op: str
    spec: str
    dtype: DType
    target: DType | None
    saturate: bool
    parameters: tuple[Parameter, ...]
    launch: Launch

    def with_role(self, *roles: Role) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role in roles]

    def dtypes(self, *roles: Role) -> list[DType]:
        return [parameter.dtype for parameter in self.with_role(*roles) if parameter.dtype]

    @property
    def output(self) -> DType:
        return self.dtypes(Role.OUTPUT)[0]

    @property
    def signature(self) -> str:
        return ", ".join(f"{parameter.type()} {parameter.name}" for parameter in self.parameters)


@dataclass(frozen=True)
class Kernel:
    entry: Entry
    summary: str
    formula: Formula | None  # None if it needs none of its own, or shares an earlier kernel's
    parameters: tuple[str, ...]
    loop: str
    arguments: tuple[str, ...]
    headers: frozenset[str]

    @property
    def name(self) -> str:
        return self.entry.name
