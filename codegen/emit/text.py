"""Lays C++ out within the line limit."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

COLUMNS = 100


def comment(text: str) -> str:
    """Any text as `//` lines that cannot reach into the code around them."""
    lines: list[str] = []
    for paragraph in text.strip("\n").splitlines():
        # Control and direction characters could hide code from a reviewer.
        plain = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in paragraph)
        plain = re.sub(r"\?(?=\?[=/'()!<>-])", "? ", plain)  # no trigraphs
        lines += textwrap.wrap(plain, COLUMNS - 4, break_on_hyphens=False) or [""]
    # A final backslash would join the next line to the comment.
    closed = (f"{line}." if line.endswith("\\") else line for line in lines)
    return "\n".join(f"// {line}".rstrip() for line in closed)


def wrapped(head: str, items: Sequence[str], tail: str, indent: int = 0) -> str:
    """`head(items)tail`, with the items on further lines if one is too short."""
    margin = " " * indent
    one_line = f"{margin}{head}({', '.join(items)}){tail}"
    if len(one_line.rpartition("\n")[2]) <= COLUMNS or not items:
        return one_line
    lines = [f"{margin}{head}("]
    for position, item in enumerate(items):
        piece = item + (f"){tail}" if position == len(items) - 1 else ",")
        if position and len(lines[-1]) + 1 + len(piece) <= COLUMNS:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"{margin}    {piece}")
    return "\n".join(lines)


def statement(head: str, expression: str, indent: int) -> str:
    """`head expression;`, broken at spaces if it is too long. The first line has no margin."""
    lines = textwrap.wrap(
        f"{head} {expression};",
        COLUMNS,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).lstrip()
