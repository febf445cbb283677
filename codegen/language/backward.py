"""Makes the function of `<op>_backward`, which runs the op's own and then reverses it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from codegen.errors import InputError, Location, unknown
from codegen.formats.dtypes import DType
from codegen.graph.axes import ROW, SCALAR
from codegen.graph.nodes import Map, Operand
from codegen.graph.primitive import Rounding
from codegen.language.declaration import Function, Spec
from codegen.language.gradients import gradients
from codegen.language.results import by_name
from codegen.language.tracing import current_trace
from codegen.language.value import Value


def with_gradients(arrays: Iterable[Operand]) -> list[Operand]:
    """The floats among them, unless packed."""
    return [x for x in arrays if not x.is_packed and (not x.storage.dtype or x.dtype.is_float)]


def _blocking_line(spec: Spec) -> Location:
    """That of the last step which lets no gradient pass, if there is one."""
    blocking = [x for x in spec.graph.of(Map) if not any(x.primitive.derivative)]
    return blocking[-1].location if blocking else spec.location


@dataclass(frozen=True)
class Backward:
    """What the decorators need to declare it."""

    function: Function
    operands: tuple[Operand, ...]
    dtypes: tuple[DType, ...]
    sources: Mapping[str, Operand]  # by result, what it is the gradient for


def _sources(spec: Spec, wanted: Sequence[str] | None) -> list[Operand]:
    floats, own = with_gradients(spec.inputs), {x.name: x for x in (*spec.inputs, *spec.scalars)}
    for name in wanted or (x.name for x in floats):
        if name not in own:
            raise unknown("parameter in gradient", name, own, spec.location)
        if own[name].index_axes:
            reason = f"the table '{name}' has no gradient; name the others with gradient=[...]"
            raise InputError(reason, spec.location)
        if own[name] not in floats and not (own[name].on_device and own[name].annotation is float):
            reason = f"'{name}' is neither an array of floats nor a float that is OnDevice"
            raise InputError(reason, spec.location)
    return [x for x in own.values() if x.name in wanted] if wanted else floats


def backward_of(spec: Spec, wanted: Sequence[str] | None) -> Backward:
    for store in (x for x in spec.graph.stores if x.table_row):
        raise InputError("it stores to a table, which has no gradient", store.location)
    outputs = [x.operand for x in spec.graph.stores]
    sources, results = _sources(spec, wanted), with_gradients(outputs)
    dtypes = tuple(x for x in spec.dtypes if x.is_float)
    for has, what in ((dtypes, "dtype"), (sources, "array input"), (results, "output")):
        if not has:
            raise InputError(f"it has no {what} that is a float", _blocking_line(spec))
    own = (*spec.inputs, *spec.scalars)
    given: dict[str, Operand] = {}
    for result in results:
        name = "dy" if result.name == "out" else f"d{result.name}"
        while name in (*(x.name for x in own), *given, *(f"d{x.name}" for x in sources)):
            name += "_out"
        axes = ROW if result.axes == SCALAR else result.axes  # one number broadcasts over the rows
        given[name] = Operand(name, axes, Rounding(result.storage.dtype))
    names = ["out"] if len(sources) == 1 else [f"d{x.name}" for x in sources]

    def function(*arrays: Value, **scalars: Value) -> dict[str, Value]:
        trace = current_trace(spec.name)
        returned = spec.function(*arrays[len(given) :], **scalars)
        made = dict(zip(outputs, by_name(returned, trace, spec.location).values(), strict=True))
        seeds = [(made[x], gradient) for x, gradient in zip(results, arrays, strict=False)]
        found = gradients(trace, seeds, sources)
        if not found:
            raise InputError("its gradient is 0 everywhere", _blocking_line(spec))
        return {
            name: found[x].to(x.dtype) if x.storage.dtype else found[x]
            for name, x in zip(names, sources, strict=True)
        }

    listed = " and ".join(x.name for x in sources)
    function.__doc__ = f"The gradient of {spec.name} for {listed}, from {' and '.join(given)}."
    return Backward(
        function, (*given.values(), *own), dtypes, dict(zip(names, sources, strict=True))
    )
