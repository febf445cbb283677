"""Finds where in a formula an intermediate leaves its dtype's range, or a sum cancels."""

import math

import numpy as np

from codegen.dtypes import Array
from codegen.spec import primitives
from codegen.spec.expression import Call, Node
from codegen.spec.instance import Instance

_NOTABLE_BITS = 4


def range_faults(instance: Instance, values: dict[Node, Array]) -> dict[str, Array]:
    """For each step that overflows or underflows, in words, the inputs at which it does."""
    if not instance.compute.is_float or instance.only_moves:
        return {}
    layout, expression = instance.compute.layout, instance.spec.expression
    faults: dict[str, Array] = {}
    for call in expression.calls:
        if call is expression.result or not call.primitive.ulps:
            continue
        operands = [values[node] for node in call.operands]
        ordinary = np.all([np.isfinite(x) & (x != 0) for x in operands], axis=0)
        size = np.abs(values[call])
        tiny = (size < layout.smallest_normal) & ((size > 0) | call.primitive.can_underflow)
        for verb, where in (("overflows", size > layout.largest), ("underflows", tiny)):
            words = f"{call.location}: {call.primitive.name} {verb} {instance.compute}"
            faults[words] = faults.get(words, False) | (ordinary & where)
    return faults


def cancellation(instance: Instance, values: dict[Node, Array], index: int) -> str | None:
    """The sum that loses the most leading bits of already rounded terms, at one input."""
    if not instance.compute.is_float:
        return None
    worst, lost_bits = None, float(_NOTABLE_BITS)
    for call in instance.spec.expression.calls:
        is_sum = call.primitive in (primitives.ADD, primitives.SUB)
        if is_sum and any(isinstance(node, Call) for node in call.operands):
            terms = max(abs(float(values[node][index])) for node in call.operands)
            total = abs(float(values[call][index]))
            if 0 < terms < math.inf and total < terms:
                lost = math.log2(terms) - math.log2(total) if total else math.inf
                if lost > lost_bits:
                    worst, lost_bits = call, lost
    if worst is None:
        return None
    amount = "all" if lost_bits > instance.compute.layout.mantissa_bits else f"{lost_bits:.0f}"
    return f"{worst.location}: {worst.primitive.name} cancels, losing {amount} of the bits"
