"""Turns the parts of a typed graph into addresses.

A slice moves towards the loads: `(x * w)[64:]` is `x[64:] * w[64:]`. A join cuts what follows it
into pieces, each with a store or a term of its own. What is left are steps on loads that each reach
one view of an array, so no value ever passes from one thread to another.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from codegen.errors import InputError
from codegen.graph import conversions
from codegen.graph.axes import ROW, group_of
from codegen.graph.nodes import (
    Builder,
    Constant,
    Graph,
    Load,
    Map,
    Node,
    Position,
    Reduce,
    Store,
    is_step,
)
from codegen.graph.parts import CONCAT, INTERLEAVE, PARTS, SLICE
from codegen.graph.primitive import Primitive, Rounding
from codegen.graph.primitives import ADD
from codegen.graph.widths import COLUMNS, NEEDS_COLUMNS, ZERO, Limits, View, Width

Piece = tuple[View, tuple[Node, ...]]  # with a step of 2, the values of both columns of each pair
_NESTED_STEPS = "steps of 2, from slices or from interleave, cannot come to a step of 4"
NORMALIZED = Primitive("normalized", "{0}.normalized({1})", max, max)  # of a state and an element


class _StraddleError(Exception):
    """A view must be cut: after so many of its columns or, with None, into even and odd ones."""

    def __init__(self, after: Width | None) -> None:
        self.after = after


class _Lowering:
    def __init__(self, graph: Graph, limits: Limits) -> None:
        self.graph, self.limits, self.builder = graph, limits, Builder()
        self.made: dict[tuple[Node, View | None], Node] = {}
        self.stored_views: dict[str, list[View]] = {}  # by array, those that the stores load

    def _width(self, node: Node) -> Width:
        return (node.width or COLUMNS).at(self.limits.fixed)

    def _add(self, like: Node, sources: Sequence[Node], **fields: Any) -> Node:
        width = None if isinstance(like, Map) else self._width(like)
        return self.builder.add(replace(like, sources=tuple(sources), width=width, **fields))

    def _is_within(self, view: View, start: Width, end: Width) -> bool:
        return self.limits.is_ordered(start, view.span.start) and self.limits.is_ordered(
            view.end, end
        )

    def _cut_at(self, view: View, column: Width, node: Node) -> None:
        """Raises if the column lies inside the view."""
        if self._is_within(view, column, view.end) or self._is_within(view, ZERO, column):
            return
        if self.limits.is_ordered(view.span.start, column) and self.limits.is_ordered(
            column, view.end
        ):
            after = (column - view.span.start) / view.step
            self.limits.require_multiple(after, 1, node.location, "an interleaved part")
            raise _StraddleError(after)
        raise InputError(
            f"parts meet here whose order depends on the widths; {NEEDS_COLUMNS}", node.location
        )

    def _source_of_part(self, part: Node, view: View) -> tuple[Node, View]:
        if is_step(part, SLICE):
            assert part.view
            own = part.view.at(self.limits.fixed)
            if own.step * view.step > 2:
                raise InputError(_NESTED_STEPS, part.location)
            start = own.start + view.start * own.step
            return part.sources[0], View(start, view.width, own.step * view.step)
        if is_step(part, INTERLEAVE):
            if view.step == 1:
                raise _StraddleError(None)
            self.limits.require_multiple(view.span.start, 2, part.location, "an interleaved part")
            return part.sources[view.phase], View(view.span.start / 2, view.width)
        start = ZERO
        for source in part.sources[:-1] if is_step(part, CONCAT) else ():
            end = start + self._width(source)
            self._cut_at(view, end, part)
            if self.limits.is_ordered(view.end, end):
                return source, replace(view, start=view.start - start)
            start = end
        return part.sources[-1], replace(view, start=view.start - start)

    def _require_aligned(self, node: Node, view: View, size: int, what: str) -> None:
        """A view takes entire groups, and entire bytes of a packed array."""
        if view.step > 1 and node.axes.group:
            raise InputError("groups cannot meet a slice with a step, or interleave", node.location)
        ends_row = node.axes.group and view.end == self._width(node)
        for column in (view.span.start, *([] if ends_row else [view.end])):
            self.limits.require_multiple(column, size, node.location, f"a part of {what}")

    def _match_stored_views(self, load: Load, view: View) -> None:
        """Cuts a reduction's view as those of the stores are cut, so that they share the loads."""
        for other in self.stored_views.get(load.operand.name, ()):
            if self._is_within(other, view.span.start, view.end) and view.step == 1:
                for column in (other.span.start, other.end):
                    self._cut_at(view, column, load)
                if other.step > 1:
                    raise _StraddleError(None)

    def _make(self, node: Node, view: View | None) -> Node:
        if view and is_step(node, *PARTS):
            found = self.value(*self._source_of_part(node, view))
            if found.dtype is node.dtype:
                return found
            widening = conversions.to(Rounding(node.dtype))
            form = conversions.form_between_types(widening, node.dtype)
            return self._add(
                node, [found], axes=found.axes, primitive=widening, form=form, view=None
            )
        if view and node.axes.group:
            self._require_aligned(node, view, node.axes.group, "a row with groups")
        if view and isinstance(node, Reduce) and node.reducer.is_in_sweep:
            return self._in_sweep(node, view)
        if isinstance(node, Reduce) and node.sources and not node.axes.group:
            return self._reduction(node, view)
        if isinstance(node, Load) and node.is_gather:
            return self._add(node, [self.value(x, view) for x in node.sources])
        if view and isinstance(node, Load):
            if node.operand.is_packed:
                self._require_aligned(node, view, 2, f"the packed '{node.operand.name}'")
            self._match_stored_views(node, view)
        sources = [self.value(x, view) for x in node.sources]
        kept = [x for x in sources if not (isinstance(x, Constant) and repr(x.value) == "-0.0")]
        if is_step(node, ADD) and node.dtype.is_float and len(kept) == 1:
            # Adding -0.0 changes nothing, and a slice's gradient is padded with it.
            return kept[0]
        return self._add(node, sources, view=view if isinstance(node, Load | Position) else None)

    def _in_sweep(self, node: Reduce, view: View) -> Node:
        """A group's threads, or for a scan the row's, must all be in one sweep."""
        if size := node.reducer.group:
            self._require_aligned(
                replace(node, axes=group_of(size)), view, size, "a row with groups"
            )
            return self._add(node, [self.value(node.sources[0], view)])
        with contextlib.suppress(_StraddleError):
            if view == View(ZERO, self._width(node)):
                return self._add(node, [self.value(node.sources[0], view)])
        raise InputError(f"{node.name}() cannot follow a join, or be cut into parts", node.location)

    def value(self, node: Node, view: View | None = None) -> Node:
        """Its lowered form, at these of its columns."""
        key = (node, view if node.axes.step else None)
        if key not in self.made:
            self.made[key] = found = self._make(*key)
            for given, own in (
                (self.graph.names, self.builder.names),
                (self.graph.hints, self.builder.hints),
            ):
                if node in given:
                    own.setdefault(found, given[node])
        return self.made[key]

    def pieces(self, node: Node, view: View) -> Iterator[Piece]:
        if view.width == ZERO:
            return
        try:
            values = tuple(
                self.value(node, replace(view, start=view.start + x)) for x in range(view.step)
            )
        except _StraddleError as straddle:
            if straddle.after is None:
                if view.step > 1:
                    raise InputError(_NESTED_STEPS, node.location) from None
                self.limits.require_multiple(view.width, 2, node.location, "an interleaved part")
                yield from self.pieces(node, View(view.start, view.width / 2, 2))
                return
            rest = view.start + straddle.after * view.step
            yield from self.pieces(node, replace(view, width=straddle.after))
            yield from self.pieces(node, View(rest, view.width - straddle.after, view.step))
        else:
            yield view, values

    def _reduction(self, node: Reduce, view: View | None) -> Node:
        terms, *others = node.sources
        if not terms.axes.step:
            return self._add(node, [self.value(terms)])
        pieces = list(self.pieces(terms, View(ZERO, self._width(terms))))
        views = tuple(replace(x, start=x.start + i) for x, y in pieces for i in range(len(y)))
        sources = [*(x for _, values in pieces for x in values), *map(self.value, others)]
        if not node.reducer.keeps_elements:
            return self._add(node, sources, pieces=views)
        state = self._add(node, sources, pieces=views, axes=ROW)
        step = Map(location=node.location, axes=node.axes, type=node.type, primitive=NORMALIZED)
        return self._add(step, [state, self.value(terms, view)])

    def stores(self, store: Store) -> Iterator[Node]:
        row = [self.value(store.table_row)] if store.table_row else []
        if not store.axes.step:
            yield self._add(store, [self.value(store.value), *row])
            return
        if not store.axes.rows:  # the launch that ends the sums over all rows has no parts
            self.stored_views = {}
        for view, values in self.pieces(store.value, View(ZERO, self._width(store))):
            if store.axes.group or store.operand.is_packed:
                self._require_aligned(store, view, store.axes.group or 2, f"'{store.operand.name}'")
            yield self._add(store, [*values, *row], view=view)

    def run(self) -> Graph:
        stores = sorted(self.graph.stores, key=lambda x: not x.axes.rows)
        found = self.builder.graph(*(x for store in stores for x in self.stores(store)))
        return replace(self.graph, nodes=found.nodes, names=found.names, hints=self.builder.hints)


def lowered(graph: Graph, limits: Limits) -> Graph:
    """What its pieces ask of the widths goes into `limits`."""
    draft, final = _Lowering(graph, limits).run(), _Lowering(graph, limits)
    if not graph.has_parts or any(
        x.axes.group or (isinstance(x, Reduce) and x.reducer.is_in_sweep) for x in graph.nodes
    ):
        return draft
    stores = [x for x in draft.stores if x.axes.rows]
    for load in draft.feeding(*stores, edges=lambda x: x.sources * bool(x.axes.step)).of(Load):
        final.stored_views.setdefault(load.operand.name, []).extend(filter(None, [load.view]))
    return final.run()
