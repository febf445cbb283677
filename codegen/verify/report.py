"""What verification found, kernel by kernel."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from codegen.verify.accuracy import accuracy_notes
from codegen.verify.verdict import Verdict

_EXAMPLES = 3
_LEAST_VERIFIED = 0.1  # the share of results without which a kernel has not passed
EXAMPLE_MARK = ", as at "  # in a note, between a cause and its example


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNVERIFIED = "unverified"


class UnverifiableError(Exception):
    """There is nothing to try this kernel on, or to hold it to."""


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
    misrounded: int = 0  # allowed, but not correctly rounded
    unverified_inputs: int = 0  # whose interval is too wide to mean anything
    wrong: int = 0
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    further_notes: list[str] = field(default_factory=list)  # on accuracy, at any inputs
    builds: list[str] = field(default_factory=list)  # the GPUs whose branches it ran on the CPU
    not_run: list[str] = field(default_factory=list)  # branches that none of those could run

    def add(self, verdict: Verdict, circumstances: Callable[[int], str]) -> None:
        """Counts results of inputs that are new."""
        measurable = verdict.ulps[np.isfinite(verdict.ulps)]
        self.inputs += verdict.wrong.size
        self.unverified_inputs += int(np.count_nonzero(verdict.unverified))
        self.misrounded += int(np.count_nonzero((verdict.ulps > 0) & ~verdict.wrong))
        is_worst_yet = measurable.max(initial=0) > self.worst_ulps
        self.worst_ulps = max(self.worst_ulps, int(measurable.max(initial=0)))
        self.add_failures(verdict, circumstances)

        for is_everyday, cause, example in accuracy_notes(verdict, circumstances, is_worst_yet):
            notes = self.notes if is_everyday else self.further_notes
            step = cause.split(", losing")[0]
            if not any(note.startswith(step) for note in notes):
                notes.append(f"{cause}{EXAMPLE_MARK}{example}")

    def add_failures(self, verdict: Verdict, circumstances: Callable[[int], str]) -> None:
        """Keeps the worst few. The kernel's own faults come first, and a NaN on one side next."""
        indices = np.flatnonzero(verdict.wrong)
        self.wrong += indices.size
        order = np.lexsort((-verdict.ulps[indices], ~verdict.unfaithful[indices]))
        for index in indices[order][: max(0, _EXAMPLES - len(self.problems))].tolist():
            self.problems.append(f"{circumstances(index)}: {verdict.failure(index)}")

    @property
    def is_passed_in_part(self) -> bool:
        return self.status is Status.PASSED and 2 * self.unverified_inputs > self.inputs

    def conclude(self) -> None:
        self.status = Status.FAILED if self.problems else Status.PASSED
        if not self.problems and self.unverified_inputs > (1 - _LEAST_VERIFIED) * self.inputs:
            self.status = Status.UNVERIFIED
            self.notes.append(
                "at nearly every input, the formula's own rounding errors are as large as a "
                "fault would be; rewrite it, or narrow its inputs with domain="
            )
