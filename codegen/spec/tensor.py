"""Ops whose kernel is a skeleton of its own. Their spec is the definition, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

from codegen.dtypes import F32, DType
from codegen.spec.declaration import Declaration, DTypes, Function, declared, parse_dtypes
from codegen.spec.tracing import calling_frame, location_of


@dataclass(frozen=True)
class Bound:
    """The error allowed beyond 1 ulp, in units of e: half an ulp of 1 in the accumulator."""

    text: str
    function: Function  # of the exact result, and then the op's own arguments


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorOp(Declaration):
    bound: Bound | None  # None: it only moves or compares, and is exact


@dataclass(frozen=True)
class TensorInstance:
    spec: TensorOp
    dtype: DType
    saturate: bool = False

    @property
    def compute(self) -> DType:
        return F32 if self.dtype.template else self.dtype

    @property
    def is_exact(self) -> bool:
        return self.spec.bound is None or not self.dtype.is_float

    @property
    def promise(self) -> str:
        bound = self.spec.bound
        return "exact" if self.is_exact or bound is None else f"1 ulp + {bound.text}"


def tensor_op(*, dtypes: DTypes, bound: Bound | None = None) -> Callable[[Function], TensorOp]:
    location = location_of(calling_frame())

    def declare(function: Function) -> TensorOp:
        name, listed = function.__name__, parse_dtypes(dtypes, location)
        return declared(
            TensorOp(
                name=name, op=name, function=function, location=location, dtypes=listed, bound=bound
            )
        )

    return declare
