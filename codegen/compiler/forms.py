"""The typed forms of a traced value, and the conversions from one to another.

An integer stays one until it meets a float. Some steps are built in a second form that a later
step may prefer; what nothing reads is dropped at the end.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from codegen.compiler.arithmetic import Arithmetic
from codegen.compiler.integer_ranges import Integer
from codegen.formats.dtypes import BOOL, BY_NAME, F32, I64, DType, Kind
from codegen.graph import bitwise, conversions, primitives
from codegen.graph.axes import SCALAR, broadcast
from codegen.graph.nodes import Builder, Constant, Graph, Load, Map, N, Node, Operand, Store
from codegen.graph.parts import PARTS
from codegen.graph.primitive import Primitive, Rounding
from codegen.graph.primitives import MAXIMUM, MINIMUM, WHERE

I32 = BY_NAME["i32"]


def truncated(value: float) -> int:
    return int(min(max(value, I64.limits[0]), I64.limits[1])) if value == value else 0


class TypedBuilder(Builder):
    """Shared by the outputs, so that a step to which they give one type is one node."""

    def __init__(self, traced: Graph) -> None:
        super().__init__()
        self.traced = traced
        self.places = {node: place for place, node in enumerate(traced.nodes)}
        self.origins: dict[Node, int] = {}  # the place of the first traced node that needs each

    def finished(self, stores: Sequence[Store], inputs: Sequence[Operand]) -> Graph:
        """In the order of the spec's own steps."""
        nodes = sorted(self.graph(*stores).nodes, key=self.origins.__getitem__)
        return replace(
            self.traced,
            nodes=tuple(nodes),
            names=self.names,
            inputs=tuple(inputs),
            hints=self.hints,
        )


class Forms:
    """Its dictionaries are by traced node, unless they say otherwise."""

    def __init__(
        self,
        builder: TypedBuilder,
        part: Graph,
        operands: Mapping[str, Operand],
        arithmetic: Arithmetic,
    ) -> None:
        self.builder, self.part, self.operands = builder, part, operands
        self.arithmetic, self.real = arithmetic, arithmetic.moved or arithmetic.real
        self.typed: dict[Node, Node] = {}
        self.integers: dict[Node, Integer] = {}
        self.floats: dict[Node, Node] = {}  # the second form of an integer that has one
        # The second form of a choice between a float and an integer that no f32 holds: in i64,
        # with the floats truncated. Then whether one of those may have been NaN.
        self.choices: dict[Node, tuple[Node, bool]] = {}
        self.needs_double: dict[Node, str] = {}  # by typed node, why
        self.current = part.nodes[-1]  # the traced node that is being typed

    def _new(self, like: N, dtype: DType, *sources: Node, **fields: Any) -> N:
        builder, place = self.builder, self.builder.places[self.current]
        node = builder.add(replace(like, type=dtype, sources=sources, **fields))
        builder.origins[node] = min(builder.origins.get(node, place), place)
        return node

    def _map(self, primitive: Primitive, dtype: DType, *sources: Node, **fields: Any) -> Node:
        axes = broadcast(*(x.axes for x in sources))
        width = next((x.width for x in sources if x.axes.step), None)
        like = Map(location=self.current.location, axes=axes, primitive=primitive, width=width)
        return self._new(self.current if primitive in PARTS else like, dtype, *sources, **fields)

    def _number(self, value: float, dtype: DType) -> Node:
        return self._new(Constant(location=self.current.location, axes=SCALAR, value=value), dtype)

    def _or_else(self, exists: Node | None, value: Node, otherwise: float) -> Node:
        """An integer from outside the row counts as NaN, though its type has none."""
        if exists is None:
            return value
        return self._map(WHERE, value.dtype, exists, value, self._number(otherwise, value.dtype))

    def _all_exist(self, numbers: Sequence[Node], *further: Node) -> Node | None:
        known = (self.integers[x].exists for x in numbers if x in self.integers)
        conditions = list(dict.fromkeys((*further, *filter(None, known))))
        both = functools.partial(self._map, primitives.AND, BOOL)
        return functools.reduce(both, conditions) if conditions else None

    def _as_float(self, node: Node) -> Node:
        if isinstance(node, Constant):
            return self._new(node, self.real)
        if node in self.floats or node not in self.integers:
            return self.floats.get(node) or self.typed[node]
        facts = self.integers[node]
        primitive = conversions.TO_FLOAT_EXACTLY if facts.fits(self.real) else conversions.TO_FLOAT
        found = self._map(primitive, self.real, self.typed[node])
        if facts.is_wide:
            self.needs_double[found] = 'an integer array meets a float; .to("f32") avoids that'
        return self._or_else(facts.exists, found, math.nan)

    def _as_integer(self, node: Node, dtype: DType, is_chosen: bool = False) -> Node:
        """Only a constant takes the type. An infinite one among a choice is that type's end."""
        if not isinstance(node, Constant):
            return self.typed[node]
        is_end = is_chosen and math.isinf(node.value)
        return self._new(node, dtype, value=dtype.limits[node.value > 0] if is_end else node.value)

    def _integer_type(self, facts: Integer, numbers: Sequence[Node] = ()) -> DType:
        if any(self.typed[x].type is I64 for x in numbers if not isinstance(x, Constant)):
            return I64
        return self.arithmetic.integer or (I32 if facts.fits(I32) else I64)

    def _holder(self, facts: Integer) -> DType:
        """The type of a value that comes with a range of its own."""
        narrow = self.arithmetic.integer or I32
        return narrow if facts.fits(narrow) else I64

    def _note_choice(
        self, node: Node, selects: bool, conditions: Sequence[Node], numbers: Sequence[Node]
    ) -> None:
        """Truncation keeps order, so it can come before the choice, except where NaN would win."""

        def is_long(x: Node) -> bool:
            facts = self.integers.get(x)
            return x in self.choices or bool(facts and not (facts.is_literal or facts.fits(F32)))

        def may_be_nan(x: Node) -> bool:
            if x in self.integers:
                return bool(self.integers[x].exists)
            is_limit = x.axes == SCALAR and not (isinstance(x, Constant) and math.isnan(x.value))
            return self.choices[x][1] if x in self.choices else not is_limit

        has_nan = any(map(may_be_nan, numbers))
        if selects and any(map(is_long, numbers)) and (conditions or not has_nan):
            chosen = self._new(node, I64, *conditions, *map(self._in_i64, numbers))
            self.choices[node] = chosen, has_nan

    def _in_i64(self, node: Node) -> Node:
        if isinstance(node, Constant):
            return self._number(truncated(node.value), I64)
        if node in self.integers:
            return self._widened(self._rounded(node, Rounding(I64)), I64)
        if node in self.choices:
            return self.choices[node][0]
        return self._meeting_output(node, self._widened(self.typed[node], I64))

    def _widened(self, value: Node, dtype: DType) -> Node:
        return value if value.dtype is dtype else self._converted(value, Rounding(dtype), dtype)

    def _converted(self, value: Node, rounding: Rounding, dtype: DType) -> Node:
        primitive = conversions.to(rounding)
        form = None if value.dtype is dtype else conversions.form_between_types(primitive, dtype)
        return self._map(primitive, dtype, value, form=form)

    def _rounded(self, node: Node, asked: Rounding) -> Node:
        """The form of a value from which one conversion gives what `asked` asks for."""
        dtype, facts = asked.dtype or self.arithmetic.own, self.integers.get(node)
        if node.is_bool:
            return self.typed[node]
        if dtype.kind is Kind.INTEGER and facts:
            found = self._or_else(
                facts.exists, self._as_integer(node, self._integer_type(facts)), 0
            )
            return self._low_bits(found, asked) if asked.is_packed else found
        if dtype.kind is Kind.INTEGER and asked.is_packed:
            return self._clamped(self._as_float(node), asked.limits)
        if dtype.kind is Kind.INTEGER and node in self.choices:
            chosen, _ = self.choices[node]
            return chosen if dtype is I64 else self._clamped(chosen, dtype.limits)
        if asked.saturate and not (dtype.is_fp8 or conversions.always_saturates(dtype)):
            return self._clamped(self._as_float(node), dtype.limits)
        if not facts or facts.has_float_form:
            return self._as_float(node)
        if not facts.exists:
            return self.typed[node]
        rounded = self._converted(self.typed[node], self._resolved(asked), self.real)
        return self._or_else(facts.exists, rounded, math.nan)

    def _low_bits(self, value: Node, packed: Rounding) -> Node:
        value, sign = self._widened(value, I32), -packed.limits[0]
        steps = [(bitwise.AND, 15), *[(bitwise.XOR, sign), (primitives.SUB, sign)] * bool(sign)]
        for primitive, number in steps:
            value = self._map(primitive, I32, value, self._number(number, I32))
        return value

    def _clamped(self, value: Node, limits: tuple[float, float]) -> Node:
        for limit, pick in zip(limits, (MAXIMUM, MINIMUM), strict=True):
            value = self._map(pick, value.dtype, value, self._number(limit, value.dtype))
        return value

    def _resolved(self, asked: Rounding) -> Rounding:
        own, saturate = self.arithmetic.own, self.arithmetic.saturate
        return conversions.resolved(asked, own, saturate, self.current.location)

    def _meeting_output(self, node: Node, value: Node) -> Node:
        """A float that is stored as a wide integer needs f64, unless the spec has rounded it."""
        output = self.arithmetic.output
        is_array = isinstance(node, Load) and node.axes != SCALAR
        is_final = is_array or node.name in ("to", "exponent")  # which f32 holds exactly
        if output.kind is Kind.INTEGER and output.bits >= 32 and not is_final:
            self.needs_double[value] = f'a float is stored as {output}; .to("f32") avoids that'
        return value
