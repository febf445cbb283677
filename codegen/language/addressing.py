"""The steps of a trace that reach other columns: slices, joins, and the element at a position."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codegen.graph import bitwise, conversions, primitives
from codegen.graph.axes import COLUMN, ROW, broadcast
from codegen.graph.nodes import Load, Map, Node, Position, is_step
from codegen.graph.parts import CONCAT, INTERLEAVE, PARTS, SLICE, SPREAD
from codegen.graph.primitive import Primitive
from codegen.graph.randomness import UNIFORM
from codegen.graph.selectors import LOOKUPS
from codegen.graph.widths import COLUMNS, ZERO, Cut, View, Width
from codegen.language.tracing import Trace, refuse


def width_of(node: Node) -> Width:
    """As a part of a row. A value that does not vary along the row counts as one column."""
    return node.width or COLUMNS if node.axes.step else Width.of(1)


def _part(trace: Trace, primitive: Primitive, width: Width, *sources: Node, **fields: Any) -> Node:
    axes, numbers = broadcast(COLUMN, *(x.axes for x in sources)), map(trace.number, sources)
    found = trace.node(Map, axes, *numbers, primitive=primitive, width=width, **fields)
    are_conditions = all(x.is_bool for x in sources)
    return trace.map(primitives.NE, found, trace.constant(0)) if are_conditions else found


def sized(trace: Trace, node: Node, width: Width) -> Node:
    """With an entry for each of so many columns."""
    if node.axes.step:
        trace.common_width(node.width, width)
    return node if node.axes.step == 1 and node.width else _part(trace, SPREAD, width, node)


def _as_part(trace: Trace, node: Node) -> Node:
    if node.axes.group:
        refuse("only values for each element have parts, and this has one for each group")
    return sized(trace, node, width_of(node))


def sliced(trace: Trace, node: Node, view: View) -> Node:
    source = _as_part(trace, node)
    for count in (view.start, view.width, width_of(source) - view.end):
        trace.cuts.append(Cut(count, trace.location()))
    return _part(trace, SLICE, view.width, source, view=view)


def joined(trace: Trace, primitive: Primitive, nodes: Sequence[Node]) -> Node:
    parts = [_as_part(trace, x) for x in nodes]
    widths = [width_of(x) for x in parts]
    if primitive is INTERLEAVE:
        trace.common_width(*widths)
    return _part(trace, primitive, sum(widths, ZERO), *parts) if parts[1:] else parts[0]


def views_of(join: Node) -> list[View]:
    """Where each of its sources goes."""
    widths = [width_of(x) for x in join.sources]
    if is_step(join, INTERLEAVE):
        return [View(Width.of(start), widths[0], 2) for start in (0, 1)]
    return list(map(View, itertools.accumulate(widths, initial=ZERO), widths))


def padded(trace: Trace, node: Node, view: View, width: Width) -> Node:
    """The inverse of `sliced`, with -0.0 in the other columns, which a sum ignores."""

    def zeros(count: Width) -> list[Node]:
        return [] if count == ZERO else [sized(trace, trace.constant(-0.0), count)]

    inner = sized(trace, node, view.width)
    if view.step == 2:
        inner = joined(trace, INTERLEAVE, [inner, *zeros(view.width)][:: -1 if view.phase else 1])
    return joined(trace, CONCAT, [*zeros(view.span.start), inner, *zeros(width - view.end)])


def _is_below(trace: Trace, column: Node, width: Width | None) -> Node:
    return trace.map(
        primitives.AND,
        trace.map(primitives.GE, column, trace.constant(0)),
        trace.map(primitives.LT, column, trace.count(width)),
    )


def _in_part(trace: Trace, part: Node, column: Node) -> Node:
    """A part's element. Its caller sees to columns outside it."""

    def number(width: Width) -> Node:
        return trace.count(width) if width.terms else trace.constant(width.value())

    if part.view:
        offset = trace.map(primitives.MUL, column, trace.constant(part.view.step))
        moved = trace.map(
            primitives.ADD, offset if part.view.step > 1 else column, number(part.view.start)
        )
        return element_at(trace, part.sources[0], moved)
    if is_step(part, SPREAD):
        (source,) = part.sources
        return at_column(trace, source, column)
    found = None
    for source, view in zip(part.sources, views_of(part), strict=True):
        own = trace.map(primitives.SUB, column, number(view.start))
        is_here = trace.map(primitives.GE, own, trace.constant(0))
        if view.step > 1:
            rest = trace.map(bitwise.MOD, own, trace.constant(2))
            is_here = trace.map(primitives.EQ, rest, trace.constant(0))
            own = trace.map(bitwise.FLOOR_DIV, own, trace.constant(2))
        value = element_at(trace, source, own)
        found = trace.map(primitives.WHERE, is_here, value, found) if found else value
    assert found
    return found


def at_column(trace: Trace, node: Node, column: Node) -> Node:
    """The element's own formula, worked out at that one position."""

    def picked(step: Node, sources: Sequence[Node]) -> Node:
        if not step.axes.varies_in_a_row:
            return step
        if isinstance(step, Load):
            return trace.load(step.operand, step.table_row, sources[0] if step.column else column)
        if is_step(step, *LOOKUPS):
            place = sources[-1]
            axes, width = broadcast(ROW, place.axes), place.width if place.axes.step else None
            return trace.add(replace(step, axes=axes, width=width, sources=tuple(sources)))
        if is_step(step, *PARTS):
            return _in_part(trace, step, column)
        if isinstance(step, Map) and step.primitive is not UNIFORM:
            return trace.map(step.primitive, *sources)
        if not isinstance(step, Position):
            refuse(f"at() cannot pick from {step.name}; apply it earlier")
        return column

    def edges(step: Node) -> Sequence[Node]:
        return step.sources if step.axes.varies_in_a_row and not is_step(step, *PARTS) else ()

    found: dict[Node, Node] = {}
    for step in trace.graph(node).feeding(node, edges=edges).nodes:
        found[step] = picked(step, [found.get(x, x) for x in step.sources])
    return found[node]


def element_at(trace: Trace, node: Node, index: Node) -> Node:
    if index.axes.step:  # its width need not be the row's
        index = sized(trace, index, index.width or width_of(node))
        trace.cuts.append(Cut(width_of(index), trace.location()))
    column = trace.map(conversions.TO_COLUMN, index)
    found = at_column(trace, node, column)
    if found.is_bool and isinstance(node, Load):
        return found
    is_in_row = _is_below(trace, column, width_of(node))
    return trace.map(conversions.IF_IN_ROW, is_in_row, found)
