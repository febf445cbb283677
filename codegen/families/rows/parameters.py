"""The parameters of a row spec's kernels."""

import math
from collections.abc import Iterator

from codegen.compiler.row_schedule import RowSchedule
from codegen.families.rows import shapes
from codegen.families.rows.spelling import Names
from codegen.formats.dtypes import BY_NAME, I64
from codegen.graph.axes import COLUMN
from codegen.graph.conversions import packing_of
from codegen.graph.nodes import Node, Operand
from codegen.graph.widths import COLUMNS, Width
from codegen.kernel import constants
from codegen.kernel.parameters import count, scalar
from codegen.kernel.record import Parameter, Role, Usage
from codegen.kernel.sizes import Axes, Axis, Size, SymbolicShape, divide_up, parsed_size
from codegen.kernel.structs import row_layout_parameter


def column_sums(names: Names) -> list[Node]:
    return [x for x in names.sums if x.axes == COLUMN]


def width_of_sums(names: Names) -> Width:
    return column_sums(names)[0].width or COLUMNS


def has_other_sums(schedule: RowSchedule, names: Names) -> bool:
    return any(x.dtype is not schedule.instance.scalar_dtype for x in column_sums(names))


class Parameters:
    """Of one kernel. `first` is the schedule of its op's first launch."""

    def __init__(
        self, schedule: RowSchedule, first: RowSchedule, names: Names, pattern: str
    ) -> None:
        self.schedule, self.first, self.names, self.pattern = schedule, first, names, pattern
        instance, is_helper = schedule.instance, pattern in shapes.HELPERS
        self.inputs = schedule.inputs if is_helper else instance.inputs
        self.scalars = schedule.scalars if is_helper else instance.scalars
        self.outputs = schedule.outputs if is_helper else instance.returned
        self.has_pairs = any(x.is_packed for x in (*self.inputs, *self.outputs))

    def _size(self, width: Width) -> Size | int:
        size = parsed_size(self.names.width(width))
        is_even = self.has_pairs and size == Axis("columns") and not self.first.has_one_form
        return Axis("columns", multiple_of=2) if is_even else size

    def _shape(self, x: Operand) -> SymbolicShape:
        leading: SymbolicShape = (shapes.ROWS,) if x.axes.rows else ()
        if x.index_axes:
            sizes = (Axis(size) for size, _ in self.names.index_axes[x])
            leading = (*sizes, Axes(f"{self.names.of[x]}_axes"))
        if not x.axes.step:
            return leading
        if x.axes.group:
            return *leading, divide_up(self._size(x.width), x.axes.group)
        return *leading, self._size(x.width) // (1 + x.is_packed)

    def _usage(self, x: Operand) -> Usage | None:
        first = self.first
        if x in first.instance.updated:
            return Usage.UPDATED
        if first.parts and x.name in first.parts.apart:
            return Usage.APART
        return (
            Usage.UNUSED if self.pattern in shapes.WITH_LAYOUT and x not in first.inputs else None
        )

    def _array(self, role: Role, x: Operand) -> Parameter:
        name = self.names.of[x]
        return Parameter(
            name,
            role,
            BY_NAME["u8"] if x.is_packed else x.dtype,
            x.default,
            keyword=None if name == x.name else x.name,
            shape=self._shape(x),
            is_optional=x.default is not None,
            packing=packing_of(x.storage),
            usage=self._usage(x) if role is Role.INPUT else None,
        )

    def _counts(self) -> Iterator[Parameter]:
        if self.pattern == shapes.FLAT:
            yield count("n", shapes.ROWS * self._size(COLUMNS))
        elif self.pattern in shapes.HELPERS:
            is_by_column = self.pattern == shapes.TOTALS
            yield count(
                "n",
                self._size(width_of_sums(self.names))
                if is_by_column
                else constants.partial_results,
            )
            yield count("rows", shapes.ROWS)
        else:
            yield count("n", shapes.ROWS)
            limits = self.schedule.instance.limits
            for symbol, name in self.names.symbols.items():
                own = (
                    (limits.multiples[symbol], limits.least[symbol])
                    if self.first.has_one_form
                    else (1, 0)
                )
                yield Parameter(name, Role.COUNT, multiple_of=own[0], at_least=own[1])

    def _workspaces(self) -> Iterator[Parameter]:
        names, unit = self.names, self.schedule.instance.scalar_dtype
        if (sums := column_sums(names)) and self.pattern != shapes.OVERALL:
            rows = sum(math.ceil(x.dtype.size / unit.size) for x in sums)
            size = shapes.workspace_size(rows, self._size(width_of_sums(names)))
            size = size + 1 if has_other_sums(self.schedule, names) else size
            yield Parameter("workspace", Role.WORKSPACE, unit, shape=(size,))
        if names.partials and self.pattern != shapes.TOTALS:
            length = (len(names.sums) - len(sums)) * constants.partial_results
            yield Parameter(names.partials, Role.WORKSPACE, I64, shape=(length,))

    def _strides(self) -> Iterator[Parameter]:
        names = self.names
        if self.pattern in shapes.WITH_STRIDES:
            yield from (
                Parameter(y, Role.COUNT, stride_of=names.of[x]) for x, y in names.strides.items()
            )
        if self.pattern not in shapes.WITH_LAYOUT:
            return
        for table, axes in names.index_axes.items():
            for size, stride in axes:
                yield Parameter(size, Role.COUNT)
                yield Parameter(stride, Role.COUNT, stride_of=names.of[table])
        yield row_layout_parameter("layout", len(self.first.inputs) + len(self.first.outputs))
        if names.index_axes:
            yield Parameter(
                "error", Role.WORKSPACE, BY_NAME["i32"], shape=(1,), is_optional=True, zeroed=1
            )

    def __iter__(self) -> Iterator[Parameter]:
        yield from self._counts()
        yield from (self._array(Role.INPUT, x) for x in self.inputs)
        yield from (scalar(self.schedule.instance, x, self.names.of[x]) for x in self.scalars)
        yield from (self._array(Role.OUTPUT, x) for x in self.outputs)
        yield from self._workspaces()
        yield from self._strides()
