"""How many values an operand or a step of a row spec has: one for each element, row, group..."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from codegen.errors import InputError
from codegen.language.expression import Call, Expression, Node
from codegen.language.reducers import NORMALIZERS

__all__ = ["OnDevice", "PerColumn", "PerGroup", "PerRow", "Seed"]

LARGEST_GROUP = 512  # a warp's threads share a group


@dataclass(frozen=True)
class Extent:
    kind: str
    group: int = 0

    def __str__(self) -> str:
        return f"group of {self.group}" if self.group else self.kind

    @staticmethod
    def parse(text: str) -> "Extent":
        if size := re.fullmatch(r"group of ([1-9]\d*)", text):
            return Extent("group", int(size[1]))
        return {str(x): x for x in (ELEMENT, ROW, COLUMN)}[text]

    @property
    def varies_in_a_row(self) -> bool:
        return self not in (SCALAR, ROW)


SCALAR, ROW, COLUMN, ELEMENT = map(Extent, ("scalar", "row", "column", "element"))


def group_of(size: object) -> Extent:
    if type(size) is not int or not 2 <= size <= LARGEST_GROUP:
        raise InputError(f"a group has 2 to {LARGEST_GROUP} elements, not {size!r}")
    return Extent("group", size)


class _PerGroup:
    def __getitem__(self, size: int) -> Extent:
        return group_of(size)


if TYPE_CHECKING:
    from typing import Any as OnDevice
    from typing import Any as PerColumn
    from typing import Any as PerGroup
    from typing import Any as PerRow
    from typing import Any as Seed
else:
    PerRow, PerColumn, PerGroup, OnDevice = ROW, COLUMN, _PerGroup(), Extent("device scalar")
    Seed = Extent("seed")


def _broadcast(a: Extent, b: Extent) -> Extent:
    """A coarser value broadcasts against a finer one."""
    if a == b or SCALAR in (a, b):
        return b if a == SCALAR else a
    if {a, b} & {ELEMENT, COLUMN}:
        return ELEMENT
    return min((x for x in (a, b) if x.group), key=lambda x: x.group)


def _of_reducer(call: Call, operands: list[Extent]) -> Extent:
    name, reducer, given = call.primitive.name, call.primitive.reducer, operands[0]
    assert reducer
    if name == "count":
        return group_of(reducer.group) if reducer.group else ROW
    is_idempotent = name in ("max", "min") and not reducer.over_rows
    if not given.varies_in_a_row or (given.group and not is_idempotent):
        has = "is the same everywhere" if given == SCALAR else f"has one for each {given}"
        raise InputError(f"{name} needs a value for each element, and this {has}", call.location)
    if operands[1:] and operands[1].varies_in_a_row:
        raise InputError(f"the eps of {name} must not vary along a row", call.location)
    if reducer.over_rows:
        return COLUMN
    return ELEMENT if name in NORMALIZERS else group_of(reducer.group) if reducer.group else ROW


def _require_nested(groups: set[int], node: Node) -> None:
    if len(groups) > 1 and (any(x & (x - 1) for x in groups) or max(groups) > 32 * min(groups)):
        listed = " and ".join(map(str, sorted(groups)))
        raise InputError(
            f"groups of {listed} do not fit in one kernel; to differ, they must be powers of two, "
            "and the largest at most 32 times the smallest",
            node.location,
        )


def extents_of(expression: Expression, operands: Mapping[Node, Extent]) -> dict[Node, Extent]:
    """Of every node. Refuses a formula that cannot be one kernel."""
    extents: dict[Node, Extent] = {}
    groups: set[int] = set()
    totals = after_totals(expression)
    for node in expression.nodes:
        extents[node] = operands.get(node, SCALAR)
        if isinstance(node, Call):
            given = [extents[x] for x in node.operands]
            if node.primitive.reducer:
                extents[node] = _of_reducer(node, given)
            elif node.primitive.stream is not None:
                extents[node] = ELEMENT
            elif node.primitive.takes_index:
                extents[node] = ROW
            else:
                for extent in given:
                    extents[node] = _broadcast(extents[node], extent)
            if totals.intersection(node.operands) and (
                extents[node] != COLUMN or node.primitive.reducer
            ):
                raise InputError(
                    "a sum over all rows is known only when the kernel ends, so no row can use "
                    "it; return it from one op, and pass it to another as PerColumn",
                    node.location,
                )
        groups |= {extents[node].group} - {0}
        _require_nested(groups, node)
    return extents


def after_totals(expression: Expression) -> set[Node]:
    """The sums over all rows, and what is made from them."""
    found: set[Node] = set()
    for call in expression.calls:
        reducer = call.primitive.reducer
        if (reducer and reducer.over_rows) or found.intersection(call.operands):
            found.add(call)
    return found
