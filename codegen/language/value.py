"""What a spec can do with a traced value."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

from codegen.formats.dtypes import BOOL
from codegen.graph import bitwise, conversions, primitives, reducers, selectors
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR, group_of
from codegen.graph.nodes import Constant, Load, Map, Node, Position, Reduce, rounding_of
from codegen.graph.parts import CONCAT, INTERLEAVE
from codegen.graph.primitive import Primitive, Rounding
from codegen.graph.randomness import UNIFORM
from codegen.graph.reducers import Reducer
from codegen.graph.widths import ZERO, View, Width
from codegen.language import addressing, selection
from codegen.language.tracing import Trace, current_trace, refuse

_NO_SHAPE = (
    "a traced value stands for one element, so it has no {}; in a row spec, column() is the "
    "element's position, v.at(i) is another element, v[i:j] is a part, "
    "and v.mean() divides by the width"
)


def node_of(value: object) -> Node:
    trace = current_trace("a traced value")
    if not isinstance(value, Value):
        return trace.constant(value)
    if value._trace is not trace:
        refuse("this value belongs to another spec; call that spec instead")
    return value._node


def apply(primitive: Primitive, *values: object) -> "Value":
    return Value(current_trace(primitive.name).map(primitive, *map(node_of, values)))


def _along_rows(user: str) -> Trace:
    trace = current_trace(user)
    if not trace.sees_rows:
        refuse(
            f"{user} looks along a row, and this formula sees one element at a time; "
            "declare the spec with @rowwise"
        )
    return trace


def column() -> "Value":
    """The element's position in its row, from 0."""
    return Value(_along_rows("column()").node(Position, COLUMN))


def uniform(seed: "Value") -> "Value":
    """A random number from 0 up to, but not including, 1. Each call draws other numbers."""
    trace = current_trace("uniform")
    axes = COLUMN if selection.seed_of(node_of(seed)).axes.rows else ELEMENT
    stream = next(trace.streams)
    position = trace.node(Position, axes, width=Width.of(f"draw {stream}"))
    return apply(UNIFORM, seed, stream, Value(position))


def concat(*parts: "Value | float") -> "Value":
    """The parts side by side in one row. A value for each row, or a number, is one column."""
    trace = _along_rows("concat()")
    if not parts or isinstance(parts[0], tuple | list):
        refuse("concat takes its parts one by one, as in concat(a, b)")
    return Value(addressing.joined(trace, CONCAT, list(map(node_of, parts))))


def interleave(even: "Value", odd: "Value") -> "Value":
    """A row whose columns come from the two in turn."""
    trace = _along_rows("interleave()")
    return Value(addressing.joined(trace, INTERLEAVE, [node_of(even), node_of(odd)]))


def erfc(x: "Value | float") -> "Value":
    """1 - erf(x), which keeps its bits where erf(x) is near 1."""
    return apply(primitives.ERFC, x)


def isnan(x: "Value | float") -> "Value":
    return apply(primitives.IS_NAN, x)


def exponent(x: "Value | float") -> "Value":
    """The floor of log2(abs(x)), exactly. It is -inf at 0, and keeps infinity and NaN."""
    return apply(primitives.EXPONENT, x)


def _below_peak(node: Node) -> Node | None:
    """v, if the node is exp(v - v.max())."""
    match node:
        case Map(
            primitive=primitives.EXP, sources=[Map(primitive=primitives.SUB, sources=[v, peak])]
        ):
            is_max = isinstance(peak, Reduce) and peak.reducer is reducers.MAX
            return v if is_max and (peak.axes, *peak.sources) == (ROW, v) else None
    return None


Axis = int | None  # -1: along a row; 0: over all rows; None: over the whole tensor
Operator = Callable[["Value", "Value | float"], "Value"]


def _operators(primitive: Primitive, logical: Primitive | None = None) -> tuple[Operator, Operator]:
    """With its reflection. `logical` takes its place between two conditions."""

    def operate(*values: object) -> "Value":
        are_conditions = all(node_of(x).is_bool for x in values)
        return apply(logical if logical and are_conditions else primitive, *values)

    return lambda self, other: operate(self, other), lambda self, other: operate(other, self)


class Value:
    """A number or a condition inside a spec. It has no value until the kernel runs."""

    __array_ufunc__ = None  # NumPy scalars then use the reflected operators

    def __init__(self, node: Node) -> None:
        self._trace = current_trace("a traced value")
        self._node = node

    __add__, __radd__ = _operators(primitives.ADD)
    __sub__, __rsub__ = _operators(primitives.SUB)
    __mul__, __rmul__ = _operators(primitives.MUL)
    __truediv__, __rtruediv__ = _operators(primitives.DIV)
    __floordiv__, __rfloordiv__ = _operators(bitwise.FLOOR_DIV)
    __mod__, __rmod__ = _operators(bitwise.MOD)
    __and__, __rand__ = _operators(bitwise.AND, primitives.AND)
    __or__, __ror__ = _operators(bitwise.OR, primitives.OR)
    __xor__, __rxor__ = _operators(bitwise.XOR, primitives.XOR)
    __lshift__, __rlshift__ = _operators(bitwise.SHIFT_LEFT)
    __rshift__, __rrshift__ = _operators(bitwise.SHIFT_RIGHT)
    __lt__, __le__ = _operators(primitives.LT)[0], _operators(primitives.LE)[0]
    __gt__, __ge__ = _operators(primitives.GT)[0], _operators(primitives.GE)[0]
    __rpow__ = _operators(primitives.POW)[1]

    def __eq__(self, other: object) -> "Value":  # type: ignore[override]
        return apply(primitives.EQ, self, other)

    def __ne__(self, other: object) -> "Value":  # type: ignore[override]
        return apply(primitives.NE, self, other)

    def __pow__(self, power: "Value | float") -> "Value":
        if not isinstance(power, Value) and power == 2:
            return self * self
        return apply(primitives.POW, self, power)

    def __neg__(self) -> "Value":
        return apply(primitives.NEG, self)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> "Value":
        return apply(primitives.ABS, self)

    def __invert__(self) -> "Value":
        return apply(primitives.NOT if self._node.is_bool else bitwise.NOT, self)

    @property
    def dtype(self) -> object:
        """An input's own, for `to`."""
        node = self._node
        if rounding := rounding_of(node):
            return replace(rounding, saturate=None)
        if not isinstance(node, Load) or node.axes == SCALAR:
            refuse("only an input, or the result of to(), has a dtype of its own")
        return node.operand.storage

    def to(
        self, dtype: object, saturate: bool | None = None, *, seed: "Value | None" = None
    ) -> "Value":
        """Rounds here, and with a seed stochastically. An output has the dtype of its last `to`."""
        if saturate not in (None, False, True):
            refuse("saturate must be True, False or None")
        rounding = conversions.parse_storage(dtype, self._trace.location())
        rounding, value = replace(rounding, saturate=saturate), self
        if seed is not None:
            dither = conversions.to(replace(rounding, is_stochastic=True))
            value = apply(dither, self, uniform(seed))
        elif rounding == Rounding(BOOL):
            return self if self._node.is_bool else self != 0
        return apply(conversions.to(rounding), value)

    def _reduce(
        self, reducer: Reducer, *others: "Value | float", group: int | None = None, axis: Axis = -1
    ) -> "Value":
        if axis is None and group is None and reducer in (reducers.SUM, reducers.MAX, reducers.MIN):
            if self._node.axes == COLUMN:
                refuse(f"{reducer.name}(axis=None) needs a value that differs by row")
            return Value(current_trace(reducer.name).reduce(reducer, SCALAR, node_of(self)))
        trace = _along_rows(f"{reducer.name}()")
        allowed = (-1, 0) if reducer is reducers.SUM and group is None else (-1,)
        if type(axis) is not int or axis not in allowed:
            refuse(
                f"{reducer.name} goes along a row; only sum(axis=0), with no group, goes over all "
                "rows, and sum, max and min take axis=None"
            )
        whole_row = ELEMENT if reducer.keeps_elements else COLUMN if axis == 0 else ROW
        axes = whole_row if group is None else group_of(group)
        return Value(trace.reduce(reducer, axes, *map(node_of, (self, *others))))

    def sum(self, axis: Axis = -1, *, group: int | None = None) -> "Value":
        """Along the row, over each group of it, with axis=0 over all rows, or over everything."""
        if axis == -1 and group is None and (value := _below_peak(self._node)):
            return Value(value)._reduce(reducers.EXP_SUM)
        return self._reduce(reducers.SUM, group=group, axis=axis)

    def mean(self, axis: int = -1, *, group: int | None = None) -> "Value":
        return self._reduce(reducers.MEAN, group=group, axis=axis)

    def max(self, axis: Axis = -1, *, group: int | None = None) -> "Value":
        return self._reduce(reducers.MAX, group=group, axis=axis)

    def min(self, axis: Axis = -1, *, group: int | None = None) -> "Value":
        return self._reduce(reducers.MIN, group=group, axis=axis)

    def var(self, axis: int = -1) -> "Value":
        """The mean squared distance from the row's mean."""
        return self._reduce(reducers.VAR, axis=axis)

    def logsumexp(self, axis: int = -1) -> "Value":
        peak = self.max(axis)
        total = peak + apply(primitives.LOG, self._reduce(reducers.EXP_SUM))
        return apply(primitives.WHERE, abs(peak) == math.inf, peak, total)

    def rms_normalized(self, eps: "Value | float" = 0.0) -> "Value":
        """x / sqrt(mean(x * x) + eps), even where the squares would overflow or vanish."""
        return self._reduce(reducers.RMS_NORMALIZED, eps)

    def standardized(self, eps: "Value | float" = 0.0) -> "Value":
        """(x - mean) / sqrt(var + eps), even where the squares would overflow or vanish."""
        return self._reduce(reducers.STANDARDIZED, eps)

    def at(self, index: "Value | int") -> "Value":
        """The element at a position, or those at several. One out of range gives NaN."""
        trace, place = _along_rows("at()"), node_of(index)
        if place.axes.group or place.is_bool:
            refuse("the index of at() must be a number for each row, or for each element")
        if isinstance(place, Constant) and not (place.value >= 0 and place.value % 1 == 0):
            refuse(f"at({place.value}) is in no row: a position counts up from 0, at its start")
        if not self._node.axes.varies_in_a_row:
            refuse("at() picks among a row's elements, and this has one value for the whole row")
        return Value(addressing.element_at(trace, node_of(self), place))

    def cumsum(self, axis: int = -1) -> "Value":
        return self._reduce(selectors.CUMSUM, axis=axis)

    def argmax(self) -> "Value":
        """The position of the first NaN, or else of the first largest."""
        return Value(selection.ranked(_along_rows("argmax()"), selectors.ARGMAX, self._node)).to(
            "i32"
        )

    def argmin(self) -> "Value":
        """The position of the first NaN, or else of the first smallest."""
        return Value(selection.ranked(_along_rows("argmin()"), selectors.ARGMIN, self._node)).to(
            "i32"
        )

    def topk(self, k: int, *, group: int | None = None) -> Any:
        """The `values` of the k largest, in descending order, and their positions, `ids`."""
        trace, k = _along_rows("topk()"), selection.require_listable(k)
        if group is None:
            values, ids = map(Value, selection.top(trace, self._node, k))
            return Top(values, ids.to("i32"))
        if group_of(group).group < k:
            refuse(f"a group of {group} has no {k} largest")
        return _TopOfGroups(self._reduce(selectors.sum_of_top(k, group), group=group))

    def in_top_k(self, k: "Value | int") -> "Value":
        """Whether an entry is among the k largest."""
        return Value(selection.in_top_k(_along_rows("in_top_k()"), self._node, node_of(k)))

    def in_top_p(self, p: "Value | float") -> "Value":
        """Whether a weight is among the fewest largest whose sum reaches p times the total."""
        return Value(selection.in_top_p(_along_rows("in_top_p()"), self._node, node_of(p)))

    def sample(self, seed: "Value") -> "Value":
        """A position, drawn in proportion to these weights."""
        return Value(selection.sample(_along_rows("sample()"), self._node, node_of(seed))).to("i32")

    def _row_width(self, user: str) -> tuple[Trace, Width]:
        trace = _along_rows(user)
        if not self._node.axes.varies_in_a_row:
            refuse(f"{user} takes a part of a row, and this has one value for the whole row")
        return trace, addressing.width_of(node_of(self))

    def chunk(self, count: int, axis: int = -1) -> tuple["Value", ...]:
        """The row in so many equal parts."""
        trace, width = self._row_width("chunk()")
        if type(count) is not int or count < 1 or axis != -1:
            refuse(f"chunk takes the number of parts of a row, such as 2, not {count!r}")
        views = (View(width * i / count, width / count) for i in range(count))
        return tuple(Value(addressing.sliced(trace, self._node, x)) for x in views)

    def __getitem__(self, index: object) -> "Value":
        """A slice along the row, with constant bounds and a step of 1 or 2."""
        if isinstance(index, tuple) and len(index) == 2 and index[0] is ...:
            index = index[1]
        if not isinstance(index, slice):
            refuse(_NO_SHAPE.format("entries to index"))
        (trace, width), given = self._row_width("a slice"), (index.start, index.stop, index.step)
        if any(x is not None and type(x) is not int for x in given) or given[2] not in (None, 1, 2):
            refuse("a slice needs constant integers as its bounds, and a step of 1 or 2")
        start, stop = (
            otherwise if x is None else width + x if x < 0 else Width.of(x)
            for x, otherwise in ((index.start, ZERO), (index.stop, width))
        )
        step, span = index.step or 1, stop - start
        if not span.terms and span.constant <= 0:
            refuse("this slice is empty")
        count = (span + int(-span.constant % step)) / step
        return Value(addressing.sliced(trace, self._node, View(start, count, step)))

    def __bool__(self) -> NoReturn:
        refuse(
            "Python's if, and, or, not, min and max cannot decide on a traced value; "
            "use where(condition, a, b), the operators & | ~, minimum or maximum"
        )

    def __float__(self) -> NoReturn:
        refuse(
            "a traced value is not a Python number, so math.exp, float() and the like cannot take "
            "it; import the op from codegen instead: from codegen import exp"
        )

    __int__ = __index__ = __trunc__ = __floor__ = __ceil__ = __round__ = __float__

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        refuse("NumPy cannot take a traced value; import the op from codegen instead")

    __array_function__ = __array__

    def __len__(self) -> NoReturn:
        refuse(_NO_SHAPE.format("length"))

    __iter__ = __len__

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "size", "ndim", "numel"):
            refuse(_NO_SHAPE.format(name))
        methods = ", ".join(x for x in vars(Value) if not x.startswith("_"))
        refuse(
            f"a traced value has no '{name}', only {methods}; a function is imported from codegen "
            "and called on it, as in exp(x)"
        )


class Top(NamedTuple):
    values: Value
    ids: Value


class _TopOfGroups:
    def __init__(self, total: Value) -> None:
        self.values, self.sum = self, lambda: total

    def __getattr__(self, name: str) -> NoReturn:
        refuse("of each group's largest there is only the sum: v.topk(k, group=n).values.sum()")
