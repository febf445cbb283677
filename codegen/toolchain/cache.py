"""Keeps what compilers produce, by the content of all that went in."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
import time
import zlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from codegen.errors import MachineError
from codegen.toolchain import scratch
from codegen.tree.lock import locked

MOST_BYTES = 3 << 30  # of each kind of entry; all the pinned toolkits fit
_IN_USE_SECONDS = 24 * 3600  # a running command may still need an entry that is younger
_CHECKSUMS = ".checksums.json"
_PARTIAL = "partial-"

_bytes_until_trim: Counter[Path] = Counter()


def root() -> Path:
    if chosen := os.environ.get("CUSPEC_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cuspec"


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


@functools.lru_cache(maxsize=64)
def _checksum_as_of(path: Path, size: int, changed: int) -> int:
    return checksum(path)


def _known_checksum(path: Path) -> int:
    """The precompiled prelude is large, and each device that is opened asks for it."""
    status = path.stat()
    return _checksum_as_of(path, status.st_size, status.st_ctime_ns)


def _is_intact(folder: Path) -> bool:
    """A full disk or a crash can cut a file short, and loading that would kill the process."""
    try:
        listed = json.loads((folder / _CHECKSUMS).read_bytes())
        return all(_known_checksum(folder / name) == value for name, value in listed.items())
    except (OSError, ValueError, AttributeError):
        return False


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def _trim(shelf: Path) -> None:
    """Removes what killed runs left, and the least recently used entries beyond the limit."""
    entries, idle_since = [], time.time() - _IN_USE_SECONDS
    for folder in shelf.iterdir():
        with contextlib.suppress(OSError):  # another process may be removing its own
            used = folder.stat().st_mtime
            if folder.name.startswith(_PARTIAL):
                if used < idle_since:
                    shutil.rmtree(folder)
            elif (folder / _CHECKSUMS).exists():
                entries.append((used, _size(folder), folder))
    total = 0
    for used, size, folder in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES and used < idle_since:
            shutil.rmtree(folder, ignore_errors=True)


def _add(filled: Path, folder: Path) -> None:
    shelf, files = folder.parent, (path for path in filled.rglob("*") if path.is_file())
    listed = {path.relative_to(filled).as_posix(): checksum(path) for path in files}
    (filled / _CHECKSUMS).write_text(json.dumps(listed))
    with locked(shelf):
        if not _is_intact(folder):  # else another process got there first
            shutil.rmtree(folder, ignore_errors=True)
            filled.rename(folder)
        # Trimming reads every entry's size, which is too slow to do for each new one.
        _bytes_until_trim[shelf] -= _size(folder)
        if _bytes_until_trim[shelf] < 0:
            _bytes_until_trim[shelf] = MOST_BYTES // 16
            _trim(shelf)


def holds(kind: str, key: str) -> bool:
    return _is_intact(root() / kind / key)


def folder_for(kind: str, key: str, fill: Callable[[Path], None]) -> Path:
    """The cached folder, filled first if it is missing or damaged."""
    folder = root() / kind / key
    with contextlib.suppress(OSError):  # it may be missing, or read-only
        os.utime(folder)
    if _is_intact(folder):
        return folder
    with contextlib.ExitStack() as stack:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            partial = stack.enter_context(scratch.folder(_PARTIAL, folder.parent))
        except OSError as error:
            raise MachineError(
                f"cannot write the cache in '{root()}': {error.strerror}; set CUSPEC_CACHE_DIR"
            ) from None
        fill(partial)
        _add(partial, folder)
    return folder
