"""Ops whose kernel is a skeleton of its own. Their spec is the definition, in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.formats.dtypes import BF16, F16, F32, Array, DType
from codegen.language.declaration import Bound as Bound
from codegen.language.declaration import Declaration, DTypes, Function, Spec, declared, parse_dtypes
from codegen.language.tracing import calling_frame, location_of


class TensorCoreBound(Bound):
    """Of sums of products of an op's first two arguments. docs/numerics.md derives it."""


def tensor_core_bound(function: Function, depth_of: Callable[[Array, Array], int]) -> Bound:
    def error(y: Any, *arrays: Any, **settings: Any) -> Any:
        depth, subnormal = depth_of(*arrays[:2]), 2.0**-125  # f32's spacing there, over e
        sizes = function(*map(np.abs, arrays), **{key: np.abs(x) for key, x in settings.items()})
        return (32 + 1.3 * depth) * sizes + depth * subnormal

    return TensorCoreBound("(32 + 1.3 k) e sum|products|", error)


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorOp(Declaration):
    bound: Bound | None  # None: it only moves or compares, and is exact
    tiled_bound: Bound | None = None  # of its further kernels for f16 and bf16, on tensor cores
    targets: tuple[DType, ...] = ()  # a second dtype, where the op has one
    output: DType | None = None  # where that is not the op's own
    formula: Spec | None = None  # of its main kernel, if that is a row spec, whose name it takes


@dataclass(frozen=True)
class TensorInstance:
    spec: TensorOp
    dtype: DType
    saturate: bool = False
    target: DType | None = None
    may_be_tiled: bool = True
    batch_invariant: bool = False  # whether a row's bits depend on its values and width alone
    dependent_launch: bool = False

    @property
    def operation(self) -> str:
        return self.spec.op

    @property
    def compute(self) -> DType:
        return F32 if self.dtype.template else self.dtype

    @property
    def is_exact(self) -> bool:
        return self.spec.bound is None or not self.dtype.is_float

    @property
    def bound(self) -> Bound | None:
        is_tiled = self.may_be_tiled and self.dtype in (F16, BF16)
        return self.spec.tiled_bound if is_tiled and self.spec.tiled_bound else self.spec.bound

    @property
    def least_factor(self) -> float:
        """What a subnormal factor counts as in the bound. Tensor cores take fp8 as f16."""
        if self.dtype is F32 or not isinstance(self.bound, TensorCoreBound):
            return 0
        return (BF16 if self.dtype is BF16 else F16).layout.smallest_normal

    @property
    def promise(self) -> str:
        bound = self.bound
        return "exact" if self.is_exact or bound is None else f"1 ulp + {bound.text}"


def tensor_op(
    *,
    dtypes: DTypes,
    targets: DTypes | None = None,
    output: DType | None = None,
    bound: Bound | None = None,
    tiled_bound: Bound | None = None,
    formula: Spec | None = None,
) -> Callable[[Function], TensorOp]:
    location = location_of(calling_frame())

    def declare(function: Function) -> TensorOp:
        name = formula.name if formula else function.__name__
        return declared(
            TensorOp(
                name=name,
                op=name,
                function=function,
                location=location,
                dtypes=parse_dtypes(dtypes, location),
                targets=() if targets is None else parse_dtypes(targets, location),
                output=output,
                bound=bound,
                tiled_bound=tiled_bound,
                formula=formula,
            ),
            in_place_of=formula,
        )

    return declare


def product_op(*, dtypes: DTypes, targets: DTypes | None = None) -> Callable[[Function], TensorOp]:
    """A tensor op whose results are sums of products along its first argument's last axis."""

    def declare(function: Function) -> TensorOp:
        bound = tensor_core_bound(function, lambda x, weights: x.shape[-1])
        return tensor_op(dtypes=dtypes, targets=targets, bound=bound)(function)

    return declare
