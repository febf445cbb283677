"""The C++ names and types on which a row formula's struct and its entry points agree."""

from collections.abc import Iterator
from dataclasses import dataclass

from codegen.kernel import constants
from codegen.kernel.names import Scope
from codegen.language.expression import Node
from codegen.language.extents import COLUMN, ELEMENT
from codegen.language.passes import Program
from codegen.language.rows import RowArray, RowInstance

_LOOP_WORDS = "row at i lanes group has_groups Row Place Lanes Input Output PerColumn"
_SATURATE = ", cuspec::Overflow::saturate"


class Names:
    def __init__(self, instance: RowInstance) -> None:
        spec, self.scope = instance.spec, Scope()
        for word in (
            *_LOOP_WORDS.split(),
            "columns",
            "rows",
            "row_axes",
            "workspace",
            "max",
            "min",
        ):
            self.scope.claim(word)
        self.of: dict[Node, str] = {
            x: self.scope.claim(x.name) for x in (*spec.inputs, *spec.scalars)
        }
        taken = {x.name for x in (*spec.inputs, *spec.scalars)}
        self.outputs = {
            name: "out"
            if name == "out"
            else self.scope.claim(f"{name}_out" if name in taken else name)
            for name in spec.results
        }
        arrays = [(self.of[x.node], x) for x in instance.inputs] + [
            (self.outputs[x.name], x) for x in instance.outputs
        ]
        self.strides = {
            name: self.scope.claim(f"{name}_stride") for name, x in arrays if x.extent == ELEMENT
        }
        for total in instance.totals:
            self.of[total] = self.scope.claim(
                instance.expression.names.get(total, "column") + "_sums"
            )


@dataclass(frozen=True)
class Handle:
    """An array as the formula's struct takes it."""

    name: str
    type: str  # within the struct
    header: str
    array: RowArray | None = None  # None for a total


def base(program: Program) -> str:
    choices = (
        program.instance.compute.cuda,
        program.lanes(constants.access_bytes),
        *program.groups[-1:],
    )
    return f"cuspec::rows::Formula<{', '.join(map(str, choices))}>"


def _input(program: Program, name: str, array: RowArray) -> Handle:
    real, element = program.instance.compute.cuda, array.dtype.cuda
    if array.is_packed:
        lanes = program.lanes(constants.access_bytes)
        return Handle(name, f"cuspec::rows::NibbleInput<{real}, {lanes}>", "row_nibbles.cuh", array)
    if array.extent in (ELEMENT, COLUMN):
        kind = "Input" if array.extent == ELEMENT else "PerColumn"
        return Handle(name, f"{kind}<{element}>", "rows.cuh", array)
    group = f", {array.extent.group}" if array.extent.group else ""
    return Handle(
        name, f"cuspec::rows::EntryInput<{real}, {element}{group}>", "row_entries.cuh", array
    )


def _output(program: Program, name: str, array: RowArray) -> Handle:
    element, rule = array.dtype.cuda, _SATURATE * array.saturate
    if array.is_packed:
        lanes = program.lanes(constants.access_bytes)
        return Handle(name, f"cuspec::rows::NibbleOutput<{lanes}>", "row_nibbles.cuh", array)
    if array.extent in (ELEMENT, COLUMN):
        return Handle(name, f"Output<{element}{rule}>", "rows.cuh", array)
    group = f", {array.extent.group}" if array.extent.group or rule else ""
    return Handle(
        name, f"cuspec::rows::EntryOutput<{element}{group}{rule}>", "row_entries.cuh", array
    )


def arrays(program: Program) -> Iterator[Handle]:
    instance = program.instance
    names, real = Names(instance), instance.compute.cuda
    yield from (_input(program, names.of[x.node], x) for x in program.inputs)
    yield from (_output(program, names.outputs[x.name], x) for x in program.outputs)
    lanes = program.lanes(constants.access_bytes)
    kind = f"Total<{real}>" if program.finishes_totals else f"PartialSums<{real}, {lanes}>"
    yield from (
        Handle(names.of[x], f"cuspec::rows::{kind}", "row_totals.cuh") for x in instance.totals
    )
