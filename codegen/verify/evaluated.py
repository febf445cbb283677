"""One call of a traced spec, with the exact value and the interval of each of its steps."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from codegen.compiler.instance import Instance
from codegen.formats.block_formats import paired
from codegen.formats.dtypes import F32, Array, Kind
from codegen.formats.rounding import round_to
from codegen.graph.enclosure import enclose
from codegen.graph.evaluation import PAST_THE_END, Shape, Sizes, TableShape, evaluate
from codegen.graph.intervals import Interval, Step
from codegen.graph.nodes import (
    Graph,
    Node,
    Operand,
    Position,
    Reduce,
    TableRow,
    is_step,
    rounding_of,
)
from codegen.graph.primitives import WHERE
from codegen.graph.selectors import TOP_ID
from codegen.language.declaration import Spec


@dataclass(frozen=True)
class Evaluated:
    """Its arrays have the shapes of that call, and are unpacked."""

    instance: Instance
    shape: Shape  # of the first array with an entry for each element, once it is broadcast
    arrays: Sequence[Array | None]  # None for an input that is left out
    scalars: Mapping[str, Any]
    written: Sequence[Array] = ()  # the kernel's results, to which its others are then held
    widths: Mapping[str, int] = field(default_factory=dict)  # the formula's other symbols
    first_index: int = 0  # that of the first row that is given of each table

    @cached_property
    def grid(self) -> Shape:
        """As rows and columns."""
        return math.prod(self.shape[:-1]), self.shape[-1]

    @cached_property
    def sizes(self) -> Sizes:
        tables = {}
        for x, table in zip(self.instance.inputs, self.arrays, strict=False):
            if x.index_axes and table is not None:
                inner = table.shape[x.index_axes : table.ndim - bool(x.axes.step)]
                own = np.broadcast_to(np.arange(math.prod(inner)).reshape(inner), self.shape[:-1])
                tables[x.name] = TableShape(
                    table.shape[: x.index_axes],
                    math.prod(inner),
                    own.reshape(-1, 1),
                    self.first_index,
                )
        is_fixed = bool(self.instance.columns) or self.instance.is_addressed
        return Sizes({"columns": self.shape[-1], **self.widths}, tables, is_fixed)

    def shape_of(self, x: Operand) -> Shape:
        """Of the array or, for a table, of the rows that the call picks."""
        return x.axes.shape((*self.shape[:-1], x.width.value(self.sizes.widths)))

    def _spread(self, stored: Array, x: Operand) -> Array:
        count = self.shape_of(x)[-1] if x.axes.step else 1
        if x.index_axes:
            entries = stored.reshape(
                math.prod(stored.shape[: stored.ndim - bool(x.axes.step)]), count
            )
        else:
            entries = np.broadcast_to(stored, self.shape_of(x))
            entries = entries.reshape(self.grid[0] if x.axes.rows else 1, count)
        width = x.width.value(self.sizes.widths)
        return entries.repeat(x.axes.group, -1)[:, :width] if x.axes.group else entries

    def entries(self, value: Array, x: Operand) -> Array:
        """The inverse of `_spread`."""
        width = x.width.value(self.sizes.widths) if x.axes.step else 1
        value = np.broadcast_to(value, (self.grid[0] if x.axes.rows else 1, width))
        return value[:, :: x.axes.group or 1].reshape(self.shape_of(x))

    def evaluated(
        self, graph: Graph, known: Mapping[Node, Array], is_finer: bool = True
    ) -> dict[Node, Array]:
        return evaluate(
            graph, self.operands, self.grid, is_finer=is_finer, known=known, sizes=self.sizes
        )

    @cached_property
    def places(self) -> dict[Node, Array]:
        """For each row of the call, the row of the table that it picks."""
        graph = self.instance.graph
        values = self.evaluated(graph.feeding(*graph.of(TableRow)), self.shown)
        return {x: values[x][:, 0] for x in graph.of(TableRow)}

    @property
    def is_out_of_range(self) -> bool:
        return any((x == PAST_THE_END).any() for x in self.places.values())

    @cached_property
    def operands(self) -> dict[str, Array]:
        def default(x: Operand) -> Array:
            real = self.instance.compute.numpy if x.dtype.is_float else None
            return round_to(np.array(x.default, real), x.dtype)

        instance, found = self.instance, {}
        for x, given in itertools.zip_longest(instance.inputs, self.arrays):
            found[x.name] = self._spread(default(x) if given is None else given, x)
        for x in instance.scalars:
            found[x.name] = np.full((1, 1), self.scalars.get(x.name, x.default), x.dtype.numpy)
        return found

    @cached_property
    def shown(self) -> dict[Node, Array]:
        """The steps whose values the kernel has stored."""
        graph, found = self.instance.graph, dict[Node, Array]()
        for store, stored in zip(graph.stores, self.written, strict=False):
            if store.table_row or stored.shape != self.shape_of(store.operand):
                continue
            storage = (store.dtype, store.operand.saturate)
            same = [store.value] if store.dtype is store.value.dtype else []
            for node in graph.nodes:
                rounding = node.sources == store.sources and rounding_of(node)
                if rounding and (rounding.dtype, rounding.saturate) == storage:
                    same.append(node)
            for node in (x for x in same if x.sources and x.axes == store.axes):
                found[node] = self._spread(stored, store.operand).astype(node.dtype.numpy)
        return found

    @cached_property
    def values(self) -> dict[Node, Array]:
        return self.evaluated(self.instance.graph, self.shown)

    @cached_property
    def claims(self) -> dict[Node, Array]:
        """The positions that the kernel shows each reducer to have chosen, or else -1."""
        found: dict[Node, Array] = {}
        for store, stored in zip(self.instance.graph.stores, self.written, strict=False):
            is_whole = not store.table_row and stored.shape == self.shape_of(store.operand)
            if is_whole and self.instance.selects and store.dtype.kind is Kind.INTEGER:
                positions = self._spread(stored, store.operand).astype(np.int64)
                for node, claimed in self._choosers(store.value, positions):
                    found[node] = np.maximum(found.get(node, -1), claimed)
        return {x: y for x, y in found.items() if y.shape == self.values[x].shape}

    def _choosers(self, node: Node, claimed: Array) -> Iterator[tuple[Node, Array]]:
        """The reducers whose positions this step passes on, each with its share of the claim."""
        is_entire_list = is_step(node, TOP_ID) and isinstance(node.sources[1], Position)
        if isinstance(node, Reduce) and node.reducer.ranked:
            yield node, claimed
        elif is_entire_list or rounding_of(node):
            yield from self._choosers(node.sources[0], claimed)
        elif is_step(node, WHERE):
            condition, *branches = node.sources
            for holds, branch in zip((True, False), branches, strict=True):
                share = np.where(self.values[condition] == holds, claimed, -1)
                yield from self._choosers(branch, share)

    @cached_property
    def steps(self) -> dict[Node, Step]:
        operands = {name: Interval.around(x) for name, x in self.operands.items()}
        return enclose(
            self.instance.graph, operands, self.grid, self.shown, self.sizes, self.claims
        )


def in_f32(spec: Spec, x: Array, **scalars: Any) -> list[Array]:
    """The stored results of a row spec with one array, where each step is rounded correctly."""
    call = Evaluated(Instance(spec, F32), x.shape, [x.astype(F32.numpy)], scalars)
    values, found = call.evaluated(call.instance.graph, {}, is_finer=False), []
    for store in call.instance.graph.stores:
        output = store.operand
        rounded = round_to(call.entries(values[store], output), output.dtype, output.saturate)
        found.append(paired(rounded) if output.is_packed else rounded)
    return found
