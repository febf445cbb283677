"""Runs a spec's function under a trace, and turns what it returns into the graph's stores."""

import numbers
from collections.abc import Mapping, Sequence

from codegen.errors import InputError, Location
from codegen.formats.dtypes import BOOL, DType
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR, Axes
from codegen.graph.nodes import Graph, Node, Operand, Reduce, Store, is_step, rounding_of
from codegen.graph.parts import PARTS
from codegen.graph.primitive import Rounding
from codegen.graph.widths import COLUMNS, Width
from codegen.language.identifiers import is_usable, require_usable
from codegen.language.signature import Function
from codegen.language.sizing import decides_width, with_widths
from codegen.language.tables import TracedTable
from codegen.language.tracing import Trace, recording
from codegen.language.value import Top, Value, node_of


def called(function: Function, operands: Sequence[Operand], trace: Trace) -> object:
    loads = {x: TracedTable(x) if x.index_axes else Value(trace.load(x)) for x in operands}
    scalars = {
        x.name: y != 0 if x.annotation is bool else y for x, y in loads.items() if x.axes == SCALAR
    }
    return function(*(y for x, y in loads.items() if x.axes != SCALAR), **scalars)


def variable_names(trace: Trace) -> dict[Node, str]:
    names: dict[Node, str] = {}
    for frame in trace.frames:
        # A called spec's parameters are its own names for its caller's values.
        code = frame.f_code
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        for name, value in frame.f_locals.items():
            if isinstance(value, Value) and name not in parameters:
                names.setdefault(value._node, name)
    return trace.names | names


def by_name(returned: object, trace: Trace, location: Location) -> dict[str, Node]:
    if returned is None and trace.puts:
        return {}
    returned = returned._asdict() if isinstance(returned, Top) else returned
    listed = [*returned.values()] if isinstance(returned, dict) else returned
    values = listed if isinstance(listed, tuple | list) else [returned]
    for value in values or [None]:
        if not isinstance(value, Value | numbers.Real):
            what = "nothing" if value is None else type(value).__name__
            raise InputError(
                f"a spec must return a value, or a tuple or dict of them, not {what}", location
            )
    nodes = [node_of(value) for value in values]
    if isinstance(returned, dict):
        for name in returned:
            require_usable(str(name), "output", location)
        return dict(zip(map(str, returned), nodes, strict=True))
    if not isinstance(returned, tuple | list):
        return {"out": nodes[0]}
    names, named = variable_names(trace), dict[str, Node]()
    for position, node in enumerate(nodes):
        unrounded = node
        while unrounded not in names and rounding_of(unrounded):
            unrounded = unrounded.sources[0]
        name = names.get(unrounded, "")
        named[name if is_usable(name) and name not in named else f"out{position}"] = node
    return named


def stored(
    trace: Trace, value: Node, operand: Operand, location: Location, width: Width | None = None
) -> Store:
    axes, dtype = operand.axes, operand.storage.dtype
    return trace.add(
        Store(
            location=location, axes=axes, type=dtype, sources=(value,), operand=operand, width=width
        )
    )


def finished(trace: Trace, stores: Sequence[Store], operands: Sequence[Operand]) -> Graph:
    inputs = tuple(x for x in operands if x.axes != SCALAR)
    constants = {value: name for value, name in trace.constants.items() if name}
    return Graph(trace.graph(*stores).nodes, variable_names(trace), inputs, trace.hints, constants)


def _totals_followed(graph: Graph, axes: Axes) -> set[Node]:
    """The totals with these axes, and the steps after them, which a further launch makes."""
    totals = [x for x in graph.of(Reduce) if x.axes == axes]
    late = graph.following(totals)
    for node in (x for x in graph.nodes if late.intersection(x.sources)):
        if node.axes != axes or isinstance(node, Reduce) or is_step(node, *PARTS):
            what = "a sum over all rows" if axes == COLUMN else "a value over the whole tensor"
            raise InputError(
                f"{what} is known only when the kernel ends, so no row can use it; return it from "
                "one op, and pass it to another as "
                f"{'PerColumn' if axes == COLUMN else 'OnDevice'}",
                node.location,
            )
    for total in (x for x in totals if axes == COLUMN and x.width != totals[0].width):
        raise InputError(
            f"sums over all rows must have one width, not {totals[0].width} and {total.width}",
            total.location,
        )
    return late


def _require_one_kernel(graph: Graph) -> None:
    late, groups = _totals_followed(graph, COLUMN) | _totals_followed(graph, SCALAR), set[int]()
    for node in graph.nodes:
        groups |= {node.axes.group} - {0}
        if len(groups) > 1 and (any(x & (x - 1) for x in groups) or max(groups) > 32 * min(groups)):
            raise InputError(
                f"groups of {' and '.join(map(str, sorted(groups)))} do not fit in one kernel; to "
                "differ, they must be powers of two, and the largest at most 32 times the smallest",
                node.location,
            )
    for store in graph.stores:
        if store.axes == SCALAR and store not in late:
            raise InputError("a scalar that is used after a total has no gradient", store.location)
        if store.axes == COLUMN and store not in late:
            raise InputError(
                f"the output '{store.operand.name}' depends on no row; an output for each column "
                "comes from sum(axis=0)",
                store.location,
            )
    for operand in (*graph.inputs, *(x.operand for x in graph.stores)):
        if operand.is_packed and (operand.axes != ELEMENT or any(x % 2 for x in groups)):
            raise InputError(
                f"'{operand.name}' is packed two to a byte, so it needs a value for each "
                "element, and groups of an even size",
                graph.stores[0].location,
            )


def traced(
    function: Function,
    operands: Sequence[Operand],
    trace: Trace,
    location: Location,
    output: DType | None = None,
    like: Mapping[str, Operand] = {},
) -> Graph:
    """`output` is the dtype of results that end in no `to`. Some have the shapes of `like`."""
    stores = []
    trace.lead = trace.lead or next((x.name for x in operands if decides_width(x)), "")
    with recording(trace):
        results = by_name(called(function, operands, trace), trace, location)
    for name, node in results.items():
        own = ELEMENT if not trace.sees_rows else ROW if node.axes == SCALAR else node.axes
        if node.axes == SCALAR and trace.graph(node).of(Reduce):
            own = SCALAR
        last = rounding_of(node)
        if (
            last
            and output not in (None, last.dtype)
            and list(results) == ["out"]
            and not trace.sees_rows
        ):
            raise InputError("output= and the last to() differ; keep one of them", node.location)
        storage = last or Rounding(output or (BOOL if node.is_bool else None))
        value = node.sources[0] if last else node
        width = node.width or COLUMNS if own.step else None
        if name in like:
            own, width = like[name].axes, trace.width_of(like[name])
            trace.common_width(width, node.width if node.axes.step else None)
        stores.append(stored(trace, value, Operand(name, own, storage), node.location, width))
    graph = with_widths(trace, finished(trace, [*stores, *map(trace.add, trace.puts)], operands))
    _require_one_kernel(graph)
    return graph
