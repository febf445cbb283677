"""What to generate: `cuspec.toml`, overridden by the command line."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from codegen import targets
from codegen.errors import InputError, Location, unknown
from codegen.formats import dtypes as formats
from codegen.formats.dtypes import DType
from codegen.language.declaration import OVERFLOW_RULES, parse_columns
from codegen.language.loading import BUILTIN_FOLDER
from codegen.text.reading import display, read_text
from codegen.version import __version__

FILE_NAME = "cuspec.toml"
BUILTIN = "builtin"  # in `specs`, stands for the built-in ones
USUAL_EXTRAS = ("launchers", "operators", "compat", "capabilities")
EXTRAS = (*USUAL_EXTRAS, "functions", "c", "rust", "torch", "cmake")


@dataclass(frozen=True)
class Config:
    out: Path = Path("generated")
    specs: tuple[Path, ...] = (BUILTIN_FOLDER,)
    ops: tuple[str, ...] | None = None  # None: all that the specs declare
    dtypes: tuple[DType, ...] | None = None
    kernels: tuple[str, ...] | None = None  # patterns for their names, without the prefix
    columns: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # by op
    target: str = targets.DEFAULT
    overflow: str = "standard"
    prefix: str = ""
    banner: str = ""
    emulate: bool = True
    export: bool = False
    batch_invariant: bool = False
    dependent_launch: bool = False
    extras: tuple[str, ...] | None = None  # None: those that suit the selection
    requires: str = ""
    locations: Mapping[str, Location] = field(default_factory=dict)  # of the keys from a file

    @property
    def namespace(self) -> str:
        """Of the structs that host code and kernels share."""
        return f"{self.prefix}kernels"

    @property
    def visibility(self) -> str:
        """Of the kernels and the C functions in a shared library, as GCC's pragma spells it."""
        return "default" if self.export else "hidden"


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError("must be a string")
    return value


def _strings(value: object) -> list[str]:
    values = [value] if isinstance(value, str) else value
    if not isinstance(values, list) or not all(isinstance(entry, str) for entry in values):
        raise InputError("must be a list of strings")
    return values


def split_names(value: object) -> tuple[str, ...]:
    """Names from a list, from a string with commas, or from a list of such strings."""
    names = (name for entry in _strings(value) for name in entry.replace(",", " ").split())
    return tuple(dict.fromkeys(names))


def _selection(names: Sequence[Any]) -> tuple[Any, ...]:
    if not names:
        raise InputError("is empty, so nothing would be generated")
    return tuple(names)


def _one_of(kind: str, value: object, choices: Sequence[str]) -> str:
    if _text(value).strip().lower() not in choices:
        raise unknown(kind, _text(value), choices)
    return _text(value).strip().lower()


def _path(value: object, base: Path) -> Path:
    if not _text(value).strip() or "\0" in _text(value):
        raise InputError("is not a path")
    return base / Path(_text(value).replace("\\", "/")).expanduser()


def _spec_path(value: str, base: Path) -> Path:
    path = BUILTIN_FOLDER if value == BUILTIN else _path(value, base)
    if not path.exists():
        raise InputError(f"there is no file or folder '{display(path)}'")
    return path


def _prefix(value: object) -> str:
    prefix = _text(value)
    if not re.fullmatch(r"([A-Za-z](_?[A-Za-z0-9]){0,15}_?)?", prefix):
        raise InputError(
            f"'{prefix}' must start a C++ identifier, in at most 16 letters and digits"
        )
    return prefix


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError("must be true or false")
    return value


def _columns(value: object) -> dict[str, tuple[int, ...]]:
    if not isinstance(value, dict):
        raise InputError("must give the widths of each op, as in { my_op = [4096] }")
    return {op: parse_columns(widths, f"'{op}'") for op, widths in value.items()}


def _met_requirement(value: object) -> str:
    wanted = re.sub(r"\A\s*(?=\d)", ">=", _text(value))
    try:
        is_met = __version__ in SpecifierSet(wanted)
    except InvalidSpecifier:
        raise InputError(
            f"'{value}' is not a range of versions, such as >=0.3 or ~=0.3.0"
        ) from None
    if not is_met:
        raise InputError(f"this project needs cuspec {wanted}, and this is cuspec {__version__}")
    return wanted


_PARSERS: dict[str, Callable[[object, Path], object]] = {
    "requires": lambda value, _: _met_requirement(value),
    "out": _path,
    "specs": lambda value, base: _selection([_spec_path(path, base) for path in _strings(value)]),
    "ops": lambda value, _: _selection(split_names(value)),
    "dtypes": lambda value, _: _selection([formats.parse(name) for name in split_names(value)]),
    "kernels": lambda value, _: _selection(split_names(value)),
    "columns": lambda value, _: _columns(value),
    "target": lambda value, _: _one_of("target", value, targets.names()),
    "overflow": lambda value, _: _one_of("overflow rule", value, OVERFLOW_RULES),
    "prefix": lambda value, _: _prefix(value),
    "banner": lambda value, _: _text(value),
    "emulate": lambda value, _: _switch(value),
    "export": lambda value, _: _switch(value),
    "batch_invariant": lambda value, _: _switch(value),
    "dependent_launch": lambda value, _: _switch(value),
    "extras": lambda value, _: tuple(_one_of("extra", x, EXTRAS) for x in split_names(value)),
}


def _line_of(text: str, key: str, word: str | None = None) -> int | None:
    """The line of the key or, if given, of the word in its value."""
    found = re.search(rf"^[ \t\[]*[\"']?{re.escape(key)}\b", text, re.MULTILINE)
    if not found:
        return None
    inner = (
        re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(text, found.end()) if word else None
    )
    return text.count("\n", 0, (inner or found).end()) + 1


def _read(path: Path) -> dict[str, Any]:
    text, file = read_text(path), display(path)
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at line (\d+), column \d+\)", str(error))
        line = int(place[1]) if place else len(text.splitlines())
        raise InputError(f"not valid TOML: {error}", Location(file, line)) from None
    settings: dict[str, Any] = {"out": path.parent / Config.out, "locations": {}}
    # The version comes first, since it explains any key that this release does not know.
    for key, value in sorted(table.items(), key=lambda item: item[0] != "requires"):
        settings["locations"][key] = Location(file, _line_of(text, key))
        if key not in _PARSERS:
            raise unknown("config key", key, _PARSERS, settings["locations"][key])
        try:
            settings[key] = _PARSERS[key](value, path.parent)
        except InputError as error:
            quoted = re.search(r"'([^']+)'", error.message)
            location = Location(file, _line_of(text, key, quoted[1] if quoted else None))
            raise InputError(f"{key}: {error.message}", location) from None
    return settings


def find_file() -> Path | None:
    """The nearest `cuspec.toml`, from the working directory up to the root of its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
        if (folder / ".git").exists():
            break
    return None


def load_config(file: Path | None = None, **options: object) -> Config:
    """The file's settings, each replaced by the option of its name unless that is None."""
    path = file or find_file()
    settings = _read(path) if path else {}
    for key, value in options.items():
        if value is None:
            continue
        settings.get("locations", {}).pop(key, None)
        try:
            settings[key] = _PARSERS[key](value, Path())
        except InputError as error:
            raise InputError(f"--{key}: {error.message}") from None
    return Config(**settings)
