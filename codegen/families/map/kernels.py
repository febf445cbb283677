"""`<op>_<dtype>(size_t n, inputs..., scalars..., output)`, and `_strided` with a layout after."""

from dataclasses import replace

from codegen.compiler.element_schedule import Body, ElementSchedule, element_schedule
from codegen.compiler.instance import Instance
from codegen.families.skeleton import Family
from codegen.formats.dtypes import DType
from codegen.graph.nodes import Graph, Load, Map, is_step
from codegen.graph.primitive import ROUNDED
from codegen.graph.primitives import DIV, MUL
from codegen.kernel import constants
from codegen.kernel.definition import Definition
from codegen.kernel.names import Scope, camel_case, parameter_names
from codegen.kernel.parameters import count, read, scalar, written
from codegen.kernel.record import Kernel, Launch, Parameter
from codegen.kernel.sizes import Axes
from codegen.kernel.structs import layout_parameter

_ELEMENTS = Axes("elements")
_HEADERS = {Body.FORMULA: "formula.cuh", Body.TABLE: "table.cuh", Body.SETTLED: "settle.cuh"}


def _stem(instance: Instance) -> str:
    """The kernel's name, short of the prefix and of `_sat` and `_strided`."""
    stem = f"{instance.spec.op}_{instance.dtype.name}"
    if instance.target:
        stem += f"_{instance.target.name}" + ("_scaled" if instance.spec.scalars else "")
    return stem


def _parameters(instance: Instance) -> tuple[Parameter, ...]:
    return (
        count("n", _ELEMENTS),
        *(read(x.name, x.dtype, (_ELEMENTS,)) for x in instance.inputs),
        *(scalar(instance, x, x.name) for x in instance.scalars),
        written("out", instance.output, (_ELEMENTS,)),
    )


def _is_gated(graph: Graph) -> bool:
    """Whether it multiplies by an activation of one input alone, as `silu(gate) * up` does."""
    factors = (y for x in graph.nodes if is_step(x, MUL) for y in x.sources)
    return any(
        x.ulps > ROUNDED and [isinstance(y, Load) and y.axes.rows for y in x.sources] == [True]
        for x in factors
    )


def _passes(schedule: ElementSchedule, strided: bool) -> int:
    """Packs for each thread, as timed on an H100 and an H200.

    More of them spread the cost of starting, and let loads overlap arithmetic. But memory alone is
    fastest with few.
    """
    instance = schedule.instance
    sizes, output = [dtype.size for dtype in instance.input_dtypes], instance.output
    if schedule.body is Body.TABLE:
        return 4 if strided else 2
    if len(sizes) == 1 and sizes[0] < output.size:
        return 3 if strided else 2
    used = [x.primitive for x in instance.spec.graph.of(Map)]
    is_settled = any(x.is_settled for x in instance.graph.of(Map))
    is_emulated = any(x.is_minifloat and not x.cuda_header for x in (instance.dtype, output))
    is_heavy = (
        (is_emulated and not (instance.is_copy or schedule.sign_change))
        or is_settled
        or any(x.ulps > ROUNDED or x is DIV for x in used)
    )
    if strided and len(sizes) > 1 and min(sizes) > 1:
        # A gate's inputs are two halves of an array. Other ops often have a broadcast input, which
        # leaves fewer bytes for the same arithmetic.
        if _is_gated(instance.graph):
            return 2
        if not is_heavy and output.size >= max(sizes):
            return 2
    if strided:
        keeps_size = sizes in ([], [output.size])
        return 8 if is_heavy else 2 if keeps_size else 6
    if len(sizes) > 1:
        return 1 + is_heavy + (output.size == sizes[0] == 1)
    return 6 if is_settled else 4 if is_heavy else 2


def _launch(schedule: ElementSchedule, strided: bool) -> Launch:
    instance = schedule.instance
    lanes = constants.access_bytes // max(x.size for x in (*instance.input_dtypes, instance.output))
    one_pass, passes = constants.block_threads * lanes, _passes(schedule, strided)
    return Launch(
        constants.block_threads, one_pass * passes, fewest_per_block=one_pass if passes > 1 else 0
    )


def tile_edge(dtype: DType) -> int:
    """Of a transposing copy."""
    return int(getattr(constants, f"tile_edge_{dtype.size}"))


def _contiguous(schedule: ElementSchedule, stem: str, prefix: str) -> Definition:
    instance, spec = schedule.instance, schedule.instance.spec
    is_second_form = instance.saturate and instance.target is not None
    kernel = Kernel(
        name=prefix + _stem(instance) + ("_sat" if is_second_form else ""),
        file=f"{stem}_{instance.dtype.name}.cu",
        op=spec.op,
        spec=spec.name,
        pattern="elementwise",
        dtype=instance.dtype,
        target=instance.target,
        saturate=instance.saturate,
        parameters=_parameters(instance),
        launch=_launch(schedule, strided=False),
        operation=instance.operation,
    )
    formula_type = schedule.stock_formula or camel_case(prefix + _stem(instance))
    names = parameter_names(instance, Scope())
    scalars = ", ".join("*" * x.on_device + names[x] for x in instance.scalars)
    rule = "<cuspec::Overflow::saturate>" * instance.outputs[0].saturate
    is_plain_half2 = schedule.is_in_half2 and schedule.body is Body.FORMULA
    header = "elementwise.cuh" if is_plain_half2 else _HEADERS[schedule.body]
    return Definition(
        kernel=kernel,
        summary=spec.summary,
        formula=None if is_second_form or schedule.stock_formula else (formula_type, instance),
        names=("n", *names.values(), "out"),
        loop=f"cuspec::{schedule.body}{rule}",
        arguments=(
            "n",
            "out",
            f"{formula_type}{{{scalars}}}",
            *(names[x] for x in instance.inputs),
        ),
        own_headers=frozenset(schedule.headers or {header}),
        converts=not (is_plain_half2 or (schedule.stock_formula and not instance.target)),
    )


def _strided(schedule: ElementSchedule, contiguous: Definition) -> Definition:
    instance, kernel = schedule.instance, contiguous.kernel
    layout = layout_parameter("layout", len(instance.spec.inputs) + 1)
    kernel = replace(
        kernel,
        name=f"{kernel.name}_strided",
        pattern="strided",
        parameters=(*kernel.parameters, layout),
        launch=_launch(schedule, strided=True),
    )
    loop, header, arguments = contiguous.loop, "strided.cuh", contiguous.arguments[1:]
    if instance.is_copy and schedule.is_identity and not instance.target:
        tile = tile_edge(instance.dtype) ** 2
        threads = tile * instance.dtype.size // constants.access_bytes // constants.tile_passes
        kernel = replace(kernel, launch=Launch(threads, tile))
        loop, header, arguments = "cuspec::copy", "transpose.cuh", ("out", arguments[-1])
    names = (*contiguous.names, "layout")
    return Definition(
        kernel,
        contiguous.summary,
        names,
        loop,
        ("n", "layout", *arguments),
        contiguous.own_headers | {header},
        converts=contiguous.converts,
        form="takes each array's strides from the layout",
    )


def _define(instance: Instance, stem: str, prefix: str) -> list[Definition]:
    schedule = element_schedule(instance)
    contiguous = _contiguous(schedule, stem, prefix)
    return [contiguous, _strided(schedule, contiguous)]


FAMILY = Family(("elementwise", "cast"), _define)
