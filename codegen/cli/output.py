"""Reports go to standard output, and progress to standard error."""

import json
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 30


def print_json(report: object) -> None:
    print(json.dumps(report, indent=2))


def note_idle(reason: str, **options: object) -> None:
    """Names those of the options that were given, though the command has no use for them."""
    for name in (name for name, value in options.items() if value):
        print(f"--{name} has no effect {reason}.", file=sys.stderr)


def print_wrapped(text: str, indent: int = 0, hanging: int = 2) -> None:
    first, rest = " " * indent, " " * (indent + hanging)
    print(textwrap.fill(text, 100, initial_indent=first, subsequent_indent=rest))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never cut to the terminal's width, so that a log keeps every name in full."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal. A log gets a line now and then, so that a long run shows life."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console, has_ended = Console(stderr=True), threading.Event()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(title, total=total)

    def log() -> None:
        while not (console.is_terminal or has_ended.wait(_SECONDS_BETWEEN_LINES)):
            print(f"{title}: {bar.tasks[task].completed} of {total}", file=sys.stderr, flush=True)

    threading.Thread(target=log, daemon=True).start()
    try:
        with bar:
            yield lambda count: bar.advance(task, count)
    finally:
        has_ended.set()
