"""A row spec's schedule, as data: its launches, their passes, and the loop that serves each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from codegen.compiler import part_schedule
from codegen.compiler.instance import Instance
from codegen.compiler.lowering import lowered
from codegen.compiler.part_schedule import PartSchedule
from codegen.compiler.passes import (
    Accumulator,
    Pass,
    accumulators_of,
    gives_lanes,
    is_per_lane,
    passes_of,
    reads,
    totals_of,
)
from codegen.formats.dtypes import F32, F64
from codegen.graph import primitives
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR
from codegen.graph.nodes import (
    Access,
    Graph,
    Load,
    Map,
    Node,
    Operand,
    Reduce,
    Store,
    TableRow,
    is_step,
)
from codegen.graph.selectors import IS_CHOSEN

UNSCALED = "cuspec::ties::unscaled({0}, {1})"  # a quotient that is right wherever fp8 can tell
_MOST_PASSES_ON_EVERY_PATH = 5


class RowLoop(StrEnum):
    """rows.cuh serves the first three."""

    TEAMS = "teams"
    STREAMING = "streaming"  # it reads each element once, so it need not keep any
    PIECES = "pieces"  # it needs nothing of the whole row
    PARTS = "parts"  # it keeps rows in registers
    TOTALS = "totals"  # it finishes sums over all rows
    OVERALL = "overall"  # it finishes totals over the whole tensor


@dataclass(frozen=True)
class RowSchedule:
    """Of one launch."""

    instance: Instance
    loop: RowLoop
    whole: Graph  # the instance's, which for the loop over parts is lowered
    graph: Graph  # its own share of that
    passes: tuple[Pass, ...]
    accumulators: Mapping[Node, Accumulator]  # by reduction
    partial_sums: Sequence[Reduce]
    lanes: int  # the elements of a pack
    groups: tuple[int, ...]
    forms: Mapping[Node, str]  # C++ that takes the place of a step's own
    has_short_states: bool
    parts: PartSchedule | None = None

    @property
    def is_long(self) -> bool:
        """Whether it is a `LongFormula` of row_formulas.cuh."""
        return self.loop is RowLoop.TEAMS and len(self.passes) > _MOST_PASSES_ON_EVERY_PATH

    @property
    def has_one_form(self) -> bool:
        """Whether one kernel with a layout takes the place of those for dense or strided rows."""
        return bool(self.parts and (self.parts.threads or _needs_layout(self.instance)))

    @property
    def has_fixed_order(self) -> bool:
        """Whether its loop must be told to keep to one order. Workers always do."""
        has_order = bool(self.accumulators or self.instance.selects) and not self.partial_sums
        return self.instance.batch_invariant and has_order

    @property
    def waits_in_loop(self) -> bool:
        """Whether a dependent launch waits only at its first row, as it touches nothing before."""
        is_early = any(x.on_device for x in self.scalars) or totals_of(self.whole)
        return self.instance.dependent_launch and not is_early

    @property
    def searches(self) -> bool:
        return any(x.state.searches for x in self.accumulators.values())

    @property
    def inputs(self) -> list[Operand]:
        return self._loaded(self.instance.inputs)

    @property
    def scalars(self) -> list[Operand]:
        return self._loaded(self.instance.scalars)

    @property
    def outputs(self) -> list[Operand]:
        """Without the tables that it stores to, which count as inputs."""
        stored = {x.operand for x in self.graph.stores if not x.table_row}
        return [x for x in self.instance.outputs if x in stored]

    def _loaded(self, operands: Sequence[Operand]) -> list[Operand]:
        loaded = {x.operand for x in self.graph.nodes if isinstance(x, Load | TableRow)}
        return [x for x in operands if x in loaded]

    @property
    def waits_for_team(self) -> bool:
        """Whether a store could overwrite an input that another thread of the row still reads."""
        if self.parts:
            return self.parts.needs_barrier
        stored = {x.axes for x in self.outputs}
        has_index = any(x.column for x in self.graph.of(Load))
        overwrites_row = ROW in stored and any(x.axes == ROW for x in self.inputs)
        return overwrites_row or (has_index and any(x.varies_in_a_row for x in stored))

    @property
    def waits_for_group(self) -> bool:
        return all(any(x.axes.group for x in side) for side in (self.inputs, self.graph.stores))


def _needs_layout(instance: Instance) -> bool:
    has_overall = any(x.axes == SCALAR for x in totals_of(instance.graph))
    return instance.is_addressed or instance.selects or has_overall


def _unfused(node: Node) -> str:
    """A sum, difference or product that no compiler may make part of a fused multiply-add."""
    return f"__{'d' if node.dtype is F64 else 'f'}{node.name}_rn({{0}}, {{1}})"


def _forms(
    graph: Graph, accumulators: Mapping[Node, Accumulator], is_invariant: bool
) -> dict[Node, str]:
    forms = {}
    for node in (y for x in graph.stores for y in x.values if is_step(y, primitives.DIV)):
        users = (x for x in graph.nodes if node in x.sources)
        is_code = all(isinstance(x, Store) and x.dtype.is_minifloat for x in users)
        if is_code and node.dtype is F32 and [*map(is_per_lane, node.sources)] == [True, False]:
            forms[node] = UNSCALED  # which needs no division for each element
    for node in (y for x in accumulators.values() if x.state.subtracts_peak for y in x.sources):
        # Fused into x - max, a product would lie beside its own maximum, by any amount.
        if is_step(node, primitives.MUL):
            forms[node] = _unfused(node)
    # Every pass must rank the same bits, so no compiler may fuse a product into one of these sums.
    ranked = graph.feeding(*(x.sources[1] for x in graph.nodes if is_step(x, IS_CHOSEN)))
    for node in (x for x in ranked.of(Map) if is_step(x, primitives.ADD, primitives.SUB)):
        if node.dtype.is_float and node.axes.step and node.fused is None:
            forms[node] = _unfused(node)
    # Nor may it fuse on one of the loop's paths and not on another, if all must give the same bits.
    for node in (x for x in graph.of(Map) if is_invariant and x.dtype in (F32, F64)):
        if is_step(node, primitives.ADD, primitives.SUB) and node.fused is None:
            forms[node] = _unfused(node)
    return forms


def _lanes(graph: Graph, groups: Sequence[int], access_bytes: int) -> int:
    """As many as move the widest array in one access. A group spans 1 to 32 threads."""
    # What is looked up beside a table's rows is mostly in the cache, so it may take two accesses.
    looked_up = {
        x
        for x in graph.of(Load)
        if x.is_gather or (graph.of(TableRow) and (x.table_row or x.column))
    }
    listed = {
        x for x in graph.stores if x.view and x.view.width in part_schedule.listed_widths(graph)
    }
    arrays = [x.operand for x in graph.of(Access) if x not in (*looked_up, *listed)] or [
        x.operand for x in looked_up
    ]
    widest = max((x.dtype.size for x in arrays if x.axes == ELEMENT), default=1)
    lanes = min(access_bytes // widest, 8)
    if not groups:
        return lanes
    if any(x.operand.is_packed for x in graph.stores):  # fp4 leaves little time for a group's work
        lanes *= 2
    smallest, largest = (1 << (x - 1).bit_length() for x in (groups[0], groups[-1]))
    return max(min(lanes, smallest), largest // 32)


def _loop(graph: Graph, passes: Sequence[Pass], partial_sums: Sequence[Reduce]) -> RowLoop:
    stored = {x.axes for x in graph.stores}
    if partial_sums:
        return RowLoop.PARTS
    if COLUMN in stored or SCALAR in stored:
        return RowLoop.TOTALS if COLUMN in stored else RowLoop.OVERALL
    if not (passes[1:] or ROW in stored or any(x.column for x in graph.of(Load))):
        return RowLoop.PIECES
    return RowLoop.STREAMING if len(passes) == 2 and stored == {ROW} else RowLoop.TEAMS


def _launch(
    instance: Instance,
    whole: Graph,
    stores: Sequence[Store],
    partial_sums: Sequence[Reduce],
    access_bytes: int,
) -> RowSchedule:
    graph = whole.feeding(*stores, *(y for x in partial_sums for y in x.sources), edges=reads)
    accumulators = accumulators_of(graph)
    passes = passes_of(
        graph, accumulators, partial_sums, may_keep=whole is not instance.graph and instance.selects
    )
    sizes = {x.axes.group for x in graph.nodes} | {x.reducer.group for x in graph.of(Reduce)}
    groups = tuple(sorted(sizes - {0}))
    loop, lanes = _loop(graph, passes, partial_sums), _lanes(graph, groups, access_bytes)
    lanes = 1 if loop in (RowLoop.TOTALS, RowLoop.OVERALL) else lanes
    widest = max((x.dtype.size for x in instance.outputs if x.axes == ELEMENT), default=4)
    # A choice must not depend on the dtypes of the outputs.
    is_short = instance.compute is F32 and widest <= 2 and not instance.selects
    return RowSchedule(
        instance,
        loop,
        whole,
        graph,
        passes,
        accumulators,
        partial_sums,
        lanes,
        groups,
        _forms(graph, accumulators, instance.batch_invariant),
        is_short,
    )


def _in_parts(schedule: RowSchedule) -> RowSchedule:
    passes, graph = schedule.passes, schedule.graph
    parts = part_schedule.of(
        graph,
        passes,
        schedule.instance.limits,
        schedule.lanes,
        max(schedule.groups, default=0),
        is_separable=len(passes) == 1
        and not any(x.scans for x in passes[0].sweeps)
        and all(x.axes.step for x in graph.stores)
        and all(x.axes == SCALAR and x.pieces for x in schedule.partial_sums),
        summed=[x for x in schedule.partial_sums if x.axes == COLUMN],
    )
    if schedule.partial_sums and not (_needs_layout(schedule.instance) or parts.threads):
        is_packed = any(x.operand.is_packed for x in graph.of(Access))  # which cannot be peeled
        parts = replace(parts, has_clusters=not is_packed)
    return replace(schedule, loop=RowLoop.PARTS, parts=parts, lanes=parts.lanes)


def _launches(instance: Instance, whole: Graph, access_bytes: int) -> list[RowSchedule]:
    def launch(stores: Sequence[Store], totals: Sequence[Reduce] = ()) -> RowSchedule:
        return _launch(instance, whole, stores, totals, access_bytes)

    late = [[x for x in whole.stores if x.axes == axes] for axes in (COLUMN, SCALAR)]
    first = launch([x for x in whole.stores if x.axes.rows], totals_of(whole))
    return [first, *map(launch, filter(None, late))]


def row_schedules(instance: Instance, access_bytes: int) -> list[RowSchedule]:
    """One launch, and further ones if there are totals to finish."""
    needs_parts = _needs_layout(instance) or bool(totals_of(instance.graph))
    if needs_parts or instance.columns:
        first, *later = _launches(instance, lowered(instance.graph, instance.limits), access_bytes)
        first = _in_parts(first)
        if needs_parts or first.has_one_form:
            return [first, *later]
    return _launches(instance, instance.graph, access_bytes)


def cluster_schedule(
    instance: Instance, first: RowSchedule, access_bytes: int
) -> RowSchedule | None:
    """For the long rows of a formula that selects, whose many passes are faster on staged rows."""
    is_long = instance.selects and first.parts and not first.parts.threads
    is_local = instance.is_addressed or any(map(gives_lanes, first.graph.nodes))
    if is_long and first.accumulators and not (is_local or first.partial_sums):
        return _launches(instance, instance.graph, access_bytes)[0]
    return None
