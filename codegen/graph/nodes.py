"""The graph of a spec: loads, maps, reductions and stores, each with a dtype and axes.

Tracing gives a graph in which only the conditions have a dtype. inference.py makes from it a typed
graph for each instance, which the schedule, the emitter and the oracle read.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar, cast

import numpy as np

from codegen.errors import Location
from codegen.formats.dtypes import BOOL, DType
from codegen.graph.axes import COLUMN, SCALAR, Axes
from codegen.graph.parts import PARTS
from codegen.graph.primitive import Primitive, Rounding
from codegen.graph.reducers import Reducer
from codegen.graph.widths import COLUMNS, Cut, View, Width

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Operand:
    """A parameter of the kernel: an array that it reads or writes, or a scalar."""

    name: str
    axes: Axes
    storage: Rounding = Rounding(None)
    default: float | None = None
    on_device: bool = False  # of a scalar that the kernel reads from memory
    annotation: type = float  # of a scalar: float, int, bool or Seed; of an array, perhaps Seed
    index_axes: int = 0  # of a table: its first axes, from which a row's indices pick
    width: Width = COLUMNS

    @property
    def dtype(self) -> DType:
        """In memory. Every operand of an instance has one."""
        assert self.storage.dtype
        return self.storage.dtype

    @property
    def is_packed(self) -> bool:
        return self.storage.is_packed

    @property
    def saturate(self) -> bool:
        return bool(self.storage.saturate)


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    location: Location
    axes: Axes
    type: DType | None = None
    sources: tuple["Node", ...] = ()
    # Of its row, or of the row that it reduces or picks from. None if a graph has just one width.
    width: Width | None = None
    view: View | None = None  # what a slice takes; once lowered, what a load or store reaches

    @property
    def dtype(self) -> DType:
        """Every node of a typed graph has one."""
        assert self.type
        return self.type

    @property
    def is_bool(self) -> bool:
        return self.type is BOOL

    @property
    def name(self) -> str:
        """Of its operation."""
        return type(self).__name__.lower()

    @property
    def ulps(self) -> float:
        """The bound on its own error."""
        return 0

    @property
    def reads(self) -> tuple["Node", ...]:
        """The values that its code takes."""
        return self.sources


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Node):
    value: int | float  # as the spec wrote it

    @property
    def number(self) -> int | float:
        """Rounded to its dtype."""
        if not self.dtype.is_float:
            return int(self.value)
        with np.errstate(all="ignore"):
            return float(self.dtype.numpy.type(self.value))

    @property
    def fits(self) -> bool:
        """Whether it neither overflows, vanishes nor loses its fraction."""
        value, (lowest, highest) = self.value, self.dtype.limits
        if not self.dtype.is_float:
            return bool(lowest <= value <= highest and value == int(value))
        return math.isinf(self.number) == math.isinf(value) and (self.number == 0) == (value == 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Position(Node):
    """Counts the columns or, if it has an entry for each element, all elements in row-major order.

    With one for each group it is some column of that, and with one for each row the count there.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class TableRow(Node):
    """The row of a table that its sources pick."""

    operand: Operand


@dataclass(frozen=True, eq=False, kw_only=True)
class Access(Node):
    """A load or a store. In a table, its last source is the row."""

    operand: Operand

    @property
    def table_row(self) -> Node | None:
        return self.sources[-1] if self.operand.index_axes else None

    @property
    def values(self) -> tuple[Node, ...]:
        return self.sources[:-1] if self.table_row else self.sources


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Access):
    """Its index is affine, the position along its own axes, unless a source gives the column."""

    @property
    def column(self) -> Node | None:
        return next(iter(self.values), None)

    @property
    def is_gather(self) -> bool:
        """Whether each element has a column of its own. Its width is then that of the columns."""
        return bool(self.column and self.axes.step)


@dataclass(frozen=True, eq=False, kw_only=True)
class Map(Node):
    """An integer source may be narrower than the map. Any other conversion is a map of its own."""

    primitive: Primitive
    form: str | None = None  # the C++ that was chosen over the primitive's usual one
    is_short: bool = False  # whether it may have the primitive's `short_error`
    is_settled: bool = False  # whether its form rounds correctly to the output's 16 bits
    fused: int | None = None  # of a sum, the source whose product it takes into a multiply-add

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def ulps(self) -> float:
        return self.primitive.ulps if self.dtype.is_float else 0

    @property
    def reads(self) -> tuple[Node, ...]:
        if self.fused is None:
            return self.sources
        return (*self.sources[self.fused].sources, self.sources[1 - self.fused])


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Node):
    """Its axes are those that remain, which tells a row's from a group's and a column's."""

    reducer: Reducer
    pieces: tuple[View, ...] = ()  # once lowered, the columns that its first sources stand for

    @property
    def name(self) -> str:
        return self.reducer.name

    @property
    def ulps(self) -> float:
        return self.reducer.ulps if self.dtype.is_float or self.reducer.chooses else 0

    @property
    def is_total(self) -> bool:
        """Whether it goes over all rows."""
        return self.axes in (COLUMN, SCALAR)


@dataclass(frozen=True, eq=False, kw_only=True)
class Fold(Reduce):
    """The reduction of a `@reduction`, whose merge is a formula of its own."""

    merge: "Graph"  # of two partial results; in a search, whether the first beats the second
    identity: Constant

    @property
    def is_search(self) -> bool:
        return self.merge.stores[0].is_bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Store(Access):
    """Rounds its source to the operand's dtype."""

    @property
    def value(self) -> Node:
        return self.sources[0]


N = TypeVar("N", bound=Node)


def rounding_of(node: Node) -> Rounding | None:
    return node.primitive.rounding if isinstance(node, Map) else None


def is_step(node: Node, *primitives: Primitive) -> bool:
    return isinstance(node, Map) and node.primitive in primitives


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: tuple[Node, ...]  # sources before their users
    names: Mapping[Node, str]  # the Python variables that held some of them
    inputs: tuple[Operand, ...] = ()  # its arrays, whether it loads them or not
    hints: Mapping[Node, str] = field(default_factory=dict)  # names that ask for no variable
    constants: Mapping[float, str] = field(default_factory=dict)  # "LIMIT" or "-LIMIT", by value
    cuts: tuple[Cut, ...] = ()

    def of(self, kind: type[N]) -> list[N]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @cached_property
    def stores(self) -> list[Store]:
        return self.of(Store)

    @property
    def is_pointwise(self) -> bool:
        return not self.of(Reduce)

    @cached_property
    def has_parts(self) -> bool:
        return any(is_step(x, *PARTS) for x in self.nodes)

    def behind(self, store: Store) -> "Graph":
        """The steps that make its value, without those that make the indices of tables."""
        return self.feeding(store, edges=lambda x: () if isinstance(x, TableRow) else x.sources)

    def feeding(
        self, *results: Node, edges: Callable[[Node], Iterable[Node]] = lambda x: x.sources
    ) -> "Graph":
        """The part that the results depend on, themselves included."""
        live = set(results)
        for node in reversed(self.nodes):
            if node in live:
                live.update(edges(node))
        return replace(self, nodes=tuple(node for node in self.nodes if node in live))

    def following(self, starts: Iterable[Node]) -> set[Node]:
        """These, and all that depend on them."""
        found = set(starts)
        found.update(node for node in self.nodes if not found.isdisjoint(node.sources))
        return found

    def evaluate(self, rule: Callable[[Node, list[T]], T]) -> dict[Node, T]:
        """Every node's value, from those of its sources."""
        values: dict[Node, T] = {}
        for node in self.nodes:
            values[node] = rule(node, [values[source] for source in node.sources])
        return values


class Builder:
    """Gathers nodes by their content, so that a repeated step is one node."""

    def __init__(self) -> None:
        self.nodes: dict[object, Node] = {}
        self.names: dict[Node, str] = {}
        self.hints: dict[Node, str] = {}

    def add(self, node: N) -> N:
        # repr keeps 0.0, -0.0 and 0 apart.
        content = vars(node) | {"location": type(node), "value": repr(vars(node).get("value"))}
        return cast(N, self.nodes.setdefault(tuple(content.values()), node))

    def graph(self, *results: Node) -> Graph:
        return Graph(tuple(self.nodes.values()), self.names).feeding(*results)
