"""What a row spec's audit tries."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen import families
from codegen.auditing.samples import Sample, table_sizes
from codegen.compiler.instance import Instance
from codegen.errors import InputError
from codegen.families.rows.maker import Maker
from codegen.formats.dtypes import Array, DType, Specials
from codegen.formats.rounding import round_to
from codegen.graph.nodes import Operand
from codegen.verify import inputs
from codegen.verify.cases import Data
from codegen.verify.oracle import expect

_WIDTHS = (512, 1, 5, 31, 32, 33, 197, 1024, 1030, 4099)
_LONG_WIDTHS = (4096, 8197, 16_389, 50_257)  # past those at which kernels often change their ways


class RowSampler:
    def __init__(
        self, instance: Instance, taken: Mapping[str, DType], widths: Sequence[int]
    ) -> None:
        kernel = families.define(instance, "", "")[0].kernel
        self._maker = Maker(instance, Data(kernel, instance.dtype, inputs.generator(), False))
        self._data = self._maker.data.in_dtype(self._maker.lead.dtype)
        self._instance, self._taken = instance, taken
        widths = [instance.columns] if instance.columns else widths
        self._width, *self._other_widths = widths or _WIDTHS
        self._spiked_widths = widths or (*_WIDTHS[-4:], *_LONG_WIDTHS)

    def _sample(self, label: str, lead: Array, scalars: Mapping[str, Any] | None = None) -> Sample:
        maker, instance = self._maker, self._instance

        def make(array: Operand, shape: tuple[int, ...]) -> Array | None:
            if array.name not in self._taken:
                return None
            return np.resize(lead, shape) if array is maker.lead else maker.ordinary(array, shape)

        settings = {
            name: round_to(np.array([x]), self._taken[name]).item()
            if name in self._taken
            else instance.spec.defaults[name]
            for name, x in (scalars or maker.scalar_sets[0]).items()
        }
        case = maker.case(lead.shape, make, scalars=settings)
        given = {
            x.name: y for x, y in zip(instance.inputs, case.arrays, strict=True) if y is not None
        }
        rows, columns = maker.fitted(lead.shape)
        tables = (
            zip(table_sizes(x), given[x.name].shape, strict=False)
            for x in instance.inputs
            if x.index_axes
        )
        sizes = maker.widths(lead.shape[-1]) | dict(itertools.chain(*tables))
        n = rows if instance.spec.sees_rows else rows * columns
        if case.races or case.is_out_of_range:
            raise InputError(
                f"an audit cannot find indices that suit {instance.spec.op}", instance.spec.location
            )
        sources_of = case.sources_of
        assert sources_of
        return Sample(
            label=f"{label}, {rows} by {columns}",
            sizes={"n": n, "rows": rows, **sizes},
            inputs=given,
            scalars=settings,
            expect=lambda results: expect(instance, replace(case, written=tuple(results))),
            describe=lambda place: f"{sources_of(place)} at {place}",
        )

    def _everyday(self, rows: int, width: int) -> Sample:
        return self._sample("everyday values", self._data.normal(rows, width, scale=3, mean=1))

    def ordinary(self) -> Sample:
        return self._everyday(8, self._width)

    def values(self) -> Iterator[Sample]:
        data, dtype, shape = self._data, self._data.dtype, (8, self._width)
        every = inputs.every_value(dtype) if dtype.bits <= 16 else data.any(1 << 15)
        rows = -(-every.size // (8 * self._width)) * 8
        yield self._sample("any bits", np.resize(every, (rows, self._width)))
        for scalars in self._maker.scalar_sets[1:]:
            shown = (f"{name} = {x:g}" for name, x in scalars.items() if name in self._taken)
            if label := ", ".join(shown):
                yield self._sample(label, data.normal(*shape), scalars)
        if not dtype.is_float:
            return
        layout, spread = dtype.layout, data.rng.uniform(-1, 1, shape)
        lowest = -np.inf if layout.specials is Specials.INFINITY_AND_NAN else -layout.largest
        hidden = np.arange(shape[1]) < np.linspace(0, shape[1] - 1, shape[0])[:, None]
        for label, values in {
            "huge values": spread * layout.largest,
            "large values": spread * layout.largest**0.6,
            "tiny values": spread * layout.smallest_normal,
            "a large mean": spread + min(1e3, layout.largest / 2),
            "equal values": np.ones(shape) * spread[:, :1],
            "masks": np.where(hidden, lowest, spread),
        }.items():
            yield self._sample(label, data.of(values))
        yield self._sample("NaN and infinities", data.special(*shape))

    def tails(self, ordinary_is_right: Array) -> Iterator[Sample]:
        yield from (self._everyday(8, width) for width in self._other_widths)
        for width in self._spiked_widths:
            seams = [
                x + side
                for x in (width // 8 * 8, *(32 << y for y in range(11)))
                for side in (0, -1)
            ]
            yield self._sample("large ends", self._data.spiked(width, seams, rows=4))
        yield from (self._everyday(rows, self._width) for rows in (1, 3, 37))
        yield self._everyday(16, self._width).fenced()
