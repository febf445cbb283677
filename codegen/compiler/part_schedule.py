"""How the loop over parts shares out a lowered formula, and what its stores may overwrite."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from codegen.compiler.passes import Pass, Sweep
from codegen.errors import InputError
from codegen.graph.nodes import Access, Graph, Load, Node, Reduce, Store, is_step
from codegen.graph.selectors import MOST_LISTED, TOP_ID, TOP_VALUE
from codegen.graph.widths import NEEDS_COLUMNS, Limits, Width

_BLOCK, _WARP = 256, 32
_FEWEST_THREADS = 4  # whose accesses still coalesce
# Of a thread's packs. More would leave too few threads resident to hide the loads' latency.
_LIGHT_BYTES, _USUAL_BYTES, _MOST_BYTES = 64, 192, 512
# A worker's thread has 128 registers for its packs, its sums over rows and its arithmetic.
_SUMMING_BYTES, _STAGED_BYTES = 320, 128


@dataclass(frozen=True)
class PartSchedule:
    lanes: int
    threads: int  # of a row's team, if that keeps all of the row in registers; else 0
    slots: int  # the packs of each view that a thread keeps
    widths: tuple[Width, ...]  # of its sweeps
    is_light: bool  # whether a fixed team keeps so little that 64 registers a thread will do
    thin: frozenset[Width]  # those of which a thread takes one column
    has_lists: bool  # of topk, which need a team of at least a warp
    kept: frozenset[Load]  # in registers, from the start
    # What each symbol must be a multiple of for no pack to be cut. None if one always is.
    pack_multiples: Mapping[str, int] | None
    splits_rows: bool  # whether several teams may share a long row
    needs_barrier: bool  # between the loads and the stores
    apart: frozenset[str]  # the inputs that no output may overwrite
    has_clusters: bool = False  # whether the blocks of a cluster can share a row


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _fitting_lanes(graph: Graph, cuts: Sequence[Width], lanes: int) -> int:
    """Few enough that no constant cuts a pack."""
    has_pairs = any(x.operand.is_packed for x in graph.of(Access))
    return max(math.gcd(lanes, *(x.constant.numerator for x in cuts)), 1 + has_pairs)


def _pack_multiples(cuts: Sequence[Width], lanes: int) -> dict[str, int] | None:
    found: dict[str, int] = {}
    for symbol, factor in (term for x in cuts for term in (x / lanes).terms):
        found[symbol] = math.lcm(found.get(symbol, 1), factor.denominator)
    return (
        None if any(x.constant % lanes for x in cuts) else {x: y for x, y in found.items() if y > 1}
    )


def _team(
    views: Sequence[tuple[Width, int]],
    widths: Sequence[Width],
    lanes: int,
    group: int,
    fewest: int,
    most_bytes: int,
) -> tuple[int, int]:
    """Its threads and their slots, from each view's width and the bytes of its packs."""
    if any(x.terms for x in widths):
        return 0, 0
    group_threads = _power_of_two(-(-group // lanes))

    def slots(width: Width, threads: int) -> int:
        return -(-math.ceil(width.constant / (group or lanes)) * group_threads // threads)

    threads = max(
        min(_power_of_two(max((slots(x, 1) for x in widths), default=1)), _FEWEST_THREADS),
        group_threads,
        fewest,
    )
    while True:
        most = max((slots(x, threads) for x in widths), default=1)
        size = sum(slots(width, threads) * size for width, size in views)
        if size <= _USUAL_BYTES and most <= 4:
            return threads, most
        if threads == _BLOCK:
            return (threads, most) if size <= most_bytes and most <= 8 else (0, 0)
        threads *= 2


def listed_widths(graph: Graph) -> set[Width]:
    """The constant widths that are no longer than topk's list may be, if the formula has such."""
    has_lists = any(is_step(x, TOP_ID, TOP_VALUE) for x in graph.nodes)
    widths = (x.view.width for x in graph.nodes if x.view and has_lists)
    return {x for x in widths if not x.terms and x.constant <= MOST_LISTED}


def _needs_packs(sweep: Sweep) -> bool:
    nodes = (
        *sweep.per_pack,
        *sweep.steps,
        *(x.target for x in sweep.deliveries if isinstance(x.target, Node)),
    )
    is_packed = any(isinstance(x, Access) and x.operand.is_packed for x in nodes)
    return (
        sweep.is_collective
        or is_packed
        or any(x.axes.group or (isinstance(x, Reduce) and x.is_total) for x in nodes)
    )


def _may_be_one_array(load: Load, store: Store, limits: Limits) -> bool:
    if load.table_row or store.table_row:
        return bool(load.table_row and store.table_row) and load.operand.name == store.operand.name
    kinds = {(x.operand.axes, x.operand.dtype.size, x.operand.is_packed) for x in (load, store)}
    return len(kinds) == 1 and load.operand.width.at(limits.fixed) == store.width


def _conflicts(graph: Graph, limits: Limits) -> Iterator[Load]:
    """The loads whose elements another thread, or an earlier sweep, may store to."""
    for load, store in itertools.product(graph.of(Load), graph.stores):
        if not _may_be_one_array(load, store, limits):
            continue
        if not (load.view and store.view):
            yield load
        elif load.view.span != store.view:
            pairs = itertools.permutations((load.view, store.view))
            if not any(limits.is_ordered(x.end, y.span.start) for x, y in pairs):
                yield load


def of(
    graph: Graph,
    passes: Sequence[Pass],
    limits: Limits,
    lanes: int,
    group: int,
    is_separable: bool,
    summed: Sequence[Reduce],
) -> PartSchedule:
    """A separable formula needs no entire row. `summed` are its sums over all rows."""
    sweeps = [y for x in passes for y in x.all_sweeps]
    loads = [
        [y for x in work.all_sweeps for y in (*x.per_pack, *x.steps) if isinstance(y, Load)]
        for work in passes
    ]
    delivered = [y.view for x in sweeps for y in x.deliveries if y.view]
    has_lists = bool(listed := listed_widths(graph))
    thin = frozenset(listed - {x.width for x in sweeps if _needs_packs(x)})
    reached = [*(x.view for x in graph.of(Access) if x.view), *delivered]
    cuts = [
        Width.of(group),
        *(y for x in reached if x.width not in thin for y in (x.span.start, x.width)),
    ]
    widths = list(dict.fromkeys(x.width for x in delivered))
    if has_lists and not group:  # few enough that every thread of the warp has some
        longest = max(4 * _WARP if x.terms else int(x.constant) for x in widths)
        lanes = min(lanes, max(_power_of_two(longest) // _WARP, 2))
    lanes = lanes if group else _fitting_lanes(graph, cuts, lanes)
    conflicts = list(dict.fromkeys(_conflicts(graph, limits)))
    early = loads[0]
    if summed:  # a weight stays in the L1 cache from turn to turn
        early = [y for x in loads for y in x if y.axes.rows]
    kept = frozenset(x for x in (*early, *conflicts) if x.view and x.axes.step == 1)
    views = {
        (x.operand, x.table_row, x.view.span): (
            x.view.width,
            x.operand.dtype.size * lanes * x.view.step >> x.operand.is_packed,
        )
        for x in kept
        if x.view
    }
    sums = [(y.width, x.dtype.size * lanes) for x in summed for y in x.pieces]
    held, most_bytes = [*views.values(), *sums], _SUMMING_BYTES if summed else _MOST_BYTES
    threads, slots = _team(held, widths, lanes, group, _WARP if has_lists else 1, most_bytes)
    splits_rows = is_separable and not threads and not any(x.table_row for x in conflicts)
    # A barrier helps where the load comes before it: in registers, or in an earlier pass.
    # Past the slots, a kept value is computed again.
    again = (
        y
        for work in passes
        if not threads
        for x in work.kept.values()
        for y in (*x.per_pack, *x.steps)
    )
    last = {*loads[-1], *again}
    late = [x for x in conflicts if x in last and (x.axes.step > 1 or x.is_gather or not threads)]
    for load in (x for x in late if x.table_row):
        raise InputError(
            f"a row of '{load.operand.name}' is stored in other parts than it is loaded in, so it "
            f"must fit in registers; {NEEDS_COLUMNS}, which has to fix the table's too",
            load.location,
        )
    apart = conflicts if splits_rows else late
    if not threads:
        slot_bytes = sum(size for _, size in held)
        counts, room = ((4, 3, 2), _SUMMING_BYTES) if summed else ((4, 2), _USUAL_BYTES // 2)
        loaded = sum(size for _, size in views.values())
        slots = next(
            (x for x in counts if x * slot_bytes <= room and x * loaded <= _STAGED_BYTES), 1
        )
    return PartSchedule(
        lanes,
        threads,
        slots,
        tuple(widths),
        bool(threads) and slots * sum(size for _, size in views.values()) <= _LIGHT_BYTES,
        thin,
        has_lists,
        kept,
        _pack_multiples(cuts, lanes),
        splits_rows,
        needs_barrier=len(conflicts) > len(apart),
        apart=frozenset(x.operand.name for x in apart),
    )
