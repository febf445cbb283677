"""The schedule of a row spec, as data: its launches, their passes, and the loop that serves each.

A launch has a pass over the row for each level of reductions, and a last pass that stores. Nothing
is kept from one pass to the next but the inputs and the values for the whole row. A pass sweeps the
row once or, if the formula has parts, once for each width among its pieces.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from codegen.compiler import part_schedule
from codegen.compiler.instance import Instance
from codegen.compiler.lowering import lowered
from codegen.compiler.part_schedule import PartSchedule
from codegen.formats.dtypes import F32, F64
from codegen.graph import primitives
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR
from codegen.graph.nodes import (
    Access,
    Graph,
    Load,
    Node,
    Operand,
    Position,
    Reduce,
    Store,
    TableRow,
    is_step,
)
from codegen.graph.randomness import UNIFORM
from codegen.graph.reducers import State
from codegen.graph.widths import View, Width

UNSCALED = "cuspec::ties::unscaled({0}, {1})"  # a quotient that is right wherever fp8 can tell
_MOST_PASSES_ON_EVERY_PATH = 5


class RowLoop(StrEnum):
    """The first three are the `Mapping` of rows.cuh."""

    TEAMS = "team_per_row"
    STREAMING = "streaming"  # it reads each element once, so it need not keep any
    PIECES = "split_rows"  # it needs nothing of the whole row
    WORKERS = "workers"  # it adds to sums over all rows
    TOTALS = "totals"  # it finishes those
    PARTS = "parts"  # it has tables, parts, a fixed width, or totals over the whole tensor
    OVERALL = "overall"  # it finishes those


@dataclass(frozen=True)
class Accumulator:
    """The state that one or more reductions take from a whole row."""

    state: State
    sources: tuple[Node, ...]
    pieces: tuple[View, ...] = ()

    @property
    def settings(self) -> tuple[Node, ...]:
        """The sources that are no terms, such as an eps."""
        return self.sources[len(self.pieces) or 1 :]


@dataclass(frozen=True)
class Stage:
    """A group's result needs all its lanes, so it ends one loop over them and starts another."""

    per_group: Sequence[Node]
    per_lane: Sequence[Node]
    kept: Sequence[Node]  # for each lane, for a later stage or the end of the pass


@dataclass(frozen=True)
class Delivery:
    """Values for each lane or group, and the accumulator, total or store that takes them."""

    target: Accumulator | Reduce | Store
    values: tuple[Node, ...]  # two, for the columns of each pair, if its view has a step
    view: View | None = None


@dataclass(frozen=True)
class Sweep:
    width: Width | None  # None: the row's
    per_pack: tuple[Node, ...]  # its loads, positions and random numbers
    stages: tuple[Stage, ...]
    deliveries: tuple[Delivery, ...]


@dataclass(frozen=True)
class Pass:
    per_row: tuple[Node, ...]  # made once, ahead of it
    sweeps: tuple[Sweep, ...]
    accumulators: tuple[Accumulator, ...]  # none in the last pass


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
        """Whether it is a `LongFormula` of rows.cuh. Workers need the aligned path's registers."""
        return self.loop is RowLoop.TEAMS and len(self.passes) > _MOST_PASSES_ON_EVERY_PATH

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


def is_per_lane(node: Node) -> bool:
    return node.axes.step == 1


def totals_of(graph: Graph) -> list[Reduce]:
    return [x for x in graph.of(Reduce) if x.is_total]


def _accumulators(graph: Graph) -> dict[Node, Accumulator]:
    found: dict[Node, Accumulator] = {
        x: Accumulator(x.reducer.state, x.sources, x.pieces)
        for x in graph.of(Reduce)
        if x.reducer.state and x.axes in (ROW, ELEMENT)
    }

    def shared(node: Node) -> Accumulator:
        alike = (x for x in found.values() if x.sources == node.sources)
        return next((x for x in alike if node.name in x.state.also_gives), found[node])

    return {node: shared(node) for node in found}


def _reads(node: Node) -> tuple[Node, ...]:
    """A total is loaded from the workspace."""
    return () if isinstance(node, Reduce) and node.is_total else node.reads


def _pack(
    graph: Graph, kept: Sequence[Node], others: Sequence[Node]
) -> tuple[tuple[Node, ...], tuple[Stage, ...]]:
    """What a pass does with a pack to have `kept` for each lane, and the others for its group."""
    needed = graph.feeding(*kept, *others, edges=lambda x: _reads(x) * x.axes.varies_in_a_row)
    nodes = [x for x in needed.nodes if x.axes.varies_in_a_row]
    per_pack = [x for x in nodes if isinstance(x, Load | Position) or is_step(x, UNIFORM)]
    per_pack += totals_of(needed)
    steps, stage = [x for x in nodes if x not in per_pack], dict[Node, int]()
    over_groups = [x for x in steps if isinstance(x, Reduce) and x.axes.group and x.sources]
    for node in steps:
        stage[node] = max((stage.get(x, 0) for x in node.reads), default=0) + (node in over_groups)
    # A position, and a draw for every other column, are no array that a delivery could take.
    in_arrays = {x for x in per_pack if is_per_lane(x) and not isinstance(x, Position)}
    in_arrays -= {x for x in per_pack for y in x.sources if y.view and y.view.step > 1}

    def stage_of(number: int) -> Stage:
        own = [x for x in steps if stage[x] == number]
        later = [x for x in steps if stage[x] > number]
        wanted = [y for x in later for y in x.reads if is_per_lane(y) or x in over_groups]
        ready = (x for x in (*wanted, *kept) if stage.get(x, 0) == number and x not in in_arrays)
        per_group, per_lane = [x for x in own if x.axes.group], [x for x in own if is_per_lane(x)]
        return Stage(per_group, per_lane, list(dict.fromkeys(ready)))

    per_pack.sort(key=nodes.index)
    return tuple(per_pack), tuple(map(stage_of, range(max(stage.values(), default=0) + 1)))


def _terms(target: Accumulator | Reduce) -> Iterator[Delivery]:
    """Only a sum for each column cares where its terms lie, and so takes them in pairs."""
    if not target.pieces:
        yield from (Delivery(target, (x,)) for x in target.sources[:1] if x.axes.step)
    by_column = isinstance(target, Reduce) and target.axes == COLUMN
    place = 0
    while place < len(target.pieces):
        count = target.pieces[place].step if by_column else 1
        yield Delivery(target, target.sources[place : place + count], target.pieces[place])
        place += count


def _sweeps(graph: Graph, deliveries: Sequence[Delivery]) -> Iterator[Sweep]:
    widths = {x: x.view.width if x.view else None for x in deliveries}
    for width in dict.fromkeys(widths.values()):
        own = tuple(x for x in deliveries if widths[x] == width)
        by_groups = [x for x in own if isinstance(x.target, Store) and x.target.axes.group]
        kept = [y for x in own if x not in by_groups for y in x.values]
        yield Sweep(width, *_pack(graph, kept, [x.values[0] for x in by_groups]), own)


def _passes(
    graph: Graph, accumulators: Mapping[Node, Accumulator], partial_sums: Sequence[Reduce]
) -> Iterator[Pass]:
    level: dict[Node, int] = {}  # how many passes must have ended before each step can be made
    lookups: dict[Node, int] = {}  # how many rows of tables it waits for, one after another
    for node in graph.nodes:
        level[node] = max((level[x] for x in _reads(node)), default=0) + (node in accumulators)
        lookups[node] = max((lookups[x] for x in _reads(node)), default=0) + isinstance(
            node, TableRow
        )
    for number in range(max(level.values()) + 1):
        per_row = (x for x in graph.nodes if level[x] == number and not x.axes.varies_in_a_row)
        own = tuple(dict.fromkeys(y for x, y in accumulators.items() if level[x] == number + 1))
        deliveries = [y for x in own or partial_sums for y in _terms(x)]
        deliveries += (
            Delivery(x, x.values, x.view) for x in graph.stores if x.axes.step and not own
        )
        steps = sorted((x for x in per_row if not isinstance(x, Store)), key=lookups.__getitem__)
        yield Pass(tuple(steps), tuple(_sweeps(graph, deliveries)), own)


def _forms(graph: Graph, accumulators: Mapping[Node, Accumulator]) -> dict[Node, str]:
    forms = {}
    for node in (y for x in graph.stores for y in x.values if is_step(y, primitives.DIV)):
        users = (x for x in graph.nodes if node in x.sources)
        is_code = all(isinstance(x, Store) and x.dtype.is_minifloat for x in users)
        if is_code and node.dtype is F32 and [*map(is_per_lane, node.sources)] == [True, False]:
            forms[node] = UNSCALED  # which needs no division for each element
    for node in (y for x in accumulators.values() if x.state.subtracts_peak for y in x.sources):
        # Fused into x - max, a product would lie beside its own maximum, by any amount.
        if is_step(node, primitives.MUL):
            forms[node] = f"__{'d' if node.dtype is F64 else 'f'}mul_rn({{0}}, {{1}})"
    return forms


def _lanes(graph: Graph, groups: Sequence[int], access_bytes: int) -> int:
    """As many as move the widest array in one access. A group spans 1 to 32 threads."""
    # What is looked up beside a table's rows is mostly in the cache, so it may take two accesses.
    looked_up = {x for x in graph.of(Load) if graph.of(TableRow) and (x.table_row or x.column)}
    arrays = [x.operand for x in graph.of(Access) if x not in looked_up] or [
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
        return RowLoop.WORKERS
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
    graph = whole.feeding(*stores, *(y for x in partial_sums for y in x.sources), edges=_reads)
    accumulators = _accumulators(graph)
    passes = tuple(_passes(graph, accumulators, partial_sums))
    groups = tuple(sorted({x.axes.group for x in graph.nodes} - {0}))
    loop, lanes = _loop(graph, passes, partial_sums), _lanes(graph, groups, access_bytes)
    lanes = 1 if loop in (RowLoop.TOTALS, RowLoop.OVERALL) else lanes
    sizes = [x.dtype.size for x in instance.outputs if x.axes == ELEMENT]
    is_short = instance.compute is F32 and max(sizes, default=4) <= 2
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
        _forms(graph, accumulators),
        is_short,
    )


def _in_parts(schedule: RowSchedule) -> RowSchedule:
    passes, graph = schedule.passes, schedule.graph
    parts = part_schedule.of(
        graph,
        [y.view for work in passes for x in work.sweeps for y in x.deliveries if y.view],
        [[y for x in work.sweeps for y in x.per_pack if isinstance(y, Load)] for work in passes],
        schedule.instance.limits,
        schedule.lanes,
        max(schedule.groups, default=0),
        is_separable=len(passes) == 1
        and all(x.axes.step for x in graph.stores)
        and all(x.axes == SCALAR and x.pieces for x in schedule.partial_sums),
    )
    return replace(schedule, loop=RowLoop.PARTS, parts=parts, lanes=parts.lanes)


def _launches(instance: Instance, whole: Graph, access_bytes: int) -> list[RowSchedule]:
    def launch(stores: Sequence[Store], totals: Sequence[Reduce] = ()) -> RowSchedule:
        return _launch(instance, whole, stores, totals, access_bytes)

    late = [[x for x in whole.stores if x.axes == axes] for axes in (COLUMN, SCALAR)]
    first = launch([x for x in whole.stores if x.axes.rows], totals_of(whole))
    return [first, *map(launch, filter(None, late))]


def row_schedules(instance: Instance, access_bytes: int) -> list[RowSchedule]:
    """One launch, and further ones if there are totals to finish."""
    totals = totals_of(instance.graph)
    needs_parts = instance.is_addressed or any(x.axes == SCALAR for x in totals)
    if needs_parts or (instance.columns and not totals):
        first, *later = _launches(instance, lowered(instance.graph, instance.limits), access_bytes)
        first = _in_parts(first)
        if needs_parts or (first.parts and first.parts.threads):
            return [first, *later]
    return _launches(instance, instance.graph, access_bytes)
