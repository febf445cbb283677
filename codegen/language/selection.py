"""The steps of a trace that rank a row, and the way of a gradient back to the chosen elements."""

import functools
from collections.abc import Sequence

from codegen.formats.dtypes import BOOL
from codegen.graph import conversions, primitives, selectors
from codegen.graph.axes import COLUMN, ELEMENT, ROW, broadcast
from codegen.graph.nodes import Constant, Load, Map, Node, Position, Reduce
from codegen.graph.primitive import Primitive
from codegen.graph.reducers import Choice, Reducer
from codegen.graph.widths import Cut, Width
from codegen.language import addressing
from codegen.language.signature import Seed
from codegen.language.tracing import Trace, refuse


def seed_of(node: Node) -> Node:
    if not (isinstance(node, Load) and node.operand.annotation is Seed):
        refuse(
            "a seed must be a parameter that is annotated so: *, seed: Seed, or seed: PerRow[Seed]"
        )
    return node


def _terms(trace: Trace, user: str, node: Node, takes_groups: bool = False) -> Node:
    if not node.axes.varies_in_a_row or (node.axes.group and not takes_groups):
        refuse(f"{user} needs a value for each element, and this has one for each {node.axes}")
    return trace.number(node)


def ranked(
    trace: Trace, reducer: Reducer, node: Node, *settings: Node, takes_groups: bool = False
) -> Reduce:
    terms = _terms(trace, reducer.name, node, takes_groups)
    if any(x.axes.varies_in_a_row or x.is_bool for x in settings):
        refuse(f"{reducer.name} takes one number for each row, such as a scalar or a PerRow input")
    axes = ELEMENT if reducer.is_in_sweep else ROW
    dtype = BOOL if reducer.chooses is Choice.MEMBERS else None
    return trace.node(
        Reduce,
        axes,
        terms,
        *settings,
        type=dtype,
        reducer=reducer,
        width=addressing.width_of(terms),
    )


def _in_list(trace: Trace, primitive: Primitive, listed: Node, *sources: Node) -> Node:
    axes = broadcast(ROW, sources[-1].axes)
    width = sources[-1].width if sources[-1].axes.step else None
    return trace.node(
        Map, axes, listed, *sources, type=listed.type, primitive=primitive, width=width
    )


def require_listable(k: object) -> int:
    if type(k) is not int or not 1 <= k <= selectors.MOST_LISTED:
        refuse(f"topk takes a constant k from 1 to {selectors.MOST_LISTED}; in_top_k takes any")
    return k


def top(trace: Trace, node: Node, k: int) -> tuple[Node, Node]:
    """The values of the k largest, and their positions."""
    width = addressing.width_of(_terms(trace, "topk", node))
    if not width.terms and width.constant < k:
        refuse(f"a row of {width} columns has no {k} largest")
    trace.cuts.append(Cut(width - k, trace.location()))
    ids, values = (ranked(trace, x, node) for x in selectors.top_lists(k))
    place = trace.node(Position, COLUMN, width=Width.of(k))
    return _in_list(trace, selectors.TOP_VALUE, values, place), _in_list(
        trace, selectors.TOP_ID, ids, place
    )


def _is_chosen(trace: Trace, members: Reduce) -> Node:
    terms = members.sources[0]
    column = trace.node(Position, terms.axes if terms.axes.group else COLUMN, width=members.width)
    return _in_list(trace, selectors.IS_CHOSEN, members, terms, column)


def in_top_k(trace: Trace, node: Node, k: Node) -> Node:
    is_small = isinstance(k, Constant) and k.value in range(1, selectors.MOST_TAKEN_IN_TURN + 1)
    known = int(k.value) if isinstance(k, Constant) and is_small else None
    reducer = selectors.in_top_k(node.axes.group or 1, known)
    return _is_chosen(trace, ranked(trace, reducer, node, *[k] * (not known), takes_groups=True))


def in_top_p(trace: Trace, node: Node, p: Node) -> Node:
    return _is_chosen(trace, ranked(trace, selectors.IN_TOP_P, node, p))


def sample(trace: Trace, node: Node, seed: Node) -> Node:
    """A row with a seed of its own counts its random numbers from 0."""
    first = (
        trace.constant(0)
        if seed_of(seed).axes.rows
        else trace.node(Position, ROW, width=addressing.width_of(node))
    )
    return ranked(trace, selectors.SAMPLE, node, seed, trace.constant(next(trace.streams)), first)


def ids_of(trace: Trace, values: Node) -> Node:
    """The positions from which a step reads some of topk's values."""
    listed, place = values.sources
    assert isinstance(listed, Reduce)
    ids = selectors.ids_beside(listed.reducer)
    return _in_list(trace, selectors.TOP_ID, ranked(trace, ids, listed.sources[0]), place)


def scattered(trace: Trace, values: Node, columns: Node, width: Width) -> Node:
    """A row of this width in which each column has the sum of the values that name it."""
    own, count = trace.node(Position, COLUMN, width=width), addressing.width_of(columns)
    if not columns.axes.step:
        return trace.map(
            primitives.WHERE, trace.map(primitives.EQ, own, columns), values, trace.constant(0)
        )
    if count.terms or count.constant > selectors.MOST_LISTED:
        refuse(
            f"at() has a gradient for at most {selectors.MOST_LISTED} positions, a constant number"
        )

    def share(sources: Sequence[Node], place: int) -> Node:
        at = trace.map(conversions.TO_COLUMN, trace.constant(place))
        value, column = (addressing.at_column(trace, x, at) for x in sources)
        return trace.map(
            primitives.WHERE, trace.map(primitives.EQ, own, column), value, trace.constant(0)
        )

    shares = (share((values, columns), x) for x in range(count.value()))
    return functools.reduce(functools.partial(trace.map, primitives.ADD), shares)
