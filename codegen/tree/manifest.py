"""`manifest.json`: the files that cuspec owns in a folder, and the kernels in them."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from codegen import dtypes
from codegen.errors import InputError, Location
from codegen.kernel.record import MOST_BLOCKS, Kernel, Launch, Parameter, Role, Struct, Tile
from codegen.textfile import display, read_text

FILE_NAME = "manifest.json"
FORMAT = 1
BUILTIN_PREFIX = "builtin:"

T = TypeVar("T")

# No absolute path, no `..` and no hidden folder fits this.
_OWNABLE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Manifest:
    target: str
    overflow: str
    specs: tuple[str, ...]  # "builtin:<file>", or a path from the folder
    files: Mapping[str, str]  # path to digest
    kernels: tuple[Kernel, ...]

    @property
    def sources(self) -> list[str]:
        """The files that hold kernels."""
        return sorted({kernel.file for kernel in self.kernels})


def digest(content: bytes) -> str:
    """Blind to line endings, so that a checkout with CRLF counts as unchanged."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:32]


def require_ownable(path: object, location: Location) -> str:
    if not isinstance(path, str) or not _OWNABLE.fullmatch(path):
        raise InputError(
            f"it lists {path!r}, which is not a plain path inside the folder", location
        )
    return path


def _parameter_json(parameter: Parameter) -> dict[str, object]:
    record: dict[str, object] = {"name": parameter.name, "role": parameter.role.value}
    if parameter.dtype:
        record["dtype"] = parameter.dtype.name
    if parameter.struct:
        record["struct"] = vars(parameter.struct)
    if (default := parameter.default) is not None:
        record["default"] = default if math.isfinite(default) else repr(default)
    return record


def _kernel_json(kernel: Kernel) -> dict[str, object]:
    record: dict[str, object] = {"name": kernel.name, "file": kernel.file, "op": kernel.op}
    if kernel.spec != kernel.op:
        record["spec"] = kernel.spec
    record["pattern"] = kernel.pattern
    record["dtype"] = kernel.dtype.name
    if kernel.target:
        record["to"] = kernel.target.name
    if kernel.saturate:
        record["saturate"] = True
    if kernel.settled:
        record["settled"] = True
    record["parameters"] = [_parameter_json(parameter) for parameter in kernel.parameters]
    usual = vars(Launch(0, 0))
    record["launch"] = {key: x for key, x in vars(kernel.launch).items() if x != usual[key]}
    if kernel.tile:
        record["tile"] = vars(kernel.tile)
    return record


def one_a_line(opening: str, lines: Iterable[str], closing: str) -> str:
    """A JSON array or object laid out so that a new member is a one-line diff."""
    return opening + ",".join(f"\n    {line}" for line in lines) + f"\n  {closing}"


def to_text(manifest: Manifest) -> str:
    files = (f'"{path}": "{value}"' for path, value in sorted(manifest.files.items()))
    kernels = sorted(manifest.kernels, key=lambda kernel: kernel.name)
    fields = {
        "format": str(FORMAT),
        "generator": '"cuspec"',
        "target": json.dumps(manifest.target),
        "overflow": json.dumps(manifest.overflow),
        "specs": one_a_line("[", map(json.dumps, manifest.specs), "]"),
        "files": one_a_line("{", files, "}"),
        "kernels": one_a_line("[", (json.dumps(_kernel_json(kernel)) for kernel in kernels), "]"),
    }
    return "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in fields.items()) + "\n}\n"


def _typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} belongs")
    return value


def _positive(value: Any, most: int = MOST_BLOCKS) -> int:
    if not 0 < _typed(value, int) <= most:
        raise ValueError(f"{value} stands where a number from 1 to {most} belongs")
    return int(value)


def _parameter(record: dict[str, Any]) -> Parameter:
    default, struct = record.get("default"), record.get("struct")
    parameter = Parameter(
        name=_typed(record["name"], str),
        role=Role(record["role"]),
        dtype=dtypes.BY_NAME[record["dtype"]] if "dtype" in record else None,
        default=default if isinstance(default, int | None) else float(default),
        struct=struct and Struct(_typed(struct["name"], str), _positive(struct["size"])),
    )
    needs_dtype = parameter.role in (Role.SCALAR, Role.DEVICE_SCALAR)
    if (needs_dtype and not parameter.dtype) or (parameter.role is Role.STRUCT) != bool(struct):
        raise ValueError(f"the parameter {parameter.name} has no type")
    return parameter


def _launch(record: dict[str, Any], parameters: Sequence[Parameter]) -> Launch:
    launch = Launch(**record)
    _positive(launch.block, 1024)
    for number in (launch.elements_per_block, launch.most_blocks, launch.fewest_per_block or 1):
        _positive(number)
    _typed(launch.splits_rows, bool)
    if launch.row_length not in (None, *(x.name for x in parameters if x.role is Role.COUNT)):
        raise ValueError(f"no parameter gives the row length {launch.row_length!r:.40}")
    return launch


def _kernel(record: dict[str, Any], location: Location) -> Kernel:
    if not re.fullmatch(r"[A-Za-z]\w*", record["name"], re.ASCII):
        raise InputError(f"it lists {record['name']!r}, which is not a kernel's name", location)
    parameters = tuple(map(_parameter, record["parameters"]))
    if not any(parameter.role is Role.OUTPUT for parameter in parameters):
        raise ValueError(f"{record['name']} has no output")
    tile = record.get("tile")
    return Kernel(
        name=record["name"],
        file=require_ownable(record["file"], location),
        op=_typed(record["op"], str),
        spec=_typed(record.get("spec", record["op"]), str),
        pattern=_typed(record["pattern"], str),
        dtype=dtypes.BY_NAME[record["dtype"]],
        target=dtypes.BY_NAME[record["to"]] if "to" in record else None,
        saturate=_typed(record.get("saturate", False), bool),
        parameters=parameters,
        launch=_launch(record["launch"], parameters),
        tile=None if tile is None else Tile(_positive(tile["rows"]), _positive(tile["columns"])),
        settled=_typed(record.get("settled", False), bool),
    )


class DamagedManifestError(InputError):
    """Not a manifest at all: after a merge conflict, say. `generate --force` replaces it."""


def parse(text: str, file: str) -> Manifest:
    location = Location(file)
    try:
        record = json.loads(text)
        if _positive(record["format"]) > FORMAT:
            raise InputError(
                f"it has manifest format {record['format']}, and this cuspec reads formats up to "
                f"{FORMAT}; upgrade cuspec",
                location,
            )
        return Manifest(
            target=_typed(record["target"], str),
            overflow=_typed(record["overflow"], str),
            specs=tuple(_typed(name, str) for name in _typed(record["specs"], list)),
            files={require_ownable(path, location): str(x) for path, x in record["files"].items()},
            kernels=tuple(_kernel(kernel, location) for kernel in _typed(record["kernels"], list)),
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
