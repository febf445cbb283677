"""The inputs that an audit tries, alike for elementwise and row specs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from codegen.compiler.instance import Instance
from codegen.formats.dtypes import BY_NAME, Array, DType
from codegen.graph.nodes import Operand
from codegen.verify.verdict import Expectation

T = TypeVar("T")
ALL_VALUES = "the whole range of inputs"


@dataclass(frozen=True)
class Sample:
    """The arguments of one call of the audited code, and its right results."""

    label: str  # completes "with ..."
    sizes: Mapping[str, int]  # by the names of `Signature.sizes`
    inputs: Mapping[str, Array]
    scalars: Mapping[str, float]
    expect: Callable[[Sequence[Array]], list[Expectation]]  # from the results, if there are any yet
    describe: Callable[[tuple[int, ...]], str]  # what the result at a place was made from
    is_fenced: bool = False

    @cached_property
    def expected(self) -> list[Expectation]:
        return self.expect(())

    def each_expected(self, results: Sequence[T]) -> list[T]:
        """Of the outputs and then the updated tables, the one that each expectation is about."""
        return [results[i if x.table is None else x.table] for i, x in enumerate(self.expected)]

    def fenced(self) -> "Sample":
        return replace(self, is_fenced=True)


def table_sizes(array: Operand) -> list[str]:
    return [f"{array.name}_{axis}size" for axis in ("", "inner_")[: array.index_axes]]


class Signature:
    """A spec's operands by name, in their order, each with the dtype that stores it."""

    def __init__(self, instance: Instance) -> None:
        def stored(operands: Sequence[Operand]) -> dict[str, DType]:
            return {x.name: BY_NAME["u8"] if x.is_packed else x.dtype for x in operands}

        self.inputs, self.outputs = stored(instance.inputs), stored(instance.returned)
        self.updated = [x.name for x in instance.updated]
        self.arrays, self.scalars = self.inputs | self.outputs, stored(instance.scalars)
        self.defaults = instance.spec.defaults
        self.sizes = ["n"]
        if instance.spec.sees_rows:
            self.sizes += dict.fromkeys(["rows", "columns", *instance.limits.symbols])
            self.sizes += (y for x in instance.inputs for y in table_sizes(x))

    @property
    def required(self) -> list[str]:
        return [x for x in (*self.inputs, *self.scalars, *self.outputs) if x not in self.defaults]
