"""Follows the `#include "..."` lines of generated files."""

import posixpath
import re
from collections.abc import Callable


def with_includes(path: str, read: Callable[[str], str]) -> dict[str, str]:
    """The text of a file, and of all that it includes from its folder, by path."""
    texts: dict[str, str] = {}
    pending = [path]
    while pending:
        current = pending.pop()
        if current in texts:
            continue
        texts[current] = read(current)
        for name in re.findall(r'^#include "(.+)"', texts[current], re.MULTILINE):
            pending.append(posixpath.normpath(posixpath.join(posixpath.dirname(current), name)))
    return texts
