"""Follows the `#include "..."` lines of generated files."""

import functools
import posixpath
import re
from collections.abc import Callable


@functools.lru_cache(maxsize=1024)
def _included(path: str, text: str) -> tuple[str, ...]:
    names = re.findall(r'^#include "(.+)"', text, re.MULTILINE)
    return tuple(posixpath.normpath(posixpath.join(posixpath.dirname(path), x)) for x in names)


def with_includes(path: str, read: Callable[[str], str]) -> dict[str, str]:
    """The text of a file, and of all that it includes from its folder, by path."""
    texts: dict[str, str] = {}
    pending = [path]
    while pending:
        current = pending.pop()
        if current in texts:
            continue
        texts[current] = read(current)
        pending += _included(current, texts[current])
    return texts
