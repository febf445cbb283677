"""The C++ names and types on which a row formula's struct and its entry points agree."""

from collections.abc import Iterator
from dataclasses import dataclass

from codegen.compiler.passes import totals_of
from codegen.compiler.row_schedule import RowLoop, RowSchedule
from codegen.graph.axes import COLUMN, ELEMENT
from codegen.graph.nodes import Node, Operand, Reduce
from codegen.graph.widths import View, Width
from codegen.kernel.names import Scope, parameter_names

_LOOP_WORDS = "row at i lanes group group_threads has_groups has_fast_paths has_layout packs_in"
_LOOP_WORDS += " slots peels is_invariant is_streaming await_inputs in_small_batch"
_LOOP_TYPES = "Row Place Lanes Input Output PerColumn Table Items"
_KERNEL_WORDS = "columns rows row_axes workspace max min"
_SATURATE = ", cuspec::Overflow::saturate"
_CODECS = {
    "f4e2m1": ("Fp4", "row_fp4.cuh"),
    "u8": ("Uint4", "row_int4.cuh"),
    "i8": ("Int4", "row_int4.cuh"),
}


class Names:
    def __init__(self, schedule: RowSchedule) -> None:
        instance, self.scope = schedule.instance, Scope()
        claim, tables = self.scope.claim, [x for x in instance.inputs if x.index_axes]
        for word in (
            *f"{_LOOP_WORDS} {_LOOP_TYPES} {_KERNEL_WORDS}".split(),
            *["error"] * bool(tables),
        ):
            claim(word)
        self.of = parameter_names(instance, self.scope)
        taken = {x.name for x in self.of}
        for x in instance.returned:
            preferred = f"{x.name}_out" if x.name in taken else x.name
            self.of[x] = "out" if x.name == "out" else claim(preferred)
        self.strides = {
            x: claim(f"{y}_stride")
            for x, y in self.of.items()
            if x.axes == ELEMENT and x not in tables
        }
        self.sums: dict[Node, str] = {
            x: claim(schedule.whole.names.get(x, "column") + "_sums")
            if x.axes == COLUMN
            else claim(f"overall_{x.name}")
            for x in totals_of(schedule.whole)
        }
        # A sum over the rows of a formula with parts has a handle for each.
        self.pieces = {
            (x, view): claim(f"{name}{place}") if x.pieces[1:] else name
            for x, name in self.sums.items()
            if isinstance(x, Reduce) and x.axes == COLUMN
            for place, view in enumerate(x.pieces, 1)
        }
        self.partials = claim("partials") if any(x.axes != COLUMN for x in self.sums) else ""
        self._fixed = instance.limits.fixed
        self.symbols = {x: x if x == "columns" else claim(x) for x in instance.limits.symbols}
        # Of each table, the size and the stride of each axis that an index picks from.
        self.index_axes = {
            x: [
                (claim(f"{self.of[x]}_{axis}size"), claim(f"{self.of[x]}_{axis}stride"))
                for axis in ("", "inner_")[: x.index_axes]
            ]
            for x in tables
        }

    def width(self, width: Width) -> str:
        return str(width.at({**self._fixed, **{x: Width.of(y) for x, y in self.symbols.items()}}))


@dataclass(frozen=True)
class Handle:
    """An array or a total, as the formula's struct takes it."""

    name: str
    type: str
    header: str
    source: Operand | Node
    piece: View | None = None  # of a sum over all rows


def base(schedule: RowSchedule) -> str:
    text = _plain_base(schedule)
    text = f"cuspec::rows::Invariant<{text}>" if schedule.has_fixed_order else text
    return f"cuspec::Dependent<{text}>" if schedule.waits_in_loop else text


def _plain_base(schedule: RowSchedule) -> str:
    real, parts = schedule.instance.compute.cuda, schedule.parts
    groups = "".join(f", /*group=*/{x}" for x in schedule.groups[-1:])
    if parts:
        kind = "ClusterRows" if parts.has_clusters else "EntireRows"
        kind = "FixedRows" if parts.threads else "SplitRows" if parts.splits_rows else kind
        threads = f", /*threads=*/{parts.threads}" * bool(parts.threads or parts.has_lists)
        share = f"/*lanes=*/{parts.lanes}{threads}, /*slots=*/{parts.slots}{groups}"
        return f"cuspec::rows::{'RankedRows' if parts.has_lists else kind}<{real}, {share}>"
    kind = "StreamingFormula" if schedule.loop is RowLoop.STREAMING else "Formula"
    kind = "LongFormula" if schedule.is_long else kind
    return f"cuspec::rows::{kind}<{real}, /*lanes=*/{schedule.lanes}{groups}>"


def input_type(schedule: RowSchedule, array: Operand) -> tuple[str, str]:
    """With its header. For a table, that of one row."""
    real, element = schedule.instance.compute.cuda, array.dtype.cuda
    if array.is_packed:
        codec, header = _CODECS[array.dtype.name]
        return (
            f"cuspec::rows::NibbleInput<cuspec::rows::{codec}, {real}, /*Lanes=*/{schedule.lanes}>",
            header,
        )
    if array.axes.step == 1:
        return f"{'Input' if array.axes.rows else 'PerColumn'}<{element}>", "rows.cuh"
    group = f", /*Group=*/{array.axes.group}" if array.axes.group else ""
    return f"cuspec::rows::EntryInput<{real}, {element}{group}>", "row_entry_inputs.cuh"


def output_type(schedule: RowSchedule, array: Operand) -> tuple[str, str]:
    element, rule = array.dtype.cuda, _SATURATE * array.saturate
    if array.is_packed:
        codec, header = _CODECS[array.dtype.name]
        return (
            f"cuspec::rows::NibbleOutput<cuspec::rows::{codec}, /*Lanes=*/{schedule.lanes}>",
            header,
        )
    if array.axes.step == 1:
        return f"Output<{element}{rule}>", "rows.cuh"
    group = f", /*Group=*/{array.axes.group}" if array.axes.group or rule else ""
    return f"cuspec::rows::EntryOutput<{element}{group}{rule}>", "row_entries.cuh"


def _table_type(schedule: RowSchedule, table: Operand) -> tuple[str, str]:
    element = "unsigned char" if table.is_packed else table.dtype.cuda
    given = ["const " * (table not in schedule.instance.updated) + element]
    if table.is_packed or table.axes.step != 1:
        given += [
            f"/*Axes=*/{table.index_axes}",
            f"/*Alignment=*/{schedule.lanes // 2 * table.is_packed}",
        ]
    elif table.index_axes > 1:
        given.append(f"/*Axes=*/{table.index_axes}")
    return f"Table<{', '.join(given)}>", "row_tables.cuh"


def _total_type(schedule: RowSchedule, total: Reduce) -> tuple[str, str]:
    real = total.dtype.cuda
    if schedule.loop is RowLoop.TOTALS:
        return f"Total<{real}>", "row_totals.cuh"
    if total.axes == COLUMN:
        assert schedule.parts
        sizes = f"/*Lanes=*/{schedule.lanes}, /*Slots=*/{schedule.parts.slots}"
        return f"PartialSums<{real}, {sizes}>&", "row_totals.cuh"
    assert total.reducer.state
    reducer = f"cuspec::reducers::{total.reducer.state.cuda}<{real}>"
    kind = f"PartialResults<{reducer}>&" if schedule.parts else f"OverallTotal<{reducer}>"
    return kind, "row_overall.cuh"


def arrays(schedule: RowSchedule) -> Iterator[Handle]:
    names = Names(schedule)
    for x in schedule.inputs:
        yield Handle(names.of[x], *(_table_type if x.index_axes else input_type)(schedule, x), x)
    yield from (Handle(names.of[x], *output_type(schedule, x), x) for x in schedule.outputs)
    for total in schedule.partial_sums or totals_of(schedule.graph):
        kind, header = _total_type(schedule, total)
        for view in total.pieces if schedule.parts and total.axes == COLUMN else [None]:
            name = names.pieces[total, view] if view else names.sums[total]
            yield Handle(name, f"cuspec::rows::{kind}", header, total, view)


def members(schedule: RowSchedule, names: Names) -> list[str]:
    """The widths that a formula of the loop over parts holds, after its scalars."""
    return [*names.symbols.values()] if schedule.parts else []
