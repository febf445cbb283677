"""Lays C++ out within the line limit."""

import functools
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

COLUMNS = 100


@functools.lru_cache(maxsize=1024)
def comment(text: str, mark: str = "//") -> str:
    """Any text as comment lines that cannot reach into the code around them."""
    lines: list[str] = []
    for paragraph in text.strip("\n").splitlines():
        # Control and direction characters could hide code from a reviewer.
        plain = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in paragraph)
        plain = re.sub(r"\?(?=\?[=/'()!<>-])", "? ", plain)  # no trigraphs
        lines += textwrap.wrap(plain, COLUMNS - 2 - len(mark), break_on_hyphens=False) or [""]
    # A final backslash would join the next line to the comment.
    closed = (f"{line}." if line.endswith("\\") else line for line in lines)
    return "\n".join(f"{mark} {line}".rstrip() for line in closed)


def wrapped(head: str, items: Sequence[str], tail: str, indent: int = 0) -> str:
    """`head(items)tail`, with the items on further lines if one is too short."""
    margin = " " * indent
    one_line = f"{margin}{head}({', '.join(items)}){tail}"
    if len(one_line.rpartition("\n")[2]) <= COLUMNS or not items:
        return one_line
    lines = [f"{margin}{head}(" if "\n" in head else folded(f"{margin}{head}(")]
    for position, item in enumerate(items):
        piece = item + (f"){tail}" if position == len(items) - 1 else ",")
        if position and len(lines[-1].rpartition("\n")[2]) + 1 + len(piece) <= COLUMNS:
            lines[-1] += f" {piece}"
        else:
            lines.append(folded(f"{margin}    {piece}"))
    return "\n".join(lines)


def statement(head: str, expression: str, indent: int) -> str:
    """`head expression;`, broken at spaces if it is too long. The first line has no margin."""
    lines = textwrap.wrap(
        f"{head} {expression};".replace("long long", "long\0long"),  # which is one word
        COLUMNS,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 4),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).lstrip().replace("\0", " ")


def _spaces(line: str) -> Iterator[tuple[int, int, bool]]:
    """The place of each, how poor a break it would make, and whether it lies in a string."""
    depth, in_string = 0, False
    for place, character in enumerate(line):
        in_string ^= character == '"' and line[place - 1] != "\\"
        if not in_string:
            depth += (character in "([{") - (character in ")]}")
        if character == " " and line[:place].strip() and line[place:] != " {":
            is_joint = not in_string and line[:place].endswith((",", "&&", "||", "?", " :"))
            yield place, 4 * depth + 9 * in_string + 5 * (not is_joint), in_string


def folded(line: str, string_break: tuple[str, str] = ('"', '"')) -> str:
    """One line of code as several. `string_break` is how the language continues a string."""
    if len(line) <= COLUMNS:
        return line
    margin = " " * (len(line) - len(line.lstrip()) + 4)
    spaces, lines, start, lead = list(_spaces(line)), [], 0, ""
    while len(lead) + len(line) - start > COLUMNS:
        room = COLUMNS - len(lead) + start
        fitting = [x for x in spaces if start < x[0] <= room - 2 * x[2]]
        if not fitting:
            break
        place, _, in_string = min(fitting, key=lambda x: x[1] + (room - x[0]) / 6)
        lines.append(lead + line[start:place] + (f" {string_break[0]}" if in_string else ""))
        start, lead = place + 1, margin + (string_break[1] if in_string else "")
    return "\n".join([*lines, lead + line[start:]])
