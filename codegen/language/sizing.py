"""Solves a trace's equations between widths, and writes the solution into its graph."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codegen.errors import InputError
from codegen.graph.nodes import Access, Builder, Graph, Node, Operand, Store, TableRow, is_step
from codegen.graph.parts import CONCAT, INTERLEAVE, SLICE, SPREAD
from codegen.graph.widths import COLUMNS, ZERO, Width
from codegen.language.tracing import Trace


def decides_width(array: Operand) -> bool:
    """Whether every call shows the width of its rows."""
    return array.axes.step == 1 and array.default is None


def _solution(trace: Trace, inputs: Sequence[Operand], nodes: Sequence[Node]) -> dict[str, Width]:
    """Each symbol in terms of those that stay free, which are the widths of the earliest arrays."""
    own = (trace.width_of(x) for x in inputs if decides_width(x))
    free = [symbol for x in (COLUMNS, *own) if x for symbol, _ in x.terms]
    solved: dict[str, Width] = {}

    def equate(difference: Width) -> None:
        symbol, factor = max(difference.terms, key=lambda x: [*free, x[0]].index(x[0]))
        value = Width.of(symbol) - difference / factor
        solved.update({x: y.at({symbol: value}) for x, y in solved.items()} | {symbol: value})

    for first, second, location in trace.equations:
        first, second = first.at(solved), second.at(solved)
        difference = first - second
        if difference.terms:
            equate(difference)
        is_empty = any(not x.terms and x.constant <= 0 for x in solved.values())
        if is_empty or (difference != ZERO and not difference.terms):
            raise InputError(f"values of {first} and {second} columns meet here", location)
    for width in (*map(trace.width_of, inputs), *(x.width for x in nodes)):
        while hidden := [x for x, _ in (width or ZERO).at(solved).terms if x not in free]:
            equate(Width.of(hidden[0]) - COLUMNS.at(solved))
    return solved


def _index_axes(graph: Graph) -> dict[str, int]:
    found: dict[str, int] = {}
    for node in graph.of(TableRow):
        name, count = node.operand.name, len(node.sources)
        if found.setdefault(name, count) != count:
            message = f"the table '{name}' is picked from both by one index and by two"
            raise InputError(message, node.location)
    return found


def with_widths(trace: Trace, graph: Graph) -> Graph:
    """A formula with no parts and no table has just one width, which its nodes leave unstated."""
    has_widths = bool(trace.cuts) or any(x.index_axes for x in graph.inputs)
    has_widths |= any(is_step(x, SLICE, CONCAT, INTERLEAVE) for x in graph.nodes)
    solved = _solution(trace, graph.inputs, graph.nodes) if has_widths else {}
    index_axes = _index_axes(graph)

    def final(width: Width | None) -> Width | None:
        return width.at(solved) if width and has_widths else None

    def array(x: Operand, width: Width | None) -> Operand:
        count = x.index_axes and index_axes.get(x.name, 1)
        return replace(x, width=final(width) or COLUMNS, index_axes=count)

    def is_flexible(node: Node) -> bool:
        return bool(node.axes.step) and not node.width

    arrays = {x: array(x, trace.width_of(x)) for x in graph.inputs}
    # A value with no width of its own, as column() is, gets a node for each width that it meets.
    wanted: dict[Node, dict[Width | None, None]] = defaultdict(dict)
    for node in reversed(graph.nodes):
        if not is_flexible(node) or not wanted[node]:
            wanted[node] = {final(node.width): None}
        for source in filter(is_flexible, node.sources):
            wanted[source] |= wanted[node]
    builder, made = Builder(), dict[tuple[Node, Width | None], Node]()
    for node, width in ((x, y) for x in graph.nodes for y in wanted[x]):
        sources = tuple(made[x, width if is_flexible(x) else final(x.width)] for x in node.sources)
        fields: dict[str, Any] = {"width": width, "view": node.view and node.view.at(solved)}
        if isinstance(node, Access | TableRow):
            own = array(node.operand, node.width) if isinstance(node, Store) else node.operand
            fields["operand"] = arrays.get(node.operand, own)
        is_idle = is_step(node, SPREAD) and sources[0].axes.step == 1
        new = sources[0] if is_idle else builder.add(replace(node, sources=sources, **fields))
        made[node, width] = new
    for names, carried in ((graph.names, builder.names), (graph.hints, builder.hints)):
        for node, name in names.items():
            for width in wanted.get(node, ()):
                carried.setdefault(made[node, width], name)
    cuts = tuple(replace(x, width=x.width.at(solved)) for x in trace.cuts)
    nodes, inputs = tuple(builder.nodes.values()), tuple(arrays.values())
    return Graph(nodes, builder.names, inputs, builder.hints, graph.constants, cuts)
