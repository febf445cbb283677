"""The traced form of a spec: a small typed graph, the same for every dtype."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from codegen.errors import Location
from codegen.language.primitives import Primitive

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Operand:
    """A parameter of the spec: an array's element, or a scalar."""

    name: str
    location: Location
    is_bool: bool = False


@dataclass(frozen=True, eq=False)
class Constant:
    value: int | float
    location: Location
    is_bool: bool = False


@dataclass(frozen=True, eq=False)
class Call:
    primitive: Primitive
    operands: tuple["Node", ...]
    location: Location

    @property
    def is_bool(self) -> bool:
        return self.primitive.gives_bool


Node = Operand | Constant | Call


def feeding(results: Iterable[Node], nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Those of the nodes that the results depend on, themselves among them, in their order."""
    live = set(results)
    for node in reversed(nodes):
        if node in live and isinstance(node, Call):
            live.update(node.operands)
    return tuple(node for node in nodes if node in live)


@dataclass(frozen=True, eq=False)
class Expression:
    nodes: tuple[Node, ...]  # operands before their users; the last is the result
    names: Mapping[Node, str]  # the Python variables that held some of them
    whole: frozenset[Node] = frozenset()  # those that are i64 in a formula on floats

    @property
    def result(self) -> Node:
        return self.nodes[-1]

    @property
    def calls(self) -> list[Call]:
        return [node for node in self.nodes if isinstance(node, Call)]

    def evaluate(
        self, leaf: Callable[[Operand | Constant], T], apply: Callable[[Call, list[T]], T]
    ) -> dict[Node, T]:
        """Every node's value, each computed once."""
        values: dict[Node, T] = {}
        for node in self.nodes:
            if isinstance(node, Call):
                values[node] = apply(node, [values[operand] for operand in node.operands])
            else:
                values[node] = leaf(node)
        return values
