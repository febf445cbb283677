"""Prints the C++ struct that computes a formula."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from codegen.compiler.arithmetic import bounds_function
from codegen.compiler.element_schedule import Body, element_schedule
from codegen.compiler.instance import Instance
from codegen.compiler.row_schedule import RowSchedule
from codegen.emit.parts import PartsWriter
from codegen.emit.rows import RowWriter
from codegen.emit.terms import Formula, Method, Term, TermWriter, converted
from codegen.emit.text import statement
from codegen.formats.dtypes import F16, F32, DType
from codegen.graph.nodes import Fold, Graph, Load, Map, Node, Operand, Reduce
from codegen.graph.reducers import COUNT
from codegen.kernel.literals import literal
from codegen.kernel.names import Scope, parameter_names
from codegen.language.declaration import Loop


@dataclass(frozen=True)
class _Argument:
    """A value that a method is given, and the nodes that read it."""

    name: str
    dtype: DType
    nodes: Sequence[Node]


def _loads(graph: Graph, operand: Operand) -> list[Node]:
    return [x for x in graph.of(Load) if x.operand is operand]


def _input(graph: Graph, operand: Operand) -> _Argument:
    loads = _loads(graph, operand)
    return _Argument(operand.name, loads[0].dtype if loads else operand.dtype, loads)


def _method(
    name: str,
    graph: Graph,
    result: Node,
    parameters: Sequence[_Argument],
    members: Sequence[_Argument] = (),
    forms: Mapping[Node, str] = {},
    common_type: str | None = None,  # of every value, in place of its own
) -> Method:
    scope, given = Scope(), dict[Node, tuple[_Argument, str]]()
    for argument in (*parameters, *members):
        given |= dict.fromkeys(argument.nodes, (argument, scope.claim(argument.name)))
    writer = TermWriter(graph, scope, forms)
    part = graph.feeding(result, edges=lambda x: () if x in given else x.reads)
    writer.name_constants(part)
    for node in part.nodes:
        if node in given:
            argument, own = given[node]
            term = Term(own) if common_type else converted(own, argument.dtype, node.dtype)
            if term.text != own and writer.uses[node] > 1:
                term = writer.variable(node, term, f"{own}_{node.dtype}")
            writer.terms[node] = term
        elif isinstance(node, Map):
            writer.terms[node] = writer.step(node, node is result)

    def declared(x: _Argument) -> str:
        own = next((f" {given[y][1]}" for y in x.nodes if y in writer.terms), "")
        return (common_type or x.dtype.cuda) + own

    statements = (*writer.statements, statement("return", writer.terms[result].text, 4))
    return Method(name, common_type or result.dtype.cuda, (*map(declared, parameters),), statements)


def _write_reduction(instance: Instance, name: str) -> Formula:
    graph, (fold,) = instance.graph, instance.graph.of(Fold)
    start, merge = fold.identity, fold.merge
    identity = f"return {literal(start.number, start.dtype)};"
    pair = [_input(merge, x) for x in merge.inputs]
    methods = [
        Method("identity", start.dtype.cuda, (), (identity,)),
        _method("beats" if fold.is_search else "combine", merge, merge.stores[0].value, pair),
    ]
    if not fold.is_search:
        counts = [x for x in graph.of(Reduce) if x.reducer is COUNT]
        kept = next((x for x in counts if not x.dtype.is_float), counts[0] if counts else fold)
        ends = [
            _Argument(graph.names.get(fold, "total"), fold.dtype, [fold]),
            _Argument(graph.names.get(kept, "count") if counts else "count", kept.dtype, counts),
        ]
        element = [_input(graph, x) for x in instance.inputs]
        methods.insert(1, _method("map", graph, fold.sources[0], element))
        methods.append(_method("finish", graph, graph.stores[0].value, ends))
    return Formula(name, (), tuple(methods))


def _bracketing_methods(instance: Instance) -> tuple[Method, ...]:
    (x,), (step,) = parameter_names(instance, Scope()).values(), instance.graph.of(Map)
    assert step.primitive.on_doubt
    bounds = statement("return", f"{bounds_function(step.primitive, instance.output)}({x})", 4)
    value = statement("return", step.primitive.on_doubt.format(x), 4)
    return (
        Method("bounds", "cuspec::Bounds", (f"float {x}",), (bounds,)),
        Method("operator()", "double", (f"double {x}",), (value,)),
    )


def _write_elementwise(instance: Instance, name: str) -> Formula:
    schedule, graph = element_schedule(instance), instance.graph
    if schedule.body is Body.SETTLED:
        return Formula(name, (), _bracketing_methods(instance))

    def parameter(operand: Operand) -> _Argument:
        """fp8, fp6 and fp4 reach float through half."""
        plain = _input(graph, operand)
        is_small = operand.dtype.is_minifloat and plain.dtype is F32
        return _Argument(plain.name, F16, plain.nodes) if is_small else plain

    names = parameter_names(instance, Scope())
    method = _method(
        "operator()",
        graph,
        graph.stores[0].value,
        [parameter(x) for x in instance.inputs],
        [_Argument(x.name, x.dtype, _loads(graph, x)) for x in instance.scalars],
        schedule.forms,
        "__half2" if schedule.is_in_half2 else None,
    )
    return Formula(name, tuple(f"{x.dtype.cuda} {names[x]}" for x in instance.scalars), (method,))


def write_formula(source: Instance | RowSchedule, name: str) -> Formula:
    if isinstance(source, RowSchedule):
        return (PartsWriter if source.parts else RowWriter)(source).formula(name)
    is_reduction = source.spec.loop is Loop.REDUCTION
    return (_write_reduction if is_reduction else _write_elementwise)(source, name)
