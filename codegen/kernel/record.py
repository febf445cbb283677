"""One kernel as a record: all that its callers need to know. The manifest stores all of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from codegen.formats.dtypes import DType
from codegen.kernel import grids
from codegen.kernel.sizes import Axis, Known, Size, SymbolicShape, parsed_size, value_of

_STRUCT_HEADERS = {
    "cuspec::Layout": "make_layout.h",
    "cuspec::RowLayout": "make_row_layout.h",
    "cuspec::Sweep": "sweep.h",
    "cuspec::OutputType": "output_type.h",
}


class Role(StrEnum):
    COUNT = "count"
    INPUT = "input"
    SCALAR = "scalar"
    DEVICE_SCALAR = "device_scalar"
    OUTPUT = "output"
    STRUCT = "struct"  # by value
    WORKSPACE = "workspace"


class Usage(StrEnum):
    """What a row kernel does with an input, where that is not simply to read it."""

    UPDATED = "updated"  # it is a table that the kernel stores to
    APART = "apart"  # it is read late, so no output may overwrite it
    UNUSED = "unused"


@dataclass(frozen=True)
class Struct:
    name: str
    size: int

    @property
    def header(self) -> str:
        """The header with which host code can make one."""
        return _STRUCT_HEADERS.get(self.name.partition("<")[0], "")


@dataclass(frozen=True)
class Parameter:
    name: str
    role: Role
    dtype: DType | None = None
    default: float | None = None
    struct: Struct | None = None
    keyword: str | None = None  # what the spec calls it, if C++ needs another name
    shape: SymbolicShape | None = None  # of an array
    value: Size | int | None = None  # of a count that is not itself an axis
    is_optional: bool = False  # whether it may be a null pointer
    holds: DType | None = None  # the format, if C++ sees only bytes
    read_as: DType | None = None  # the integer dtype to which the kernel converts a float scalar
    packing: str | None = None  # of a row spec's array with two values in a byte: "f4e2m1x2"
    zeroed: int = 0  # the first elements of a workspace, which must be 0 at the launch
    is_seed: bool = False  # whether a scalar takes any 64 bits, signed or not
    stride_of: str | None = None  # the array whose rows, or a table's indices, a count steps over
    usage: Usage | None = None
    multiple_of: int = 1  # of a count that is a width
    at_least: int = 0  # likewise

    @property
    def spec_name(self) -> str:
        return self.keyword or self.name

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
        is_written = self.role in (Role.OUTPUT, Role.WORKSPACE) or self.usage is Usage.UPDATED
        return f"{element}*" if is_written else f"const {element}*"


@dataclass(frozen=True)
class Tile:
    """The part of a matrix product's result that one block makes."""

    rows: int
    columns: int
    repeats: Size | int = 1  # blocks for each place in the result
    groups: Size | int = 0  # of rows, each with tiles of its own
    resident_blocks: int = 1  # on a multiprocessor


@dataclass(frozen=True)
class Launch:
    """The fastest launch: a rule of `grids`, and its arguments. Any other grid is right too.

    A kernel's first parameter counts elements or, if there is a `row_length`, rows.
    """

    block: int
    elements_per_block: int
    rule: str = "spread"
    row_length: str | None = None  # a size, in terms of the kernel's counts
    most_blocks: int = grids.MOST_BLOCKS
    fewest_per_block: int = 0  # if not 0, a short array is spread this thinly, to fill the GPU
    lanes: int = 0  # the elements that each thread of a row's team takes at a time
    cluster: str = ""  # the rule for the blocks in a cluster, if `rule` counts clusters
    is_dependent: bool = False  # whether it may start while the kernel before it still runs


@dataclass(frozen=True)
class Kernel:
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
    gradient_of: str | None = None  # the op whose backward this is
    promise: str = ""  # its error bound in words, if that is known
    operation: str = ""  # the key to its family's tables: a hand-written op, or a kind of spec
    columns: int = 0  # the width of its spec's first array, if it is built for just one
    gradient_for: str = ""  # of a backward, the arguments of that op, if not all its float arrays
    batch_invariant: bool = False  # whether a row's bits depend on its values and width alone

    def with_role(self, *roles: Role) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.role in roles]

    def dtypes(self, *roles: Role) -> list[DType]:
        return [parameter.dtype for parameter in self.with_role(*roles) if parameter.dtype]

    @property
    def family(self) -> str:
        """Its file's name without the dtype, which is that of its spec file."""
        return self.file.removesuffix(".cu").removesuffix(f"_{self.dtype.name}")

    @property
    def output(self) -> DType:
        return self.dtypes(Role.OUTPUT)[0]

    @property
    def is_elementwise(self) -> bool:
        return self.pattern in ("elementwise", "strided")

    @property
    def signature(self) -> str:
        return ", ".join(f"{parameter.type()} {parameter.name}" for parameter in self.parameters)

    def _applied(self, rule_name: str) -> tuple[Callable[..., int], tuple[Size | int, ...]]:
        """One of `grids`, and its arguments in terms of the kernel's counts."""
        launch, tile = self.launch, self.tile
        known: dict[str, Size | int] = {
            "n": Axis(self.parameters[0].name),
            "elements_per_block": launch.elements_per_block,
            "fewest_per_block": launch.fewest_per_block or launch.elements_per_block,
            "most_blocks": launch.most_blocks,
            "most_workers": launch.most_blocks,
        }
        if launch.row_length:
            known["length"] = known["columns"] = parsed_size(launch.row_length)
        if launch.lanes:
            known["lanes"] = launch.lanes
        if tile:
            known |= {"height": tile.rows, "width": tile.columns}
            known |= {"repeats": tile.repeats, "groups": tile.groups}
        rule, names = grids.BY_NAME[rule_name]
        return rule, tuple(known[name] for name in names)

    @property
    def grid_rule(self) -> tuple[Callable[..., int], tuple[Size | int, ...]]:
        return self._applied(self.launch.rule)

    @property
    def cluster_rule(self) -> tuple[Callable[..., int], tuple[Size | int, ...]] | None:
        return self._applied(self.launch.cluster) if self.launch.cluster else None

    def grid(self, counts: Known) -> int:
        """In blocks, for a launch without clusters."""
        rule, arguments = self.grid_rule
        return min(max(1, value_of(rule(*arguments), counts)), grids.MOST_BLOCKS)


def float_operands(
    kernels: Sequence[Kernel], backward: Kernel | None
) -> tuple[list[str], list[int]]:
    """Those of an op that take part in a gradient: inputs by name, and outputs by place."""
    kernel = next((x for x in kernels if x.dtype.is_float), kernels[0])
    inputs, outputs = kernel.with_role(Role.INPUT), kernel.with_role(Role.OUTPUT)
    named = backward.gradient_for.split() if backward else []
    return (
        named or [x.spec_name for x in inputs if x.dtype and x.dtype.is_float],
        [place for place, x in enumerate(outputs) if x.dtype and x.dtype.is_float],
    )
