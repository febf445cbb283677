"""What more the oracle can tell of some results, once they have turned out to be off."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from codegen.formats.dtypes import F32, F64, Array
from codegen.formats.rounding import as_float64, unit_roundoff
from codegen.graph.axes import COLUMN, SCALAR
from codegen.graph.nodes import Constant, Fold, Graph, Load, Node, Operand, Reduce, Store
from codegen.verify import diagnosis
from codegen.verify.evaluated import Evaluated

EVERYDAY = (2.0**-24, 2.0**16)  # the magnitudes that a model meets, which are those of f16
_LONGEST_SHOWN = 8  # elements of a row, or of a column, that a note can print


def in_full(value: Array) -> str:
    """The fewest digits that give one element back."""
    if value.dtype.kind in "iub" or value.dtype == F64.numpy:
        return repr(value.item())
    return str(as_float64(value).astype(F32.numpy).reshape(())[()])


@dataclass(frozen=True)
class Inquiry:
    call: Evaluated
    store: Store
    places: Array  # among the call's results, flat
    indices: Array  # of the same results, as the verdict counts them

    @cached_property
    def _part(self) -> Graph:
        return self.call.instance.graph.feeding(self.store)

    @cached_property
    def _operands(self) -> list[Operand]:
        """Those that the output depends on."""
        return list(dict.fromkeys(x.operand for x in self._part.of(Load)))

    @cached_property
    def _across(self) -> tuple[int, ...]:
        """The axes along which a result depends on other entries than its own."""
        looks_along = any(x.axes != COLUMN for x in self._part.of(Reduce))
        looks_along |= any(x.column for x in self._part.of(Load))
        return (0,) * (not self.store.axes.rows) + (1,) * looks_along

    def _at_places(self, value: Array) -> Array:
        return self.call.entries(value, self.store.operand).reshape(-1)[self.places]

    def _anywhere(self, holds: Array, axes: tuple[int, ...]) -> Array:
        return self._at_places(np.max(np.atleast_2d(holds), axes, keepdims=True, initial=False))

    def _with(self, changed: dict[Node, Array]) -> Array:
        known = self.call.shown | changed
        values = self.call.evaluated(self._part, known)
        return self._at_places(values[self.store])

    def with_numbers_as_given(self) -> Array | None:
        """The exact results if no constant or scalar were rounded. None if none is."""
        given: dict[Node, Array] = {}
        for node in (x for x in self._part.nodes if x.dtype is F32 and x.axes == SCALAR):
            if isinstance(node, Constant) and abs(node.number - node.value) > 0:
                given[node] = np.array(node.value, F64.numpy)
            elif isinstance(node, Load) and node.operand.dtype is F64:
                given[node] = self.call.operands[node.operand.name]
        return self._with(given) if given else None

    @np.errstate(all="ignore")
    def faults(self) -> diagnosis.Faults:
        call, part, found = self.call, self._part, diagnosis.Faults()
        reduced = part.feeding(*part.of(Reduce)).nodes
        faults = list(diagnosis.steps_out_of_range(part, call.values))
        for fold in part.of(Fold):
            faults += diagnosis.merge_faults(fold, call.values, call.steps[fold], call.grid)
        for node, words, where in faults:
            is_shared = node in reduced or not self.store.axes.step or call.instance.is_addressed
            axes = (0,) * (not self.store.axes.rows) + (1,) * is_shared
            found[words] = found.get(words, False) | self._anywhere(where, axes)
        return found

    def _spot(self, which: int) -> tuple[int, int]:
        axes, grid = self.store.axes, self.call.grid
        row, entry = divmod(int(self.places[which]), axes.shape(grid)[-1] if axes.step else 1)
        return row, entry * axes.step

    @np.errstate(all="ignore")
    def magnification(self) -> str | None:
        call, (row, column) = self.call, self._spot(0)
        if not all(call.grid) or call.instance.is_addressed or call.instance.selects:
            return None
        spread = partial(np.broadcast_to, shape=call.grid)
        for fold in self._part.of(Fold):  # the least certain element tells most
            terms = call.steps[fold.sources[0]].rounded.rearranged(spread)[row]
            column = int(np.nan_to_num(terms.high.astype(float) - terms.low).argmax())
        values = {x: spread(call.values[x])[row, column : column + 1] for x in self._part.nodes}
        return diagnosis.magnifying_step(self._part, values)

    @np.errstate(all="ignore")
    def are_everyday(self) -> Array:
        """Whether all that a result depends on is of a usual size, and is few enough to print."""
        if self.call.instance.is_addressed or self.call.instance.selects:
            return np.zeros(self.places.shape, bool)
        found = np.full(
            self.places.shape, all(self.call.grid[x] <= _LONGEST_SHOWN for x in self._across)
        )
        for operand in self._operands:
            size = np.abs(as_float64(self.call.operands[operand.name]))
            is_usual = (size == 0) | ((EVERYDAY[0] <= size) & (size <= EVERYDAY[1]))
            found &= ~self._anywhere(~is_usual, self._across)
        return found

    def _nudges(self) -> Iterator[dict[Node, Array]]:
        """Each moves one float that a result depends on by a few roundings of the arithmetic."""
        shape = [size if axis in self._across else 1 for axis, size in enumerate(self.call.grid)]
        for load in (x for x in self._part.of(Load) if x.dtype.is_float):
            value = self.call.values[load]
            own = np.minimum(shape, np.atleast_2d(value).shape)
            for moved in np.eye(own.prod()).reshape(-1, *own):
                for sign in (-4, 4):
                    yield {load: value * (1 + sign * unit_roundoff(load.dtype) * moved)}

    @np.errstate(all="ignore")
    def sensitivity(self) -> Array:
        """An error no larger than this comes with the inputs, whatever the formula."""
        exact = as_float64(self._at_places(self.call.values[self.store]))
        moves = (np.abs(as_float64(self._with(x)) - exact) for x in self._nudges())
        return sum(moves, np.zeros(exact.shape))

    def operands_text(self, which: int) -> str:
        """All that is needed to make the call again, as keywords."""
        spot, instance = self._spot(which), self.call.instance
        near = tuple(
            slice(None) if axis in self._across else slice(x, x + 1) for axis, x in enumerate(spot)
        )

        def text(operand: Operand) -> str:
            given = np.broadcast_to(self.call.operands[operand.name], self.call.grid)[near]
            given = given[:, :: operand.axes.step or given.shape[1]][
                :: 1 if operand.axes.rows else len(given)
            ]
            rows = (", ".join(map(in_full, row)) for row in given)
            listed = [f"[{x}]" if operand.axes.step and self._across else x for x in rows]
            return (
                f"[{', '.join(listed)}]" if operand.axes.rows and 0 in self._across else listed[0]
            )

        return ", ".join(f"{x.name}={text(x)}" for x in (*instance.inputs, *instance.scalars))
