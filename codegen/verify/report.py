"""What verification found, kernel by kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from codegen.dtypes import Array, DType
from codegen.verify.comparison import Comparison, show

_EXAMPLES = 3


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNVERIFIED = "unverified"


@dataclass
class KernelReport:
    name: str
    status: Status = Status.UNVERIFIED
    ran_on: str | None = None
    promise: str | None = None
    inputs: int = 0
    exhaustive: bool = False
    launches: int = 0
    worst_ulps: float = 0  # among results that are a number of ulps off
    misrounded: int = 0  # within the promise, but not correctly rounded
    excused: int = 0  # outside it, where an intermediate overflows or underflows
    wrong: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def count(self, comparison: Comparison) -> None:
        measurable = comparison.ulps[np.isfinite(comparison.ulps)]
        self.inputs += comparison.wrong.size
        self.worst_ulps = max(self.worst_ulps, int(measurable.max(initial=0)))
        self.misrounded += int(np.count_nonzero((comparison.ulps > 0) & ~comparison.wrong))

    def add_failures(
        self,
        comparison: Comparison,
        expected: Array,
        actual: Array,
        dtype: DType,
        circumstances: Callable[[int], str],
        cause: Callable[[int], str | None] = lambda index: None,
    ) -> None:
        """Keeps the worst few. A NaN on one side comes first, as its distance is infinite."""
        indices = np.flatnonzero(comparison.wrong)
        self.wrong += indices.size
        room = max(0, _EXAMPLES - len(self.problems))
        for index in indices[np.argsort(-comparison.ulps[indices], kind="stable")][:room].tolist():
            reason = cause(index)
            self.problems.append(
                f"{circumstances(index)}: expected {show(expected, index, dtype)}, "
                f"actual {show(actual, index, dtype)}" + (f"; {reason}" if reason else "")
            )
