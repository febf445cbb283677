"""How the loop over parts shares out a lowered formula, and what its stores may overwrite."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from codegen.errors import InputError
from codegen.graph.nodes import Access, Graph, Load, Store
from codegen.graph.widths import NEEDS_COLUMNS, Limits, Width

_BLOCK, _WARP = 256, 32
_FEWEST_THREADS = 8  # whose accesses still coalesce
# Of a thread's packs. More would leave too few threads resident to hide the loads' latency.
_USUAL_BYTES, _MOST_BYTES = 192, 512


@dataclass(frozen=True)
class PartSchedule:
    lanes: int
    threads: int  # of a row's team, if that keeps all of the row in registers; else 0
    slots: int  # the packs of each view that a thread keeps
    widths: tuple[Width, ...]  # of its sweeps
    splits_rows: bool  # whether several teams may share a long row
    needs_barrier: bool  # between the loads and the stores
    apart: frozenset[str]  # the inputs that no output may overwrite


def _power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def _fitting_lanes(graph: Graph, lanes: int, group: int) -> int:
    """Few enough that each view of a constant width is made of entire packs."""
    views = [x.view for x in graph.nodes if isinstance(x, Access) and x.view]
    counts = [y for x in views for y in (x.span.start, x.width)]
    counts += (x.width for x in graph.nodes if x.view and x.width)
    if group or any(x.terms for x in counts):
        return lanes
    has_pairs = any(x.operand.is_packed for x in graph.nodes if isinstance(x, Access))
    return max(math.gcd(lanes, *(x.value() for x in counts)), 1 + has_pairs)


def _team(
    views: Sequence[tuple[Width, int]], widths: Sequence[Width], lanes: int, group: int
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
    )
    while True:
        most = max((slots(x, threads) for x in widths), default=1)
        size = sum(slots(width, threads) * size for width, size in views)
        # A long row takes more threads, since it may be the only row.
        if size <= _USUAL_BYTES and most <= (4 if threads <= _WARP else 2):
            return threads, most
        if threads == _BLOCK:
            return (threads, most) if size <= _MOST_BYTES and most <= 8 else (0, 0)
        threads *= 2


def _may_be_one_array(load: Load, store: Store) -> bool:
    if load.table_row or store.table_row:
        return bool(load.table_row and store.table_row) and load.operand.name == store.operand.name
    kinds = {(x.operand.axes, x.operand.dtype.size, x.operand.is_packed) for x in (load, store)}
    return len(kinds) == 1 and load.width == store.width


def _conflicts(graph: Graph, limits: Limits) -> Iterator[Load]:
    """The loads whose elements another thread, or an earlier sweep, may store to."""
    for load, store in itertools.product(graph.of(Load), graph.stores):
        if not _may_be_one_array(load, store):
            continue
        if not (load.view and store.view):
            yield load
        elif load.view.span != store.view:
            pairs = itertools.permutations((load.view, store.view))
            if not any(limits.is_ordered(x.end, y.span.start) for x, y in pairs):
                yield load


def of(
    graph: Graph,
    widths: Sequence[Width],
    last_loads: Sequence[Load],
    limits: Limits,
    lanes: int,
    group: int,
    is_separable: bool,
) -> PartSchedule:
    """`last_loads` are those of the pass that stores. A separable formula needs no entire row."""
    lanes = _fitting_lanes(graph, lanes, group)
    views = {
        (x.operand, x.table_row, x.view.span): (
            x.view.width,
            x.operand.dtype.size * lanes * x.view.step >> x.operand.is_packed,
        )
        for x in graph.of(Load)
        if x.view and x.axes.step == 1
    }
    threads, slots = _team([*views.values()], widths, lanes, group)
    conflicts = list(dict.fromkeys(_conflicts(graph, limits)))
    splits_rows = is_separable and not threads and not any(x.table_row for x in conflicts)
    # A barrier helps where the load comes before it: in registers, or in an earlier pass.
    late = [x for x in conflicts if x in last_loads and (x.axes.group or not threads)]
    for load in (x for x in late if x.table_row):
        raise InputError(
            f"a row of '{load.operand.name}' is stored in other parts than it is loaded in, so it "
            f"must fit in registers; {NEEDS_COLUMNS}, which has to fix the table's too",
            load.location,
        )
    apart = conflicts if splits_rows else late
    if not threads:
        slot_bytes = sum(size for _, size in views.values())
        slots = max(min(_USUAL_BYTES * 2 // 3 // max(slot_bytes, 1), 4 if splits_rows else 2), 1)
    return PartSchedule(
        lanes,
        threads,
        slots,
        tuple(dict.fromkeys(widths)),
        splits_rows,
        needs_barrier=len(conflicts) > len(apart),
        apart=frozenset(x.operand.name for x in apart),
    )
