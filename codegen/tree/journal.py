"""Notes what a run is about to write, so that the next one knows a killed run's files as ours."""

import json
from pathlib import Path

from codegen.errors import Location
from codegen.kernel.stored import require_ownable
from codegen.textfile import display

FILE_NAME = ".cuspec-unfinished.json"

Ownership = dict[str, set[str]]  # by path, the digests that cuspec has given it


def read(folder: Path) -> Ownership:
    path = folder / FILE_NAME
    try:
        listed = {name: set(digests) for name, digests in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError, TypeError):
        return {}
    return {require_ownable(name, Location(display(path))): x for name, x in listed.items()}


def to_bytes(ownership: Ownership) -> bytes:
    return json.dumps({path: sorted(digests) for path, digests in ownership.items()}).encode()
