"""The calls that try selection where it goes wrong: at ties, NaN, and the ends of k and p."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codegen.compiler.instance import Instance
from codegen.families.rows.maker import Maker, Shape
from codegen.formats.dtypes import Array
from codegen.graph.axes import ELEMENT, ROW
from codegen.graph.nodes import Load, Operand, Reduce
from codegen.graph.selectors import IN_TOP_P, SAMPLE
from codegen.language.signature import Seed
from codegen.runtime.call import Op
from codegen.verify.cases import Case, Data
from codegen.verify.inputs import generator
from codegen.verify.oracle import oracle_for

_SHARES = (0.9, 0, 1, 0.5, 0.25, 0.999, 1e-9)
_DRAWS, _MOST_DEVIATIONS = 3000, 6  # a fair kernel goes that far once in 10^8 tries


def limits_of(instance: Instance) -> dict[Operand, bool]:
    """The operands that a k or a p is made from, each with whether that is a p."""
    graph = instance.graph
    searches = [x for x in graph.of(Reduce) if x.reducer.state and x.reducer.state.searches]
    found = (
        (y, x.reducer is IN_TOP_P) for x in searches for y in graph.feeding(x.sources[1]).of(Load)
    )
    return {x.operand: is_share for x, is_share in found if x.dtype.is_float == is_share}


def _seeds(data: Data, shape: Shape) -> Array:
    return data.rng.integers(-(2**63), 2**63, shape)


def cases(maker: Maker, kept: int) -> Iterator[Case]:
    rng, limits = maker.data.rng, limits_of(maker.instance)
    shapes = ((42, 1), (42, 12), (42, 40), (21, 301), (7, kept + 13))
    for turn, (shape, kinds) in enumerate(itertools.product(shapes, (3, 30, 0))):
        rows, width = maker.fitted(shape)
        counts = (2, 1, width, width - 1, width + 1, 0, width // 3, -1, 50, 2**31 - 1)

        def make(x: Operand, own: Shape, kinds: int = kinds, counts: Shape = counts) -> Array:
            data, shape = maker.data.in_dtype(x.dtype), x.axes.shape(own)
            if x in limits:
                return data.of(rng.choice(_SHARES if limits[x] else counts, shape))
            if x.annotation is Seed:
                return _seeds(data, shape)
            if x is not maker.lead or not x.dtype.is_float:
                is_zero = kinds == 3 and x.axes.step == 1 and not x.index_axes
                return np.zeros(shape, x.dtype.numpy) if is_zero else maker.ordinary(x, own)
            values = rng.integers(0, kinds, shape) / 4 if kinds else rng.normal(0, 3, shape)
            odd = np.where(
                rng.random(shape) < 3 / shape[-1],
                rng.choice([np.nan, np.inf, -np.inf, -0.0], shape),
                values,
            )
            values[3::7], values[5::14], values[12::14] = odd[3::7], -np.inf, 0
            return data.of(values)

        scalars = maker.scalar_sets[0] | {
            x.name: maker.confined(
                np.array([(_SHARES if y else counts)[turn % 7]], x.dtype.numpy), x.name, x.dtype
            ).item()
            for x, y in limits.items()
            if x in maker.instance.scalars
        }
        yield maker.case((rows, width), make, scalars=scalars)


def uneven_draws(op: Op, instance: Instance) -> list[str]:
    """The oracle runs the kernel's own race, so they would agree on an unfair one."""
    if not any(x.reducer is SAMPLE for x in instance.graph.of(Reduce)) or instance.updated:
        return []
    maker = Maker(instance, Data(op.kernels[0], instance.dtype, generator(), False))
    limits = limits_of(instance)

    def make(x: Operand, own: Shape) -> Array:
        data, shape = maker.data.in_dtype(x.dtype), x.axes.shape(own)
        if x.annotation is Seed:
            return _seeds(data, shape)
        if x in limits:
            return data.of(np.full(shape, 0.95 if limits[x] else 8))
        found = maker.ordinary(x, own)
        return (
            data.of(abs(data.rng.normal(size=shape)))
            if x.dtype.is_float and x.axes in (ELEMENT, ROW)
            else found
        )

    case = maker.case((_DRAWS, maker.widths(12)["columns"]), make, has_all_rows=True)
    results = op(*case.arrays, **case.settings)
    oracle = oracle_for(
        instance, replace(case, written=results if isinstance(results, tuple) else (results,))
    )
    faults = list[str]()
    for node, drawn in (x for x in oracle.claims.items() if x[0].name == SAMPLE.name):
        weights = np.broadcast_to(
            oracle.values[node.sources[0]], (len(drawn), oracle.sizes.of(node, oracle.grid)[1])
        )
        weights = np.where(weights > 0, weights, 0)
        counts = (drawn[:, 0] >= 0) & (weights.sum(-1) > 0) & np.isfinite(weights.sum(-1))
        weights, is_drawn = weights[counts], (drawn == np.arange(weights.shape[1]))[counts]
        by_weight = np.argsort(-weights, -1)
        for what, order in (("position", np.sort(by_weight, -1)), ("rank", by_weight)):
            shares = np.take_along_axis(weights / weights.sum(-1, keepdims=True), order, -1)
            seen, fair = np.take_along_axis(is_drawn, order, -1).sum(0), shares.sum(0)
            room = _MOST_DEVIATIONS * np.sqrt((shares * (1 - shares)).sum(0) + 1)
            faults += (
                f"sample() drew {what} {x} {seen[x]} times in {len(shares)}, "
                f"where its weights give about {fair[x]:.0f}"
                for x in np.flatnonzero(abs(seen - fair) > room)
            )
    return faults[:1]
