"""Reads text files as editors save them."""

import codecs
from pathlib import Path

from codegen.errors import InputError, Location


def display(path: Path) -> str:
    """A path for messages: relative to the working directory if it lies below it."""
    try:
        return str(path.absolute().relative_to(Path.cwd()))
    except ValueError:
        return str(path)


def read_text(path: Path) -> str:
    """The text with LF endings, from UTF-8 or, after a byte order mark, UTF-16."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Location(display(path))) from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8; save it so", Location(display(path), line)) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
