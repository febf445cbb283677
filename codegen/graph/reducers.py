"""Each reducer as one record: its state in C++, its exact form, its interval rule, its derivative.

A record works along the last axis and keeps it. The graph's axes say whether that axis is a row,
a group or a column.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array
from codegen.graph import primitives
from codegen.graph import reducer_bounds as bounds
from codegen.graph.intervals import Interval
from codegen.graph.primitive import EXACT, Rule

USUAL_ULPS = 16  # what a sum that does not cancel stays within


class Choice(Enum):
    POSITIONS = auto()
    VALUES = auto()
    MEMBERS = auto()


@dataclass(frozen=True, eq=False)
class State:
    """What each thread adds its elements to. Its C++ type says how two states merge."""

    name: str  # of its variable, with {} for the name of its terms
    cuda: str  # in its namespace
    header: str
    short_cuda: str | None = None  # with approximate instructions, for results of 16 bits or fewer
    invariant_cuda: str | None = None  # for `batch_invariant`, if the usual one will not do
    invariant_header: str | None = None  # if that is in another
    also_gives: Mapping[str, str] = field(default_factory=dict)  # by reducer, as its `result`
    subtracts_peak: bool = False  # so its terms must be the very numbers whose maximum it took
    needs_count: bool = False  # whether its `finish` must be given the number of terms
    namespace: str = "reducers"
    arguments: str = ""  # its template's, after the type of its terms; {number} tells such apart
    settings: tuple[str, ...] = ()  # its constructor's parameters, where it has several
    needs_positions: bool = False  # whether it must know its terms' columns in the entire row
    selects_alone: bool = False  # whether its `select` runs a pass of its own
    searches: bool = False  # whether that runs several times


@dataclass(frozen=True, eq=False)
class Reducer:
    """`result` is C++ in which {state} is the merged state, and {value} that if it is one number.

    {count} is the number of terms, and {x} the element.
    """

    name: str
    numpy: Callable[..., Array]
    interval: Callable[..., Interval]  # from its dtype, and a `Step` for each source
    state: State | None = None  # None if it takes no pass over the row
    result: str = "{value}"
    derivative: tuple[Rule, ...] = ()
    torch: Callable[..., Any] | None = None  # from tensors and the axes, for a benchmark's peer
    ulps: float = USUAL_ULPS
    keeps_integers: bool = False
    keeps_elements: bool = False  # it gives a value for each element, not one for them all
    selects: bool = False  # it gives one of its terms, so it does not matter how often each comes
    # It ranks its terms. Its value is a list that the kernel has only as its state, or a position.
    chooses: Choice | None = None
    # Of one that chooses positions: the values that it ranks, from a `Step` for each source.
    ranked: Callable[..., Interval] | None = None
    is_in_sweep: bool = False  # it needs no pass of its own, and gives lanes from those of {terms}
    group: int = 0  # of the elements that it looks at together, if its axes do not say so


def _sum(x: Array) -> Array:
    return np.asarray(x.sum(-1, keepdims=True, initial=0))


def _max(x: Array) -> Array:
    if x.dtype.kind != "f":
        return np.asarray(x.max(-1, keepdims=True, initial=np.iinfo(x.dtype).min))
    peak = x.max(-1, keepdims=True, initial=-np.inf)
    has_plus_zero = ((x == 0) & ~np.signbit(x)).any(-1, keepdims=True)
    return np.where(peak == 0, np.where(has_plus_zero, 0.0, -0.0), peak).astype(x.dtype)


def _min(x: Array) -> Array:
    return -_max(-x) if x.dtype.kind == "f" else ~_max(~x)


def _mean(x: Array) -> Array:
    return np.asarray(_sum(x) / x.shape[-1])


def _count(x: Array) -> Array:
    return np.full((*x.shape[:-1], 1), x.shape[-1])


def _centered(x: Array) -> Array:
    shifted = x - x[..., :1]  # so that equal values give exactly 0
    return np.asarray(shifted - _mean(shifted))


def _variance(x: Array) -> Array:
    return _mean(_centered(x) ** 2)


def _exp_sum(x: Array) -> Array:
    return _sum(np.exp(x - _max(x))) if x.shape[-1] else _sum(x) * np.nan


def _of_peak(f: Any, g: Any, y: Any, x: Any) -> Any:
    return f.through_peak(g, y, x)


def _of_exp_sum(f: Any, g: Any, y: Any, x: Any) -> Any:
    return g * f.exp(x - x.max()), f.through_peak(-g * y, x.max(), x)


def _extremum(name: str, numpy: Callable[[Array], Array]) -> Reducer:
    return Reducer(
        name,
        numpy,
        partial(bounds.of_extremum, numpy),
        State(f"{name}_of_{{}}", name.title(), "reducers.cuh"),
        derivative=(_of_peak,),
        torch=lambda x, axes: getattr(x, f"a{name}")(axes, True),
        ulps=EXACT,
        keeps_integers=True,
        selects=True,
    )


def _norm(name: str, inverse_name: str, state: State, is_centered: bool) -> Reducer:
    """x over the root of its mean square plus eps. Its derivative uses that root's inverse."""

    def inverse(x: Array, eps: Array) -> Array:
        return np.asarray(1 / np.sqrt((_variance(x) if is_centered else _mean(x * x)) + eps))

    def normalized(x: Array, eps: Array) -> Array:
        x = _centered(x) if is_centered else x
        return np.asarray(x / np.sqrt(_mean(x * x) + eps))

    def inverse_in_torch(x: Any, eps: Any, axes: Any) -> Any:
        square = (
            x.var(axes, correction=0, keepdim=True) if is_centered else (x * x).mean(axes, True)
        )
        return (square + eps).rsqrt()

    def in_torch(x: Any, eps: Any, axes: Any) -> Any:
        return (x - x.mean(axes, True) if is_centered else x) * inverse_in_torch(x, eps, axes)

    interval = partial(bounds.of_moments, is_centered=is_centered)
    of_inverse = partial(interval, inverse, keeps_elements=False)
    reducer = Reducer(
        inverse_name, inverse, of_inverse, state, "{state}.inverse()", torch=inverse_in_torch
    )

    def factor(f: Any, x: Any, eps: Any) -> Any:
        return f.named(inverse_name, f.reduced(reducer, x, eps))

    def of_x(f: Any, g: Any, y: Any, x: Any, eps: Any) -> Any:
        terms = f.named("grad_times_normalized", g * f.named("normalized", y))
        along = f.named("grad_along_normalized", terms.mean())
        centered = g - f.named("mean_grad", f.mean(g)) if is_centered else g
        return f.named("grad_across_normalized", centered - y * along) * factor(f, x, eps)

    def of_eps(f: Any, g: Any, y: Any, x: Any, eps: Any) -> Any:
        return -0.5 * (g * y).sum() * factor(f, x, eps) * factor(f, x, eps)

    return Reducer(
        name,
        normalized,
        partial(interval, normalized, keeps_elements=True),
        state,
        "{state}.normalized({x})",
        (of_x, of_eps),
        in_torch,
        keeps_elements=True,
    )


SUM = Reducer(
    "sum",
    _sum,
    bounds.of_sum,
    State(
        "sum_of_{}",
        "Sum",
        "reducers.cuh",
        invariant_cuda="UnfusedSum",
        invariant_header="unfused_sum.cuh",
    ),
    derivative=(primitives.unchanged,),
    torch=lambda x, axes: x.sum(axes, True),
    keeps_integers=True,
)
MEAN = Reducer(
    "mean",
    _mean,
    bounds.of_mean,
    SUM.state,
    "{value} / {count}",
    (lambda f, g, y, x: g / f.count(f.axes(y)),),
    lambda x, axes: x.mean(axes, True),
)
MAX, MIN = _extremum("max", _max), _extremum("min", _min)
VAR = Reducer(
    "var",
    _variance,
    partial(bounds.of_moments, _variance, is_centered=True, keeps_elements=False),
    State("{}_moments", "Variance", "variance.cuh", needs_count=True),
    "{state}.variance",
    (lambda f, g, y, x: (x - x.mean()) * (2 * g / f.count()),),
    lambda x, axes: x.var(axes, correction=0, keepdim=True),
)
# The sum of exp(x - x.max()), as online softmax makes it.
EXP_SUM = Reducer(
    "exp_sum",
    _exp_sum,
    bounds.of_exp_sum,
    State(
        "{}_exp_sum",
        "ExpSum",
        "exp_sum.cuh",
        invariant_cuda="PackwiseExpSum",
        also_gives={"max": "{state}.peak()"},
        subtracts_peak=True,
    ),
    "{state}.sum()",
    (_of_exp_sum,),
    lambda x, axes: (x - x.amax(axes, True)).exp().sum(axes, True),
)
RMS_NORMALIZED = _norm(
    "rms_normalized",
    "inverse_rms",
    State("{}_squares", "MeanSquare", "moments.cuh", "ApproxMeanSquare", needs_count=True),
    is_centered=False,
)
STANDARDIZED = _norm(
    "standardized",
    "inverse_std",
    State("{}_moments", "Variance", "variance.cuh", "ApproxVariance", needs_count=True),
    is_centered=True,
)
# The number of elements. It has no source, so its forms get an array of the right shape.
COUNT = Reducer(
    "count",
    _count,
    lambda dtype, x: Interval.around(_count(x.rounded.low).astype(dtype.numpy)),
    result="{count}",
    ulps=EXACT,
    keeps_integers=True,
)
