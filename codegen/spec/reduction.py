"""Reductions: a map on each element, a combine of two partial results, and a finish."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from codegen import dtypes as formats
from codegen.dtypes import DType, Kind
from codegen.errors import InputError, Location
from codegen.spec import primitives
from codegen.spec.declaration import (
    Declaration,
    DTypes,
    Function,
    Spec,
    Tolerance,
    declared,
    parse_dtypes,
    parse_tolerance,
    traced_part,
)
from codegen.spec.expression import Call, Constant
from codegen.spec.identifiers import require_usable
from codegen.spec.instance import Instance
from codegen.spec.tracing import calling_frame, location_of

POSITION = formats.BY_NAME["i64"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Declaration):
    identity: Constant
    parts: dict[str, Spec]  # map, combine and finish; or, for a search, beats
    needs_elements: bool  # whether it has no answer for none
    output: DType | None = None
    tolerance: Tolerance = Tolerance()

    @property
    def is_search(self) -> bool:
        return "beats" in self.parts


@dataclass(frozen=True)
class ReductionInstance:
    spec: Reduction
    dtype: DType
    saturate: bool = False

    @property
    def output(self) -> DType:
        return POSITION if self.spec.is_search else self.spec.output or self.dtype

    @cached_property
    def compute(self) -> DType:
        part = next(iter(self.spec.parts.values()))
        return Instance(dataclasses.replace(part, output=self.spec.output), self.dtype).compute

    @cached_property
    def parts(self) -> dict[str, Instance]:
        """Each as an op on the dtype that the reduction computes in."""
        return {name: Instance(part, self.compute) for name, part in self.spec.parts.items()}

    @property
    def identity(self) -> int | float:
        """An infinity stands for an integer dtype's own end."""
        value = self.spec.identity.value
        if self.compute.kind is Kind.INTEGER and math.isinf(value):
            limits = np.iinfo(self.compute.numpy)
            return int(limits.max if value > 0 else limits.min)
        return next(iter(self.parts.values())).constant(self.spec.identity)

    @property
    def is_sum(self) -> bool:
        calls: list[Call] = self.spec.parts["combine"].expression.calls
        return [call.primitive for call in calls] == [primitives.ADD]

    @property
    def is_exact(self) -> bool:
        rounds = any(
            call.primitive.ulps for x in self.spec.parts.values() for call in x.expression.calls
        )
        return self.compute.kind is Kind.INTEGER or not rounds

    @property
    def promise(self) -> str:
        if self.is_exact:
            return "exact"
        return "1 ulp + (8 + sqrt k) e sum|x|" if self.is_sum else "1 ulp + (8 + k) e |total|"

    def require_supported(self) -> None:
        for part in self.parts.values():
            part.require_supported()
        if self.dtype.kind in (Kind.SCALE, Kind.BOOL) or math.isnan(self.identity):
            raise InputError(
                f"{self.spec.name} needs a numeric dtype, and an identity that is not NaN",
                self.spec.location,
            )


def _declare(
    function: Function, dtypes: DTypes, identity: object, location: Location, **fields: Any
) -> Reduction:
    name = function.__name__
    require_usable(name, "op name", location)
    if not isinstance(identity, numbers.Real):
        raise InputError(f"the identity must be a number, not {identity!r}", location)
    value = int(identity) if isinstance(identity, numbers.Integral) else float(identity)
    return declared(
        Reduction(
            name=name,
            op=name,
            function=function,
            location=location,
            dtypes=parse_dtypes(dtypes, location),
            identity=Constant(value, location),
            **fields,
        )
    )


def reduction(
    *,
    combine: Function,
    identity: float,
    finish: Function = lambda total, count: total,
    dtypes: DTypes = formats.FLOATS,
    output: object = None,
    needs_elements: bool = False,
    relative: float = 0.0,
    absolute: float = 0.0,
) -> Callable[[Function], Reduction]:
    """Declares a reduction over any axes; the decorated function is its map.

    `combine(a, b)` must be associative and commutative, with `identity` as its neutral element.
    """
    location = location_of(calling_frame())

    def declare(function: Function) -> Reduction:
        given = {"map": (function, 1), "combine": (combine, 2), "finish": (finish, 2)}
        parts = {role: traced_part(role, *part, location) for role, part in given.items()}
        return _declare(
            function,
            dtypes,
            identity,
            location,
            parts=parts,
            needs_elements=needs_elements,
            output=None if output is None else formats.parse(output, location),
            tolerance=parse_tolerance(None, relative, absolute, location),
        )

    return declare


def search(*, identity: float, dtypes: DTypes) -> Callable[[Function], Reduction]:
    """Declares a search for the first position that no other beats, by whether a beats b."""
    location = location_of(calling_frame())

    def declare(function: Function) -> Reduction:
        parts = {"beats": traced_part("beats", function, 2, location)}
        return _declare(function, dtypes, identity, location, parts=parts, needs_elements=True)

    return declare
