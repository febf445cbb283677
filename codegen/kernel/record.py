"""One kernel as a record: what its callers need to know, and the pieces of its text."""

from dataclasses import dataclass
from enum import StrEnum

from codegen.dtypes import DType
from codegen.emit import loops
from codegen.emit.formula import Formula

MOST_BLOCKS = 2**31 - 1


class Role(StrEnum):
    COUNT = "count"
    INPUT = "input"
    SCALAR = "scalar"
    DEVICE_SCALAR = "device_scalar"
    OUTPUT = "output"
    STRUCT = "struct"  # by value
    WORKSPACE = "workspace"


@dataclass(frozen=True)
class Struct:
    name: str
    size: int


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    dtype: DType | None = None
    default: float | None = None
    struct: Struct | None = None

    @property
    def size(self) -> int:
        """Its bytes in the kernel's argument list."""
        if self.struct:
            return self.struct.size
        return self.dtype.size if self.dtype and self.role is Role.SCALAR else 8

    def type(self, on_host: bool = False) -> str:
        if self.struct:
            return self.struct.name
        if self.dtype is None:
            return {Role.COUNT: "size_t", Role.INPUT: "const size_t*"}.get(self.role, "void*")
        element = (on_host and self.dtype.host_type) or self.dtype.cuda
        if self.role is Role.SCALAR:
            return element
        is_written = self.role in (Role.OUTPUT, Role.WORKSPACE)
        return f"{element}*" if is_written else f"const {element}*"


@dataclass(frozen=True)
class Tile:
    """The part of a matrix product's result that one block makes."""

    rows: int
    columns: int

    def count(self, n: int, columns: int, repeats: int = 1, groups: int = 0) -> int:
        """Each group of rows may end in a partial tile of its own."""
        return (-(-n // self.rows) + groups) * -(-columns // self.columns) * repeats


@dataclass(frozen=True)
class Launch:
    """The fastest launch: one block for every `elements_per_block`. Any other grid is right too.

    A kernel's first parameter, `n`, counts elements or, if `row_length` names a parameter, rows.
    """

    block: int
    elements_per_block: int
    row_length: str | None = None
    splits_rows: bool = False  # whether several blocks can share one row
    most_blocks: int = MOST_BLOCKS
    fewest_per_block: int = 0  # if not 0, a short array is spread this thinly, to fill the GPU

    def grid(self, n: int, row_length: int = 1) -> int:
        if not self.splits_rows:
            row_length = min(row_length, self.elements_per_block)
        blocks = -(-n * max(row_length, 1) // self.elements_per_block)
        if self.fewest_per_block:
            blocks = max(blocks, min(-(-n // self.fewest_per_block), loops.filling_blocks))
        return min(max(1, blocks), self.most_blocks)


@dataclass(frozen=True)
class Kernel:
    """A kernel as the manifest lists it."""

    name: str
    file: str
    op: str
    spec: str
    pattern: str  # which kind of parameter list it has: "elementwise", "strided", ...
    dtype: DType
    target: DType | None
    saturate: bool
    parameters: tuple[Parameter, ...]
    launch: Launch
    tile: Tile | None = None  # of a matrix product, which is fastest with a block for each
    settled: bool = False  # folders from before correct rounding promise 1 ulp

    def with_role(self, *roles: Role) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role in roles]

    def dtypes(self, *roles: Role) -> list[DType]:
        return [parameter.dtype for parameter in self.with_role(*roles) if parameter.dtype]

    @property
    def output(self) -> DType:
        return self.dtypes(Role.OUTPUT)[0]

    @property
    def is_elementwise(self) -> bool:
        return self.pattern in ("elementwise", "strided")

    @property
    def signature(self) -> str:
        return ", ".join(f"{parameter.type()} {parameter.name}" for parameter in self.parameters)


@dataclass(frozen=True)
class Definition:
    kernel: Kernel
    summary: str
    formula: Formula | None  # None if it needs none of its own, or shares an earlier kernel's
    names: tuple[str, ...]  # of its parameters, as C++ spells them
    loop: str
    arguments: tuple[str, ...]
    own_headers: frozenset[str]
    attributes: str = ""
    usage: str = ""  # what a caller of its launcher must know beyond its parameters

    @property
    def name(self) -> str:
        return self.kernel.name

    @property
    def parameters(self) -> list[str]:
        pairs = zip(self.kernel.parameters, self.names, strict=True)
        return [f"{parameter.type()} {name}" for parameter, name in pairs]

    @property
    def headers(self) -> set[str]:
        used = (*self.kernel.dtypes(*Role), self.kernel.dtype, self.kernel.target)
        of_dtypes = {dtype.header for dtype in used if dtype and dtype.header}
        return {*self.own_headers, *of_dtypes, *(self.formula.headers if self.formula else ())}
