"""What a spec is, and how its options are read."""

import inspect
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, TypeVar, cast

from codegen.errors import InputError, Location, unknown
from codegen.formats import dtypes as formats
from codegen.formats.dtypes import DType
from codegen.graph.nodes import Graph, Operand
from codegen.language.identifiers import require_usable
from codegen.language.signature import Function as Function
from codegen.language.tracing import calling_frame, location_of
from codegen.language.value import Value

OVERFLOW_RULES = ("standard", "saturate")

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
    forward: "Spec | None" = None  # the op whose gradient this is

    @property
    def summary(self) -> str:
        """The docstring's first paragraph."""
        return " ".join(inspect.cleandoc(self.function.__doc__ or "").split("\n\n")[0].split())


D = TypeVar("D", bound=Declaration)


@dataclass(frozen=True)
class Bound:
    """The error allowed beyond 1 ulp, in units of e: half an ulp of 1 in the accumulator."""

    text: str
    function: Function  # of the exact result, and then the op's own arguments


class Loop(StrEnum):
    """Which of the shared loops applies a formula. It decides the kernel's parameters."""

    ELEMENTS = "elementwise"
    ROWS = "rows"
    REDUCTION = "reduction"


@dataclass(frozen=True, eq=False, kw_only=True)
class Spec(Declaration):
    """A spec whose function is traced."""

    graph: Graph
    loop: Loop
    scalars: tuple[Operand, ...] = ()
    sees_rows: bool = False  # whether it was declared with `rowwise`
    overflow: str | None = None
    strict: bool = False
    tolerance: Tolerance = Tolerance()
    reference: Function | None = None
    bound: Bound | None = None
    targets: tuple[DType, ...] = ()  # of a cast
    needs_elements: bool = False  # whether a reduction has no answer for none
    columns: tuple[int, ...] = ()  # the only widths of its first array, if it has such
    gradient_for: tuple[str, ...] = ()  # of a backward op: the inputs and scalars, by name

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.graph.inputs

    @property
    def defaults(self) -> dict[str, float]:
        return {x.name: x.default for x in (*self.inputs, *self.scalars) if x.default is not None}

    def __call__(self, *inputs: Value | float, **scalars: Value | float) -> Value:
        """Inlines this spec's formula into the one being traced, with no rounding in between."""
        try:
            if self.loop is Loop.REDUCTION:
                raise TypeError("a reduction is a kernel of its own, and no formula can call it")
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


def declared(spec: D, in_place_of: Declaration | None = None) -> D:
    frame = calling_frame()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if _collectors and frame.f_globals is _collectors[-1][0]:
        found = _collectors[-1][1]
        found[:] = [*(x for x in found if x is not in_place_of), spec]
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


def parse_domain(domain: object, operands: Sequence[Operand], location: Location) -> Domain:
    if domain is None:
        return {}
    if not isinstance(domain, Mapping):
        raise InputError("domain gives a range for each name, as in {'x': (0, 1)}", location)
    defaults, ranges = {operand.name: operand.default for operand in operands}, {}
    for name, ends in domain.items():
        if name not in defaults:
            raise unknown("parameter in domain", str(name), defaults, location)
        match ends:
            case [numbers.Real() as low, numbers.Real() as high] if low <= high:
                ranges[name] = (cast(float, low), cast(float, high))
            case _:
                raise InputError(
                    f"the domain of '{name}' must be (lowest, highest), not {ends!r}", location
                )
        default = defaults[name]
        if default is not None and not ranges[name][0] <= default <= ranges[name][1]:
            raise InputError(
                f"the default of '{name}', {default}, lies outside its domain", location
            )
    return ranges


def parse_columns(given: object, name: str, location: Location | None = None) -> tuple[int, ...]:
    widths: list[Any] = list(given) if isinstance(given, tuple | list) else [given]
    if not widths or any(type(x) is not int or not 0 < x < 2**31 for x in widths):
        raise InputError(f"{name} takes a width from 1 up, or several, not {given!r}", location)
    return tuple(sorted(set(widths)))


def parse_name(function: object, name: str | None, decorator: str, location: Location) -> str:
    if not inspect.isfunction(function):
        raise InputError(f"{decorator} decorates a function; pass options by name", location)
    op = function.__name__ if name is None else str(name)
    require_usable(op, "op name", location)
    return op
