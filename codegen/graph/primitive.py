"""The record of one elementwise operation: its CUDA forms beside its reference forms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from codegen.formats.dtypes import Array, DType

EXACT = 0.0
ROUNDED = 0.5  # correctly rounded, as IEEE 754 asks

Ends = tuple[Array, Array]
# From each operand's lowest and highest value, the points between them that may give an extreme
# result or NaN: where the function turns, jumps or leaves its domain.
Turns = Callable[..., Sequence[Sequence[Any]]]
Rule = Callable[..., Any]  # as slopes.py describes


@dataclass(frozen=True)
class ShortError:
    """A short form's bound, in ulps of float. An exponential magnifies its argument's error."""

    ulps: float
    growth: float = 0  # for each unit of |log(result)|


@dataclass(frozen=True, eq=False)
class Primitive:
    """In the CUDA forms, {0} is an operand, {f} is "f" for float, and {T} is the type."""

    name: str
    cuda: str  # on float and double; empty if it takes only integers
    numpy: Callable[..., Array]  # on any float type, and on integers if it has an integer form
    precise: Callable[..., Any]  # on mpmath numbers, and on Python's integers if it grows
    ulps: float = EXACT  # the bound on `cuda`, on the GPU and on the CPU
    on_float: str | None = None  # replaces `cuda` where --use_fast_math would approximate that
    approximate: str | None = None  # on float, for results of 16 bits or fewer
    for_short: str | None = None  # on float, for a final result of 16 bits
    for_small: str | None = None  # on float, for a final result of 8 bits or fewer
    short_error: ShortError | None = None  # of those three
    half2: str | None = None  # exact or correctly rounded
    half2_for_small: str | None = None  # as good, between formats of 8 bits or fewer
    on_doubt: str | None = None  # on double, where the f16 or bf16 bracket of bounds.cuh is unsure
    has_f16_bounds: bool = False  # shorter ones, whose name ends in _f16
    for_bf16: str | None = None  # on float, and correctly rounded to bf16 with no settling
    integer: str | None = None
    gives_bool: bool = False
    bool_operands: int = 0  # how many of the first operands are conditions
    can_underflow: bool = False  # whether nonzero operands can give a result that rounds to zero
    turns: Turns | None = None  # None: it only rises or only falls in each operand
    period: float | None = None
    absorbs_product: bool = False  # it adds to an operand, so a compiler may leave that unrounded
    rounding: "Rounding | None" = None  # of `.to`
    derivative: tuple[Rule | None, ...] = ()  # for each operand; without one, that gets no gradient
    # As an integer operation:
    grows: bool = False  # whether its result can need more bits than its operands
    selects: bool = False  # whether its result is one of its operands


@dataclass(frozen=True)
class Rounding:
    """What `.to` asks for, or how an array holds its values."""

    dtype: DType | None  # None: the op's own
    saturate: bool | None = None  # None: by the folder's rule
    is_packed: bool = False  # two to a byte; u8 and i8 then have 4 bits
    is_stochastic: bool = False  # it then picks a neighbour by a random number, and does no more

    @property
    def limits(self) -> tuple[Any, Any]:
        assert self.dtype
        if not self.is_packed or self.dtype.is_float:
            return self.dtype.limits
        return self.dtype.limits[0] >> 4, self.dtype.limits[1] >> 4
