"""The calls on which two folders' row kernels are compared. They need no spec."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from codegen.families.rows import shapes
from codegen.formats.dtypes import BOOL, Array
from codegen.formats.rounding import as_float64
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Axes, Axis, shape_in
from codegen.verify.calls import first_few
from codegen.verify.cases import Case, Data, usual_scalars
from codegen.verify.inputs import with_neighbours

_INNER_SIZE = 64  # of a table's second index axis
_MOST_ELEMENTS = 1 << 20


def _rows_of_every_size(data: Data) -> Array:
    """Also at each constant, where a threshold shows. Ordinary sizes come first, for examples."""
    near = with_neighbours(np.append(data.constants, abs(data.constants) ** 0.5), data.dtype)
    peaks = np.append(as_float64(near), as_float64(data.of(10 ** np.arange(38, -46, -1 / 8))))
    peaks = np.unique(peaks[np.isfinite(peaks)])
    peaks = peaks[np.argsort(abs(np.frexp(peaks)[1]), kind="stable")]
    return np.outer(peaks, [1, -0.5, 0.3, 0.1, 1, 1, 1, 1]).reshape(-1, 4)


def _sizes(kernel: Kernel, rows: int, columns: int) -> dict[str, Any]:
    """Widths near `columns`, and tables in which each row has a place."""
    found: dict[str, Any] = {"row_axes": (rows,), "columns": kernel.columns or columns}
    for x in kernel.with_role(Role.COUNT):
        found[x.name] = -(-max(columns, x.at_least) // x.multiple_of) * x.multiple_of
    for shape in (x.shape for x in kernel.with_role(Role.INPUT) if shapes.is_table(x) and x.shape):
        for place, axis in enumerate(x for x in shape if isinstance(x, Axis | Axes)):
            if isinstance(axis, Axes):
                found[axis.name] = ()
                break
            found[axis.name] = _INNER_SIZE if place else rows
    return found


def _case(data: Data, values: Array, chosen: Sequence[Parameter]) -> Case:
    """The chosen inputs get these rows, cut or repeated. The others get everyday values."""
    kernel, by_column = data.kernel, any(shapes.has_no_rows(x) for x in chosen)
    inputs = kernel.with_role(Role.INPUT)
    values = values[:: -(-len(values) * kernel.columns // _MOST_ELEMENTS) or 1]
    rows, columns = values.T.shape if by_column else values.shape
    sizes, has_tables = _sizes(kernel, rows, columns), any(map(shapes.is_table, inputs))

    def array(x: Parameter) -> Array:
        own, typed = shape_in(x.shape or (), sizes), data.in_dtype(x.dtype)
        if x.packing or x.dtype is BOOL:
            return typed.any(*own)
        if has_tables and not typed.dtype.is_float:  # rows that store to one place would race
            return typed.of(np.resize(data.rng.permutation(rows), own))
        if x in chosen:
            taken = values.take(range(own[-1]), 1, mode="wrap") if own[1:] else values[:, 0]
            return typed.of(np.resize(taken, own))
        if typed.dtype.is_float:
            return typed.normal(*own, scale=3)
        return typed.of(data.rng.integers(0, columns, own))

    def sources_of(place: tuple[int, ...]) -> str:
        """A place with a single index is a row's, unless the op has sums over all rows."""
        is_total = len(place) < 2 and (by_column or kernel.with_role(Role.WORKSPACE))
        if not chosen or is_total or has_tables:
            return f"{place} of {rows} rows of {columns} values"
        index = place[-1 if by_column else 0]
        return ", ".join(
            f"{x.spec_name} = [{first_few(given[x][index % len(given[x])])}]" for x in chosen
        )

    given = {x: array(x) for x in inputs if x.spec_name not in data.left_out}
    return Case(tuple(map(given.get, inputs)), usual_scalars(data), sources_of=sources_of)


def samples(data: Data) -> Iterator[Case]:
    """The kernel that adds up totals has none, since it runs in its sibling's calls."""
    if data.kernel.pattern in shapes.HELPERS:
        return
    inputs = [x for x in data.kernel.with_role(Role.INPUT) if x.spec_name not in data.left_out]
    numbers = [x for x in inputs if not x.packing and x.dtype is not BOOL]
    for lead in numbers:
        # A sum such as x + residual is small only if all its terms are.
        alike = [x for x in numbers if (x.shape, x.dtype) == (lead.shape, lead.dtype)]
        values = _rows_of_every_size(data.in_dtype(lead.dtype))
        yield _case(data, values, [lead])
        if alike[1:] and lead is alike[0]:
            yield _case(data, values, alike)
    for shape in ((40, 6), (16, 198), (4, 4096), (1, 40_000)):
        yield _case(data, np.empty(shape), [])
