"""Gives a type to each step that feeds one output, by the rules that docs/specs.md states."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from codegen.compiler import integer_ranges
from codegen.compiler.arithmetic import Arithmetic
from codegen.compiler.choices import Choices
from codegen.compiler.forms import I32, TypedBuilder, truncated
from codegen.compiler.integer_ranges import LONGEST_ROW, Integer
from codegen.errors import InputError
from codegen.formats.dtypes import BOOL, F32, F64, I64, DType, Kind
from codegen.graph import bitwise, conversions, folds, primitives
from codegen.graph.axes import SCALAR
from codegen.graph.nodes import (
    Constant,
    Fold,
    Graph,
    Load,
    Map,
    Node,
    Operand,
    Position,
    Reduce,
    Store,
    TableRow,
    is_step,
)
from codegen.graph.parts import PARTS
from codegen.graph.primitive import Primitive, Rounding
from codegen.graph.primitives import WHERE
from codegen.graph.randomness import UNIFORM
from codegen.graph.selectors import LOOKUPS

_DIVISIONS = (primitives.DIV, bitwise.FLOOR_DIV, bitwise.MOD)


class Inference(Choices):
    def run(self) -> Self:
        for node in (x for x in self.part.nodes if not isinstance(x, Store)):
            self.current = node
            self._take(node)
        return self

    @functools.cached_property
    def uses(self) -> Counter[Node]:
        return Counter(source for node in self.part.nodes for source in node.sources)

    def _take(self, node: Node) -> None:
        if isinstance(node, Constant):
            self._constant(node)
            return
        rules: Mapping[type, Callable[[Any], Node]] = {
            Position: self._position,
            Load: self._load,
            TableRow: self._table_row,
            Map: self._step,
            Reduce: self._reduction,
            Fold: self._fold,
        }
        self.typed[node] = rules[type(node)](node)
        if hint := self.part.hints.get(node):
            self.builder.hints.setdefault(self.typed[node], hint)
        if name := self.part.names.get(node):
            for form in (
                self.typed[node],
                self.floats.get(node),
                self.choices.get(node, [None])[0],
            ):
                if form:
                    self.builder.names.setdefault(form, name)

    def _constant(self, node: Constant) -> None:
        value, (lowest, highest) = node.value, I64.limits
        if node.is_bool:
            self.typed[node] = self._new(node, BOOL)
        elif self.arithmetic.integer or (type(value) is int and lowest <= value <= highest):
            end = truncated(value)
            self.integers[node] = Integer(end, end, is_literal=True)

    def _position(self, node: Position) -> Node:
        self.integers[node] = Integer(0, LONGEST_ROW)
        return self._new(node, I64)

    def _load(self, node: Load) -> Node:
        operand, dtype = self.operands[node.operand.name], BOOL if node.is_bool else self.real
        if operand.axes == SCALAR and not node.is_bool:
            held = self.arithmetic.integer
            if issubclass(operand.annotation, int) and operand.annotation is not bool:
                held = held or I64 if operand.dtype.is_float else operand.dtype
            if held:
                self.integers[node], dtype = Integer(*held.limits), held
        elif operand.dtype.kind is Kind.INTEGER and not self.arithmetic.moved:
            self.integers[node] = Integer(*operand.storage.limits, operand.dtype.bits)
            dtype = self._holder(self.integers[node])
        return self._new(node, dtype, *(self.typed[x] for x in node.sources), operand=operand)

    def _table_row(self, node: TableRow) -> Node:
        """An index is the same number whatever the output that it serves."""
        plain = Arithmetic(self.arithmetic.own, I64, self.arithmetic.saturate)
        plain = replace(plain, real=F64 if plain.own is F64 else F32)
        part = self.builder.traced.feeding(*node.sources)
        own = Inference(self.builder, part, self.operands, plain).run()
        if any(x not in own.integers for x in node.sources):
            raise InputError(
                f"an index of the table '{node.operand.name}' must be an integer, and this is a "
                f'float for {plain.own}; give its input a dtype, as in inputs={{"slot": "i64"}}',
                node.location,
            )
        indices = (own._column(node, x) for x in node.sources)
        return self._new(node, I64, *indices, operand=self.operands[node.operand.name])

    def _step(self, node: Map) -> Node:
        primitive = node.primitive
        if primitive in LOOKUPS:
            return self._lookup(node)
        conditions = [self.typed[x] for x in node.sources[: primitive.bool_operands]]
        numbers = node.sources[primitive.bool_operands :]
        are_integers = all(x in self.integers for x in numbers)
        if primitive.rounding:
            return self._to(node, primitive.rounding)
        if primitive is UNIFORM:
            return self._map(primitive, self.real, *(self._as_integer(x, I32) for x in numbers))
        if primitive is conversions.TO_COLUMN:
            return self._column(node, *numbers)
        if primitive is conversions.IF_IN_ROW:
            return self._picked(node, *conditions, *numbers)
        if not numbers:
            return self._map(primitive, BOOL, *conditions)
        if primitive.gives_bool:
            return self._comparison(primitive, numbers)
        if are_integers and primitive is primitives.EXPONENT:
            integer = self._as_integer(numbers[0], I64)
            found = self._map(conversions.INTEGER_EXPONENT, self.real, integer)
            return self._or_else(self._all_exist(numbers), found, math.nan)
        is_idle = primitive in primitives.TO_INTEGRAL_VALUES
        is_closed = is_idle or (primitive.integer and primitive is not primitives.DIV)
        if are_integers and (is_closed or self.arithmetic.integer):
            return self._on_integers(node, conditions, numbers, is_idle)
        if not primitive.cuda:
            raise InputError(
                f"{primitive.name} takes integers, and this is a float for {self.arithmetic.own}; "
                'write x.to("i32") for an integer, // to divide them, or x != 0 for a condition',
                node.location,
            )
        self._note_choice(node, primitive.selects, conditions, numbers)
        return self._on_floats(node, conditions, numbers)

    def _on_floats(self, node: Map, conditions: Sequence[Node], numbers: Sequence[Node]) -> Node:
        sources = [self._as_float(x) for x in numbers]
        is_result = node in self.part.nodes[-1].sources
        fields = self.arithmetic.form(node.primitive, node.axes, is_result)
        # Spelling a multiply-add out gives every compiler one result.
        for place, (old, new) in enumerate(zip(numbers, sources, strict=True)):
            is_unshared = self.uses[old] == 1 and old not in self.part.names
            is_beside = old.axes.step == node.axes.step or old.axes == SCALAR
            is_sum = is_step(node, primitives.ADD, primitives.SUB)
            if is_sum and is_step(new, primitives.MUL) and is_unshared and is_beside:
                fields.setdefault("fused", place)
        return self._map(node.primitive, self.real, *conditions, *sources, **fields)

    def _on_integers(
        self, node: Map, conditions: Sequence[Node], numbers: Sequence[Node], is_idle: bool
    ) -> Node:
        primitive, given = node.primitive, [self.integers[x] for x in numbers]
        if not (primitive.integer or is_idle):
            raise InputError(
                f"{primitive.name} does not support {self.arithmetic.own}, which the spec lists in "
                'its dtypes; convert first, as in x.to("f32")',
                node.location,
            )
        facts = given[0] if is_idle else integer_ranges.of_map(primitive, given)
        dtype = self._integer_type(facts, numbers)
        sources = [self._as_integer(x, dtype, primitive.selects) for x in numbers]
        exists = self._all_exist(numbers)
        if exists and primitive in PARTS:
            raise InputError(
                'an integer from at() may be missing, so it has no parts; use to("i64") first',
                node.location,
            )
        if exists and conditions:
            branches = (x.exists or self._number(True, BOOL) for x in given)
            exists = self._map(WHERE, BOOL, *conditions, *branches)
        overflows = facts.may_overflow and not self.arithmetic.integer
        facts = replace(facts.wrapped_to(dtype), may_overflow=overflows, exists=exists)
        self.integers[node] = facts
        if facts.has_float_form:
            self.floats[node] = self._on_floats(node, conditions, numbers)
        if is_idle:
            return sources[0]
        is_short = primitive in _DIVISIONS and dtype is I64 and given[0].array_bits < 64
        form = bitwise.short_division(primitive.name) if is_short else None
        return self._map(primitive, dtype, *conditions, *sources, form=form)

    def _comparison(self, primitive: Primitive, numbers: Sequence[Node]) -> Node:
        known = [self.integers.get(x) or _as_literal(x) for x in numbers]
        exact = [x for x in numbers if x in self.integers and not self.integers[x].is_literal]
        if all(known) and (exact or self.arithmetic.integer):
            either = integer_ranges.of_map(WHERE, [*filter(None, known)])
            dtype = self._integer_type(either, numbers)
            found = self._map(primitive, BOOL, *(self._as_integer(x, dtype) for x in numbers))
        elif not exact or self.integers[exact[0]].fits(self.real):
            return self._map(primitive, BOOL, *map(self._as_float, numbers))
        else:
            (other,) = (x for x in numbers if x is not exact[0])
            real = self._as_limit(other)
            order = self._map(conversions.COMPARE, real.dtype, self.typed[exact[0]], real)
            sides = (order, self._number(0, real.dtype))
            found = self._map(primitive, BOOL, *(sides if other is numbers[1] else sides[::-1]))
        of_nan = primitive.precise(*[math.nan] * len(numbers))
        return self._or_else(self._all_exist(numbers), found, of_nan)

    def _as_limit(self, node: Node) -> Node:
        """A float that an integer is compared with. Made of f64 scalars, it keeps their bits."""
        part = self.part.feeding(node)
        scalars = [self.operands[x.operand.name] for x in part.of(Load)]
        if node.axes != SCALAR or not any(x.dtype is F64 for x in scalars):
            return self._as_float(node)
        wide = Arithmetic(self.arithmetic.own, F64, self.arithmetic.saturate, F64)
        return Inference(self.builder, part, self.operands, wide).run()._as_float(node)

    def _column(self, node: Node, index: Node) -> Node:
        facts = self.integers.get(index)
        self.integers[node] = Integer(*I64.limits)
        if not facts:
            return self._map(conversions.TO_COLUMN, I64, self._as_float(index))
        return self._or_else(facts.exists, self._widened(self._as_integer(index, I64), I64), -1)

    def _picked(self, node: Node, is_in_row: Node, value: Node) -> Node:
        if facts := self.integers.get(value):
            self.integers[node] = replace(facts, exists=self._all_exist([value], is_in_row))
            if value in self.floats:
                self.floats[node] = self._or_else(is_in_row, self.floats[value], math.nan)
        is_done = facts or isinstance(value, Load)  # a load of a float gives NaN by itself
        typed = (
            self._as_integer(value, self._integer_type(facts)) if facts else self._as_float(value)
        )
        return self._or_else(None if is_done else is_in_row, typed, math.nan)

    def _to(self, node: Map, asked: Rounding) -> Node:
        rounding, source, dtype = self._resolved(asked), node.sources[0], self.real
        assert rounding.dtype
        if rounding.is_stochastic:
            found = self._map(conversions.to(rounding), dtype, *map(self._as_float, node.sources))
            if rounding.dtype is F32:
                self.needs_double[found] = "rounding to f32 by a seed needs more bits than f32 has"
            return found
        if rounding.dtype.kind is Kind.INTEGER:
            bits = self.integers[source].array_bits if source in self.integers else 0
            self.integers[node] = Integer(*rounding.limits, min(bits, rounding.dtype.bits))
            dtype = self._holder(self.integers[node])
        value = self._rounded(source, asked)
        if value.dtype is dtype is rounding.dtype is I32:  # as a position already is
            return value
        found = self._converted(value, rounding, dtype)
        if rounding.dtype is F64:
            self.needs_double[found] = ""
        return found

    def _reduction(self, node: Reduce) -> Node:
        reducer, numbers = node.reducer, node.sources
        if reducer.chooses:
            return self._choice(node)
        facts = self.integers.get(numbers[0]) if numbers else Integer(1, 1, is_literal=True)
        if not (facts and reducer.keeps_integers):
            self._note_choice(node, reducer.selects, (), numbers)
            return self._new(node, self.real, *map(self._as_float, numbers))
        if facts.has_float_form:
            self.floats[node] = self._new(node, self.real, *map(self._as_float, numbers))
        dtype = self._integer_type(facts, numbers)
        if not reducer.selects:
            low, high = (end * LONGEST_ROW for end in (min(facts.low, 0), max(facts.high, 0)))
            dtype = dtype if self.arithmetic.integer and not facts.is_literal else I64
            facts = replace(facts, low=low, high=high).wrapped_to(dtype)
        is_row_wide = not facts.exists or not (facts.exists.axes.varies_in_a_row or node.is_total)
        self.integers[node] = facts if is_row_wide else replace(facts, exists=None)
        exists = None if is_row_wide else facts.exists
        terms = (self._or_else(exists, self.typed[x], 0) for x in numbers)
        return self._new(node, dtype, *(self._widened(x, dtype) for x in terms))

    def _fold(self, node: Fold) -> Node:
        (source,), arithmetic = node.sources, self.arithmetic
        may_keep = arithmetic.folds_integers and _as_literal(node.identity, allows_infinity=True)
        facts = self.integers.get(source)
        is_integer = facts and (arithmetic.integer or may_keep)
        dtype = (arithmetic.integer or I64) if is_integer else self.real
        merge = self._merge(node.merge, dtype)
        if merge.stores[0].value.dtype not in (dtype, BOOL, I32):
            merge = self._merge(node.merge, dtype := self.real)
        if dtype.is_float:
            terms, identity = self._as_float(source), self._as_float(node.identity)
        else:
            terms = self._widened(self._as_integer(source, dtype), dtype)
            identity = self._as_integer(node.identity, dtype, is_chosen=True)
        assert isinstance(identity, Constant)
        result = I64 if node.is_search else dtype
        if not result.is_float:
            self.integers[node] = Integer(*result.limits, facts.array_bits if facts else 0)
        reducer = folds.reducer_of(merge, identity)
        return self._new(node, result, terms, reducer=reducer, merge=merge, identity=identity)

    def _merge(self, merge: Graph, dtype: DType) -> Graph:
        inputs = [replace(x, storage=Rounding(dtype)) for x in merge.inputs]
        (store,), builder = merge.stores, TypedBuilder(merge)
        inference = Inference(builder, merge, {x.name: x for x in inputs}, self.arithmetic).run()
        output = replace(store.operand, storage=Rounding(store.type or dtype))
        return builder.finished([inference.stored(store, output)], inputs)

    def stored(self, store: Store, output: Operand) -> Store:
        self.current = store
        value = self._rounded(store.value, replace(store.operand.storage, dtype=output.dtype))
        if value.dtype.is_float and not self.arithmetic.moved:
            self._meeting_output(store.value, value)
        row = [self.typed[store.table_row]] if store.table_row else []
        return self._new(store, output.dtype, value, *row, operand=output)


def _as_literal(node: Node, allows_infinity: bool = False) -> Integer | None:
    """If it is a constant with an integer's value, such as 2.0."""
    if not isinstance(node, Constant):
        return None
    end = truncated(node.value)
    is_integer = end == node.value or (allows_infinity and math.isinf(node.value))
    return Integer(end, end, is_literal=True) if is_integer else None
