"""Two questions, kept apart: is a result faithful to its formula, and is the formula accurate?"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codegen.compiler.promises import Promise
from codegen.formats.dtypes import Array, DType
from codegen.formats.rounding import as_float64, round_to
from codegen.graph.intervals import Interval
from codegen.verify.comparison import Comparison, compare, compare_bits, show
from codegen.verify.inquiry import Inquiry


@dataclass(frozen=True)
class Expectation:
    """The right results for one output, and the errors that they may have."""

    exact: Array
    dtype: DType
    saturate: bool
    promise: Promise
    slack: Array | None = None  # how far from exact the number that was rounded may lie
    faithful: Interval | None = None  # None if there is no formula, or the promise is tighter
    may_be_nan: Array | None = None  # where NaN is as right as the exact result
    is_of_formula: bool = True  # or of the spec's own reference
    keeps_bits: bool = False  # even those of a NaN
    unpack: Callable[[Array], Array] = lambda stored: stored  # to one element for each result
    inquiries: Callable[[Array], Iterable[Inquiry]] = lambda indices: ()  # into some results
    table: int | None = None  # if it is about a table, which of the call's results that is
    is_rest: bool = False  # whether it is about the rows of that table that must stay as they were

    @cached_property
    def rounded(self) -> Array:
        """Flat, as are the results to judge, the interval and the indices."""
        exact = self.exact.reshape(-1)
        if exact.dtype == self.dtype.numpy and not self.saturate:
            return exact
        return round_to(exact, self.dtype, self.saturate)

    def _accuracy(self, actual: Array) -> Comparison:
        """The ulps are those from the correctly rounded result, whatever the slack allows."""
        exact = self.exact.reshape(-1)
        if self.keeps_bits:
            return compare_bits(actual, exact, self.dtype)
        found = compare(actual, self.rounded, exact, self.dtype, self.promise)
        if self.slack is None:
            return found
        slack = as_float64(np.broadcast_to(self.slack, self.exact.shape).reshape(-1))
        slack = np.where(np.isfinite(slack), slack, 0)
        with np.errstate(all="ignore"):
            nearest = np.clip(as_float64(actual), exact - slack, exact + slack)
        nearest = np.where(np.isnan(nearest), exact, nearest)
        rounded = round_to(nearest, self.dtype, self.saturate)
        allowed = compare(actual, rounded, exact, self.dtype, self.promise, slack)
        is_excused = np.zeros(actual.shape, bool)
        if self.may_be_nan is not None:
            is_excused = self.may_be_nan & np.isnan(as_float64(actual))
        ulps = np.where(is_excused, np.inf, found.ulps)
        return Comparison(ulps, found.wrong & allowed.wrong & ~is_excused)

    def _is_rounding_of(self, actual: Array, exact: Array) -> Array:
        rounded = round_to(exact, self.dtype, self.saturate)
        return ~compare(actual, rounded, exact, self.dtype, Promise(0)).wrong

    def judge(self, actual: Array) -> "Verdict":
        """The correctly rounded result is always right, though the formula's steps may miss it."""
        accuracy, nowhere = self._accuracy(actual), np.zeros(actual.shape, bool)
        unfaithful = too_wide = nowhere
        if self.faithful:
            unfaithful = ~self.faithful.admits(actual, self.dtype, self.saturate)
            at = np.flatnonzero(unfaithful)
            unfaithful[at] = ~self._is_rounding_of(actual[at], self.exact.reshape(-1)[at])
            too_wide = self.faithful.is_too_wide(self.dtype)
        is_ideal, out_of_range, found = nowhere.copy(), nowhere.copy(), defaultdict(list)
        suspects = np.flatnonzero(accuracy.wrong | unfaithful)
        for inquiry in self.inquiries(suspects) if suspects.size else ():
            at = inquiry.indices
            if (ideal := inquiry.with_numbers_as_given()) is not None:
                is_ideal[at] = self._is_rounding_of(actual[at], ideal)
            for words, where in inquiry.faults().items():
                found[words].append(at[where & ~unfaithful[at]])
                out_of_range[found[words][-1]] = True
        faults = {words: np.concatenate(parts) for words, parts in found.items()}
        unfaithful = unfaithful & ~is_ideal
        inaccurate = accuracy.wrong & ~(is_ideal & self.is_of_formula)
        is_bound = nowhere | self.promise.is_binding
        if not self.promise.everywhere:
            is_bound &= ~out_of_range
        return Verdict(
            expectation=self,
            actual=actual,
            ulps=np.where(out_of_range, np.inf, accuracy.ulps),
            unfaithful=unfaithful,
            inaccurate=inaccurate,
            wrong=unfaithful | (inaccurate & is_bound),
            unverified=too_wide & ~is_bound,
            faults=faults,
        )


@dataclass(frozen=True)
class Verdict:
    expectation: Expectation
    actual: Array
    ulps: Array  # from the exact result; infinite where no distance applies
    unfaithful: Array
    inaccurate: Array
    wrong: Array  # unfaithful, or inaccurate where that was promised otherwise
    unverified: Array
    faults: dict[str, Array]  # the inaccurate results at which each step leaves its range

    def cause(self, index: int) -> str | None:
        """Why the formula is inaccurate here."""
        out_of_range = next((words for words, x in self.faults.items() if index in x), None)
        inquiries = self.expectation.inquiries(np.array([index]))
        return out_of_range or next((x.magnification() for x in inquiries), None)

    def failure(self, index: int) -> str:
        right, dtype = self.expectation, self.expectation.dtype
        actual = show(self.actual, index, dtype)
        if right.faithful and self.unfaithful[index]:
            interval = right.faithful[index : index + 1]
            ends = (show(round_to(x, dtype, right.saturate), 0, dtype) for x in interval.ends)
            allowed = " to ".join(dict.fromkeys(ends))
            allowed += " or nan" if interval.may_be_nan[0] and "nan" not in allowed else ""
            return f"expected {allowed}, actual {actual}; the formula cannot give this"
        words = f"expected {show(right.rounded, index, dtype)}, actual {actual}"
        if not right.faithful:
            return words
        cause = self.cause(index) or "its roundings add up"
        return f"{words}; the kernel is faithful, but the formula misses its bound: {cause}"


def with_results(
    expected: Sequence[Expectation], results: Sequence[Array]
) -> list[tuple[Expectation, Array]]:
    """Each with the result that it is about, as one element for each of its own."""
    places = (i if x.table is None else x.table for i, x in enumerate(expected))
    return [(x, x.unpack(results[place])) for x, place in zip(expected, places, strict=True)]
