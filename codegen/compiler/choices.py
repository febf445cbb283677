"""Gives a type to the steps that rank a row. All outputs must see the same choice."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Self

from codegen.compiler.arithmetic import Arithmetic
from codegen.compiler.forms import I32, Forms
from codegen.compiler.integer_ranges import Integer
from codegen.errors import InputError
from codegen.formats.dtypes import BOOL, F32, F64, I64
from codegen.graph.nodes import Load, Map, Node, Reduce
from codegen.graph.reducers import Choice
from codegen.graph.selectors import IN_TOP_P, IS_CHOSEN

_POSITIONS = Integer(0, I32.limits[1])


class Choices(Forms, ABC):
    @abstractmethod
    def run(self) -> Self: ...

    def _for_any_output(self, node: Reduce) -> tuple[Self, list[Node]]:
        """Its sources in full forms: in f32, unless they themselves need f64."""
        part, own = self.builder.traced.feeding(*node.sources), self.arithmetic.own
        arrays = (self.operands[x.operand.name] for x in part.of(Load) if x.operand.axes.step)
        is_double = own is F64 or any(x.dtype is F64 for x in arrays)
        for real in (F32, F64)[is_double:]:
            plain = Arithmetic(own, real, self.arithmetic.saturate, real)
            inference = type(self)(self.builder, part, self.operands, plain).run()
            inference.current = node
            sources = inference._sources_of(node)
            if inference.needs_double.keys().isdisjoint(self.builder.graph(*sources).nodes):
                break
        return inference, sources

    def _sources_of(self, node: Reduce) -> list[Node]:
        terms, *settings = node.sources
        facts = self.integers.get(terms)
        is_integer = facts and node.reducer.keeps_integers
        typed = (
            self._or_else(facts.exists, self.typed[terms], 0)
            if facts and is_integer
            else self._as_float(terms)
        )
        if node.reducer is IN_TOP_P:
            return [typed, *map(self._as_float, settings)]
        if any(x not in self.integers for x in settings):
            raise InputError(
                f"the k of {node.name} must be an integer; annotate a scalar int, or give an input "
                'its dtype, as in inputs={"k": "i32"}',
                node.location,
            )
        return [
            typed,
            *(self._as_integer(x, self._integer_type(self.integers[x])) for x in settings),
        ]

    def _choice(self, node: Reduce) -> Node:
        assert node.reducer.chooses
        inference, sources = self._for_any_output(node)
        dtype = {Choice.POSITIONS: I32, Choice.MEMBERS: BOOL}.get(
            node.reducer.chooses, sources[0].dtype
        )
        found = self._new(node, dtype, *sources)
        if node.reducer.chooses is Choice.POSITIONS:
            self.integers[node] = _POSITIONS
        elif node.reducer.chooses is Choice.VALUES and not dtype.is_float:
            self.integers[node] = replace(
                inference.integers[node.sources[0]],
                exists=None,
                is_literal=False,
                may_overflow=False,
            )
        elif dtype is F64:
            self.needs_double[found] = ""
        return found

    def _lookup(self, node: Map) -> Node:
        listed, place = self.typed[node.sources[0]], self._as_integer(node.sources[-1], I64)
        if node.primitive is IS_CHOSEN:
            return self._new(node, BOOL, listed, self._ranked_again(node, listed), place)
        found = self._new(node, listed.dtype, listed, place)
        if facts := self.integers.get(node.sources[0]):
            self.integers[node] = facts
        return self._widened(found, self.real) if listed.dtype.is_float else found

    def _ranked_again(self, node: Map, listed: Node) -> Node:
        """The value whose rank is asked for, with the bits that it had when the row was ranked."""
        members = node.sources[0]
        assert isinstance(members, Reduce)
        if node.sources[1] is members.sources[0]:
            return listed.sources[0]
        picked = replace(members, sources=(node.sources[1], *members.sources[1:]))
        self.builder.places[picked] = self.builder.places[node]
        return self._for_any_output(picked)[1][0]
