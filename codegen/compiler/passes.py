"""Sorts the nodes of one launch into passes over the row.

There is a pass for each level of reductions, which share its barriers, and a last one that stores.
A reducer that selects has one of its own. A pass sweeps the row once or, if the formula has parts,
once for each width among its pieces.

From one to the next go only the inputs, the values for the whole row, and those `kept`.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from codegen.compiler.lowering import NORMALIZED
from codegen.graph import primitives
from codegen.graph.axes import ELEMENT, ROW
from codegen.graph.nodes import (
    Graph,
    Load,
    Node,
    Position,
    Reduce,
    Store,
    TableRow,
    is_step,
)
from codegen.graph.primitive import ROUNDED
from codegen.graph.randomness import UNIFORM
from codegen.graph.reducers import STANDARDIZED, SUM, State
from codegen.graph.widths import View, Width


@dataclass(frozen=True)
class Accumulator:
    """The state that one or more reductions take from a whole row."""

    state: State
    sources: tuple[Node, ...]
    pieces: tuple[View, ...] = ()
    # Of a norm's state that also sums normalized values times these, for each piece.
    factors: tuple[Node, ...] = ()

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
    values: tuple[Node, ...]  # two: the columns of each pair, or a norm's terms and factors
    view: View | None = None


@dataclass(frozen=True)
class Sweep:
    width: Width | None  # None: the row's
    per_pack: tuple[Node, ...]  # its loads, positions and random numbers
    stages: tuple[Stage, ...]
    deliveries: tuple[Delivery, ...]

    @property
    def steps(self) -> list[Node]:
        return [y for x in self.stages for y in (*x.per_group, *x.per_lane)]

    @property
    def scans(self) -> list[Reduce]:
        return [
            x for x in self.steps if gives_lanes(x) and isinstance(x, Reduce) and x.reducer.state
        ]

    @property
    def is_collective(self) -> bool:
        """Whether a thread needs its neighbours to visit their packs too."""
        return any(map(_is_collective, self.steps))


@dataclass(frozen=True)
class Pass:
    per_row: tuple[Node, ...]  # made once, ahead of it
    sweeps: tuple[Sweep, ...]
    accumulators: tuple[Accumulator, ...]  # none in the last pass
    kept: Mapping[Node, Sweep]  # the costly values that are computed once, ahead of it

    @property
    def all_sweeps(self) -> list[Sweep]:
        return [*self.kept.values(), *self.sweeps]


def is_per_lane(node: Node) -> bool:
    return node.axes.step == 1


def gives_lanes(node: Node) -> bool:
    return isinstance(node, Reduce) and node.reducer.is_in_sweep


def _is_collective(node: Node) -> bool:
    return gives_lanes(node) or (
        isinstance(node, Reduce) and bool(node.axes.group and node.sources)
    )


def totals_of(graph: Graph) -> list[Reduce]:
    return [x for x in graph.of(Reduce) if x.is_total]


def accumulators_of(graph: Graph) -> dict[Node, Accumulator]:
    found: dict[Node, Accumulator] = {
        x: Accumulator(x.reducer.state, x.sources, x.pieces)
        for x in graph.of(Reduce)
        if x.reducer.state and x.axes in (ROW, ELEMENT) and not x.reducer.is_in_sweep
    }

    def shared(node: Node) -> Accumulator:
        alike = (x for x in found.values() if x.sources == node.sources)
        return next((x for x in alike if node.name in x.state.also_gives), found[node])

    accumulators = {node: shared(node) for node in found}
    for total in (x for x in graph.of(Reduce) if x in found and x.reducer.state is SUM.state):
        if (merged := _projection(graph, total, accumulators)) is not None:
            replaced = [replace(merged, factors=())]
            if merged.state is STANDARDIZED.state:  # which sums the factors as well
                replaced.append(replace(found[total], sources=merged.factors))
            accumulators = {x: merged if y in replaced else y for x, y in accumulators.items()}
            accumulators[total] = merged
    return accumulators


def _projection(
    graph: Graph, total: Reduce, accumulators: Mapping[Node, Accumulator]
) -> Accumulator | None:
    """A sum of a * normalized(x) can share the norm's pass, if `a` is known by then."""
    norms, factors, terms = set[Accumulator](), [], []
    for term in total.sources:
        pairs = (term.sources, term.sources[::-1]) if is_step(term, primitives.MUL) else ()
        factor, normalized = next((x for x in pairs if is_step(x[1], NORMALIZED)), (term, term))
        if factor is term or not is_per_lane(factor) or term.dtype is not normalized.dtype:
            return None
        norms.add(accumulators[normalized.sources[0]])
        factors.append(factor)
        terms.append(normalized.sources[1])
    norm, level = norms.pop(), _levels(graph, accumulators)
    is_alike = norm.pieces == total.pieces and [*norm.sources[: len(terms)]] == terms
    is_early = max(level[x] for x in factors) == max(level[x] for x in norm.sources)
    is_free = not (norms or norm.factors)
    return replace(norm, factors=tuple(factors)) if is_alike and is_early and is_free else None


def is_projection(node: Node, accumulators: Mapping[Node, Accumulator]) -> bool:
    factors = accumulators[node].factors if node in accumulators else ()
    is_sum = isinstance(node, Reduce) and node.reducer.state is SUM.state
    return is_sum and factors not in ((), node.sources)


def _levels(graph: Graph, accumulators: Mapping[Node, Accumulator]) -> dict[Node, int]:
    """How many passes must have ended before each step can be made."""
    level: dict[Node, int] = {}
    for node in graph.nodes:
        needs_pass = node in accumulators and not is_projection(node, accumulators)
        level[node] = max((level[x] for x in reads(node)), default=0) + needs_pass
    return level


def reads(node: Node) -> tuple[Node, ...]:
    """A total is loaded from the workspace."""
    return () if isinstance(node, Reduce) and node.is_total else node.reads


def _pack(
    graph: Graph, kept: Sequence[Node], others: Sequence[Node], held: Collection[Node]
) -> tuple[tuple[Node, ...], tuple[Stage, ...]]:
    """What a pass does with a pack to have `kept` for each lane, and the others for its group.

    It loads the `held` values, and does not compute them.
    """
    needed = graph.feeding(
        *kept, *others, edges=lambda x: reads(x) * (x.axes.varies_in_a_row and x not in held)
    )
    nodes = [x for x in needed.nodes if x.axes.varies_in_a_row]
    per_pack = [
        x for x in nodes if isinstance(x, Load | Position) or is_step(x, UNIFORM) or x in held
    ]
    per_pack = [x for x in per_pack if x in held or not (isinstance(x, Load) and x.is_gather)]
    per_pack += totals_of(needed)
    steps, stage = [x for x in nodes if x not in per_pack], dict[Node, int]()
    over_groups = list(filter(_is_collective, steps))
    for node in steps:
        stage[node] = max((stage.get(x, 0) for x in node.reads), default=0) + (node in over_groups)
    # A position, and a draw for every other column, are no array that a delivery could take.
    in_arrays = {x for x in per_pack if is_per_lane(x) and not isinstance(x, Position)}
    in_arrays -= {
        x for x in per_pack for y in x.sources if y.view and y.view.step > 1 and x not in held
    }
    in_arrays |= set(filter(gives_lanes, steps))

    def stage_of(number: int) -> Stage:
        own = [x for x in steps if stage[x] == number]
        later = [x for x in steps if stage[x] > number]
        wanted = [y for x in later for y in x.reads if is_per_lane(y) or x in over_groups]
        ready = (x for x in (*wanted, *kept) if stage.get(x, 0) == number and x not in in_arrays)
        per_group = [x for x in own if x.axes.group or gives_lanes(x)]
        per_lane = [x for x in own if x not in per_group]
        return Stage(per_group, per_lane, list(dict.fromkeys(ready)))

    per_pack.sort(key=nodes.index)
    return tuple(per_pack), tuple(map(stage_of, range(max(stage.values(), default=0) + 1)))


def takes_places(target: Accumulator | Reduce | Store) -> bool:
    """Whether it must know its values' columns in the entire row."""
    if isinstance(target, Accumulator):
        return target.state.needs_positions
    return isinstance(target, Store)


def _terms(target: Accumulator | Reduce) -> Iterator[Delivery]:
    """One that cares where its terms lie takes those with a step in pairs."""
    if not target.pieces:
        yield from (Delivery(target, (x,)) for x in target.sources[:1] if x.axes.step)
    place = 0
    while place < len(target.pieces):
        count = target.pieces[place].step if takes_places(target) else 1
        factors = target.factors[place : place + 1] if isinstance(target, Accumulator) else ()
        terms = (*target.sources[place : place + count], *factors)
        yield Delivery(target, terms, target.pieces[place])
        place += count


def _sweeps(
    graph: Graph, deliveries: Sequence[Delivery], held: Collection[Node]
) -> Iterator[Sweep]:
    widths = {x: x.view.width if x.view else None for x in deliveries}
    for width in dict.fromkeys(widths.values()):
        own = tuple(x for x in deliveries if widths[x] == width)
        by_groups = [x for x in own if isinstance(x.target, Store) and x.target.axes.group]
        kept = [y for x in own if x not in by_groups for y in x.values]
        yield Sweep(width, *_pack(graph, kept, [x.values[0] for x in by_groups], held), own)


def _passes(
    graph: Graph,
    accumulators: Mapping[Node, Accumulator],
    partial_sums: Sequence[Reduce],
    held: Mapping[Node, Width | None],
) -> Iterator[Pass]:
    level = _levels(graph, accumulators)
    lookups: dict[Node, int] = {}  # how many rows of tables it waits for, one after another
    for node in graph.nodes:
        lookups[node] = max((lookups[x] for x in reads(node)), default=0) + isinstance(
            node, TableRow
        )

    def keeping(node: Node) -> Sweep:
        sides = ([node], []) if is_per_lane(node) else ([], [node])
        return Sweep(held[node], *_pack(graph, *sides, held.keys() - {node}), ())

    for number in range(max(level.values()) + 1):
        per_row = (x for x in graph.nodes if level[x] == number and not x.axes.varies_in_a_row)
        steps = sorted((x for x in per_row if not isinstance(x, Store)), key=lookups.__getitem__)
        kept = {x: keeping(x) for x in held if level[x] == number}
        due = dict.fromkeys(y for x, y in accumulators.items() if level[x] == number + 1)
        shared = tuple(x for x in due if not x.state.selects_alone)
        for own in [*filter(None, [shared]), *((x,) for x in due if x not in shared)] or [()]:
            deliveries = [y for x in own or partial_sums for y in _terms(x)]
            deliveries += (
                Delivery(x, x.values, x.view) for x in graph.stores if x.axes.step and not own
            )
            yield Pass(tuple(steps), tuple(_sweeps(graph, deliveries, held)), own, kept)
            steps, kept = [], {}


def _worth_keeping(graph: Graph, passes: Sequence[Pass]) -> dict[Node, Width | None]:
    """The last steps that several passes share, if something costly comes before them."""
    turns, widths, delivered = Counter[Node](), dict[Node, Width | None](), set[Node]()
    for work in passes:
        for sweep in work.sweeps:
            turns.update(sweep.steps * (1 + any(x.state.searches for x in work.accumulators)))
            widths |= dict.fromkeys(sweep.steps, sweep.width)
            delivered.update(y for x in sweep.deliveries for y in x.values)
    scanned = graph.following(x for work in passes for sweep in work.sweeps for x in sweep.scans)
    costly, found = set[Node](), {}
    for node in (x for x in graph.nodes if turns[x] > 1 and x not in scanned):
        if (
            node.ulps > ROUNDED
            or _is_collective(node)
            or is_step(node, primitives.DIV)
            or costly.intersection(node.reads)
        ):
            users = (x for x in graph.nodes if node in x.reads and x in turns)
            if node in delivered or any(turns[x] != turns[node] for x in users):
                found[node] = widths[node]
            else:
                costly.add(node)
    return found


def passes_of(
    graph: Graph,
    accumulators: Mapping[Node, Accumulator],
    partial_sums: Sequence[Reduce],
    may_keep: bool,
) -> tuple[Pass, ...]:
    found = tuple(_passes(graph, accumulators, partial_sums, {}))
    held = _worth_keeping(graph, found) if may_keep else {}
    return tuple(_passes(graph, accumulators, partial_sums, held)) if held else found
