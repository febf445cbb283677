"""Finds the maxima that a formula subtracts only to stay in range, as softmax does.

Their own gradient is 0, and working it out would cost passes and add rounding noise. The proof adds
t to a maximum, and follows whether each value then grows by a multiple of t, or by a factor of
exp(a multiple of t).
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from codegen.graph import primitives, reducers
from codegen.graph.axes import ROW
from codegen.graph.nodes import Constant, Graph, Map, Node, Reduce, is_step


class _Change(NamedTuple):
    added: int = 0
    exponent: int = 0


_NONE = _Change()


def _is_infinity_test(node: Node, peak: Node) -> bool:
    match node:
        case Map(primitive=primitives.EQ, sources=[size, Constant(value=math.inf)]):
            return is_step(size, primitives.ABS) and size.sources == (peak,)
    return False


def _change(node: Node, given: Sequence[_Change | None], peak: Node) -> _Change | None:
    """None if it is of neither kind."""
    name = node.name
    if node is peak:
        return _Change(added=1)
    if name == reducers.EXP_SUM.name and node.sources == peak.sources:
        return _Change(exponent=-1)
    if is_step(node, primitives.WHERE) and _is_infinity_test(node.sources[0], peak):
        return given[2]  # as in logsumexp, which has no derivative there
    if all(x == _NONE for x in given):
        return _NONE
    sign = -1 if name in ("sub", "div") else 1
    match name, given:
        case ("add" | "sub", [_Change(a, 0), _Change(b, 0)]):
            return _Change(added=a + sign * b)
        case ("mul" | "div", [_Change(0, a), _Change(0, b)]):
            return _Change(exponent=a + sign * b)
        case ("neg", [_Change(added, exponent)]):
            return _Change(-added, exponent)
        case ("exp", [_Change(added, 0)]):
            return _Change(exponent=added)
        case ("log", [_Change(0, exponent)]):
            return _Change(added=exponent)
        case ("sum" | "mean", [_Change(0, _) as same]) if node.axes == ROW:
            # All terms share the peak.
            return same
        case ("add" | "sub", [a, b]) | ("where", [_Change(0, 0), a, b]) if a == b:
            return a
        case ("to", [same, *_]):
            return same
    return None


def cancelling_peaks(formula: Graph, results: Sequence[Node]) -> set[Node]:
    def cancels(peak: Node) -> bool:
        changes = formula.evaluate(partial(_change, peak=peak))
        return all(changes[x] == _NONE for x in results)

    peaks = (x for x in formula.of(Reduce) if x.reducer is reducers.MAX and x.axes == ROW)
    return set(filter(cancels, peaks))
