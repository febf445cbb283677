"""The records of the reducers that rank or scan a row, and of the steps that read their lists."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from codegen.formats import dtypes
from codegen.formats.dtypes import Array, DType
from codegen.graph import choices
from codegen.graph import reducer_bounds as bounds
from codegen.graph.intervals import Interval, Step
from codegen.graph.primitive import EXACT, Primitive
from codegen.graph.reducers import SUM, Choice, Reducer, State
from codegen.graph.slopes import OnlyWhere

MOST_LISTED = 32  # a warp has a thread for each
MOST_TAKEN_IN_TURN = 8  # up to this k, taking the largest k times is faster than a search


def entries_at(listed: Array, places: Array) -> Array:
    """A place outside the list gives one of its entries."""
    rows = np.broadcast_shapes(listed.shape[:1], places.shape[:1])
    places = np.where((places >= 0) & (places < listed.shape[-1]), places, 0).astype(np.int64)
    listed = listed if listed.shape[-1] else np.zeros((*rows, 1), listed.dtype)
    listed, places = (np.broadcast_to(x, (*rows, x.shape[-1])) for x in (listed, places))
    return np.take_along_axis(listed, places, -1)


def _lookup(name: str, cuda: str) -> Primitive:
    """Its first source is a reducer's list, and its last a place in that."""
    return Primitive(name, cuda, entries_at, entries_at, integer=cuda)


LOOKUPS = TOP_ID, TOP_VALUE, IS_CHOSEN = (
    _lookup("top_id", "{0}[{1}].position"),
    _lookup("top_value", "{0}[{1}].value"),
    _lookup("is_chosen", "{0}.has({1}, {2})"),
)


def _as_they_are(terms: Step) -> Interval:
    return terms.rounded


def _positions(
    name: str,
    state: State,
    count: int,
    exact: Callable[..., Array],
    ranked: Callable[..., Interval],
    **fields: Any,
) -> Reducer:
    usual: dict[str, Any] = {"result": "{state}.position()", "ulps": EXACT, "keeps_integers": True}
    return Reducer(
        name,
        lambda *sources: choices.first_positions(exact(*sources), count),
        lambda dtype, *steps: choices.positions_within(ranked(*steps), count).astype(dtype.numpy),
        state,
        chooses=Choice.POSITIONS,
        ranked=ranked,
        **usual | fields,
    )


def _reversed(terms: Step) -> Interval:
    x = terms.rounded
    return Interval(choices.reversed_order(x.high), choices.reversed_order(x.low), x.may_be_nan)


ARGMAX, ARGMIN = (
    _positions(
        name.lower(),
        State(f"{name.lower()}_of_{{}}", name, "argmax.cuh", needs_positions=True),
        1,
        exact,
        ranked,
        torch=lambda x, axes, name=name: getattr(x.flatten(-2), name.lower())(-1)[..., None, None],
    )
    for name, exact, ranked in (
        ("ArgMax", np.asarray, _as_they_are),
        ("ArgMin", choices.reversed_order, _reversed),
    )
)
# Its further sources are a seed, a stream, and the position of the row's first random number.
SAMPLE = _positions(
    "sample",
    State("draw", "Draw", "draw.cuh", settings=("seed", "stream", "first"), needs_positions=True),
    1,
    choices.speeds,
    lambda x, *numbers: choices.speeds_within(
        Step(x.rounded).loosely(), *(y.rounded.low for y in numbers)
    ),
    ulps=SUM.ulps,
    keeps_integers=False,
    torch=lambda x, *_: (
        x.flatten(-2).div(x.flatten(-2).clone().exponential_()).argmax(-1)[..., None, None]
    ),
)


def _selecting(
    name: str, cuda: str, header: str, arguments: str = "", searches: bool = False
) -> State:
    return State(
        name,
        cuda,
        header,
        namespace="selection",
        arguments=arguments,
        needs_positions=True,
        selects_alone=True,
        searches=searches,
    )


@functools.cache
def top_lists(k: int) -> tuple[Reducer, Reducer]:
    """The positions and the values of the k largest, which share a state."""
    state = _selecting("top_{}", "Ranking", "top.cuh", f", /*K=*/{k}, /*Number=*/{{number}}")
    ids = _positions(
        "top_ids",
        state,
        k,
        np.asarray,
        _as_they_are,
        result="{state}",
        torch=lambda x, axes: x.flatten(-2).topk(k).indices,
    )
    return ids, replace(
        ids,
        name="top_values",
        numpy=partial(choices.largest, k=k),
        interval=lambda dtype, x: choices.largest_within(x.rounded, k),
        chooses=Choice.VALUES,
        ranked=None,
        torch=lambda x, axes: x.flatten(-2).topk(k).values,
    )


def ids_beside(values: Reducer) -> Reducer:
    return next(x for x, y in map(top_lists, range(1, MOST_LISTED + 1)) if y is values)


def _ranks_in_torch(x: Any, group: int) -> Any:
    """Of each element, or of the group that it lies in."""
    ranks = x.flatten(-2).argsort(dim=-1, descending=True, stable=True).argsort(-1)
    return ranks.repeat_interleave(group, -1) if group > 1 else ranks


@functools.cache
def in_top_k(group: int, k: int | None) -> Reducer:
    """Its entries are groups of so many equal terms. Without a k, a second source gives that."""
    grouping = f", /*Group=*/{group}" * (group > 1)

    def spread(entries: Array, like: Array) -> Array:
        return entries.repeat(group, -1)[:, : like.shape[-1]]

    def exact(x: Array, *count: Array) -> Array:
        return spread(choices.in_top_k(x[:, ::group], k or count[0]), x)

    def within(dtype: DType, x: Step, *count: Step) -> Interval:
        ends = (k, k) if k else (count[0].rounded.low, count[0].rounded.high)
        found = choices.in_top_k_within(x.rounded[:, ::group], *ends)
        return found.rearranged(partial(spread, like=x.rounded.low))

    state = _selecting("top_{}", "TopK", "cutoff.cuh", grouping, searches=True)
    if k:
        state = _selecting("top_{}", "Leaders", "top.cuh", f", /*K=*/{k}{grouping}")
    return Reducer(
        "in_top_k",
        exact,
        within,
        state,
        "{state}",
        torch=lambda x, *rest: _ranks_in_torch(x, group) < (k or rest[0].flatten(-2)),
        ulps=EXACT,
        keeps_integers=True,
        chooses=Choice.MEMBERS,
    )


def _in_top_p_in_torch(x: Any, p: Any, axes: Any) -> Any:
    ordered, order = x.flatten(-2).sort(descending=True)
    sums = ordered.cumsum(-1)
    return (sums - ordered <= p.flatten(-2) * sums[..., -1:]).gather(-1, order.argsort(-1))


def _in_top_p_within(dtype: DType, x: Step, p: Step) -> Interval:
    weights, share = (Step(y.rounded).loosely() for y in (x, p))
    return choices.in_top_p_within(weights, share, dtypes.parse(x.rounded.low.dtype))


IN_TOP_P = Reducer(
    "in_top_p",
    choices.in_top_p,
    _in_top_p_within,
    _selecting("nucleus_of_{}", "TopP", "cutoff.cuh", searches=True),
    "{state}",
    torch=_in_top_p_in_torch,
    chooses=Choice.MEMBERS,
)


@functools.cache
def sum_of_top(k: int, size: int) -> Reducer:
    """Of each group's k largest."""

    def is_in_top(dtype: DType, terms: Step) -> Interval:
        x = terms.rounded

        def within(at: Array) -> Interval:
            return choices.in_top_k_within(x.rearranged(lambda y: y[:, at]), k, k)

        parts = map(within, choices.groups_in(x.low.shape[-1], size))
        return Interval.joined([y.rearranged(choices.as_rows) for y in parts], -1)

    def exact(x: Array) -> Array:
        parts = (choices.in_top_k(x[:, at], k) for at in choices.groups_in(x.shape[-1], size))
        return np.concatenate(list(map(choices.as_rows, parts)), -1)

    call = f"top_of_group</*K=*/{k}, /*Size=*/{size}>({{terms}}, at)"
    members = Reducer(
        "in_top_of_group",
        exact,
        is_in_top,
        result=f"cuspec::selection::in_{call}",
        ulps=EXACT,
        keeps_elements=True,
        chooses=Choice.MEMBERS,
        is_in_sweep=True,
        group=size,
    )
    return Reducer(
        "sum_of_top",
        lambda x: SUM.numpy(choices.largest(x, k)),
        lambda dtype, x: bounds.of_sum(dtype, Step(choices.largest_within(x.rounded, k))),
        result=f"cuspec::selection::{call}.sum",
        derivative=(lambda f, g, y, x: OnlyWhere(f.chosen(members, x), g),),
        torch=lambda x, axes: x.topk(k).values.sum(-1, True),
        keeps_integers=True,
    )


CUMSUM = Reducer(
    "cumsum",
    lambda x: x.cumsum(-1) + x.dtype.type(0),
    partial(bounds.of_sum, is_running=True),
    State("running_{}", "RunningSum", "scan.cuh"),
    "{state}.scan(row.team, {terms}, at)",
    (lambda f, g, y, x: f.spread(g).sum() - f.spread(g).cumsum() + g,),
    lambda x, axes: x.flatten(-2).cumsum(-1).view_as(x),
    keeps_integers=True,
    keeps_elements=True,
    is_in_sweep=True,
)
