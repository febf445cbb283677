"""`<op>_<dtype>(n, columns, inputs..., scalars..., outputs...)` for dense rows.

`_strided` and `_wide` also take the distance between the rows of each array that has an entry for
each element, and `_broadcast` takes a RowLayout. `_wide` shares a row among a cluster of blocks.
A formula that addresses, selects or has a fixed width has one kernel, with a RowLayout. `_totals`
ends sums over all rows, and `_overall` ends totals over the whole tensor.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

from codegen.compiler.instance import Instance
from codegen.compiler.part_schedule import PartSchedule
from codegen.compiler.row_schedule import RowLoop, RowSchedule, cluster_schedule, row_schedules
from codegen.families.rows import shapes, spelling
from codegen.families.rows.parameters import Parameters, column_sums, has_other_sums, width_of_sums
from codegen.families.rows.spelling import Handle, Names
from codegen.families.skeleton import Family
from codegen.formats.dtypes import F64, I64, DType
from codegen.graph.axes import COLUMN, ELEMENT
from codegen.graph.nodes import Load, Node, Operand, Reduce
from codegen.graph.widths import COLUMNS
from codegen.kernel import constants
from codegen.kernel.definition import Definition
from codegen.kernel.literals import literal
from codegen.kernel.names import camel_case
from codegen.kernel.record import Kernel, Launch
from codegen.kernel.sizes import larger, parsed_size

_FORMS = {
    shapes.STRIDED: ("_strided", "takes the stride between each array's rows"),
    shapes.WIDE: ("_wide", "takes strides, and gives each row a cluster of blocks"),
    shapes.TOTALS: ("_totals", "ends the sums over all rows"),
    shapes.OVERALL: ("_overall", "ends the totals over the whole tensor"),
    **dict.fromkeys(shapes.WITH_LAYOUT, ("_broadcast", "takes any strides")),
}


def _launch_of_parts(parts: PartSchedule, names: Names) -> Launch:
    block, lanes = constants.block_threads, parts.lanes
    widths = [parsed_size(names.width(x)) for x in parts.widths if x not in parts.thin]
    widths += [32 * lanes * parts.slots] * parts.has_lists  # which gives each row a warp
    each, length = block * lanes * parts.slots, str(functools.reduce(larger, widths or [1]))
    if column_sums(names):
        return Launch(block, each, "persistent", length, constants.most_workers)
    if parts.threads:
        rows = block // parts.threads
        if names.sums:
            return Launch(block, rows, "split_rows", "1", constants.partial_results)
        fewest = max(rows >> (parts.slots - 1).bit_length(), 1)  # with a thread for each pack
        return Launch(block, rows, fewest_per_block=fewest)
    if names.sums:
        return Launch(block, each, "split_rows", length, constants.partial_results)
    rule = "teams_for_pieces" if parts.splits_rows else "teams"
    return Launch(block, each, rule, length, lanes=lanes)


def _launch(schedule: RowSchedule, names: Names, pattern: str) -> Launch:
    """As `Staging` in rows.cuh has it."""
    lanes, block, columns = schedule.lanes, constants.block_threads, names.width(COLUMNS)
    if pattern in shapes.HELPERS:
        return Launch(
            block,
            constants.total_columns if pattern == shapes.TOTALS else constants.partial_results,
        )
    if schedule.parts:
        launch = _launch_of_parts(schedule.parts, names)
        return replace(launch, cluster="cluster_for_width" * (pattern == shapes.WIDE))
    staged = sum(x.dtype.size for x in schedule.inputs if x.axes == ELEMENT and not x.is_packed)
    slots = min(constants.most_slots, constants.stage_bytes // block // max(staged * lanes, 1))
    each = block * lanes * max(1, slots)
    # In a search, each pass costs a cluster's threads a merge, which fewer of them share better.
    if schedule.loop is RowLoop.STREAMING or schedule.searches:
        each *= constants.streamed_share
    has_spare_slots = schedule.loop is RowLoop.TEAMS and not schedule.has_fixed_order
    if pattern in shapes.WITH_LAYOUT and has_spare_slots:
        each = block * lanes * constants.most_slots  # an input that is broadcast takes no slots
    if pattern == shapes.FLAT:
        return Launch(
            block, each, fewest_per_block=min(each, block * lanes * constants.small_batch_slots)
        )
    if pattern == shapes.WIDE:
        sizing = "cluster_for_width" if schedule.has_fixed_order else "cluster_size"
        return Launch(block, each, "clusters", columns, cluster=sizing)
    rule = "teams_for_pieces" if schedule.loop is RowLoop.PIECES else "teams"
    return Launch(block, each, rule, columns, lanes=lanes)


def _fallback(array: Operand, compute: DType) -> str:
    """What a null input reads as."""
    assert array.default is not None
    if not array.dtype.is_float and type(array.default) is int:
        return literal(array.default, I64)
    return literal(float(array.default), compute if compute.is_float else F64)


def _of_total(schedule: RowSchedule, names: Names, pattern: str, total: Node) -> list[str]:
    """Where its partial sums lie. Those of wider types come first, which keeps all aligned."""
    if total.axes != COLUMN:
        place = [x for x in names.sums if x.axes != COLUMN].index(total)
        return [names.partials, f"/*total=*/{place}", *("n", "rows") * (pattern == shapes.OVERALL)]
    ordered = sorted(column_sums(names), key=lambda x: -x.dtype.size)
    ahead = sum(x.dtype.size for x in ordered[: ordered.index(total)])
    retyped = f"cuspec::rows::workspace_as<{total.dtype.cuda}>(workspace)"
    start = retyped if has_other_sums(schedule, names) else "workspace"
    sizes = ("rows", "n") if pattern == shapes.TOTALS else ("n", names.width(width_of_sums(names)))
    return [start, f"/*total=*/{ahead // total.dtype.size}", *sizes]


def _argument(schedule: RowSchedule, names: Names, pattern: str, handle: Handle) -> str:
    source, given = handle.source, [handle.name]
    if isinstance(source, Node):
        given = _of_total(schedule, names, pattern, source)
        if (view := handle.piece) and handle.name != names.sums[source]:
            given += [f"/*start=*/{names.width(view.start)}", names.width(view.width)]
            given += ["/*step=*/2"] * (view.step > 1)
    elif source.index_axes:
        given += ["error", *(f"{{{size}, {stride}}}" for size, stride in names.index_axes[source])]
    elif pattern in shapes.WITH_LAYOUT:
        given += ["/*stride=*/0"] * (source.axes == ELEMENT and source.default is not None)
    elif source.axes == ELEMENT and pattern in shapes.WITH_STRIDES:
        given.append(names.strides[source])
    elif source.axes == ELEMENT or (source in schedule.outputs and source.axes == COLUMN):
        width = "n" if pattern in (shapes.FLAT, shapes.TOTALS) else names.width(COLUMNS)
        given.append(width + " / 2" * source.is_packed)
    if isinstance(source, Operand) and source.default is not None:
        given.append(f"/*if_null=*/{_fallback(source, schedule.instance.compute)}")
    return f"{{{', '.join(given)}}}"


def _call(schedule: RowSchedule, names: Names, pattern: str, struct: str) -> tuple[str, list[str]]:
    """The loop, and its arguments ahead of the arrays."""
    members = ["*" * x.on_device + names.of[x] for x in schedule.scalars]
    formula = f"{struct}{{{', '.join([*members, *spelling.members(schedule, names)])}}}"
    if pattern == shapes.OVERALL:
        return f"OverallLoop<{struct}>::finish", [formula]
    if pattern == shapes.TOTALS:
        return f"TotalsLoop<{struct}>::for_each_total", ["n", formula]
    if parts := schedule.parts:
        widths = [names.width(x) for x in parts.widths if x not in parts.thin] or ["0"]
        widest = f"cuspec::rows::widest({', '.join(widths)})" if widths[1:] else widths[0]
        named = {schedule.lanes: f"{struct}::lanes", 2 * schedule.lanes: f"(2 * {struct}::lanes)"}
        multiples = (parts.pack_multiples or {}).items()
        tests = (f"{names.symbols[x]} % {named.get(y, y)} == 0" for x, y in multiples)
        are_entire = "false" if parts.pack_multiples is None else " && ".join(tests) or "true"
        is_alone = parts.has_clusters and pattern != shapes.WIDE
        team = ", cuspec::ClusterTeam{cuspec::block_threads, /*count=*/1}" * is_alone
        layout = "layout" if pattern in shapes.WITH_LAYOUT else "cuspec::rows::OwnStrides{}"
        loop = f"{'Workers' if names.sums else 'Parts'}Loop<{struct}>::for_each_row"
        sizes = [f"{{n, {widest}{team}}}", f"/*are_entire_packs=*/{are_entire}"]
        return loop, [*sizes, layout, formula]
    sizes = ["/*rows=*/1", "n"] if pattern == shapes.FLAT else ["n", names.width(COLUMNS)]
    if pattern in shapes.WITH_LAYOUT:
        count = len(schedule.inputs) + len(schedule.outputs)
        struct = f"cuspec::rows::Broadcast<{struct}, /*Count=*/{count}>"
        formula = f"{{{formula}, layout}}"
    mapping = "split_rows" if schedule.loop is RowLoop.PIECES else "team_per_row"
    mapping = "cluster_per_row" if pattern == shapes.WIDE else mapping
    return f"Loop<{struct}, cuspec::rows::Mapping::{mapping}>::for_each_row", [*sizes, formula]


def _headers(schedule: RowSchedule, handles: list[Handle], pattern: str) -> Iterator[str]:
    graph = schedule.graph
    yield from (x.header for x in handles)
    if schedule.parts:
        yield "row_parts.cuh"
    else:
        yield "row_broadcast.cuh" if pattern in shapes.WITH_LAYOUT else "rows.cuh"
    yield from (spelling.input_type(schedule, x.operand)[1] for x in graph.of(Load) if x.table_row)
    yield from (spelling.output_type(schedule, x.operand)[1] for x in graph.stores if x.table_row)
    yield from ["row_formulas.cuh"] * (schedule.is_long or schedule.loop is RowLoop.STREAMING)
    yield from ("merge_several.cuh" for x in schedule.passes if len(x.accumulators) > 1)
    yield from ["row_invariant.cuh"] * schedule.has_fixed_order
    yield from ["cluster.cuh"] * bool(
        pattern == shapes.WIDE or (schedule.parts and schedule.parts.has_clusters)
    )
    yield from ("projection.cuh" for x in schedule.accumulators.values() if x.factors)
    in_sweeps = (x.reducer for x in graph.of(Reduce) if x.axes.group or x.reducer.is_in_sweep)
    states = [x.state for x in schedule.accumulators.values()] + [x.state for x in in_sweeps]
    for state in filter(None, states):
        yield (schedule.instance.batch_invariant and state.invariant_header) or state.header
    yield from ["math.cuh"] * (
        not all(map(math.isfinite, schedule.instance.spec.defaults.values()))
    )


def _resident_blocks(schedule: RowSchedule) -> int:
    """On a multiprocessor, which sets the budget of registers. 0 leaves that to the compiler."""
    if any(x.axes == COLUMN for x in schedule.partial_sums):
        return 2
    instance, parts = schedule.instance, schedule.parts
    if instance.compute is F64 or instance.spec.forward or schedule.partial_sums:
        return 0
    if parts:
        return 4 if parts.is_light and not instance.selects else 0
    return 3 if schedule.searches else 0


def _definition(
    schedule: RowSchedule, first: RowSchedule, pattern: str, stem: str, prefix: str
) -> Definition:
    instance, spec, names = schedule.instance, schedule.instance.spec, Names(schedule)
    has_own_formula, width = schedule is not first, f"_{instance.columns}" * bool(instance.columns)
    suffix, form = ("", "") if schedule.has_one_form else _FORMS.get(pattern, ("", ""))
    kernel = Kernel(
        name=f"{prefix}{spec.op}_{instance.dtype.name}{width}{suffix}",
        file=f"{stem}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern=pattern,
        dtype=instance.dtype,
        target=None,
        saturate=instance.saturate,
        parameters=tuple(Parameters(schedule, first, names, pattern)),
        launch=_launch(schedule, names, pattern),
        operation="rows",
        columns=instance.columns or 0,
    )
    struct = camel_case(f"{prefix}{spec.op}{width}{suffix * has_own_formula}_{instance.dtype.name}")
    handles = list(spelling.arrays(schedule))
    loop, leading = _call(schedule, names, pattern, struct)
    blocks = _resident_blocks(schedule)
    resident = f", {blocks}" * bool(blocks)
    return Definition(
        kernel=kernel,
        summary=spec.summary,
        form=form,
        names=tuple(x.name for x in kernel.parameters),
        loop=f"cuspec::rows::{loop}",
        arguments=(*leading, *(_argument(schedule, names, pattern, x) for x in handles)),
        own_headers=frozenset(_headers(schedule, handles, pattern)),
        formula=(struct, schedule) if has_own_formula or not suffix else None,
        attributes=f"__launch_bounds__({constants.block_threads}{resident}) ",
        waits_in_loop=schedule.waits_in_loop,
        usage=shapes.USAGE.get(pattern, ""),
    )


def _define(instance: Instance, stem: str, prefix: str) -> list[Definition]:
    first, *later = row_schedules(instance, constants.access_bytes)
    sees_rows = instance.spec.sees_rows
    patterns = (
        [] if first.has_one_form else [shapes.DENSE if sees_rows else shapes.FLAT, shapes.STRIDED]
    )
    has_clusters = first.parts.has_clusters if first.parts else bool(first.accumulators)
    patterns += [shapes.WIDE] if patterns and has_clusters else []
    patterns += [shapes.LAID_OUT if sees_rows else shapes.FLAT_LAID_OUT]
    launches = [*((first, x) for x in patterns), *((x, x.loop.value) for x in later)]
    if wide := cluster_schedule(instance, first, constants.access_bytes):
        launches.append((wide, shapes.WIDE))
    return [_definition(x, first, pattern, stem, prefix) for x, pattern in launches]


FAMILY = Family(("rows",), _define)
