"""Finds the maxima that a formula subtracts only to stay in range, as softmax does.

Their own gradient is 0, and working it out would cost passes and add rounding noise. The proof adds
t to a maximum, and follows whether each value then grows by a multiple of t, or by a factor of
exp(a multiple of t).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from codegen.language import primitives, reducers
from codegen.language.expression import Call, Constant, Expression, Node


class _Change(NamedTuple):
    added: int = 0
    exponent: int = 0


_NONE = _Change()


def _is_infinity_test(node: Node, peak: Node) -> bool:
    match node:
        case Call(primitives.EQ, (Call(primitives.ABS, (same,)), Constant(math.inf))):
            return same is peak
    return False


def _change(call: Call, peak: Call, given: Sequence[_Change | None]) -> _Change | None:
    """None if it is of neither kind."""
    primitive, name = call.primitive, call.primitive.name
    if call is peak:
        return _Change(added=1)
    if name == "exp_sum" and call.operands == peak.operands:
        return _Change(exponent=-1)
    if primitive is primitives.WHERE and _is_infinity_test(call.operands[0], peak):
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
        case ("sum" | "mean", [_Change(0, _) as same]) if _is_along_the_row(call, peak):
            return same
        case ("add" | "sub", [a, b]) | ("where", [_Change(0, 0), a, b]) if a == b:
            return a
        case ("to", [same, *_]):
            return same
    return None


def _is_along_the_row(call: Call, peak: Call) -> bool:
    """Whether all that it adds up has the same maximum."""
    return call.primitive.reducer == peak.primitive.reducer


def cancelling_peaks(formula: Expression, results: Sequence[Node]) -> set[Node]:
    found: set[Node] = set()
    for peak in formula.calls:
        if peak.primitive is reducers.reducer("max", None, False):
            changes: dict[Node, _Change | None] = {}
            for call in formula.calls:
                changes[call] = _change(call, peak, [changes.get(x, _NONE) for x in call.operands])
            if all(changes.get(x, _NONE) == _NONE for x in results):
                found.add(peak)
    return found
