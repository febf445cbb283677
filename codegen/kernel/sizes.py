"""Sizes that only a call knows, as expressions that both Python and C++ can work out."""

import ast
import contextlib
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]
Known = Mapping[str, int | Shape]  # by the name of an Axis, or of Axes


class Size:
    def __add__(self, other: "Size | int") -> "Size":
        return Derived("+", self, other)

    def __radd__(self, other: int) -> "Size":
        return Derived("+", other, self)

    def __mul__(self, other: "Size | int") -> "Size":
        return self if other == 1 else Derived("*", self, other)

    def __rmul__(self, other: int) -> "Size":
        return self if other == 1 else Derived("*", other, self)

    def __rfloordiv__(self, other: int) -> "Size":
        return Derived("/", other, self)

    def __floordiv__(self, other: "Size | int") -> "Size":
        return self if other == 1 else Derived("/", self, other)


@dataclass(frozen=True)
class Axis(Size):
    name: str
    multiple_of: int = 1

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Axes(Size):
    """Any number of axes in a row. As a size, it is their product."""

    name: str

    def __str__(self) -> str:
        return f"{self.name}..."


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "divide_up": lambda count, step: -(-count // step),
    "smaller": min,
    "larger": max,
    "power_of_two": lambda count, most: min(1 << max(count - 1, 0).bit_length(), most),
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


@dataclass(frozen=True)
class Derived(Size):
    operation: str
    left: Size | int
    right: Size | int

    def __str__(self) -> str:
        if self.operation.isidentifier():
            return f"{self.operation}({self.left}, {self.right})"

        def within(side: Size | int, looser: str) -> str:
            is_loose = isinstance(side, Derived) and side.operation in looser
            return f"({side})" if is_loose and self.operation != "+" else str(side)

        right = within(self.right, {"*": "+-/", "-": "+-"}.get(self.operation, "+-*/"))
        return f"{within(self.left, '+-' * (self.operation != '-'))} {self.operation} {right}"


def _function(name: str) -> Callable[[Size | int, Size | int], Any]:
    def apply(a: Size | int, b: Size | int) -> Size | int:
        are_known = isinstance(a, int) and isinstance(b, int)
        return value_of(Derived(name, a, b), {}) if are_known else Derived(name, a, b)

    return apply


divide_up, smaller, larger = map(_function, ("divide_up", "smaller", "larger"))
power_of_two = _function("power_of_two")  # the least that covers a count, up to a limit
SymbolicShape = tuple[Size | int, ...]


def product(shape: SymbolicShape) -> Size | int:
    return math.prod(shape)


def value_of(size: Size | int, known: Known) -> int:
    """Raises KeyError for an axis that is not known."""
    if isinstance(size, Derived):
        return _OPERATIONS[size.operation](value_of(size.left, known), value_of(size.right, known))
    value = known[size.name] if isinstance(size, Axis | Axes) else size
    assert not isinstance(value, Size)
    return math.prod(value) if isinstance(value, tuple) else value


def axes_in(size: Size | int) -> set[str]:
    """The names of its axes. Raises ValueError if it divides by zero even when they are long."""
    lengths: dict[str, int] = defaultdict(lambda: 1 << 20)
    try:
        value_of(size, lengths)
    except ZeroDivisionError:
        raise ValueError(f"the size {size} divides by zero") from None
    return set(lengths)


def shape_in(shape: SymbolicShape, known: Known) -> Shape:
    parts = (known[x.name] if isinstance(x, Axes) else value_of(x, known) for x in shape)
    return tuple(y for x in parts for y in (x if isinstance(x, tuple) else (x,)))


def substituted(size: Size | int, for_axis: Callable[[Axis | Axes], Size | int]) -> Size | int:
    if isinstance(size, Derived):
        return Derived(size.operation, *(substituted(x, for_axis) for x in (size.left, size.right)))
    return for_axis(size) if isinstance(size, Axis | Axes) else size


def stored_shape_text(shape: SymbolicShape) -> str:
    """Like `shape_text`, but it keeps each axis's `multiple_of`. `parsed_shape` reads it."""
    texts = (
        f"multiple_of({x}, {x.multiple_of})"
        if isinstance(x, Axis) and x.multiple_of > 1
        else str(x)
        for x in shape
    )
    return f"({', '.join(texts)})"


def _from_syntax(node: ast.expr) -> Size | int:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return Axis(name)
        case ast.Attribute(ast.Name(name), "axes"):
            return Axes(name)
        case ast.Call(ast.Name("multiple_of"), [ast.Name(name), ast.Constant(int(step))]) if step:
            return Axis(name, step)
        case ast.Call(ast.Name(name), [left, right]) if name in _OPERATIONS:
            return Derived(name, _from_syntax(left), _from_syntax(right))
        case ast.BinOp(left, sign, right) if type(sign) in _SIGNS:
            return Derived(_SIGNS[type(sign)], _from_syntax(left), _from_syntax(right))
    raise ValueError(f"{ast.unparse(node)!r:.40} is not a size")


def parsed_shape(text: str) -> SymbolicShape:
    with contextlib.suppress(SyntaxError):
        match ast.parse(f"[{text[1:-1].replace('...', '.axes')}]", mode="eval").body:
            case ast.List(sizes):
                return tuple(map(_from_syntax, sizes))
    raise ValueError(f"{text!r:.40} is not a shape")


def parsed_size(text: str) -> Size | int:
    (size,) = parsed_shape(f"({text})")
    return size


def shape_text(shape: SymbolicShape) -> str:
    return f"({', '.join(map(str, shape))})"
