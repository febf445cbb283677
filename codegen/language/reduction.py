"""Reductions: a map on each element, a combine of two partial results, and a finish."""

import inspect
import numbers
from collections.abc import Callable
from typing import Any

from codegen.errors import InputError, Location
from codegen.formats import dtypes as formats
from codegen.formats.dtypes import BOOL, I64, DType
from codegen.graph import folds
from codegen.graph.axes import ELEMENT, ROW
from codegen.graph.nodes import Fold, Graph, Node, Operand
from codegen.graph.primitive import Rounding
from codegen.language.declaration import (
    Domain,
    DTypes,
    Function,
    Loop,
    Spec,
    declared,
    parse_domain,
    parse_dtypes,
    parse_name,
    parse_tolerance,
)
from codegen.language.results import by_name, finished, stored
from codegen.language.signature import operands_of
from codegen.language.tracing import Trace, calling_frame, location_of, recording
from codegen.language.value import Value


class _Part:
    """One of the functions that a reduction is made of."""

    def __init__(self, role: str, given: object, count: int, location: Location) -> None:
        function = given.function if isinstance(given, Spec) else given
        if not inspect.isfunction(function):
            raise InputError(f"the {role} must be a Python function or an op", location)
        self.role, self.function, self.location = role, function, location
        self.operands = operands_of(function, {}, False, location)
        if [x.axes for x in self.operands] != [ELEMENT] * count:
            raise InputError(f"the {role} must take {count} value(s), and no scalar", location)

    def applied(self, trace: Trace, *arguments: Node) -> Node:
        trace.file = self.function.__code__.co_filename
        results = by_name(self.function(*map(Value, arguments)), trace, self.location)
        if list(results) != ["out"]:
            raise InputError(f"the {self.role} must return one value", self.location)
        return results["out"]

    def as_merge(self, is_search: bool) -> Graph:
        with recording(trace := Trace(self.function, False, False)):
            result = self.applied(trace, *map(trace.load, self.operands))
            result = result if is_search else trace.number(result)
        out = Operand("out", ELEMENT, Rounding(BOOL if is_search else None))
        return finished(trace, [stored(trace, result, out, result.location)], self.operands)


def _declared(
    function: Function,
    parts: tuple[_Part, _Part, _Part],
    identity: object,
    output: DType | None,
    dtypes: DTypes,
    is_search: bool = False,
    **fields: Any,
) -> Spec:
    (first, combine, last), location = parts, parts[0].location
    merge = combine.as_merge(is_search)
    if not isinstance(identity, numbers.Real) or identity != identity:
        raise InputError(f"the identity must be a number, not {identity!r}", location)
    with recording(trace := Trace(function, False, False)):
        terms = trace.number(first.applied(trace, trace.load(first.operands[0])))
        trace.standing_at = location
        start = trace.constant(+identity)
        reducer = folds.reducer_of(merge, start)
        total = trace.node(Fold, ROW, terms, reducer=reducer, merge=merge, identity=start)
        count, trace.standing_at = trace.count(None), None
        result = last.applied(trace, total, count)
    trace.names |= {total: last.operands[0].name, count: last.operands[1].name}
    store = stored(trace, result, Operand("out", ROW, Rounding(output)), result.location)
    name = parse_name(function, None, "reduction", location)
    return declared(
        Spec(
            name=name,
            op=name,
            function=function,
            location=location,
            dtypes=parse_dtypes(dtypes, location),
            graph=finished(trace, [store], first.operands),
            loop=Loop.REDUCTION,
            **fields,
        )
    )


def _total(total: Value, count: Value) -> Value:
    return total


def reduction(
    *,
    combine: Function,
    identity: float,
    finish: Function = _total,
    dtypes: DTypes = formats.FLOATS,
    output: object = None,
    needs_elements: bool = False,
    relative: float = 0.0,
    absolute: float = 0.0,
    domain: Domain | None = None,
) -> Callable[[Function], Spec]:
    """Declares a reduction over any axes; the decorated function is its map.

    `combine(a, b)` must be associative and commutative, with `identity` as its neutral element.
    """
    location = location_of(calling_frame())

    def declare(function: Function) -> Spec:
        first = _Part("map", function, 1, location)
        return _declared(
            function,
            (first, _Part("combine", combine, 2, location), _Part("finish", finish, 2, location)),
            identity,
            None if output is None else formats.parse(output, location),
            dtypes,
            needs_elements=needs_elements,
            tolerance=parse_tolerance(None, relative, absolute, location),
            domain=parse_domain(domain, first.operands, location),
        )

    return declare


def search(*, identity: float, dtypes: DTypes) -> Callable[[Function], Spec]:
    """Declares a search for the first position that no other beats, by whether a beats b."""
    location = location_of(calling_frame())

    def declare(function: Function) -> Spec:
        first, last = _Part("map", lambda x: x, 1, location), _Part("finish", _total, 2, location)
        parts = (first, _Part("beats", function, 2, location), last)
        return _declared(function, parts, identity, I64, dtypes, True, needs_elements=True)

    return declare
