"""The decorators that turn a Python function into a spec."""

import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from codegen import dtypes as formats
from codegen.dtypes import DType
from codegen.errors import InputError, Location, unknown
from codegen.language.expression import Expression, Operand
from codegen.language.identifiers import require_usable
from codegen.language.tracing import Value, calling_frame, location_of, trace

OVERFLOW_RULES = ("standard", "saturate")
# Keywords of the calls that codegen.load offers.
_RESERVED_SCALARS = ("out", "dtype")

Function = Callable[..., Any]
DTypes = Iterable[object] | str
Domain = Mapping[str, tuple[float, float]]  # by parameter, the lowest and highest value to try


@dataclass(frozen=True)
class Tolerance:
    """A result passes if it meets any one bound."""

    ulps: Mapping[DType, int] = field(default_factory=dict)
    relative: float = 0.0
    absolute: float = 0.0

    def is_stated_for(self, dtype: DType) -> bool:
        return bool(dtype in self.ulps or self.relative or self.absolute)


@dataclass(frozen=True, eq=False, kw_only=True)
class Declaration:
    """What every kind of spec has."""

    name: str
    op: str  # what --ops and codegen.load call it; the forms of a cast share one
    function: Function
    location: Location
    dtypes: tuple[DType, ...]
    domain: Domain = field(default_factory=dict)

    @property
    def summary(self) -> str:
        """The docstring's first paragraph."""
        return " ".join(inspect.cleandoc(self.function.__doc__ or "").split("\n\n")[0].split())


D = TypeVar("D", bound=Declaration)


@dataclass(frozen=True, eq=False, kw_only=True)
class Spec(Declaration):
    """An elementwise op, or a form of cast."""

    inputs: tuple[Operand, ...]
    scalars: tuple[Operand, ...]
    expression: Expression
    defaults: Mapping[str, float] = field(default_factory=dict)
    input_dtypes: Mapping[str, DType] = field(default_factory=dict)  # those that do not vary
    output: DType | None = None
    targets: tuple[DType, ...] = ()  # of a cast
    overflow: str | None = None
    strict: bool = False
    tolerance: Tolerance = Tolerance()
    reference: Function | None = None

    def __call__(self, *inputs: Value | float, **scalars: Value | float) -> Value:
        """Inlines this spec's formula into the one being traced, with no rounding in between."""
        try:
            inspect.signature(self.function).bind(*inputs, **scalars)
        except TypeError as error:
            raise InputError(f"{self.name}: {error}", location_of(calling_frame())) from None
        result: Value = self.function(*inputs, **scalars)
        return result


_collectors: list[tuple[dict[str, Any], list[Declaration]]] = []


@contextmanager
def collecting(namespace: dict[str, Any]) -> Iterator[list[Declaration]]:
    """The specs that a module declares while it runs, but not those of modules it imports."""
    _collectors.append((namespace, []))
    try:
        yield _collectors[-1][1]
    finally:
        _collectors.pop()


def declared(spec: D) -> D:
    frame = calling_frame()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if _collectors and frame.f_globals is _collectors[-1][0]:
        _collectors[-1][1].append(spec)
    return spec


def parse_dtypes(listed: DTypes, location: Location) -> tuple[DType, ...]:
    if isinstance(listed, str):
        listed = listed.replace(",", " ").split()
    elif not isinstance(listed, Iterable):
        listed = [listed]
    chosen = {formats.parse(entry, location) for entry in listed}
    if not chosen:
        raise InputError("the list of dtypes is empty", location)
    return tuple(dtype for dtype in formats.ALL if dtype in chosen)


def parse_tolerance(
    ulps: int | Mapping[Any, int] | None, relative: float, absolute: float, location: Location
) -> Tolerance:
    if not isinstance(ulps, Mapping):
        ulps = {} if ulps is None else dict.fromkeys(formats.ALL_NUMBERS, ulps)
    for bound in (*ulps.values(), relative, absolute):
        if not isinstance(bound, numbers.Real) or not 0 <= float(bound) < math.inf:
            raise InputError(f"an error bound must be a number from 0 up, not {bound!r}", location)
    by_dtype = {formats.parse(dtype, location): int(bound) for dtype, bound in ulps.items()}
    return Tolerance(by_dtype, float(relative), float(absolute))


def parse_domain(
    domain: object, operands: Sequence[Operand], defaults: Mapping[str, float], location: Location
) -> Domain:
    if domain is None:
        return {}
    if not isinstance(domain, Mapping):
        raise InputError("domain gives a range for each name, as in {'x': (0, 1)}", location)
    names, ranges = [operand.name for operand in operands], {}
    for name, ends in domain.items():
        if name not in names:
            raise unknown("parameter in domain", str(name), names, location)
        match ends:
            case [numbers.Real() as low, numbers.Real() as high] if low <= high:
                ranges[name] = (cast(float, low), cast(float, high))
            case _:
                raise InputError(
                    f"the domain of '{name}' must be (lowest, highest), not {ends!r}", location
                )
        if name in defaults and not ranges[name][0] <= defaults[name] <= ranges[name][1]:
            raise InputError(
                f"the default of '{name}', {defaults[name]}, lies outside its domain", location
            )
    return ranges


def _parameters(
    function: Function, input_dtypes: Mapping[str, DType], location: Location
) -> tuple[tuple[Operand, ...], tuple[Operand, ...], dict[str, float]]:
    """The inputs, the scalars (those after a `*`) and the scalars' defaults."""
    inputs, scalars, defaults = [], [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        require_usable(name, "parameter", location)
        has_default = parameter.default is not parameter.empty
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(f"a spec cannot take *{name}; name each parameter", location)
        if parameter.kind is not parameter.KEYWORD_ONLY:
            if has_default:
                raise InputError(
                    f"input '{name}' has a default; to make it a scalar, put it after a *: "
                    f"def {function.__name__}(x, *, {name}={parameter.default!r})",
                    location,
                )
            inputs.append(Operand(name, location, input_dtypes.get(name) is formats.BOOL))
            continue
        if name in _RESERVED_SCALARS:
            raise InputError(f"a scalar cannot be called '{name}'", location)
        scalars.append(Operand(name, location))
        if has_default:
            if not isinstance(parameter.default, int | float):
                raise InputError(f"the default of '{name}' must be a number", location)
            defaults[name] = parameter.default
    for name in input_dtypes.keys() - {operand.name for operand in inputs}:
        raise unknown("input", name, [operand.name for operand in inputs], location)
    return tuple(inputs), tuple(scalars), defaults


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
) -> Callable[..., Any]:
    """Declares an op that computes each output element from the same element of its inputs.

    Positional parameters are arrays, and keyword-only ones are scalars. docs/specs.md has the rest.
    """
    location = location_of(calling_frame())

    def declare(function: Function) -> Spec:
        if not inspect.isfunction(function):
            raise InputError("elementwise decorates a function; pass options by name", location)
        op = function.__name__ if name is None else str(name)
        require_usable(op, "op name", location)
        if overflow not in (None, *OVERFLOW_RULES):
            raise unknown("overflow rule", str(overflow), OVERFLOW_RULES, location)
        if reference is not None and not callable(reference):
            raise InputError("the reference must be a function on NumPy arrays", location)
        fixed = {key: formats.parse(value, location) for key, value in (inputs or {}).items()}
        arrays, scalars, defaults = _parameters(function, fixed, location)
        return declared(
            Spec(
                name=op,
                op=op,
                function=function,
                location=location,
                inputs=arrays,
                scalars=scalars,
                expression=trace(function, arrays, scalars, location),
                dtypes=parse_dtypes(dtypes, location),
                defaults=defaults,
                input_dtypes=fixed,
                output=None if output is None else formats.parse(output, location),
                overflow=overflow,
                strict=strict,
                tolerance=parse_tolerance(ulps, relative, absolute, location),
                reference=reference,
                domain=parse_domain(domain, (*arrays, *scalars), defaults, location),
            )
        )

    return declare if function is None else declare(function)


def traced_part(role: str, function: object, operands: int, location: Location) -> Spec:
    """A function of a larger spec, as an elementwise op that is not itself generated."""
    function = function.function if isinstance(function, Spec) else function
    if not inspect.isfunction(function):
        raise InputError(f"the {role} must be a Python function or an op", location)
    arrays, scalars, _ = _parameters(function, {}, location)
    if len(arrays) != operands or scalars:
        raise InputError(f"the {role} must take {operands} value(s), and no scalar", location)
    expression = trace(function, arrays, (), location)
    return Spec(
        name=f"the {role}",
        op=role,
        function=function,
        location=location,
        dtypes=(),
        inputs=arrays,
        scalars=(),
        expression=expression,
    )


def conversion(*, sources: DTypes, targets: DTypes) -> Callable[[Function], Spec]:
    """Declares a form of `cast`. Its arithmetic is in f32, and a scalar lies in device memory."""
    location = location_of(calling_frame())

    def declare(function: Function) -> Spec:
        arrays, scalars, _ = _parameters(function, {}, location)
        return declared(
            Spec(
                name=function.__name__,
                op="cast",
                function=function,
                location=location,
                inputs=arrays,
                scalars=scalars,
                expression=trace(function, arrays, scalars, location),
                dtypes=parse_dtypes(sources, location),
                targets=parse_dtypes(targets, location),
                strict=True,
            )
        )

    return declare
