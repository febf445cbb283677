"""Holds a backward formula to central differences of its forward one, in long double.

A backward kernel and its reference share one derivation, so they would agree on a wrong rule.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from codegen.compiler.instance import Instance
from codegen.formats.dtypes import BOOL, F64, Array
from codegen.graph.evaluation import Sizes, TableShape, evaluate
from codegen.graph.nodes import Operand
from codegen.graph.widths import Limits
from codegen.language.backward import with_gradients
from codegen.language.declaration import Loop, Spec
from codegen.verify import domain
from codegen.verify.inputs import generator
from codegen.verify.report import UnverifiableError

_ROWS, _ENTRIES = 3, 12  # of which the latter are tried for each input, at each size
_SIZES = (0.1, 1.0, 3.0)
_STEP = 2.0**-22  # relative
_TOLERANCE = 1e-6

Values = Mapping[str, Array]  # by operand; each has an axis for rows and one for columns or groups


def _shape(x: Operand, sizes: Sizes) -> tuple[int, int]:
    rows = math.prod(sizes.tables[x.name].sizes) if x.index_axes else _ROWS if x.axes.rows else 1
    return rows, -(-x.width.value(sizes.widths) // x.axes.step) if x.axes.step else 1


def _sizes(backward: Instance) -> Sizes:
    assert backward.spec.forward
    limits = backward.limits if backward.spec.loop is Loop.ROWS else Limits((), (), {})
    nodes = backward.spec.graph.nodes + backward.spec.forward.graph.nodes
    least = 5 + max(x.axes.group for x in nodes)
    widths = {x: limits.nearest(x, least) for x in limits.symbols}
    one_row = np.zeros((_ROWS, 1), int)
    tables = {
        x.name: TableShape((least,) * x.index_axes, 1, one_row)
        for x in backward.inputs
        if x.index_axes
    }
    return Sizes({"columns": least, **widths, **limits.fixed}, tables)


def _evaluate(spec: Spec, values: Values, sizes: Sizes) -> list[Array]:
    """Its float results, with no rounding anywhere."""
    spread = {
        x.name: values[x.name].repeat(x.axes.group or 1, -1)[:, : x.width.value(sizes.widths)]
        for x in (*spec.inputs, *spec.scalars)
    }
    found = evaluate(spec.graph, spread, (_ROWS, sizes.widths["columns"]), sizes=sizes)
    results = []
    for store in (x for x in spec.graph.stores if with_gradients([x.operand])):
        rows, entries = _shape(store.operand, sizes)
        width = store.operand.width.value(sizes.widths)
        results.append(
            np.broadcast_to(found[store], (rows, width))[:, :: store.axes.step or 1][:, :entries]
        )
    return results


def _draw(spec: Spec, size: float, sizes: Sizes, rng: np.random.Generator) -> dict[str, Array]:
    floats, values = with_gradients(spec.inputs), dict[str, Array]()
    for x in (*spec.inputs, *spec.scalars):
        shape, is_bool = _shape(x, sizes), x.storage.dtype is BOOL
        if x in floats:
            # Where only positive inputs have a derivative, mixed rows would show nothing.
            drawn: Any = rng.normal(0, size, shape) if size != 1 else rng.uniform(0.1, 1, shape)
        elif x in spec.inputs or x.annotation is not float:
            highest = min([sizes.widths["columns"], *(y.sizes[0] for y in sizes.tables.values())])
            drawn = rng.integers(0, 2 if is_bool else highest, shape).astype(float)
        else:
            drawn = rng.uniform(0.25, 1.5, shape)
        if ends := spec.domain.get(x.name):
            low, high = (np.clip(end, *F64.limits) for end in ends)
            near = np.clip(0, low, high)
            inside = rng.uniform(max(low, near - 4 * size), min(high, near + 4 * size), shape)
            drawn = np.where(domain.is_inside(drawn, ends), drawn, inside)
        values[x.name] = drawn.astype(bool if is_bool else np.longdouble)
    return values


def _comparisons(instance: Instance, size: float) -> Iterator[tuple[str, float, float, float]]:
    """Where the formula is smooth: the place, the two derivatives, and how far they may differ."""
    backward, forward = instance.spec, instance.spec.forward
    rng, sizes = generator(), _sizes(instance)
    assert forward
    values = _draw(backward, size, sizes, rng)
    middle, weights = _evaluate(forward, values, sizes), []
    for x, result in zip(backward.inputs, middle, strict=False):
        values[x.name][:] = values[x.name][: len(result)]  # a total has one gradient for all rows
        weights.append(values[x.name][: len(result)])
    derived = _evaluate(backward, values, sizes)

    def slope(name: str, place: tuple[int, int], step: Any) -> tuple[Any, Any]:
        """And the size of the terms that it is made from."""
        moved = {**values, name: values[name].copy()}
        moved[name][place] += step
        found = zip(_evaluate(forward, moved, sizes), middle, weights, strict=True)
        terms = [(np.where(a == b, 0, a - b), b, w) for a, b, w in found]
        changed = sum(np.abs(w * b)[d != 0].sum() for d, b, w in terms)
        return sum((w * d).sum() for d, _, w in terms) / step, changed

    for name, gradient in zip(backward.gradient_for, derived, strict=True):
        places = list(itertools.product(*map(range, gradient.shape)))
        for row, entry in rng.permutation(places)[:_ENTRIES]:
            x = values[name][row, entry]
            step = _STEP * max(abs(x), np.longdouble(size) / 64)
            (above, scale), (below, _) = (slope(name, (row, entry), y) for y in (step, -step))
            noise = 2.0**-56 * max(scale, 1) / step
            central = (above + below) / 2
            if abs(above - below) <= 1e-3 * abs(central) + noise:
                room = _TOLERANCE * abs(central) + noise + abs(above - below) / 16
                yield f"{name} = {float(x):.6g}", gradient[row, entry], central, room


@functools.cache
@np.errstate(all="ignore")
def derivative_faults(backward: Spec, columns: int | None = None) -> list[str]:
    assert backward.forward
    instance = Instance(backward, backward.dtypes[0], columns=columns)
    found = [x for size in _SIZES for x in _comparisons(instance, size)]
    if not found:
        raise UnverifiableError(
            f"{backward.forward.name} is smooth at none of the inputs tried; give it a domain="
        )
    return [
        f"the derivative of {backward.forward.name} is wrong: at {place} its formula gives "
        f"{float(derived):.9g}, and differences give {float(central):.9g}"
        for place, derived, central, room in found
        if not abs(derived - central) <= room
    ][:1]
