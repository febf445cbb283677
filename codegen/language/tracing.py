"""Runs a spec's function on stand-in values, and records what it does to them."""

import numbers
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from codegen.errors import InputError, Location
from codegen.language import primitives
from codegen.language.expression import Call, Constant, Expression, Node, Operand, feeding
from codegen.language.primitives import Primitive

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


def _refuse(message: str) -> NoReturn:
    raise InputError(message, _traces[-1].location() if _traces else location_of(calling_frame()))


class _Trace:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.file = function.__code__.co_filename
        self.nodes: dict[object, Node] = {}  # by content, so that a repeat is the same node
        self.frames: dict[FrameType, None] = {}
        self.steps = 0
        self.operations = 0

    def location(self) -> Location:
        """The line of the spec being traced, even while a spec that it calls is running."""
        nearest = calling_frame()
        self.frames[nearest] = None
        frame: FrameType | None = nearest
        while frame and frame.f_code.co_filename != self.file:
            frame = frame.f_back
        self.frames[frame or nearest] = None  # it has variables, even if it only calls other specs
        return location_of(frame or nearest)

    def node_of(self, value: object) -> Node:
        if isinstance(value, Value):
            if value._trace is not self:
                _refuse("this value belongs to another spec; call that spec instead")
            return value._node
        is_bool = isinstance(value, bool | np.bool_)
        if not is_bool and not isinstance(value, numbers.Real):
            _refuse(f"expected a traced value or a number, not {type(value).__name__}")
        whole = is_bool or isinstance(value, numbers.Integral)
        number = int(value) if whole else float(value)  # type: ignore[call-overload,arg-type]
        if whole and abs(number) > sys.float_info.max:
            _refuse("this constant is too large for any dtype")
        key = ("constant", repr(number), is_bool)
        return self.nodes.setdefault(key, Constant(number, self.location(), is_bool))

    def call(self, primitive: Primitive, values: Sequence[object]) -> Node:
        operands = []
        for position, value in enumerate(values):
            node = self.node_of(value)
            if position < primitive.bool_operands and not node.is_bool:
                _refuse(f"{primitive.name} needs a condition here, such as x != 0, not a number")
            if position >= primitive.bool_operands and node.is_bool:
                node = self.call(primitives.WHERE, (value, 1, 0))
            operands.append(node)
        key = (primitive, *operands)
        self.steps += 1
        self.operations += key not in self.nodes
        if self.operations > MOST_OPERATIONS or self.steps > _MOST_STEPS:
            _refuse(f"the formula is too large: the limit is {MOST_OPERATIONS} operations")
        return self.nodes.setdefault(key, Call(primitive, tuple(operands), self.location()))

    def expression(self, result: Node) -> Expression:
        names: dict[Node, str] = {}
        for frame in self.frames:
            # A called spec's parameters are its own names for its caller's values.
            code = frame.f_code
            parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            for name, value in frame.f_locals.items():
                if isinstance(value, Value) and name not in parameters:
                    names.setdefault(value._node, name)
        return Expression(feeding(result, list(self.nodes.values())), names)


_traces: list[_Trace] = []


def apply(primitive: Primitive, *values: object) -> "Value":
    if not _traces:
        _refuse(f"{primitive.name} works only inside a spec; to run kernels, use codegen.load")
    return Value(_traces[-1], _traces[-1].call(primitive, values))


def _forward(primitive: Primitive) -> Callable[["Value", "Value | float"], "Value"]:
    return lambda self, other: apply(primitive, self, other)


def _reflected(primitive: Primitive) -> Callable[["Value", float], "Value"]:
    return lambda self, other: apply(primitive, other, self)


class Value:
    """A number or a condition inside a spec. It has no value until the kernel runs."""

    __array_ufunc__ = None  # NumPy scalars then use the reflected operators

    def __init__(self, trace: _Trace, node: Node) -> None:
        self._trace = trace
        self._node = node

    __add__, __radd__ = _forward(primitives.ADD), _reflected(primitives.ADD)
    __sub__, __rsub__ = _forward(primitives.SUB), _reflected(primitives.SUB)
    __mul__, __rmul__ = _forward(primitives.MUL), _reflected(primitives.MUL)
    __truediv__, __rtruediv__ = _forward(primitives.DIV), _reflected(primitives.DIV)
    __and__, __rand__ = _forward(primitives.AND), _reflected(primitives.AND)
    __or__, __ror__ = _forward(primitives.OR), _reflected(primitives.OR)
    __xor__, __rxor__ = _forward(primitives.XOR), _reflected(primitives.XOR)
    __lt__, __le__ = _forward(primitives.LT), _forward(primitives.LE)
    __gt__, __ge__ = _forward(primitives.GT), _forward(primitives.GE)
    __rpow__ = _reflected(primitives.POW)

    def __eq__(self, other: object) -> "Value":  # type: ignore[override]
        return apply(primitives.EQ, self, other)

    def __ne__(self, other: object) -> "Value":  # type: ignore[override]
        return apply(primitives.NE, self, other)

    def __pow__(self, exponent: "Value | float") -> "Value":
        if not isinstance(exponent, Value) and exponent == 2:
            return self * self
        return apply(primitives.POW, self, exponent)

    def __neg__(self) -> "Value":
        return apply(primitives.NEG, self)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> "Value":
        return apply(primitives.ABS, self)

    def __invert__(self) -> "Value":
        return apply(primitives.NOT, self)

    def __bool__(self) -> NoReturn:
        _refuse(
            "Python's if, and, or, not, min and max cannot decide on a traced value; "
            "use where(condition, a, b), the operators & | ~, minimum or maximum"
        )

    def __float__(self) -> NoReturn:
        _refuse(
            "a traced value is not a Python number, so math.exp, float() and the like cannot take "
            "it; import the op from codegen instead: from codegen import exp"
        )

    __int__ = __index__ = __trunc__ = __floor__ = __ceil__ = __round__ = __float__


def trace(
    function: Callable[..., Any],
    inputs: Sequence[Operand],
    scalars: Sequence[Operand],
    location: Location,
) -> Expression:
    current = _Trace(function)
    current.nodes.update({operand: operand for operand in (*inputs, *scalars)})
    _traces.append(current)
    try:
        result = function(
            *(Value(current, operand) for operand in inputs),
            **{operand.name: Value(current, operand) for operand in scalars},
        )
        if not isinstance(result, Value | numbers.Real):
            returned = "nothing" if result is None else type(result).__name__
            raise InputError(f"a spec must return one value, but this returns {returned}", location)
        return current.expression(current.node_of(result))
    finally:
        _traces.pop()
