"""The exact values of a graph, by NumPy, in more precision than its kernel has.

Every value has two axes, rows and columns, of which either may have length 1. A group's value is
repeated over its columns. A table is a list of all its rows.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array
from codegen.formats.rounding import finer_than
from codegen.graph.axes import ELEMENT, ROW, SCALAR
from codegen.graph.nodes import (
    Constant,
    Graph,
    Load,
    Map,
    Node,
    Position,
    Reduce,
    Store,
    TableRow,
    is_step,
)
from codegen.graph.parts import PARTS, SPREAD, arranged
from codegen.graph.selectors import LOOKUPS, entries_at

Shape = tuple[int, ...]
Operands = Mapping[str, Array]  # by name, in the dtypes that store them
Move = Callable[[Array], Array]


PADDING, PAST_THE_END = -1, -2  # in place of a table's row


@dataclass(frozen=True)
class TableShape:
    sizes: Shape  # of the axes that indices pick from
    inner: int  # the rows that follow each choice of indices
    own: Array  # for each row of the call, which of those it takes
    first: int = 0  # the index at which the given rows start

    def place(self, indices: list[Array]) -> Array:
        *indices, _ = np.broadcast_arrays(*(x.astype(np.int64) for x in indices), self.own)
        is_padding = np.any([x < 0 for x in indices], 0)
        indices = [indices[0] - self.first, *indices[1:]]
        is_inside = np.all(
            [(x >= 0) & (x < n) for x, n in zip(indices, self.sizes, strict=True)], 0
        )
        outer = indices[0] * math.prod(self.sizes[1:]) + sum(indices[1:])
        found = np.where(is_inside, outer * self.inner + self.own, PAST_THE_END)
        return np.where(is_padding, PADDING, found)


@dataclass(frozen=True)
class Sizes:
    """What a formula with parts or tables needs of a call, beyond its rows and columns."""

    widths: Mapping[str, int] = field(default_factory=dict)  # by symbol
    tables: Mapping[str, TableShape] = field(default_factory=dict)
    is_fixed: bool = False  # whether the kernel may have some widths as constants

    def of(self, node: Node, shape: Shape) -> Shape:
        """The rows and columns that the node lies in, or reduces."""
        if isinstance(node, Reduce) and node.axes == SCALAR and not node.sources[0].axes.step:
            return shape[0], 1
        return (shape[0], node.width.value(self.widths)) if node.width else shape

    def picked_from(self, load: Node, shape: Shape) -> Shape:
        if isinstance(load, Load) and load.is_gather:
            return shape[0], load.operand.width.value(self.widths)
        return self.of(load, shape)

    def moved(self, part: Map, sources: list[Array], shape: Shape) -> Array:
        """The values of a slice or a join."""
        pairs = zip(part.sources, sources, strict=True)
        own = [
            np.broadcast_to(y, (shape[0], 1) if part.primitive is SPREAD else self.of(x, shape))
            for x, y in pairs
        ]
        start, step = (part.view.start.value(self.widths), part.view.step) if part.view else (0, 1)
        found = arranged(part.primitive, own, start, step, self.of(part, shape)[1])
        return found if part.axes.rows or not shape[0] else found[:1]


ONE_WIDTH = Sizes()


def rows_at(table: Array, places: Array) -> Array:
    """Zero bytes where a place is no row."""
    padded = np.concatenate([table, np.zeros((1, table.shape[1]), table.dtype)])
    return np.asarray(padded[np.maximum(places[:, 0], -1).astype(np.int64)])


def leaf(node: Node, operands: Operands, shape: Shape) -> Array:
    """Of a constant, a position or a load. For a load by index, all that it chooses from."""
    found: Any
    if isinstance(node, Constant):
        found = node.number if node.type else node.value
    elif isinstance(node, Position):
        rows, columns = np.arange(shape[0])[:, None] * shape[1], np.arange(shape[1])[None]
        found = (
            {ROW: rows, ELEMENT: rows + columns}[node.axes]
            if node.axes in (ROW, ELEMENT)
            else columns
        )
    else:
        assert isinstance(node, Load)
        found = operands[node.operand.name]
    return np.asarray(found).astype(node.type.numpy if node.type else np.longdouble, copy=False)


def at_column(values: Array, column: Array, shape: Shape) -> Array:
    """Outside the row NaN, or 0 in a type that has none."""
    missing = np.full((shape[0], 1), np.nan if values.dtype.kind == "f" else 0, values.dtype)
    padded = np.concatenate([np.broadcast_to(values, shape), missing], -1)
    column = np.atleast_2d(column)
    places = np.where((column >= 0) & (column < shape[1]), column, shape[1]).astype(np.int64)
    return np.take_along_axis(padded, np.broadcast_to(places, (shape[0], places.shape[-1])), -1)


def arrangements(node: Reduce, shape: Shape) -> Iterator[tuple[Move, Move]]:
    """Moves that put the terms of each result along the last axis, and the results in place again.

    The last group of a row may be shorter, so groups take two. Their results then lie side by side.
    """
    (rows, columns), size = shape, node.axes.group
    if node.axes == SCALAR:
        yield lambda x: x.reshape(1, -1), np.asarray
    elif node.is_total:
        yield np.transpose, np.transpose
    elif not size:
        yield np.asarray, np.asarray
    else:
        full, rest = divmod(columns, size)
        yield (
            lambda x: x[:, : full * size].reshape(rows, full, size),
            lambda y: y[..., 0].repeat(size, -1),
        )
        yield lambda x: x[:, full * size :], lambda y: y.repeat(rest, -1)


@np.errstate(all="ignore")
def evaluate(
    graph: Graph,
    operands: Operands,
    shape: Shape = (),
    *,
    is_finer: bool = True,
    known: Mapping[Node, Array] = {},
    sizes: Sizes = ONE_WIDTH,
) -> dict[Node, Array]:
    """A store has its value ahead of the rounding. A step that reads a `known` node reads that
    value, but a store does not, or a kernel's result would be its own reference.

    A graph that has no types yet is worked out in long double, and its `.to` rounds nothing.
    """

    def held(node: Node, value: Any) -> Array:
        own = node.type.numpy if node.type else np.dtype(np.longdouble)
        return np.asarray(value, finer_than(own) if is_finer else own)

    def rule(node: Node, values: list[Array]) -> Array:
        if isinstance(node, Store):
            return values[0]
        values = [held(x, known.get(x, y)) for x, y in zip(node.sources, values, strict=True)]
        own = sizes.of(node, shape)
        if isinstance(node, TableRow):
            return sizes.tables[node.operand.name].place(values)
        if isinstance(node, Reduce):
            terms = np.broadcast_to(values[0] if values else 0, own)
            parts = [
                back(node.reducer.numpy(move(terms), *values[1:]))
                for move, back in arrangements(node, own)
            ]
            return held(node, np.concatenate(parts, -1))
        if not isinstance(node, Map):
            found = held(node, leaf(node, operands, own))
            if isinstance(node, Load) and node.table_row:
                found = rows_at(found, values.pop())
            return at_column(found, values[0], sizes.picked_from(node, shape)) if values else found
        if is_step(node, *LOOKUPS):
            return held(node, entries_at(values[0], np.atleast_2d(values[-1])))
        if is_step(node, *PARTS):
            return sizes.moved(node, [held(node, x) for x in values], shape)
        if node.primitive.rounding and not node.type:
            return values[0]
        return held(node, node.primitive.numpy(*widened(node, values)))

    return graph.evaluate(rule)


def widened(node: Map, values: list[Any]) -> list[Any]:
    """The sources of an integer operation, as arrays or intervals, in that operation's type."""
    if not node.type or node.type.numpy.kind not in "iu" or node.primitive.rounding:
        return values
    pairs = zip(node.sources, values, strict=True)
    return [y.astype(node.type.numpy) if x.dtype.numpy.kind in "iu" else y for x, y in pairs]


def result_of(graph: Graph, *inputs: Any) -> Array:
    """Of a graph that maps its inputs, in their order, to one output. They are not rounded."""
    given = {x.name: np.asarray(y) for x, y in zip(graph.inputs, inputs, strict=True)}
    known: dict[Node, Array] = {x: given[x.operand.name] for x in graph.of(Load)}
    found = evaluate(graph, given, known=known)[graph.stores[0]]
    return np.broadcast_to(found, np.broadcast_shapes(*map(np.shape, inputs)))
