"""Makes the arguments of a row spec's calls, for `verify` and `audit` to try."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codegen.compiler.instance import Instance
from codegen.families.rows import indices
from codegen.formats.block_formats import paired
from codegen.formats.dtypes import BOOL, Array, DType, Kind
from codegen.graph.axes import ELEMENT
from codegen.graph.nodes import Operand, Reduce
from codegen.graph.reducers import MIN
from codegen.verify import domain, inputs
from codegen.verify.cases import Case, Data, in_longer_rows
from codegen.verify.comparison import show
from codegen.verify.oracle import expect

Shape = tuple[int, ...]
_MOST_SELECTING_ROWS = 130
Make = Callable[[Operand, Shape], Array | None]  # from its elements' shape; None leaves it out
Place = Callable[[Operand, Array], Array]  # the same values, somewhere else in memory


def scalar_sets(instance: Instance) -> list[dict[str, Any]]:
    """The first is the defaults, as far as there are any."""
    found = [
        {x.name: y.item() for x, y in zip(instance.scalars, values, strict=True)}
        for values in inputs.scalar_sets(instance)
    ]
    return [{name: instance.spec.defaults.get(name, x) for name, x in found[0].items()}, *found]


def widths_near(instance: Instance, columns: int) -> dict[str, int]:
    """By symbol, the nearest that the formula takes. The others differ from the first's."""
    limits = instance.limits
    others = (3 * columns // (8 << place) // 8 * 8 + columns % 8 for place in itertools.count())
    found = {
        x: limits.nearest(x, columns if x == "columns" else next(others)) for x in limits.symbols
    }
    found = {"columns": columns, **found, **limits.fixed}
    are_possible = all(x.width.value(found) >= 0 for x in instance.inputs if x.axes.step)
    return found if are_possible else widths_near(instance, 2 * columns + 1)


@dataclass(frozen=True)
class Maker:
    """Cases for one instance."""

    instance: Instance
    data: Data

    @cached_property
    def lead(self) -> Operand:
        """The input that gets the special values, such as extremes and masks."""
        needed = (x for x in self.instance.inputs if x.name not in self.instance.spec.defaults)
        found = [x for x in needed if x.axes == ELEMENT and not self._is_gradient(x)]
        return min(found, key=lambda x: x in indices.inputs_of(self.instance))

    def widths(self, columns: int) -> dict[str, int]:
        return widths_near(self.instance, columns)

    def fitted(self, shape: Shape) -> Shape:
        """With a width that the formula takes, and fewer rows if that is much larger."""
        widths = self.widths(shape[-1])
        widest = max(x.width.value(widths) for x in self.instance.inputs if x.axes.step)
        rows = min(shape[0], max(2 * shape[0] * shape[-1] // max(widest, 1), 3))
        if self.instance.selects and not self.data.is_roomy:
            # Selection takes many shuffles, which are slow on the CPU.
            rows = min(rows, _MOST_SELECTING_ROWS)
        return (rows, *shape[1:-1], widths["columns"])

    def _is_gradient(self, array: Operand) -> bool:
        forward = self.instance.spec.forward
        return bool(forward and all(x.name != array.name for x in forward.inputs))

    @cached_property
    def scalar_sets(self) -> list[dict[str, Any]]:
        return scalar_sets(self.instance)

    def confined(self, values: Array, name: str, dtype: DType) -> Array:
        ends = self.instance.spec.domain.get(name)
        return domain.confined(values, name, dtype, ends, self.data.rng)

    def ordinary(self, array: Operand, shape: Shape) -> Array:
        data, own = self.data.in_dtype(array.dtype), array.axes.shape(shape)
        if array.dtype.kind is not Kind.INTEGER or array.axes == ELEMENT:
            return data.normal(*own, scale=3, mean=1) if array is self.lead else data.normal(*own)
        # These may be positions in the row, or labels that a scalar singles out.
        marked = [x for x in self.scalar_sets[0].values() if isinstance(x, int)]
        odd = data.rng.choice([-1, 0, shape[-1] - 1, shape[-1], 2**32, *marked], own)
        return data.of(
            np.where(data.rng.random(own) < 0.25, odd, data.rng.integers(0, shape[-1] or 1, own))
        )

    def case(
        self,
        shape: Shape,
        make: Make | None = None,
        place: Place = lambda array, values: values,
        scalars: dict[str, Any] | None = None,
        rows_of: Callable[[Operand, Shape], Shape] = indices.usual_rows,
        has_all_rows: bool = False,
    ) -> Case:
        """`rows_of` gives an input's leading axes from the call's, without those that pick."""
        instance, widths = self.instance, self.widths(shape[-1])
        shape, given = shape if has_all_rows else self.fitted(shape), dict[Operand, Array]()

        def stored(x: Operand, picked: Shape = (), own: Array | None = None) -> Array | None:
            elements = (*picked, *rows_of(x, shape[:-1]), x.width.value(widths))
            values = (make or self.ordinary)(x, elements) if own is None else own
            if values is None:
                return None
            given[x] = self.confined(values, x.name, x.dtype)
            return place(x, paired(given[x]) if x.is_packed else given[x])

        def sources_of(spot: Shape) -> str:
            """The inputs at that place, if the output has an entry for each element."""
            elements = {x: y for x, y in given.items() if x.axes == ELEMENT}
            is_plain = (
                all(x.shape == shape for x in elements.values()) and not instance.is_addressed
            )
            if (
                len(spot) < len(shape)
                or any(x.axes.group for x in instance.outputs)
                or not is_plain
            ):
                return f"rows of {shape[-1]}"
            rows = ((x, y[spot[:-1]]) for x, y in elements.items())
            return ", ".join(f"{x.name} = {show(y, spot[-1], x.dtype)}" for x, y in rows)

        arrays = tuple(stored(x, (1,) * x.index_axes) for x in instance.inputs)
        found = Case(
            arrays,
            dict(scalars or self.scalar_sets[0]),
            sources_of=sources_of,
            follows_alignment=True,
        )
        if not any(x.index_axes for x in instance.inputs):
            return found
        return indices.with_indices(instance, found, stored, self.data.rng)

    def led_by(
        self, values: Array, alone: bool = False, scalars: dict[str, Any] | None = None
    ) -> Case:
        """If `alone`, optional inputs are left out, and the other elements are zeros."""

        def make(array: Operand, shape: Shape) -> Array | None:
            if array is self.lead:
                return values if values.shape == shape else np.resize(values, shape)
            if alone and array.name in self.instance.spec.defaults:
                return None
            found = self.ordinary(array, shape)
            is_zero = alone and array.axes == ELEMENT and not self._is_gradient(array)
            return np.zeros_like(found) if is_zero else found

        return self.case(values.shape, make, scalars=scalars)

    def spiked(self, width: int, seams: Sequence[int], rows: int) -> Iterator[Case]:
        """Every input with an entry for each element has its spikes at the same columns."""
        takes_minimum = any(x.reducer is MIN for x in self.instance.graph.of(Reduce))
        rows = min(rows, len({x for x in seams if 0 < x < width - 1}) + 3)
        for sign in (1, -1)[: 1 + takes_minimum]:

            def make(array: Operand, shape: Shape, sign: int = sign) -> Array:
                if array.axes != ELEMENT or array.dtype is BOOL or not math.prod(shape):
                    return self.ordinary(array, shape)
                return np.resize(
                    self.data.in_dtype(array.dtype).spiked(shape[-1], seams, rows, sign), shape
                )

            yield self.case((rows, width), make)

    def written_to(self, case: Case, place: Place | None = None) -> Case:
        """With `out=`: arrays that lie where `place` puts them or, without that, the inputs."""
        if case.is_out_of_range:
            return case
        spare = {
            x: y for x, y in zip(self.instance.inputs, case.arrays, strict=True) if not x.index_axes
        }
        out: dict[str, Array] = {}
        for output, right in zip(self.instance.returned, expect(self.instance, case), strict=False):
            blank = np.zeros(right.exact.shape, output.dtype.numpy)
            blank = blank[..., ::2].view(np.uint8).copy() if output.is_packed else blank
            kind = (output.axes, output.dtype, blank.shape)
            same = next((x for x, y in spare.items() if (x.axes, x.dtype, y.shape) == kind), None)
            if place:
                out[output.name] = place(output, blank)
            elif same and same.is_packed == output.is_packed:
                out[output.name] = spare.pop(same)
        return replace(case, settings=case.settings | {"out": out})

    def with_rows_apart(self, gap: int, start: int) -> Place:
        """Each array has a stride of its own, and all are alike in their alignment."""
        arrays = [*self.instance.inputs, *self.instance.outputs]
        return lambda x, values: (
            in_longer_rows(values, gap + 32 * arrays.index(x), start)
            if x.axes == ELEMENT
            else values
        )
