"""Records the steps of a spec's function as a graph, while that runs on stand-in values."""

import itertools
import math
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from codegen.errors import InputError, Location
from codegen.formats.dtypes import BOOL
from codegen.graph import primitives, reducers
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR, Axes, broadcast
from codegen.graph.nodes import Builder, Constant, Load, Map, N, Node, Operand, Reduce, Store
from codegen.graph.primitive import Primitive
from codegen.graph.reducers import Reducer
from codegen.graph.widths import COLUMNS, Cut, Width

MOST_OPERATIONS = 1000  # distinct ones, in one formula
_MOST_STEPS = 50 * MOST_OPERATIONS  # stops a loop that repeats the same operation for ever

_LANGUAGE_FOLDER = str(Path(__file__).parent)


def calling_frame() -> FrameType:
    """The nearest frame that is a spec's, not the language's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_LANGUAGE_FOLDER):
        frame = frame.f_back
    return frame


def location_of(frame: FrameType) -> Location:
    return Location(frame.f_code.co_filename, frame.f_lineno)


def _name_of_constant(number: float, frame: FrameType | None, tracer: FrameType) -> str | None:
    """The global in capitals that the nearest function took it from; "" if that wrote it out."""
    while frame and frame is not tracer:
        if number in frame.f_code.co_consts:
            return ""
        for name in filter(str.isupper, frame.f_code.co_names):
            held = frame.f_globals.get(name)
            if isinstance(held, int | float) and number in (held, -held):
                return name if number == held else f"-{name}"
        frame = frame.f_back
    return None


def refuse(message: str) -> NoReturn:
    raise InputError(message, _traces[-1].location() if _traces else location_of(calling_frame()))


class Trace(Builder):
    def __init__(self, function: Callable[..., Any], sees_rows: bool, is_backward: bool) -> None:
        super().__init__()
        self.file, self.sees_rows = function.__code__.co_filename, sees_rows
        self.tracer, self.is_backward = sys._getframe(1), is_backward
        self.constants: dict[float, str] = {}  # by value, the name that all its uses agree on
        self.streams = itertools.count()  # of random numbers
        self.standing_at: Location | None = None  # the line to blame for steps that no spec wrote
        self.frames: dict[FrameType, None] = {}  # whose variables may name a node
        self.steps = self.operations = 0
        self.puts: list[Store] = []
        # Each array has a symbol for its width, until sizing.py solves these equations.
        self.equations: list[tuple[Width, Width, Location]] = []
        self.cuts: list[Cut] = []
        self.lead = ""  # the array whose width is `columns`

    def location(self) -> Location:
        """The line of the spec being traced, even while a spec that it calls is running."""
        if self.standing_at:
            return self.standing_at
        nearest = calling_frame()
        self.frames[nearest] = None
        frame: FrameType | None = nearest
        while frame and frame.f_code.co_filename != self.file:
            frame = frame.f_back
        self.frames[frame or nearest] = None  # it has variables, even if it only calls other specs
        return location_of(frame or nearest)

    def node(self, kind: type[N], axes: Axes, *sources: Node, **fields: Any) -> N:
        new = kind(location=self.location(), axes=axes, sources=sources, **fields)
        node = self.add(new)
        self.steps += bool(sources)
        self.operations += bool(sources) and node is new
        if self.operations > MOST_OPERATIONS or self.steps > _MOST_STEPS:
            refuse(f"the formula is too large: the limit is {MOST_OPERATIONS} operations")
        return node

    def constant(self, value: object) -> Constant:
        is_bool = isinstance(value, bool | np.bool_)
        if not is_bool and not isinstance(value, numbers.Real):
            kind = type(value).__name__.replace("TracedTable", "a table; pick a row, as in t[i]")
            refuse(f"expected a traced value or a number, not {kind}")
        given: Any = value
        number = int(given) if is_bool or isinstance(value, numbers.Integral) else float(given)
        if math.inf > abs(number) > sys.float_info.max:
            refuse("this constant is too large for any dtype")
        is_plain = abs(number) in (0, 1) or not math.isfinite(number)
        name = None if is_plain else _name_of_constant(number, sys._getframe(1), self.tracer)
        if name is not None:
            self.constants[number] = name if self.constants.get(number, name) == name else ""
        return self.node(Constant, SCALAR, type=BOOL if is_bool else None, value=number)

    def width_of(self, array: Operand) -> Width | None:
        if not (self.sees_rows and array.axes.step):
            return None
        return COLUMNS if array.name == self.lead else Width.of(f"{array.name}_columns")

    def common_width(self, *widths: Width | None) -> Width | None:
        """Of values that meet. One with no width of its own, as column() is, takes any."""
        known = [x for x in dict.fromkeys(widths) if x]
        self.equations += ((known[0], x, self.location()) for x in known[1:])
        return known[0] if known else None

    def load(self, operand: Operand, row: Node | None = None, column: Node | None = None) -> Node:
        dtype = BOOL if operand.storage.dtype is BOOL else None
        axes, width = ROW if column else operand.axes, self.width_of(operand)
        if column and column.axes.step:
            axes, width = ELEMENT, column.width
        sources = filter(None, (column, row))
        return self.node(Load, axes, *sources, type=dtype, operand=operand, width=width)

    def number(self, node: Node) -> Node:
        """A condition counts as 0 or 1."""
        if not node.is_bool:
            return node
        return self.map(primitives.WHERE, node, self.constant(1), self.constant(0))

    def map(self, primitive: Primitive, *sources: Node) -> Node:
        conditions = sources[: primitive.bool_operands]
        if not all(x.is_bool for x in conditions):
            refuse(f"{primitive.name} needs a condition here, such as x != 0, not a number")
        sources = (*conditions, *(self.number(x) for x in sources[len(conditions) :]))
        axes, dtype = broadcast(*(x.axes for x in sources)), BOOL if primitive.gives_bool else None
        width = self.common_width(*(x.width for x in sources if x.axes.step))
        return self.node(Map, axes, *sources, type=dtype, primitive=primitive, width=width)

    def count(self, width: Width | None, axes: Axes = ROW) -> Node:
        """Of the columns in a row of this width, or in each of its groups."""
        return self.node(Reduce, axes, reducer=reducers.COUNT, width=width)

    def reduce(self, reducer: Reducer, axes: Axes, terms: Node, *others: Node) -> Node:
        given, takes_groups = terms.axes, reducer.selects and axes != COLUMN
        is_fine = given.varies_in_a_row or (given, axes) == (ROW, SCALAR)
        if not is_fine or (given.group and not takes_groups):
            has = "is the same everywhere" if given == SCALAR else f"has one for each {given}"
            refuse(f"{reducer.name} needs a value for each element, and this {has}")
        if any(x.axes.varies_in_a_row for x in others):
            refuse(f"the eps of {reducer.name} must not vary along a row")
        width = terms.width or COLUMNS if self.sees_rows and given.step else None
        sources = map(self.number, (terms, *others))
        return self.node(Reduce, axes, *sources, reducer=reducer, width=width)


_traces: list[Trace] = []


@contextmanager
def recording(trace: Trace) -> Iterator[None]:
    _traces.append(trace)
    try:
        yield
    finally:
        _traces.pop()


def current_trace(user: str) -> Trace:
    if not _traces:
        refuse(f"{user} works only inside a spec; to run kernels, use codegen.load")
    return _traces[-1]


def is_differentiating() -> bool:
    """A built-in spec then takes an equal form, whose kinks have the gradients of PyTorch's."""
    return bool(_traces) and _traces[-1].is_backward
