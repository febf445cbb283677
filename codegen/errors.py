"""The errors that reach a user as one message and an exit code."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class CuspecError(Exception):
    exit_code = 1

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class InputError(CuspecError, ValueError):
    """A spec, config, option or argument is wrong."""

    exit_code = 2


class MachineError(CuspecError, RuntimeError):
    """This machine lacks something: a GPU, a compiler, a package."""

    exit_code = 3


class CompileError(CuspecError, RuntimeError):
    """A compiler rejected a file."""


class LaunchError(CuspecError, RuntimeError):
    """A kernel did not start, or faulted."""


def unknown(
    kind: str, name: str, known: Iterable[str], location: Location | None = None
) -> InputError:
    """The error for a name that is not among `known`, with the nearest that is."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    if nearest:
        hint = f"did you mean '{nearest[0]}'?"
    else:
        hint = "choose from " + ", ".join(choices[:24]) + (", ..." if len(choices) > 24 else "")
    return InputError(f"unknown {kind} '{name}'; {hint}", location)
