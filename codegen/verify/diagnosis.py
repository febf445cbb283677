"""Finds the line at which a formula loses accuracy: it overflows, underflows or cancels."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from codegen.dtypes import Array
from codegen.language import primitives
from codegen.language.evaluation import node_values
from codegen.language.expression import Call, Expression, Node
from codegen.language.instance import Instance

_NOTABLE_BITS = 2
_MOST_VALUES = 1 << 22  # of all nodes together, which bounds the memory that a long formula takes

Faults = dict[str, Array]  # for each step that leaves its range, in words, where it does


def batches(instance: Instance, count: int) -> Iterator[slice]:
    size = _MOST_VALUES // len(instance.expression.nodes)
    return (slice(start, min(start + size, count)) for start in range(0, max(count, 1), size))


def _reaching_result(expression: Expression, values: dict[Node, Array]) -> dict[Node, Any]:
    """Where each node counts, which in a branch that `where` drops it does not."""
    counts: dict[Node, Any] = dict.fromkeys(expression.nodes, False) | {expression.result: True}
    for call in reversed(expression.calls):
        taken: Sequence[Any] = [True] * len(call.operands)
        if call.primitive is primitives.WHERE:
            taken = [True, values[call.operands[0]], ~values[call.operands[0]]]
        for operand, where in zip(call.operands, taken, strict=True):
            counts[operand] = counts[operand] | (counts[call] & where)
    return counts


def range_faults(instance: Instance, operands: Sequence[Any], is_last: bool = True) -> Faults:
    """The last step of all may overflow or vanish, as its exact result then does too."""
    expression = instance.expression
    if not instance.compute.is_float or instance.only_moves:
        return {}
    values, layout = node_values(instance, operands), instance.compute.layout
    counts = _reaching_result(expression, values)
    faults: Faults = {}
    for call in filter(instance.rounds, expression.calls):
        if call is expression.result and is_last:
            continue
        ordinary = np.all(
            [np.isfinite(values[x]) & (values[x] != 0) for x in call.operands], axis=0
        )
        size = np.abs(values[call])
        tiny = (size < layout.smallest_normal) & ((size > 0) | call.primitive.can_underflow)
        for verb, where in (("overflows", size > layout.largest), ("underflows", tiny)):
            words = f"{call.location}: {call.primitive.name} {verb} {instance.compute}"
            faults[words] = faults.get(words, False) | (ordinary & where & counts[call])
    return faults


def _lost_bits(call: Call, operands: list[Array], position: int, unit: float) -> float:
    """By how many bits the result moves more than this operand does, when that is rounded."""
    result, worst = call.primitive.numpy(*operands), 1.0
    for factor in (1 - unit, 1 + unit):
        nudged = [x * factor if i == position else x for i, x in enumerate(operands)]
        moved = call.primitive.numpy(*nudged)
        change = moved != result if call.is_bool else np.abs(moved / result - 1)
        worst = float(np.fmax(worst, change[0] / unit))
    return math.log2(worst)


def magnification(instance: Instance, operands: Sequence[Any]) -> str | None:
    """The step that most magnifies an earlier rounding, for operands of one element."""
    if not instance.compute.is_float or instance.only_moves:
        return None
    expression, bits = instance.expression, instance.compute.layout.mantissa_bits
    values = node_values(instance, operands)
    counts, inexact = _reaching_result(expression, values), set[Node]()
    worst, most = None, float(_NOTABLE_BITS)
    for call in expression.calls:
        for position, node in enumerate(call.operands):
            if node in inexact and np.any(counts[call]):
                with np.errstate(all="ignore"):
                    lost = _lost_bits(
                        call, [values[x] for x in call.operands], position, 2.0**-bits
                    )
                worst, most = (call, lost) if lost > most else (worst, most)
        if instance.dtype_of(call).is_float and (call.primitive.ulps or inexact & {*call.operands}):
            inexact.add(call)
    if worst is None:
        return None
    is_sum = worst.primitive in (primitives.ADD, primitives.SUB)
    verb = "cancels" if is_sum else "magnifies an earlier rounding"
    amount = "all" if most >= bits else f"{most:.0f}"
    return f"{worst.location}: {worst.primitive.name} {verb}, losing {amount} of the bits"
