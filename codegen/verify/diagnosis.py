"""Finds the line at which a formula loses accuracy: it overflows, underflows or cancels."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array
from codegen.graph import primitives
from codegen.graph.evaluation import Shape, evaluate
from codegen.graph.folds import folded
from codegen.graph.intervals import Step
from codegen.graph.nodes import Fold, Graph, Load, Map, Node, Reduce, is_step
from codegen.graph.parts import PARTS

_NOTABLE_BITS = 2

Values = Mapping[Node, Array]
Fault = tuple[Node, str, Array]  # a step that leaves its range, that in words, and where it does
Faults = dict[str, Array]


def _reaching(part: Graph, values: Values) -> dict[Node, Any]:
    """Where each node counts, which in a branch that `where` drops it does not."""
    counts: dict[Node, Any] = dict.fromkeys(part.nodes, False) | {part.nodes[-1]: True}
    for node in reversed(part.nodes):
        taken: Sequence[Any] = [True] * len(node.sources)
        if is_step(node, primitives.WHERE):
            taken = [True, values[node.sources[0]], ~values[node.sources[0]]]
        own = (
            np.any(counts[node])
            if isinstance(node, Reduce) or is_step(node, *PARTS)
            else counts[node]
        )
        for source, where in zip(node.sources, taken, strict=True):
            reached = own & where
            is_of_row = source.width != node.width or (
                node.axes.step and isinstance(source, Reduce) and source.reducer.chooses
            )
            if is_of_row and np.ndim(reached):
                reached = reached.any(-1, keepdims=True)
            counts[source] = counts[source] | reached
    return counts


def steps_out_of_range(part: Graph, values: Values, is_last: bool = True) -> Iterator[Fault]:
    """Of one output. Its last step may overflow or vanish, as its exact result then does too."""
    counts = _reaching(part, values)
    for node in part.nodes[: -2 if is_last else -1]:
        if not (node.ulps and node.dtype.is_float) or isinstance(node, Fold):
            continue
        sources = node.sources if isinstance(node, Map) else ()
        ordinary = (np.isfinite(values[x]) & (values[x] != 0) for x in sources)
        matters = functools.reduce(np.logical_and, ordinary, counts[node])
        size, layout = np.abs(values[node]), node.dtype.layout
        can_vanish = isinstance(node, Map) and node.primitive.can_underflow
        huge = (size > layout.largest) & (bool(sources) | np.isfinite(size))
        tiny = (size < layout.smallest_normal) & ((size > 0) | can_vanish)
        for verb, where in (("overflows", huge), ("underflows", tiny)):
            yield node, f"{node.location}: {node.name} {verb} {node.dtype}", matters & where


def merge_faults(fold: Fold, values: Values, total: Step, shape: Shape) -> list[Fault]:
    merge, found = fold.merge, list[Fault]()

    def noting(*pair: Array) -> Array:
        given = {x.name: y for x, y in zip(merge.inputs, pair, strict=True)}
        known: Values = {x: given[x.operand.name] for x in merge.of(Load)}
        own = {**evaluate(merge, given, known=known), **known}
        for _, words, where in steps_out_of_range(merge, own, is_last=False):
            found.append((fold, words, np.broadcast_to(where, pair[0].shape)))
        return np.broadcast_to(own[merge.stores[0]], pair[0].shape)

    if not fold.ulps:
        return []
    folded(noting, np.broadcast_to(values[fold.sources[0]], shape), fold.identity.number)
    low, high = total.rounded.low, total.rounded.high
    in_some_order = f"{fold.location}: a partial result may leave the range of {fold.dtype}"
    return [*found, (fold, in_some_order, (np.isinf(low) | np.isinf(high)) & (low != high))]


def _lost_bits(node: Map, operands: list[Array], position: int, unit: float) -> float:
    """By how many bits the result moves more than this operand does, when that is rounded."""
    result, worst = node.primitive.numpy(*operands), 1.0
    for factor in (1 - unit, 1 + unit):
        nudged = [x * factor if i == position else x for i, x in enumerate(operands)]
        moved = node.primitive.numpy(*nudged)
        change = moved != result if node.is_bool else np.abs(moved / result - 1)
        worst = float(np.fmax(worst, change[0] / unit))
    return math.log2(worst)


def magnifying_step(part: Graph, values: Values) -> str | None:
    """The step that most magnifies an earlier rounding, for values of one element."""
    counts, inexact = _reaching(part, values), set[Node]()
    worst, most, bits = None, float(_NOTABLE_BITS), 0
    for node in part.nodes:
        for position, source in enumerate(node.sources):
            if isinstance(node, Map) and source in inexact and np.any(counts[node]):
                own = source.dtype.layout.mantissa_bits
                lost = _lost_bits(node, [values[x] for x in node.sources], position, 2.0**-own)
                worst, most, bits = (node, lost, own) if lost > most else (worst, most, bits)
        if node.dtype.is_float and (node.ulps or inexact & {*node.sources}):
            inexact.add(node)
    if worst is None:
        return None
    is_sum = worst.primitive in (primitives.ADD, primitives.SUB)
    verb = "cancels" if is_sum else "magnifies an earlier rounding"
    amount = "all" if most >= bits else f"{most:.0f}"
    return f"{worst.location}: {worst.primitive.name} {verb}, losing {amount} of the bits"
