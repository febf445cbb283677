"""`manifest.json`: the files that cuspec owns in a folder, and the kernels in them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from codegen.errors import InputError, Location
from codegen.kernel.record import Kernel
from codegen.kernel.stored import kernel_from_json, kernel_to_json, positive, require_ownable, typed
from codegen.textfile import display, read_text

FILE_NAME = "manifest.json"
FORMAT = 2  # 1 had no extents; the family of row kernels supplies those of its four ops
BUILTIN_PREFIX = "builtin:"


@dataclass(frozen=True)
class Manifest:
    target: str
    overflow: str
    specs: tuple[str, ...]  # "builtin:<file>", or a path from the folder
    files: Mapping[str, str]  # path to digest
    kernels: tuple[Kernel, ...]
    summaries: Mapping[str, str] = field(default_factory=dict)  # by op

    @property
    def sources(self) -> list[str]:
        """The files that hold kernels."""
        return sorted({kernel.file for kernel in self.kernels})


def digest(content: bytes) -> str:
    """Blind to line endings, so that a checkout with CRLF counts as unchanged."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def one_a_line(opening: str, lines: Iterable[str], closing: str) -> str:
    """A JSON array or object laid out so that a new member is a one-line diff."""
    return opening + ",".join(f"\n    {line}" for line in lines) + f"\n  {closing}"


def to_text(manifest: Manifest) -> str:
    files = (f'"{path}": "{value}"' for path, value in sorted(manifest.files.items()))
    summaries = (f'"{op}": {json.dumps(x)}' for op, x in sorted(manifest.summaries.items()))
    kernels = sorted(manifest.kernels, key=lambda kernel: kernel.name)
    fields = {
        "format": str(FORMAT),
        "generator": '"cuspec"',
        "target": json.dumps(manifest.target),
        "overflow": json.dumps(manifest.overflow),
        "specs": one_a_line("[", map(json.dumps, manifest.specs), "]"),
        "ops": one_a_line("{", summaries, "}"),
        "files": one_a_line("{", files, "}"),
        "kernels": one_a_line("[", (json.dumps(kernel_to_json(kernel)) for kernel in kernels), "]"),
    }
    return "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in fields.items()) + "\n}\n"


class DamagedManifestError(InputError):
    """Not a manifest at all: after a merge conflict, say. `generate --force` replaces it."""


def parse(text: str, file: str) -> Manifest:
    location = Location(file)
    try:
        record = json.loads(text)
        if positive(record["format"]) > FORMAT:
            raise InputError(
                f"it has manifest format {record['format']}, and this cuspec reads formats up to "
                f"{FORMAT}; upgrade cuspec",
                location,
            )
        return Manifest(
            target=typed(record["target"], str),
            overflow=typed(record["overflow"], str),
            specs=tuple(typed(name, str) for name in typed(record["specs"], list)),
            files={require_ownable(path, location): str(x) for path, x in record["files"].items()},
            kernels=tuple(
                kernel_from_json(kernel, location) for kernel in typed(record["kernels"], list)
            ),
            summaries={op: typed(x, str) for op, x in record.get("ops", {}).items()},
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise DamagedManifestError(
            f"it is damaged, or is not cuspec's ({type(error).__name__}: {error}); "
            "`cuspec generate --force` replaces it",
            Location(file, getattr(error, "lineno", None)),
        ) from None


def read(folder: Path) -> Manifest:
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"'{display(folder)}' has no {FILE_NAME}; run `cuspec generate` first")
    return parse(read_text(path), display(path))
