"""The indices with which a row spec's tables are tried, and the tables' sizes.

A formula may compute its indices, so the inputs are drawn first. The oracle then says how large the
tables must be, and which rows would race.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from codegen.compiler.instance import Instance
from codegen.formats.dtypes import Array, Kind
from codegen.graph.axes import ROW
from codegen.graph.nodes import Access, Load, Operand, Store, TableRow
from codegen.verify.cases import Case
from codegen.verify.guarded import FarTable
from codegen.verify.oracle import oracle_for

Shape = tuple[int, ...]
_LARGEST_GROWTH = 64  # of an index over the inputs that it is made from


def inputs_of(instance: Instance) -> list[Operand]:
    """The integer arrays that the indices are made from."""
    graph = instance.graph
    loads = graph.feeding(*(y for x in graph.of(TableRow) for y in x.sources)).of(Load)
    return [
        x
        for x in instance.inputs
        if x.dtype.kind is Kind.INTEGER and any(y.operand is x for y in loads)
    ]


def usual_rows(array: Operand, rows: Shape) -> Shape:
    return () if array.index_axes else rows


def _with_array(instance: Instance, case: Case, array: Operand, values: Array | None) -> Case:
    pairs = zip(instance.inputs, case.arrays, strict=True)
    return replace(case, arrays=tuple(values if x is array else y for x, y in pairs))


def needed_sizes(instance: Instance, case: Case) -> Iterator[tuple[Operand, list[int]]]:
    graph = instance.graph
    values = oracle_for(instance, case).evaluated(graph.feeding(*graph.of(TableRow)), {})
    for row in graph.of(TableRow):
        yield row.operand, [int(values[x].max(initial=0)) + 1 for x in row.sources]


def racing_rows(instance: Instance, case: Case) -> Array:
    """The rows that store to a place that another row uses, or that they store to twice."""
    oracle = oracle_for(instance, case)
    found = np.zeros(oracle.grid[0], bool)
    for table in instance.updated:
        own = [x for x in instance.graph.of(Access) if x.table_row and x.operand.name == table.name]
        puts = np.array([oracle.places[x.sources[-1]] for x in own if isinstance(x, Store)])
        loads = np.array([oracle.places[x.sources[-1]] for x in own if isinstance(x, Load)], int)
        _, first = np.unique(puts, return_index=True)
        is_repeated = ~np.isin(np.arange(puts.size), first).reshape(puts.shape)
        found |= (is_repeated & (puts >= 0)).any(0)
        for loaded in loads:
            is_foreign = (puts != loaded).all(0)
            found |= (np.isin(puts, loaded[is_foreign]) & (puts >= 0)).any(0)
    return found


def with_indices(
    instance: Instance,
    case: Case,
    stored: Callable[[Operand, Shape, Array | None], Array | None],
    rng: np.random.Generator,
) -> Case:
    """`stored` makes an input anew, from the sizes of its index axes and perhaps its values."""
    sources, rows = inputs_of(instance), oracle_for(instance, case).shape[:-1]
    axes = min(max(x.index_axes for x in instance.inputs), max(len(sources), 1))
    limit = math.ceil((2 * math.prod(rows)) ** (1 / axes)) + 2

    def remade(x: Operand, picked: Shape) -> Array | None:
        made = stored(x, picked, None)
        if made is None or x not in sources:
            return made
        lowest, highest = x.storage.limits
        shape = (*made.shape[:-1], 2 * made.shape[-1]) if x.is_packed else made.shape
        drawn = np.resize(rng.permutation(min(limit, highest)), shape)
        is_padding = (rng.random(shape) < 0.2) & (lowest < 0)
        return stored(x, picked, np.where(is_padding, -1, drawn).astype(x.dtype.numpy))

    for x in (x for x in instance.inputs if x in sources or x.index_axes):
        case = _with_array(instance, case, x, remade(x, (2,) * x.index_axes))
    for _ in instance.graph.of(TableRow):  # a table may hold the indices of another
        for table, sizes in needed_sizes(instance, case):
            own = case.arrays[instance.inputs.index(table)].shape[: table.index_axes]
            if (
                own != (wanted := tuple(map(max, own, sizes)))
                and max(wanted) <= _LARGEST_GROWTH * limit
            ):
                case = _with_array(instance, case, table, remade(table, wanted))
    racing = racing_rows(instance, case).reshape(rows)
    for x, values in zip(instance.inputs, case.arrays, strict=True):
        may_pad = x in sources and x.dtype.limits[0] < 0 and x.axes.rows and not x.index_axes
        if (
            may_pad
            and values is not None
            and values.shape[: values.ndim - bool(x.axes.step)] == rows
        ):
            values[racing] = -1
    return checked(instance, case)


def checked(instance: Instance, case: Case) -> Case:
    """Knowing whether it must fail, and whether its results are open."""
    races = bool(racing_rows(instance, case).any())
    return replace(case, is_out_of_range=oracle_for(instance, case).is_out_of_range, races=races)


def extremes(instance: Instance, case: Case) -> Iterator[Case]:
    """With one index at each end of a table, and beyond."""
    tables = (y for x, y in zip(instance.inputs, case.arrays, strict=True) if x.index_axes)
    sizes = {size + step for table in tables for size in table.shape[:2] for step in (-1, 0)}
    for x in (x for x in inputs_of(instance) if not (x.index_axes or x.is_packed)):
        values, (lowest, highest) = case.arrays[instance.inputs.index(x)], x.dtype.limits
        for index in sorted({*sizes, lowest, highest, 2**32, -(2**32)}):
            if values is not None and lowest <= index <= highest:
                changed = values.copy()
                changed[-1] = index
                yield checked(instance, _with_array(instance, case, x, changed))


def repeated(instance: Instance, case: Case) -> Iterator[Case]:
    """Some rows twice. They race only with their equals, so the result is still certain."""
    loaded = {x.operand for x in instance.graph.of(Load)}
    has_draws = any(x.annotation not in (int, float, bool) for x in instance.scalars)
    if not (loaded.intersection(instance.updated) or (has_draws and instance.updated)):
        pairs = zip(instance.inputs, case.arrays, strict=True)
        twice = (y[[0, 1, 1, 0, 2]] if x.axes.rows and not x.index_axes else y for x, y in pairs)
        yield replace(case, arrays=tuple(twice))


def far(instance: Instance, case: Case) -> Iterator[Case]:
    """With offsets past 2^31 elements, where the first index of every table is simply an input."""
    firsts = [x.sources[0] for x in instance.spec.graph.of(TableRow)]
    names = {
        x.operand.name for x in firsts if isinstance(x, Load) and x.axes == ROW and not x.sources
    }
    moved = [x for x in instance.inputs if x.name in names]
    if all(isinstance(x, Load) and x.operand.name in names and not x.sources for x in firsts):
        skipped = min(2**32, *(x.dtype.limits[1] // 2 + 1 for x in moved))
        for x, values in zip(instance.inputs, case.arrays, strict=True):
            if x.index_axes:
                table = values.view(FarTable)
                table.skipped, case = skipped, _with_array(instance, case, x, table)
            elif x in moved:
                case = _with_array(
                    instance, case, x, np.where(values < 0, values, values + skipped)
                )
        yield checked(instance, replace(case, first_index=skipped))
