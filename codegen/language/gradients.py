"""Reverse-mode differentiation, within the trace of a backward op.

The gradient of a value has that value's extent, or a coarser one that broadcasts to it. A value for
each column keeps a gradient for each element, which is summed over the rows only at its input.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codegen.language import primitives, reducers
from codegen.language.expression import Call, Constant, Node, Operand
from codegen.language.extents import COLUMN, ELEMENT, ROW, Extent, after_totals
from codegen.language.peaks import cancelling_peaks
from codegen.language.slopes import OnlyWhere
from codegen.language.tracing import Trace, Value, apply, column

Condition = tuple[Node, bool]  # and whether it must hold
_BY_NAME = {x.name: x for x in vars(primitives).values() if isinstance(x, primitives.Primitive)}


@dataclass(frozen=True)
class _Part:
    """Of a gradient. It counts only where all its conditions are met."""

    value: Value
    conditions: tuple[Condition, ...] = ()


class Functions:
    """What a derivative's rule may use: these, and each primitive by its name."""

    def __init__(self, trace: Trace, cancelling: set[Node]) -> None:
        self.trace, self._cancelling = trace, cancelling

    def __getattr__(self, name: str) -> Callable[..., Value]:
        return functools.partial(apply, _BY_NAME[name])

    def named(self, name: str, value: Value) -> Value:
        self.trace.derived_names.setdefault(self.trace.node_of(value), name)
        return value

    def extent(self, value: Value) -> Extent:
        return self.trace.extent_of(self.trace.node_of(value))

    def pow(self, base: Any, exponent: Any) -> Any:
        is_plain = not isinstance(exponent, Value) and exponent == 1
        return base if is_plain else base**exponent

    def column(self) -> Value:
        return column()

    def reduced(self, name: str, *operands: Any, group: int | None = None) -> Value:
        return apply(reducers.reducer(name, group, False), *operands)

    def count(self, group: int | None = None) -> Value:
        return self.named("count" if group else "width", self.reduced("count", 1, group=group))

    def spread(self, value: Value) -> Value:
        """So that a reducer can take it."""
        is_fine = self.extent(value) in (ELEMENT, COLUMN)
        return value if is_fine else apply(primitives.WHERE, column() >= 0, value, 0)

    def mean(self, value: Value) -> Value:
        return self.spread(value).mean() if self.extent(value).varies_in_a_row else value

    def summed(self, value: Value, fine: Extent, coarse: Extent) -> Value:
        """From a value for each element or group, to one for each larger group or row."""
        if fine.group:
            value = value / self.count(fine.group)
        if not self.extent(value).varies_in_a_row:
            return value * self.count(coarse.group or None)
        return self.spread(value).sum(group=coarse.group or None)

    def through_peak(self, gradient: Value, peak: Value, x: Value) -> OnlyWhere | None:
        """Elements that tie share it evenly."""
        if self.trace.node_of(peak) in self._cancelling:
            return None
        ties = self.summed(
            apply(primitives.WHERE, x == peak, 1, 0), self.extent(x), self.extent(peak)
        )
        return OnlyWhere(x == peak, gradient / self.named("ties", ties))


def _shared_start(parts: Iterable[_Part]) -> tuple[Condition, ...]:
    shared: list[Condition] = []
    for alike in zip(*(x.conditions for x in parts), strict=False):
        if len(set(alike)) > 1:
            break
        shared.append(alike[0])
    return tuple(shared)


class _Sweep:
    def __init__(self, trace: Trace, results: Sequence[Node], sources: Sequence[Node]) -> None:
        self.trace, self.formula = trace, trace.expression(results)
        self.f = Functions(trace, cancelling_peaks(self.formula, results))
        self.late = after_totals(self.formula)
        self.varying: set[Node] = set(sources)
        for call in self.formula.calls:
            if not call.is_bool and self.varying.intersection(call.operands):
                self.varying.add(call)
        # By node, and by whether it comes from after a sum over all rows, and so counts once.
        self.parts: dict[tuple[Node, bool], list[_Part]] = defaultdict(list)

    def _value(self, node: Node) -> Any:
        return node.value if isinstance(node, Constant) else Value(self.trace, node)

    def _all_met(self, conditions: Sequence[Condition]) -> Value:
        tests = (
            Value(self.trace, x) if holds else ~Value(self.trace, x) for x, holds in conditions
        )
        return functools.reduce(operator.and_, tests)

    def _masked(self, value: Value, conditions: Sequence[Condition]) -> Value:
        for node, holds in reversed(conditions):
            value = apply(
                primitives.WHERE, Value(self.trace, node), *((value, 0), (0, value))[not holds]
            )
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
                return _Part(
                    apply(primitives.WHERE, Value(self.trace, test), *branches), shared
                ), ()
        total = functools.reduce(operator.add, (self._masked(x, y) for y, x in by_rest.items()))
        if () in by_rest:
            return _Part(total, shared), ()
        any_met = functools.reduce(operator.or_, map(self._all_met, by_rest))
        return _Part(total, shared), ((self.trace.node_of(any_met), True),)

    def _is_even_over(self, condition: Condition, extent: Extent) -> bool:
        own = self.trace.extent_of(condition[0])
        return not own.varies_in_a_row or 0 < extent.group <= own.group

    def _gathered(self, part: _Part, extent: Extent) -> tuple[_Part, list[Condition]]:
        """With the conditions that vary within this extent applied to it; and those."""
        kept = tuple(x for x in part.conditions if self._is_even_over(x, extent))
        applied = [x for x in part.conditions if x not in kept]
        return _Part(self._masked(part.value, applied), kept), applied

    def _to_operand(self, part: _Part, fine: Extent, operand: Node) -> _Part:
        """Sums over what the operand was broadcast to."""
        coarse = self.trace.extent_of(operand)
        if coarse in (fine, ELEMENT, COLUMN):
            return part
        part, applied = self._gathered(part, coarse)
        total = self.f.summed(part.value, fine, coarse)
        is_used = [(self.trace.node_of(total != 0), True)] * bool(applied)
        return _Part(total, (*part.conditions, *is_used))

    def _through(self, call: Call, part: _Part, counts_once: bool) -> None:
        primitive, own = call.primitive, self.trace.extent_of(call)
        if primitive.name in reducers.NORMALIZERS:  # whose rules look along the row
            part, applied = self._gathered(part, ROW)
            if applied:
                is_used = (
                    self.f.spread(apply(primitives.WHERE, self._all_met(applied), 1, 0)).max() > 0
                )
                part = _Part(part.value, (*part.conditions, (self.trace.node_of(is_used), True)))
        given = (self.f, part.value, self._value(call), *map(self._value, call.operands))
        for operand, rule in zip(call.operands, primitive.derivative, strict=False):
            found = rule(*given) if rule and operand in self.varying else None
            for piece in found if isinstance(found, tuple) else [found]:
                conditions = part.conditions
                if isinstance(piece, OnlyWhere):
                    test = self.trace.node_of(piece.condition)
                    if not isinstance(test, Constant):
                        conditions = (*conditions, (test, piece.holds))
                    elif bool(test.value) != piece.holds:
                        continue
                    piece = piece.gradient
                if piece is None:
                    continue
                fine = ELEMENT if primitive.takes_index else own
                if primitive.reducer:
                    fine = self.trace.extent_of(operand)
                key = (operand, counts_once and not primitive.reducer)
                self.parts[key].append(self._to_operand(_Part(piece, conditions), fine, operand))

    def run(self, seeds: Sequence[tuple[Node, Value]]) -> None:
        for node, gradient in seeds:
            if node in self.varying:
                part, extent = _Part(gradient), self.f.extent(gradient)
                self.parts[node, node in self.late].append(self._to_operand(part, extent, node))
        for call in reversed(self.formula.calls):
            for counts_once in (False, True):
                if parts := self.parts.get((call, counts_once)):
                    self.trace.stand_at = call.location
                    part, further = self._merged(parts)
                    kind = call.primitive.name.rpartition("_")[2] * (
                        self.trace.extent_of(call) == ROW
                    )
                    if name := self.formula.names.get(call, kind if call.primitive.reducer else ""):
                        self.f.named(f"d{name}", part.value)
                    self._through(
                        call, _Part(part.value, (*part.conditions, *further)), counts_once
                    )

    def _total(self, node: Node, counts_once: bool) -> Value | None:
        if not (parts := self.parts.get((node, counts_once))):
            return None
        part, _ = self._merged(parts)
        return self._masked(part.value, part.conditions)

    def gradient_of(self, node: Operand) -> Value | None:
        by_rows, once = self._total(node, False), self._total(node, True)
        if self.trace.extent_of(node) != COLUMN or (by_rows is None and once is None):
            return by_rows
        total = self.f.named(f"d{node.name}", over_all_rows(self.f, by_rows))
        return total if once is None else total + once


def over_all_rows(f: Functions, value: Value | None) -> Value:
    return f.spread(Value(f.trace, f.trace.node_of(0)) if value is None else value).sum(axis=0)


def gradients(
    trace: Trace, seeds: Sequence[tuple[Node, Value]], sources: Sequence[Operand]
) -> Mapping[Operand, Value]:
    """From those of the results. Empty if none reaches any of the sources."""
    sweep = _Sweep(trace, [node for node, _ in seeds], sources)
    sweep.run(seeds)
    found = {node: sweep.gradient_of(node) for node in sources}
    if all(x is None for x in found.values()):
        return {}

    def zero(node: Node) -> Value:
        is_by_column = trace.extent_of(node) == COLUMN
        return over_all_rows(sweep.f, None) if is_by_column else Value(trace, trace.node_of(0))

    return {node: zero(node) if x is None else x for node, x in found.items()}
