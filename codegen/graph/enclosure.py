"""Carries through a graph the values that its operations may give, each within its own bound."""

import functools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from codegen.formats.dtypes import F64, Array, DType, Kind
from codegen.formats.rounding import finer_than, unit_roundoff
from codegen.graph import primitives
from codegen.graph.choices import can_lead
from codegen.graph.evaluation import (
    ONE_WIDTH,
    Shape,
    Sizes,
    arrangements,
    at_column,
    leaf,
    rows_at,
    widened,
)
from codegen.graph.intervals import Interval, Step, image
from codegen.graph.nodes import Constant, Graph, Load, Map, Node, Reduce, Store, TableRow, is_step
from codegen.graph.parts import PARTS
from codegen.graph.primitive import ROUNDED, Primitive
from codegen.graph.reducers import MEAN
from codegen.graph.selectors import LOOKUPS, entries_at

_SIGN_OR_CHOICE = (primitives.NEG, primitives.ABS, primitives.WHERE, *PARTS)
_BEYOND_DOUBT = 1 + 2**-8  # past the largest number by this factor, any form overflows


def _passes_on(node: Node) -> bool:
    """Whether a compiler can fold it away, and fuse what comes before it with what comes after."""
    by_one = any(isinstance(x, Constant) and abs(x.value) == 1 for x in node.sources)
    is_scaling = is_step(node, primitives.MUL, primitives.DIV)
    return is_step(node, *_SIGN_OR_CHOICE) or (is_scaling and by_one)


def _fusable(graph: Graph) -> set[Node]:
    """The nodes that may reach a sum unrounded."""
    found = {x.sources[0] for x in graph.of(Reduce) if x.ulps}
    for node in reversed(graph.of(Map)):
        if node.primitive.absorbs_product or (node in found and _passes_on(node)):
            found.update(node.sources)
    return found


def _on_integers(node: Map, sources: list[Interval]) -> Interval:
    primitive, dtype = node.primitive, node.dtype
    if any(x.low.dtype.kind == "f" for x in sources):  # a conversion, which keeps order
        return image(primitive.numpy, sources, primitive.turns).astype(dtype.numpy)
    sources = widened(node, sources)
    found = image(primitive.numpy, sources).astype(dtype.numpy)
    if primitive.selects or all(len(x.ends) == 1 for x in sources):
        return found
    if not (primitive.grows and primitive.cuda):
        # The step is not monotonic, so its values need not lie between those at the ends.
        is_open = np.any([x.low != x.high for x in sources], 0)
        return found.replaced(is_open, *dtype.limits)
    wide = [x.astype(np.dtype(np.longdouble)) for x in sources]
    found = image(primitive.numpy, sources, primitive.turns)
    return found.unless_wrapped(image(primitive.numpy, wide, primitive.turns), dtype)


def exact_image(primitive: Primitive, operands: Sequence[Interval]) -> Interval:
    if primitive.period:
        (x,) = operands
        has_all = x.high - x.low >= primitive.period
        is_unbounded = np.isinf(x.low) | np.isinf(x.high)
        x = x.replaced(has_all, 0, primitive.period) if has_all.any() else x
        operands = [Interval(x.low, x.high, x.may_be_nan | is_unbounded)]
    return image(primitive.numpy, operands, primitive.turns)


def _allowed_ulps(primitive: Primitive, exact: Interval, is_short: bool) -> Any:
    if not (is_short and primitive.short_error):
        return int(primitive.ulps)
    logarithm = np.fmax(*(np.abs(np.log(np.abs(end))) for end in (exact.low, exact.high)))
    error = primitive.short_error
    return np.ceil(error.ulps + error.growth * np.fmin(logarithm, 104)).astype(np.int32)


def function_bounds(
    primitive: Primitive, exact: Interval, compute: DType, is_short: bool
) -> Interval:
    """No function changes a sign, or misses a result that is 0, 1 or far out of range."""
    ulps = _allowed_ulps(primitive, exact, is_short)
    layout, bits = compute.layout, np.dtype(f"i{compute.size}")
    vanishing = exact.low.dtype.type(layout.smallest_normal) / 2 ** (layout.mantissa_bits + 5)
    is_one = (exact.low == exact.high) & (np.abs(exact.low) == 1)

    def moved(end: Array, upward: bool) -> Array:
        size = np.abs(end)
        is_free = (size > vanishing) & (size / _BEYOND_DOUBT < layout.largest) & ~is_one
        code = size.astype(compute.numpy).view(bits)
        further = np.clip(
            code + np.where((end > 0) == upward, ulps, -ulps), 0, layout.largest_code + 1
        )
        code = np.where(is_free, further, code).astype(bits)
        return np.asarray(np.copysign(code.view(compute.numpy), end))

    found = Interval(moved(exact.low, False), moved(exact.high, True), exact.may_be_nan)
    return found.astype(compute.numpy)


def _of_function(node: Map, steps: Sequence[Step], may_fuse: bool) -> Step:
    """One that is not correctly rounded."""
    primitive = node.primitive
    sources = [x if primitive.absorbs_product else Step(x.rounded) for x in steps]
    exact = exact_image(primitive, [x.loosely() for x in sources])
    rounded = function_bounds(primitive, exact, node.dtype, node.is_short)
    if not may_fuse:
        return Step(rounded)
    # Its last step may be a product, which unrounded does not overflow.
    finite = exact.with_ends(lambda end: end / _BEYOND_DOUBT)
    wide = Step(rounded).loosely()
    overflows = np.isinf(wide.low) & (wide.low == wide.high)
    return Step(rounded, wide.hull(wide.replaced(overflows, finite.low, finite.high)))


def _of_arithmetic(node: Map, steps: Sequence[Step], may_fuse: bool) -> Step:
    """Exact or correctly rounded, which NumPy's own is too."""
    primitive, dtype = node.primitive, node.dtype
    is_loose = any(x.unrounded for x in steps)
    if primitive.absorbs_product and is_loose:
        exact = exact_image(primitive, [x.loosely() for x in steps])
        return Step(exact.padded().astype(dtype.numpy))
    rounded = exact_image(primitive, [x.rounded for x in steps]).astype(dtype.numpy)
    is_product = primitive in (primitives.MUL, primitives.DIV)
    if not (may_fuse and dtype.is_float and (is_product or (is_loose and _passes_on(node)))):
        return Step(rounded)
    sources = [x if _passes_on(node) else Step(x.rounded) for x in steps]
    exact = exact_image(primitive, [x.loosely() for x in sources])
    exact = exact.padded() if dtype is F64 else exact  # a double holds a product of floats
    return Step(rounded, exact.hull(rounded.astype(finer_than(dtype.numpy))))


def _of_mean(node: Reduce, rounded: Interval) -> Step:
    """Division by a constant power of two may be fused as a product, which shows in subnormals."""
    wide, layout = Step(rounded).loosely(), node.dtype.layout
    half_step = wide.low.dtype.type(layout.smallest_normal) * unit_roundoff(node.dtype)
    is_subnormal = np.fmin(abs(wide.low), abs(wide.high)) <= layout.smallest_normal
    return Step(rounded, wide.replaced(is_subnormal, wide.low - half_step, wide.high + half_step))


def _of_part(node: Map, steps: Sequence[Step], sizes: Sizes, shape: Shape) -> Step:
    def moved(sources: Sequence[Interval]) -> Interval:
        ends = zip(*((x.low, x.high, x.may_be_nan) for x in sources), strict=True)
        return Interval(*(sizes.moved(node, list(x), shape) for x in ends))

    rounded = moved([x.rounded.astype(node.dtype.numpy) for x in steps])
    is_loose = any(x.unrounded for x in steps)
    return Step(rounded, moved([x.loosely() for x in steps])) if is_loose else Step(rounded)


def _unless_open(node: Node, found: Interval, is_open: Array) -> Interval:
    """Where an index is not certain, any value may be read."""
    if not node.dtype.is_float:
        return found.replaced(is_open, *map(found.low.dtype.type, node.dtype.limits))
    found = found.replaced(is_open, -np.inf, np.inf)
    return Interval(found.low, found.high, found.may_be_nan | is_open)


def _at_index(node: Load, given: Array, indices: Sequence[Interval], shape: Shape) -> Interval:
    given = rows_at(given, indices[-1].low) if node.table_row else given
    found = Interval.around(at_column(given, indices[0].low, shape) if node.column else given)
    is_open = functools.reduce(np.logical_or, (x.low != x.high for x in indices))
    return _unless_open(node, found, is_open)


def _in_list(node: Map, listed: Interval, place: Interval) -> Interval:
    found = listed.rearranged(partial(entries_at, places=np.atleast_2d(place.low)))
    return _unless_open(node, found, place.low != place.high)


@np.errstate(all="ignore")
def enclose(
    graph: Graph,
    operands: Mapping[str, Interval],
    shape: Shape = (),
    known: Mapping[Node, Array] = {},
    sizes: Sizes = ONE_WIDTH,
    claims: Mapping[Node, Array] = {},
) -> dict[Node, Step]:
    """What a faithful kernel may have at each node. Most arguments are as for `evaluate`.

    A reducer of positions gives those that the kernel claims, wherever some values lead to them.
    """
    fusable = _fusable(graph)

    def spread(step: Step, over: Shape) -> Step:
        return step.rearranged(partial(np.broadcast_to, shape=over))

    def rule(node: Node, steps: list[Step]) -> Step:
        if isinstance(node, Store):
            return steps[0]
        steps = [
            Step(Interval.around(known[x]), y.unrounded) if x in known else y
            for x, y in zip(node.sources, steps, strict=True)
        ]
        grid = sizes.of(node, shape)
        if isinstance(node, TableRow):
            place = sizes.tables[node.operand.name].place
            ends = ([x.rounded.low for x in steps], [x.rounded.high for x in steps])
            return Step(Interval.around(*map(place, ends)))
        if isinstance(node, Reduce):
            terms = spread(steps[0] if steps else Step(Interval.around(np.zeros(1))), grid)
            parts = (
                node.reducer.interval(node.dtype, terms.rearranged(move), *steps[1:]).rearranged(
                    back
                )
                for move, back in arrangements(node, grid)
            )
            found = Interval.joined(list(parts), -1)
            if node.reducer.ranked and node in claims:
                holds = can_lead(node.reducer.ranked(terms, *steps[1:]), claims[node])
                found = found.replaced(holds, claims[node], claims[node]).astype(node.dtype.numpy)
            return (
                _of_mean(node, found)
                if node.reducer is MEAN and node in fusable and sizes.is_fixed
                else Step(found)
            )
        if isinstance(node, Load):
            given = operands[node.operand.name].astype(node.dtype.numpy)
            indices, row = [x.rounded for x in steps], sizes.picked_from(node, shape)
            return Step(_at_index(node, given.low, indices, row) if steps else given)
        if not isinstance(node, Map):
            return Step(Interval.around(leaf(node, {}, grid)))
        if is_step(node, *LOOKUPS):
            return Step(_in_list(node, steps[0].rounded, steps[-1].rounded))
        if is_step(node, *PARTS):
            return _of_part(node, steps, sizes, shape)
        own = np.broadcast_shapes(*(x.rounded.low.shape for x in steps), (1,))
        steps = [spread(x, own) for x in steps]
        if node.dtype.kind is Kind.INTEGER:
            return Step(_on_integers(node, [x.rounded for x in steps]))
        of_floats = _of_function if node.ulps > ROUNDED else _of_arithmetic
        return of_floats(node, steps, node in fusable)

    return graph.evaluate(rule)
