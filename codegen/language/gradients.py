"""Reverse-mode differentiation, within the trace of a backward op.

The gradient of a value has that value's axes, or coarser ones that broadcast to them. A value for
each column keeps a gradient for each element, which is summed over the rows only at its input. So
does a scalar.
"""

import functools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codegen.graph import primitives, reducers
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR, Axes
from codegen.graph.naming import names_for
from codegen.graph.nodes import Constant, Graph, Load, Map, Node, Operand, Reduce, is_step
from codegen.graph.parts import CONCAT, INTERLEAVE, PARTS
from codegen.graph.primitive import Primitive, Rule
from codegen.graph.reducers import Reducer
from codegen.graph.selectors import TOP_VALUE
from codegen.graph.slopes import OnlyWhere
from codegen.graph.widths import Width
from codegen.language import addressing, selection
from codegen.language.peaks import cancelling_peaks
from codegen.language.results import variable_names
from codegen.language.tracing import Trace
from codegen.language.value import Value, apply, column, isnan, node_of

Condition = tuple[Node, bool]  # and whether it must hold
# How often a part of a gradient counts. True: once, since it comes from after a total. For a
# scalar's: once for each entry of these axes, at this width. False: as its node's axes say.
Repeats = bool | tuple[Axes, Width | None]
_LONGEST_HINT = 32
_BY_NAME = {x.name: x for x in vars(primitives).values() if isinstance(x, Primitive)}


@dataclass(frozen=True)
class _Part:
    """Of a gradient. It counts only where all its conditions are met."""

    value: Value
    conditions: tuple[Condition, ...] = ()


class Functions:
    """What a derivative's rule may use: these, and each primitive by its name."""

    def __init__(self, trace: Trace, cancelling: set[Node]) -> None:
        self.trace, self._cancelling = trace, cancelling
        self.width: Width | None = None  # of the step whose rule is being applied

    def __getattr__(self, name: str) -> Callable[..., Value]:
        return functools.partial(apply, _BY_NAME[name])

    def named(self, name: str, value: Value) -> Value:
        if not isinstance(node_of(value), Load | Constant):  # an input keeps its own name
            self.trace.names.setdefault(node_of(value), name)
        return value

    def axes(self, value: Value) -> Axes:
        return node_of(value).axes

    def pow(self, base: Any, exponent: Any) -> Any:
        is_plain = not isinstance(exponent, Value) and exponent == 1
        return base if is_plain else base**exponent

    def reduced(self, reducer: Reducer, *sources: Any) -> Value:
        return Value(self.trace.reduce(reducer, ROW, *map(node_of, sources)))

    def chosen(self, reducer: Reducer, x: Value) -> Value:
        return Value(selection.ranked(self.trace, reducer, node_of(x)))

    def count(self, axes: Axes = ROW) -> Value:
        """Of the elements that share an entry."""
        found = Value(self.trace.count(self.width, axes if axes.group else ROW))
        return self.named("count" if axes.group else "width", found)

    def spread(self, value: Value) -> Value:
        """So that a reducer can take it."""
        is_fine = self.axes(value) in (ELEMENT, COLUMN)
        found = value if is_fine else apply(primitives.WHERE, column() >= 0, value, 0)
        return (
            Value(addressing.sized(self.trace, node_of(found), self.width)) if self.width else found
        )

    def mean(self, value: Value) -> Value:
        return self.spread(value).mean() if self.axes(value).varies_in_a_row else value

    def summed(self, value: Value, fine: Axes, coarse: Axes) -> Value:
        """From a value for each element or group, to one for each larger group or row."""
        if fine.group:
            value = value / self.count(fine)
        if not self.axes(value).varies_in_a_row:
            return value * self.count(coarse)
        return self.spread(value).sum(group=coarse.group or None)

    def through_peak(self, gradient: Value, peak: Value, x: Value) -> OnlyWhere | None:
        """Elements that tie share it evenly. Where the peak is NaN, so are all their gradients."""
        if node_of(peak) in self._cancelling:
            return None
        ties = self.summed(apply(primitives.WHERE, x == peak, 1, 0), self.axes(x), self.axes(peak))
        share = apply(primitives.WHERE, isnan(peak), peak, gradient / self.named("ties", ties))
        return OnlyWhere((x == peak) | isnan(peak), share)


def _shared_start(parts: Iterable[_Part]) -> tuple[Condition, ...]:
    shared: list[Condition] = []
    for alike in zip(*(x.conditions for x in parts), strict=False):
        if len(set(alike)) > 1:
            break
        shared.append(alike[0])
    return tuple(shared)


def _of_load_by_index(f: Functions, g: Value, y: Value, row: Value, index: Value) -> Value:
    """An index outside the row gave NaN, and so gives NaN to every element's gradient."""
    is_in_row = f.named("is_in_row", (index >= 0) & (index < f.count()))
    elsewhere = f.named("zero_or_nan", apply(primitives.WHERE, is_in_row, 0, math.nan))
    return apply(primitives.WHERE, column() == index, g, elsewhere)


def _of_gather(f: Functions, g: Value, y: Value, row: Value, index: Value) -> Value:
    f.width = addressing.width_of(node_of(row))
    elsewhere = apply(primitives.WHERE, (index >= 0) & (index < f.count()), 0, math.nan).sum()
    found = Value(selection.scattered(f.trace, node_of(g), node_of(index), f.width))
    return found + f.named("zero_or_nan", elsewhere)


def _of_top_value(f: Functions, g: Value, y: Value, terms: Value) -> Value:
    f.width, ids = addressing.width_of(node_of(terms)), selection.ids_of(f.trace, node_of(y))
    return Value(selection.scattered(f.trace, node_of(g), ids, f.width))


def _rules_of_part(node: Node) -> list[Rule]:
    def of_slice(f: Functions, g: Value, y: Value, x: Value) -> Value:
        assert node.view
        width = addressing.width_of(node_of(x))
        return Value(addressing.padded(f.trace, node_of(g), node.view, width))

    def of_join(place: int, f: Functions, g: Value, *values: Value) -> Value:
        whole = addressing.sized(f.trace, node_of(g), addressing.width_of(node))
        return Value(addressing.sliced(f.trace, whole, addressing.views_of(node)[place]))

    if is_step(node, CONCAT, INTERLEAVE):
        return [functools.partial(of_join, place) for place in range(len(node.sources))]
    return [of_slice if node.view else primitives.unchanged]


class _Sweep:
    def __init__(self, trace: Trace, results: Sequence[Node], sources: Sequence[Operand]) -> None:
        self.trace, self.formula = trace, Graph(trace.graph(*results).nodes, variable_names(trace))
        self.f = Functions(trace, cancelling_peaks(self.formula, results))
        self.late = self.formula.following(x for x in self.formula.of(Reduce) if x.is_total)
        self.names = names_for(self.formula)
        trace.hints |= {x: name for x, name in self.names.items() if x.sources}
        self.uses = Counter(y for x in self.formula.nodes for y in set(x.sources))
        self.varying = {trace.load(x) for x in sources}
        for node in self.formula.nodes:
            if not node.is_bool and self.varying.intersection(self._rules(node)[0]):
                self.varying.add(node)
        self.shares: dict[Node, dict[Repeats, list[_Part]]] = defaultdict(lambda: defaultdict(list))

    def _rules(self, node: Node) -> tuple[Sequence[Node], Sequence[Rule | None]]:
        """What the node is made from, and its derivative for each."""
        if isinstance(node, Load) and node.column and not node.table_row:
            rule = _of_gather if node.is_gather else _of_load_by_index
            return (self.trace.load(node.operand), node.column), [rule]
        if is_step(node, TOP_VALUE):
            return node.sources[0].sources, [_of_top_value]
        if is_step(node, *PARTS):
            return node.sources, _rules_of_part(node)
        if isinstance(node, Reduce):
            return node.sources, node.reducer.derivative
        return node.sources, node.primitive.derivative if isinstance(node, Map) else ()

    def _hinted(self, part: _Part, node: Node, user: Node | None = None) -> _Part:
        """Its name is that of the node's gradient, or of the share that one user brings."""
        name = f"grad_{self.names.get(node, 'row')}"
        if user and self.uses[node] > 1:
            way = f"_via_{self.names[user]}"
            name += way if len(name + way) <= _LONGEST_HINT else "_share"
        self.trace.hints.setdefault(node_of(part.value), name)
        return part

    def _value(self, node: Node) -> Any:
        return node.value if isinstance(node, Constant) else Value(node)

    def _all_met(self, conditions: Sequence[Condition]) -> Value:
        tests = (Value(x) if holds else ~Value(x) for x, holds in conditions)
        return functools.reduce(operator.and_, tests)

    def _masked(self, value: Value, conditions: Sequence[Condition]) -> Value:
        for node, holds in reversed(conditions):
            value = apply(primitives.WHERE, Value(node), *((value, 0), (0, value))[not holds])
        return value

    def _merged(self, parts: Sequence[_Part]) -> tuple[_Part, tuple[Condition, ...]]:
        """Their sum; and any further condition outside which that is already 0."""
        shared, by_rest = _shared_start(parts), dict[tuple[Condition, ...], Value]()
        for part in parts:
            rest = part.conditions[len(shared) :]
            by_rest[rest] = by_rest[rest] + part.value if rest in by_rest else part.value
        match list(by_rest):
            case [((test, _),), ((same, _),)] if test is same:
                branches = [by_rest[((test, x),)] for x in (True, False)]
                return _Part(apply(primitives.WHERE, Value(test), *branches), shared), ()
        total = functools.reduce(operator.add, (self._masked(x, y) for y, x in by_rest.items()))
        if () in by_rest:
            return _Part(total, shared), ()
        any_met = functools.reduce(operator.or_, map(self._all_met, by_rest))
        return _Part(total, shared), ((node_of(any_met), True),)

    def _is_even_over(self, condition: Condition, axes: Axes) -> bool:
        own = condition[0].axes
        return not own.varies_in_a_row or 0 < axes.group <= own.group

    def _masked_within(self, part: _Part, axes: Axes) -> tuple[_Part, list[Condition]]:
        """With the conditions that vary within an entry of these axes applied to it; and those."""
        kept = tuple(x for x in part.conditions if self._is_even_over(x, axes))
        applied = [x for x in part.conditions if x not in kept]
        return _Part(self._masked(part.value, applied), kept), applied

    def _to_operand(self, part: _Part, fine: Axes, operand: Node) -> _Part:
        """Sums over what the operand was broadcast to."""
        coarse = operand.axes
        if coarse in (fine, ELEMENT, COLUMN, SCALAR):
            return part
        part, applied = self._masked_within(part, coarse)
        total = self.f.summed(part.value, fine, coarse)
        is_used = [(node_of(total != 0), True)] * bool(applied)
        return _Part(total, (*part.conditions, *is_used))

    def _through(self, node: Node, part: _Part, repeats: Repeats) -> None:
        (sources, rules), is_reduction = self._rules(node), isinstance(node, Reduce)
        self.f.width = node.width or node_of(part.value).width
        picks = isinstance(node, Load) or is_step(node, TOP_VALUE)
        if picks or is_step(node, *PARTS):
            # The node moves columns, so conditions on them would not fit its sources.
            part = self._masked_within(part, ROW)[0]
        if is_reduction and node.axes == ELEMENT:  # a norm, whose rules look along the row
            part, applied = self._masked_within(part, ROW)
            if applied:
                met = apply(primitives.WHERE, self._all_met(applied), 1, 0)
                is_used = self.f.spread(met).max() > 0
                part = _Part(part.value, (*part.conditions, (node_of(is_used), True)))
        own = ELEMENT if picks else node.axes  # an index compares every column
        given = (self.f, part.value, self._value(node), *map(self._value, sources))
        for operand, rule in zip(sources, rules, strict=False):
            found = rule(*given) if rule and operand in self.varying else None
            for piece in found if isinstance(found, tuple) else [found]:
                conditions = part.conditions
                if isinstance(piece, OnlyWhere):
                    test = node_of(piece.condition)
                    if not isinstance(test, Constant):
                        conditions = (*conditions, (test, piece.holds))
                    elif bool(test.value) != piece.holds:
                        continue
                    piece = piece.gradient
                if piece is None:
                    continue
                fine = operand.axes if is_reduction else own
                if self.f.width and operand.axes.step and not operand.width:
                    piece = Value(addressing.sized(self.trace, node_of(piece), self.f.width))
                key = not is_reduction and repeats
                if operand.axes == SCALAR and not key:
                    key = (ROW if is_reduction else own, self.f.width)
                share = self._to_operand(_Part(piece, conditions), fine, operand)
                self.shares[operand][key].append(self._hinted(share, operand, node))

    def run(self, seeds: Sequence[tuple[Node, Value]]) -> None:
        for node, gradient in seeds:
            own, axes = node.width if node.axes.step else None, self.f.axes(gradient)
            self.f.width = self.trace.common_width(own, node_of(gradient).width)
            if node in self.varying:
                key = node in self.late or (node.axes == SCALAR and (axes, self.f.width))
                self.shares[node][key].append(self._to_operand(_Part(gradient), axes, node))
        for node in (x for x in reversed(self.formula.nodes) if x.sources):
            for repeats, shares in sorted(self.shares[node].items(), key=lambda x: x[0] is True):
                self.trace.standing_at = node.location
                part, further = self._merged(shares)
                is_of_row = isinstance(node, Reduce) and node.axes == ROW
                if is_of_row or node in self.formula.names:
                    self.f.named(f"grad_{self.names[node]}", part.value)
                part = self._hinted(_Part(part.value, (*part.conditions, *further)), node)
                self._through(node, part, repeats)

    def _total(self, node: Node, repeats: Repeats) -> Value | None:
        if not (shares := self.shares[node].get(repeats)):
            return None
        part = self._hinted(self._merged(shares)[0], node)
        found = self._masked(part.value, part.conditions)
        if isinstance(repeats, bool):
            return found
        axes, self.f.width = repeats
        found = found / self.f.count(axes) if axes.group else found
        return over_everything(self.f, self.f.spread(found) if axes.step else found)

    def gradient_of(self, operand: Operand) -> Value | None:
        node = self.trace.load(operand)
        if node.axes == SCALAR:
            totals = [self._total(node, x) for x in self.shares[node]]
            return functools.reduce(operator.add, totals) if totals else None
        by_rows, once, self.f.width = self._total(node, False), self._total(node, True), node.width
        if node.axes != COLUMN or (by_rows is None and once is None):
            return by_rows
        total = self.f.named(f"d{operand.name}", over_all_rows(self.f, by_rows))
        return total if once is None else total + once


def over_all_rows(f: Functions, value: Value | None) -> Value:
    return f.spread(Value(node_of(0)) if value is None else value).sum(axis=0)


def over_everything(f: Functions, value: Value) -> Value:
    return Value(f.trace.reduce(reducers.SUM, SCALAR, node_of(value)))


def gradients(
    trace: Trace, seeds: Sequence[tuple[Node, Value]], sources: Sequence[Operand]
) -> Mapping[Operand, Value]:
    """From those of the results. Empty if none reaches any of the sources."""
    sweep = _Sweep(trace, [node for node, _ in seeds], sources)
    sweep.run(seeds)
    found = {node: sweep.gradient_of(node) for node in sources}
    if all(x is None for x in found.values()):
        return {}

    def zero(node: Operand) -> Value:
        nothing, sweep.f.width = Value(node_of(0)), trace.width_of(node)
        if node.axes == SCALAR:
            return over_everything(sweep.f, Value(trace.count(None)) * 0)
        return over_all_rows(sweep.f, None) if node.axes == COLUMN else nothing

    return {node: zero(node) if x is None else x for node, x in found.items()}
