"""The decorators that turn a Python function into a spec."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from codegen.errors import InputError, Location, unknown
from codegen.formats import dtypes as formats
from codegen.graph.axes import ELEMENT, SCALAR
from codegen.graph.nodes import Graph, Operand, rounding_of
from codegen.language.backward import backward_of
from codegen.language.declaration import (
    OVERFLOW_RULES,
    Bound,
    Domain,
    DTypes,
    Function,
    Loop,
    Spec,
    declared,
    parse_columns,
    parse_domain,
    parse_dtypes,
    parse_name,
    parse_tolerance,
)
from codegen.language.results import traced
from codegen.language.signature import Seed, operands_of
from codegen.language.sizing import decides_width
from codegen.language.tracing import Trace, calling_frame, location_of


def _fits_element_loop(graph: Graph, scalars: tuple[Operand, ...]) -> bool:
    """That loop has one output, one overflow rule, no packed array and no position."""
    last = graph.stores[0].operand.storage
    inner = [x for x in map(rounding_of, graph.nodes) if x and not x.is_stochastic]
    has_two_rules = last.saturate is not None and any(
        x.saturate is None and x.dtype and x.dtype.is_fp8 for x in inner
    )
    is_packed = any(x.is_packed for x in (last, *inner, *(y.storage for y in graph.inputs)))
    has_seed = any(x.annotation is Seed for x in scalars)
    names = [x.operand.name for x in graph.stores]
    return names == ["out"] and graph.is_pointwise and not (is_packed or has_two_rules or has_seed)


def _spec(
    function: Function,
    operands: tuple[Operand, ...],
    location: Location,
    *,
    name: str,
    sees_rows: bool,
    output: object = None,
    overflow: str | None = None,
    like: Mapping[str, Operand] = {},
    forward: Spec | None = None,
    **fields: Any,
) -> Spec:
    trace = Trace(forward.function if forward else function, sees_rows, is_backward=bool(forward))
    trace.lead = next((x.name for x in forward.inputs if decides_width(x)), "") if forward else ""
    dtype = None if output is None else formats.parse(output, location)
    graph = traced(function, operands, trace, location, dtype, like)
    scalars = tuple(x for x in operands if x.axes == SCALAR)
    loop = Loop.ELEMENTS if not sees_rows and _fits_element_loop(graph, scalars) else Loop.ROWS
    if loop is Loop.ROWS and not any(x.axes == ELEMENT and x.default is None for x in operands):
        raise InputError(
            f"{name} needs an input with no annotation and no default, or a table, whose shape "
            "the others follow",
            location,
        )
    return Spec(
        name=name,
        op=name,
        function=function,
        location=location,
        graph=graph,
        loop=loop,
        scalars=scalars,
        sees_rows=sees_rows,
        overflow=overflow,
        forward=forward,
        bound=vars(function).get("bound"),
        **fields,
    )


def declare_backward(
    spec: Spec, dtypes: DTypes | None = None, wanted: Sequence[str] | None = None
) -> None:
    try:
        backward = backward_of(spec, wanted)
        found = _spec(
            backward.function,
            backward.operands,
            spec.location,
            name=f"{spec.op}_backward",
            sees_rows=spec.sees_rows,
            overflow=spec.overflow,
            like=backward.sources,
            gradient_for=tuple(x.name for x in backward.sources.values()),
            columns=spec.columns,
            forward=spec,
            dtypes=parse_dtypes(dtypes or backward.dtypes, spec.location),
            domain=spec.domain,
        )
    except InputError as error:
        message = f"{spec.name} cannot be differentiated: {error.message}"
        raise InputError(message, error.location) from None
    declared(found)


def _decorator(decorator: str, given: Mapping[str, Any]) -> Callable[..., Any]:
    """From the arguments of `elementwise` or `rowwise`."""
    location, sees_rows = location_of(calling_frame()), decorator == "rowwise"

    def declare(function: Function) -> Spec:
        name = parse_name(function, given["name"], decorator, location)
        if given["overflow"] not in (None, *OVERFLOW_RULES):
            raise unknown("overflow rule", str(given["overflow"]), OVERFLOW_RULES, location)
        if given["reference"] is not None and not callable(given["reference"]):
            raise InputError("the reference must be a function on NumPy arrays", location)
        gradient, columns = given["gradient"], given.get("columns")
        is_listed = isinstance(gradient, tuple | list) and all(type(x) is str for x in gradient)
        if not (isinstance(gradient, bool) or (is_listed and gradient)):
            raise InputError("gradient must be True or False, or a list of names", location)
        operands = operands_of(function, given["inputs"], sees_rows, location)
        spec = _spec(
            function,
            operands,
            location,
            name=name,
            sees_rows=sees_rows,
            dtypes=parse_dtypes(given["dtypes"], location),
            columns=() if columns is None else parse_columns(columns, "columns", location),
            domain=parse_domain(given["domain"], operands, location),
            tolerance=parse_tolerance(
                given["ulps"], given["relative"], given["absolute"], location
            ),
            **{key: given[key] for key in ("output", "overflow", "strict", "reference")},
        )
        declared(spec)
        if gradient:
            declare_backward(spec, wanted=given["gradient"] if is_listed else None)
        return spec

    return declare if given["function"] is None else declare(given["function"])


def elementwise(
    function: Function | None = None,
    /,
    *,
    dtypes: DTypes = formats.FLOATS,
    name: str | None = None,
    inputs: Mapping[str, object] | None = None,
    output: object = None,
    overflow: str | None = None,
    ulps: int | Mapping[Any, int] | None = None,
    relative: float = 0.0,
    absolute: float = 0.0,
    strict: bool = False,
    reference: Function | None = None,
    domain: Domain | None = None,
    gradient: bool | Sequence[str] = False,
) -> Callable[..., Any]:
    """Declares an op that computes each output element from the same element of its inputs.

    Positional parameters are arrays, and keyword-only ones are scalars. docs/specs.md has the rest.
    """
    return _decorator("elementwise", locals())


def rowwise(
    function: Function | None = None,
    /,
    *,
    dtypes: DTypes = "f32 f16 bf16",
    name: str | None = None,
    inputs: Mapping[str, object] | None = None,
    output: object = None,
    overflow: str | None = None,
    ulps: int | Mapping[Any, int] | None = None,
    relative: float = 0.0,
    absolute: float = 0.0,
    strict: bool = False,
    reference: Function | None = None,
    domain: Domain | None = None,
    gradient: bool | Sequence[str] = False,
    columns: int | Sequence[int] | None = None,
) -> Callable[..., Any]:
    """Declares an op whose formula may look along the last axis. docs/rows.md has the rest."""
    return _decorator("rowwise", locals())


def bounded(bound: Bound) -> Callable[[Function], Function]:
    """Gives a built-in row op a promise that depends on its inputs. It goes under `rowwise`."""

    def mark(function: Function) -> Function:
        function.__dict__["bound"] = bound
        return function

    return mark


def conversion(*, sources: DTypes, targets: DTypes) -> Callable[[Function], Spec]:
    """Declares a form of `cast`. Its arithmetic is in f32, and a scalar lies in device memory."""
    location = location_of(calling_frame())

    def declare(function: Function) -> Spec:
        spec = _spec(
            function,
            operands_of(function, {}, False, location),
            location,
            name=function.__name__,
            sees_rows=False,
            dtypes=parse_dtypes(sources, location),
            targets=parse_dtypes(targets, location),
            strict=True,
        )
        return declared(replace(spec, op="cast"))

    return declare
