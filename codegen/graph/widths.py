"""The widths of a formula's values, as linear expressions in the widths that a call chooses."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from codegen.errors import InputError, Location

NEEDS_COLUMNS = "give the spec columns=, the width of its first array"


@dataclass(frozen=True)
class Width:
    constant: Fraction = Fraction(0)
    terms: tuple[tuple[str, Fraction], ...] = ()  # symbols with their factors, by name

    @staticmethod
    def of(given: "Width | int | str") -> "Width":
        if isinstance(given, str):
            return Width(terms=((given, Fraction(1)),))
        return given if isinstance(given, Width) else Width(Fraction(given))

    def __add__(self, other: "Width | int") -> "Width":
        other, factors = Width.of(other), defaultdict[str, Fraction](Fraction)
        for symbol, factor in (*self.terms, *other.terms):
            factors[symbol] += factor
        terms = sorted(x for x in factors.items() if x[1])
        return Width(self.constant + other.constant, tuple(terms))

    def __mul__(self, factor: Fraction | int) -> "Width":
        terms = tuple((x, y * factor) for x, y in self.terms if factor)
        return Width(self.constant * factor, terms)

    def __sub__(self, other: "Width | int") -> "Width":
        return self + Width.of(other) * -1

    def __truediv__(self, divisor: Fraction | int) -> "Width":
        return self * (1 / Fraction(divisor))

    def __str__(self) -> str:
        def term(symbol: str, factor: Fraction) -> str:
            above, below = abs(factor.numerator), factor.denominator
            return f"{above} * " * (above > 1) + symbol + f" / {below}" * (below > 1)

        parts = [(y < 0, term(x, y)) for x, y in self.terms]
        parts += [(self.constant < 0, str(abs(self.constant)))] * bool(self.constant or not parts)
        parts.sort(key=lambda x: x[0])
        return " ".join(f"{'+-'[is_minus]} {text}" for is_minus, text in parts).removeprefix("+ ")

    def at(self, values: Mapping[str, "Width | int"]) -> "Width":
        terms = (Width.of(values.get(x, x)) * y for x, y in self.terms)
        return sum(terms, Width(self.constant))

    def value(self, sizes: Mapping[str, int] = {}) -> int:
        return int(self.constant + sum(sizes[x] * y for x, y in self.terms))


COLUMNS, ZERO = Width.of("columns"), Width()


@dataclass(frozen=True)
class View:
    """`width` columns of a row, which lie `step` apart."""

    start: Width
    width: Width
    step: int = 1

    def at(self, values: Mapping[str, Width | int]) -> "View":
        return View(self.start.at(values), self.width.at(values), self.step)

    @property
    def phase(self) -> int:
        """With a step of 2, whether it takes the second column of each pair."""
        return int(self.start.constant % self.step)

    @property
    def span(self) -> "View":
        """The same, from the start of its first pair."""
        return replace(self, start=self.start - self.phase)

    @property
    def end(self) -> Width:
        return self.span.start + self.width * self.step


@dataclass(frozen=True)
class Cut:
    """A count of columns that a formula needs to be whole, and not negative."""

    width: Width
    location: Location


class Limits:
    """What the cuts of a formula ask of each symbol, once `fixed` has given some their values."""

    def __init__(
        self, cuts: Iterable[Cut], arrays: Iterable[Width], fixed: Mapping[str, int]
    ) -> None:
        self.fixed, self._arrays = fixed, [x.at(fixed) for x in arrays]
        self.symbols = list(dict.fromkeys(y for x in self._arrays for y, _ in x.terms))
        self.least, self.multiples = dict.fromkeys(self.symbols, 0), dict.fromkeys(self.symbols, 1)
        cuts = [replace(x, width=x.width.at(fixed)) for x in cuts]
        for cut in cuts:
            self.require_multiple(cut.width, 1, cut.location, "a part")
            match cut.width.terms:
                case [(symbol, factor)] if factor > 0:
                    least = math.ceil(-cut.width.constant / factor)
                    self.least[symbol] = max(self.least[symbol], least)
        for cut in (x for x in cuts if not self.is_ordered(ZERO, x.width)):
            if cut.width.terms:
                message = f"a part lies within its row only if {cut.width} >= 0; {NEEDS_COLUMNS}"
                raise InputError(message, cut.location)
            raise InputError(f"a part does not lie within its row{self._where}", cut.location)

    @property
    def _where(self) -> str:
        return "".join(f", with {symbol}={size}" for symbol, size in self.fixed.items())

    def is_ordered(self, low: Width, high: Width) -> bool:
        """Whether low <= high in every call. No array's width is negative."""
        gaps = (high - low - x for x in (ZERO, *self._arrays))
        return any(all(y > 0 for _, y in x.terms) and x.at(self.least).constant >= 0 for x in gaps)

    def require_multiple(self, width: Width, size: int, location: Location, what: str) -> None:
        if width.constant % size:
            need = f"a multiple of {size}" if size > 1 else "a whole number"
            advice = f"; {NEEDS_COLUMNS}" if width.terms else self._where
            raise InputError(
                f"{what} starts or ends at column {width}, which must be {need}{advice}", location
            )
        for symbol, factor in (width / size).terms:
            self.multiples[symbol] = math.lcm(self.multiples[symbol], factor.denominator)

    def nearest(self, symbol: str, size: int) -> int:
        """The least value from `size` up that the symbol may have."""
        step = self.multiples[symbol]
        return -(-max(size, self.least[symbol]) // step) * step
