"""A kernel's record as plans read it: in the few types that C++ and Rust can hold as constants."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import (
    Axes,
    Axis,
    Derived,
    Size,
    larger,
    product,
    shape_text,
    substituted,
    value_of,
)
from codegen.plans.model import CallState, Dimension, Entry, Operand

Flat = TypeVar("Flat", Entry, Operand)


@dataclass(frozen=True)
class SizeFunction:
    size: Size | int

    def __call__(self, call: CallState) -> int:
        return value_of(self.size, call.sizes)


def name_of(parameter: Parameter) -> str:
    """An elementwise spec's input may be called as its output is."""
    return "out_" if (parameter.name, parameter.role) == ("out", Role.INPUT) else parameter.name


def _dimension(size: Size | int, is_packed: bool) -> Dimension:
    """A packed array's last axis is named after the width of which it is half."""
    named = (
        size.left
        if is_packed and isinstance(size, Derived) and str(size) == f"{size.left} / 2"
        else size
    )
    name = named.name if isinstance(named, Axis | Axes) else ""
    multiple = size.multiple_of if isinstance(size, Axis) else 1
    return Dimension(name, isinstance(size, Axes), multiple, SizeFunction(size))


def _flat(kind: type[Flat], record: Kernel | Parameter, **derived: Any) -> Flat:
    """A field that is not derived is the record's of that name, with None and dtypes as text."""
    own = {x.name: getattr(record, x.name) for x in fields(kind) if x.name not in derived}
    plain: dict[str, Any] = {
        name: x if isinstance(x, int) else str(x or "") for name, x in own.items()
    }
    return kind(**plain, **derived)


def entry_of(kernel: Kernel) -> Entry:
    counts = {x.name: x.value for x in kernel.with_role(Role.COUNT) if x.value is not None}

    def in_axes(size: Size | int) -> Size | int:
        """A count stands for its value, which is made of the arrays' axes."""
        return substituted(size, lambda x: counts.get(x.name, x) if isinstance(x, Axis) else x)

    def operand(x: Parameter) -> Operand:
        count = {Role.COUNT: Axis(x.name), Role.WORKSPACE: product(x.shape or ())}.get(x.role, 0)
        shape = () if x.role is Role.WORKSPACE else x.shape or ()
        dimensions = tuple(_dimension(y, bool(x.packing)) for y in shape)
        if x.multiple_of > 1 or x.at_least:  # a width's limits, as the shape of its count
            least = SizeFunction(larger(Axis(x.name), x.at_least))
            dimensions = (Dimension(x.name, False, x.multiple_of, least),)
        return _flat(
            Operand,
            x,
            name=name_of(x),
            shape=dimensions,
            shape_text=shape_text(shape),
            count=SizeFunction(in_axes(count)),
        )

    (rule, sizes), tile = kernel.grid_rule, kernel.tile
    cluster = found[0](*found[1]) if (found := kernel.cluster_rule) else 1
    return _flat(
        Entry,
        kernel,
        operands=tuple(map(operand, kernel.parameters)),
        dtypes=tuple(str(x.holds or x.dtype or "") for x in kernel.parameters),
        threads=kernel.launch.block,
        elements_per_block=kernel.launch.elements_per_block,
        tile_rows=tile.rows if tile else 0,
        tile_columns=tile.columns if tile else 0,
        resident_blocks=tile.resident_blocks if tile else 0,
        blocks=SizeFunction(in_axes(rule(*sizes))),
        cluster=SizeFunction(in_axes(cluster)),
        is_dependent=kernel.launch.is_dependent,
    )
