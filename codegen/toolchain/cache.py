"""Keeps what compilers produce, by the content of all that went in."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from codegen.errors import MachineError


def root() -> Path:
    if chosen := os.environ.get("CUSPEC_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuspec"


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def folder_for(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The cached folder, filled first if need be. It appears whole or not at all."""
    folder = root() / kind / key
    if folder.is_dir():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="partial-", dir=folder.parent))
    except OSError as error:
        raise MachineError(
            f"cannot write the cache in '{root()}': {error.strerror}; set CUSPEC_CACHE_DIR"
        ) from None
    try:
        fill(scratch)
        try:
            scratch.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another process got there first
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return folder
