"""The right results of any traced spec, and those that a faithful kernel may give.

Nothing here runs or reads a kernel.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from codegen.compiler.instance import Instance
from codegen.compiler.promises import Promise, is_exact
from codegen.errors import InputError
from codegen.formats.block_formats import nibbles
from codegen.formats.dtypes import F64, I64, Array
from codegen.formats.rounding import finer_than, unit_roundoff
from codegen.graph import primitives
from codegen.graph.axes import ELEMENT
from codegen.graph.folds import merges_by
from codegen.graph.intervals import Interval
from codegen.graph.nodes import Fold, Map, Operand, Store
from codegen.graph.widths import Width
from codegen.language.declaration import Loop
from codegen.verify import precise
from codegen.verify.cases import Case
from codegen.verify.evaluated import Evaluated
from codegen.verify.inquiry import Inquiry
from codegen.verify.verdict import Expectation


class Oracle(Evaluated):
    def _arguments(self, real: np.dtype[Any], is_flat: bool) -> tuple[list[Array], dict[str, Any]]:
        """For a function on NumPy arrays: as rows and columns if `is_flat`, else as in the call."""
        instance = self.instance

        def argument(x: Operand) -> Array:
            given = self.operands[x.name]
            if x.index_axes:
                given = np.array(self.arrays[instance.inputs.index(x)])
            elif not is_flat:
                given = self.entries(given, x)
            if x.dtype.bits == 1 or not instance.compute.is_float:
                return given.astype(x.dtype.numpy)
            return given.astype(I64.numpy if given.dtype.kind in "iu" else real)

        def scalar(x: Operand) -> Any:
            return self.operands[x.name].astype(instance.read_as(x).numpy).item()

        return [*map(argument, instance.inputs)], {x.name: scalar(x) for x in instance.scalars}

    @cached_property
    def _by_reference(self) -> dict[Operand, Array]:
        spec, outputs = self.instance.spec, self.instance.returned
        arrays, scalars = self._arguments(F64.numpy, is_flat=False)
        assert spec.reference
        try:
            found = spec.reference(*arrays, **scalars)
            if isinstance(found, Mapping):
                found = [found[x.name] for x in outputs]
            is_listed = isinstance(found, tuple | list) and spec.loop is Loop.ROWS
            pairs = zip(outputs, found if is_listed else [found], strict=True)
            return {x: np.broadcast_to(y, self.shape_of(x)) for x, y in pairs}
        except Exception as error:
            message = f"the reference of {spec.name} failed: {type(error).__name__}: {error}"
            raise InputError(message, spec.location) from None

    def exact(self, store: Store) -> Array:
        """Before its rounding to the output's dtype."""
        instance, part = self.instance, self.instance.graph.behind(store)
        if instance.spec.reference and not store.table_row:
            return self._by_reference[store.operand]
        is_one_double = is_exact(part) and store.value.dtype is F64
        if instance.target or instance.copies(store) or is_one_double:
            # One rounding in double is right as it is; a second, from long double, could spoil it.
            values = self.evaluated(instance.graph.feeding(store), self.shown, is_finer=False)
            return self.entries(values[store], store.operand)
        found = self.values[store]
        # mpmath is slow, and the last bit matters only to a bound that binds.
        is_affordable = store.dtype is not F64 or instance.spec.loop is Loop.ELEMENTS
        matters = store.dtype.is_float and instance.promise_for(store).is_binding
        if (
            matters
            and is_affordable
            and part.is_pointwise
            and not (is_exact(part) or instance.is_addressed)
        ):
            found = precise.refined(part, self.values, self.shown)
        return self.entries(found, store.operand)

    def faithful(self, store: Store) -> Interval | None:
        """None where there is one right result, which says more than an interval around it."""
        part, instance = self.instance.graph.behind(store), self.instance
        is_known = instance.target or is_exact(part) or any(x.is_settled for x in part.of(Map))
        if is_known and not instance.spec.reference:
            return None
        found = self.steps[store].rounded
        return found.rearranged(lambda x: self.entries(x, store.operand).reshape(-1))

    def _slack_of_fold(self, store: Store, fold: Fold) -> Array:
        """What the rounding of a well-behaved reduction comes to."""
        graph, count, unit = self.instance.graph, self.grid[1], unit_roundoff(self.instance.compute)
        total, exact = self.values[fold], self.values[store]
        terms = np.broadcast_to(self.values[fold.sources[0]], self.grid)
        if merges_by(fold.merge, primitives.ADD):
            error = (8 + math.sqrt(count)) * unit * np.abs(terms).sum(1, keepdims=True)
        else:
            error = (8 + count) * unit * np.abs(total)
        error = error if fold.dtype.is_float else np.zeros_like(total)
        totals = (total + error, total - error)
        moved = (self.evaluated(graph, {fold: x}) for x in totals)
        own_ulps = sum(x.ulps for x in graph.following([fold]) - {fold})
        farthest = error
        if store.value is not fold:
            farthest = np.fmax(*(np.abs(x[store] * 1.0 - exact) for x in moved))
        return self.entries(farthest + 2 * own_ulps * unit * np.abs(exact), store.operand)

    def _within_bound(self, store: Store, plain: Expectation) -> Expectation:
        """For a built-in op whose promise follows its inputs, and is tighter than an interval."""
        bound, compute = self.instance.spec.bound, self.instance.compute
        assert bound
        arrays, scalars = self._arguments(finer_than(compute.numpy), is_flat=True)
        slack = self.entries(bound.function(self.values[store], *arrays, **scalars), store.operand)
        floor = 4 * compute.layout.smallest_normal  # two subnormals
        # A step that underflows to zero turns an infinite weight into NaN.
        may_be_nan = np.isinf(plain.exact).reshape(-1)
        if may_be_nan.any() and (faithful := self.faithful(store)):
            may_be_nan &= faithful.may_be_nan
        return replace(plain, slack=(slack + floor) * unit_roundoff(compute), may_be_nan=may_be_nan)

    @np.errstate(all="ignore")
    def expectation(self, store: Store) -> Expectation:
        instance, output = self.instance, store.operand
        plain = Expectation(
            self.exact(store),
            output.dtype,
            output.saturate,
            instance.promise_for(store),
            is_of_formula=not instance.spec.reference,
            keeps_bits=instance.copies(store) and not instance.spec.reference,
            unpack=partial(unpacked, output),
        )
        if instance.spec.bound:
            return self._within_bound(store, plain)
        faithful, folds = self.faithful(store), instance.graph.of(Fold)
        return replace(
            plain,
            faithful=faithful,
            slack=self._slack_of_fold(store, folds[0]) if folds and faithful else None,
            inquiries=lambda indices: [Inquiry(self, store, indices, indices)],
        )


def unpacked(operand: Operand, stored: Array) -> Array:
    return nibbles(stored, operand.dtype) if operand.is_packed else np.asarray(stored)


def oracle_for(instance: Instance, case: Case) -> Oracle:
    """Of a row spec or a reduction."""
    arrays = [
        y if y is None else unpacked(x, y)
        for x, y in zip(instance.inputs, case.arrays, strict=False)
    ]
    if instance.spec.loop is Loop.REDUCTION:
        (x,), axes = case.arrays, sorted(case.settings["axis"])
        x = np.moveaxis(x, axes, range(-len(axes), 0))
        kept = x.shape[: x.ndim - len(axes)]
        arrays = [x.reshape(*kept, math.prod(x.shape[len(kept) :]))]
    given = [(x, y.shape) for x, y in zip(instance.inputs, arrays, strict=False) if y is not None]
    widths = {
        z: y[-1]
        for x, y in given
        if x.axes.step == 1
        for z, _ in x.width.terms
        if x.width == Width.of(z)
    }
    if instance.spec.sees_rows:
        rows = (y[x.index_axes : len(y) - bool(x.axes.step)] for x, y in given if x.axes.rows)
        shape = (*np.broadcast_shapes(*rows), next(y[-1] for x, y in given if x.axes == ELEMENT))
    else:
        shape, widths = np.broadcast_shapes(*(y for _, y in given)), {}
    written = [unpacked(x, y) for x, y in zip(instance.returned, case.written, strict=False)]
    return Oracle(instance, shape, arrays, case.settings, written, widths, case.first_index)


def _as_rows(table: Operand, stored: Array) -> Array:
    entries = unpacked(table, stored if table.axes.step else stored[..., None])
    return entries.reshape(math.prod(entries.shape[:-1]), entries.shape[-1])


def _in_table(oracle: Oracle, table: Operand, before: Array, result: int) -> Iterator[Expectation]:
    """For each `put`, and then for the rest of the table."""
    puts = [
        (x, oracle.places[x.table_row])
        for x in oracle.instance.graph.stores
        if x.table_row and x.operand.name == table.name
    ]
    rows, stored = _as_rows(table, before), np.concatenate([x[x >= 0] for _, x in puts])

    def put_rows(right: Expectation, places: Array, after: Array) -> Array:
        found = right.rounded.reshape(len(places), rows.shape[1]).copy()  # right for padding
        found[places >= 0] = _as_rows(table, after)[places[places >= 0]]
        return found.reshape(right.exact.shape)

    def other_rows(after: Array) -> Array:
        found = _as_rows(table, after).copy()
        found[stored] = rows[stored]
        return found

    for store, places in puts:
        right = oracle.expectation(store)
        yield replace(right, unpack=partial(put_rows, right, places), table=result)
    yield Expectation(
        rows,
        table.dtype,
        False,
        Promise(0),
        keeps_bits=True,
        unpack=other_rows,
        table=result,
        is_rest=True,
    )


def expect(instance: Instance, case: Case) -> list[Expectation]:
    """One for each output, and then those for the tables that the call stores to."""
    oracle = oracle_for(instance, case)
    found = [oracle.expectation(x) for x in instance.graph.stores if not x.table_row]
    for result, table in enumerate(instance.updated, len(found)):
        found += _in_table(oracle, table, case.arrays[instance.inputs.index(table)], result)
    return found
