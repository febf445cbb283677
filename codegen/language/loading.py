"""Runs spec files, the built-in ones and users' alike, and gathers what they declare."""

import functools
import inspect
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from codegen.errors import CuspecError, InputError, Location, unknown
from codegen.language.declaration import Declaration, Loop, Spec, collecting
from codegen.language.decorators import elementwise, rowwise
from codegen.language.reduction import reduction
from codegen.language.tensor import TensorOp
from codegen.text.reading import display, read_text

_UNKNOWN_OPTION = r"(elementwise|rowwise|reduction)\(\) got an unexpected keyword argument '(\w+)'"
_DECORATORS: tuple[Callable[..., object], ...] = (elementwise, rowwise, reduction)
_PACKAGE = Path(__file__).parent.parent
# A wheel carries specs/ inside the package; a checkout has it alongside.
_IN_WHEEL = _PACKAGE / "builtin_specs"
BUILTIN_FOLDER = (_IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "specs").resolve()


@dataclass(frozen=True)
class SpecFile:
    path: Path
    specs: tuple[Declaration, ...]

    @property
    def is_builtin(self) -> bool:
        return self.path.parent == BUILTIN_FOLDER

    @functools.cached_property
    def stem(self) -> str:
        """The stem of its `.cu` files."""
        return re.sub(r"[^a-z0-9]+", "_", self.path.stem.lower()).strip("_") or "ops"

    @property
    def label(self) -> str:
        """Its name in a banner, the same on every machine."""
        return f"the built-in specs/{self.path.name}" if self.is_builtin else self.path.name


@contextmanager
def _running(module: types.ModuleType, folder: Path) -> Iterator[None]:
    """Lets a spec file import its neighbours, and leaves no trace of them."""
    known, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.append(str(folder))
    sys.path_importer_cache.pop(str(folder), None)
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        sys.path.remove(str(folder))
        for name in set(sys.modules) - known:
            file = getattr(sys.modules[name], "__file__", None)
            if file and Path(file).parent == folder:
                del sys.modules[name]


def _not_for_formulas(name: str | None, file: str) -> str | None:
    """What a built-in op is, if it is one that no formula can call."""
    if Path(file).resolve().parent == BUILTIN_FOLDER:  # which would then fail to load again
        return None
    spec = next((x for builtin in builtin_files() for x in builtin.specs if x.op == name), None)
    if spec is None:
        return None
    is_reduction = isinstance(spec, Spec) and spec.loop is Loop.REDUCTION
    if isinstance(spec, Spec) and not is_reduction:
        return (
            f"{name} is a kernel of its own; to give a formula's result another dtype, use output="
        )
    kind = "a reduction" if is_reduction else "an op on whole arrays"
    own = ", or declare your own with @reduction" if is_reduction else ""
    return (
        f"{name} is {kind}, and a formula sees one element at a time; list it under `ops` and "
        f"call it as k.{name}(...){own}"
    )


def _explain(error: BaseException, file: str) -> InputError:
    """Any exception from a spec file, as one message at the line that caused it."""
    if isinstance(error, SyntaxError):
        return InputError(error.msg, Location(error.filename or file, error.lineno))
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
    ]
    location = Location(file, frames[-1].lineno if frames else None)
    if isinstance(error, CuspecError):
        return InputError(error.message, error.location or location)
    text = str(error)
    missing = re.match(r"cannot import name '(\w+)' from 'codegen'", text) or re.match(
        r"module 'codegen' has no attribute '(\w+)'", text
    )
    if missing and (words := _not_for_formulas(missing[1], file)):
        return InputError(words, location)
    if missing:
        return unknown(
            "op", missing[1], [*_builtin_homes(), *sys.modules["codegen"].__all__], location
        )
    if isinstance(error, NameError) and error.name in _builtin_homes():
        text += f"; add: from codegen import {error.name}"
    elif isinstance(error, NameError) and (words := _not_for_formulas(error.name, file)):
        return InputError(words, location)
    elif isinstance(error, NameError) and error.name:
        return unknown("name", error.name, _builtin_homes(), location)
    elif "does not support ufuncs" in text:
        text = "NumPy cannot take a traced value; import the op from codegen instead"
    elif option := re.match(_UNKNOWN_OPTION, text):
        decorator = {x.__name__: x for x in _DECORATORS}[option[1]]
        return unknown("option", option[2], inspect.getfullargspec(decorator).kwonlyargs, location)
    return InputError(f"{type(error).__name__}: {text}", location)


def load_file(path: Path) -> SpecFile:
    path = path.resolve()
    return _load_builtin(path) if path.parent == BUILTIN_FOLDER else _run(path)


def _run(path: Path) -> SpecFile:
    source, file = read_text(path), display(path)
    module = types.ModuleType(f"cuspec_spec_{path.stem}")
    module.__file__ = str(path)
    try:
        with _running(module, path.parent), collecting(module.__dict__) as specs:
            exec(compile(source, file, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        raise _explain(error, file) from None
    return SpecFile(path, tuple(specs))


_load_builtin = functools.cache(_run)


def spec_paths(path: Path) -> list[Path]:
    """The file itself, or the spec files directly in a folder."""
    if not path.is_dir():
        return [path]
    files = (file for file in path.glob("*.py") if not file.name.startswith(("_", ".")))
    return sorted(files, key=lambda file: file.name)  # Windows would order paths without case


def builtin_files() -> list[SpecFile]:
    return [_load_builtin(path) for path in spec_paths(BUILTIN_FOLDER)]


def is_builtin(spec: Declaration) -> bool:
    return any(spec in file.specs for file in builtin_files())


@functools.cache
def _builtin_homes() -> dict[str, Path]:
    """The file of each built-in op, found without running any: they import one another's ops."""
    return {
        name: path
        for path in spec_paths(BUILTIN_FOLDER)
        for name in re.findall(
            r"^@(?:elementwise|rowwise).*\n(?:@.*\n)?def (\w+)", read_text(path), re.MULTILINE
        )
    }


def builtin_op(name: str) -> Spec | None:
    home = _builtin_homes().get(name)
    if home is None:
        return None
    found = next(x for x in _load_builtin(home).specs if x.name == name)
    return found if isinstance(found, Spec) else cast(TensorOp, found).formula


def require_distinct(specs: Iterable[Declaration]) -> None:
    seen: dict[str, Declaration] = {}
    for spec in specs:
        first = seen.setdefault(spec.name, spec)
        if first is not spec:
            raise InputError(
                f"two ops are called '{spec.name}'; the other is at {first.location}", spec.location
            )
