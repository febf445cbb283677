"""Keeps a folder from being written while another process writes or loads it."""

import hashlib
import os
import tempfile
from pathlib import Path

from filelock import BaseFileLock, FileLock


def locked(folder: Path) -> BaseFileLock:
    """The lock's file lies outside the folder, which is committed and may be read-only."""
    name = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()[:32]
    return FileLock(Path(tempfile.gettempdir(), f"cuspec-{name}.lock"), mode=0o666)
