"""Reads a spec's operands from its function's parameters and their annotations."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any

from codegen.errors import InputError, Location, unknown
from codegen.formats.dtypes import I64
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR, Axes, group_of
from codegen.graph.conversions import parse_storage
from codegen.graph.nodes import Operand
from codegen.graph.primitive import Rounding
from codegen.language.identifiers import require_usable

__all__ = ["OnDevice", "PerColumn", "PerGroup", "PerRow", "Seed", "Table"]

# Keywords of the calls that codegen.load offers.
_RESERVED = ("out", "dtype")

Function = Callable[..., Any]


class _PerGroup:
    def __getitem__(self, size: int) -> Axes:
        return group_of(size)


@dataclass(frozen=True)
class _PerRow:
    of: type = float

    def __getitem__(self, kind: type) -> "_PerRow":
        if kind is not Seed:
            raise InputError("write PerRow, or PerRow[Seed]; inputs= gives an array its dtype")
        return _PerRow(kind)


@dataclass(frozen=True)
class _OnDevice:
    of: type = float

    def __getitem__(self, kind: type) -> "_OnDevice":
        if kind not in (float, int, Seed):
            raise InputError("write OnDevice for a float, or OnDevice[int] or OnDevice[Seed]")
        return _OnDevice(kind)


@dataclass(frozen=True)
class _Table:
    of: Axes = ELEMENT

    def __getitem__(self, extent: object) -> "_Table":
        extent = ROW if extent == _PerRow() else extent
        if not isinstance(extent, Axes) or not extent.rows:
            raise InputError("write Table, Table[PerRow] or Table[PerGroup[n]]")
        return _Table(extent)


if TYPE_CHECKING:
    from typing import Any as OnDevice
    from typing import Any as PerColumn
    from typing import Any as PerGroup
    from typing import Any as PerRow
    from typing import Any as Seed
    from typing import Any as Table

    # mypy goes by the import above. Pyright goes by this, without which it refuses PerGroup[32].
    class PerGroup(Any):  # type: ignore[no-redef, misc]  # noqa: F811
        def __class_getitem__(cls, size: int) -> Any: ...

    class PerRow(Any):  # type: ignore[no-redef, misc]  # noqa: F811
        def __class_getitem__(cls, kind: Any) -> Any: ...

    class Table(Any):  # type: ignore[no-redef, misc]  # noqa: F811
        def __class_getitem__(cls, extent: Any) -> Any: ...

else:
    PerRow, PerColumn, PerGroup, OnDevice = _PerRow(), COLUMN, _PerGroup(), _OnDevice()
    Seed, Table = type("Seed", (int,), {}), _Table()


def _defining_scope(function: Function) -> Mapping[str, Any] | None:
    """The variables around its `def`. None if that lies in a function which has returned."""
    frame: FrameType | None = sys._getframe()
    while frame and not any(x is function.__code__ for x in frame.f_code.co_consts):
        frame = frame.f_back
    return frame.f_locals if frame else None if "<locals>" in function.__qualname__ else {}


def _annotation(function: Function, parameter: inspect.Parameter, location: Location) -> object:
    """Also one that `from __future__ import annotations` has left as text."""
    text = parameter.annotation
    if not isinstance(text, str):
        return text
    scope, names = _defining_scope(function), set(re.findall(r"[A-Za-z_]\w*(?![\w.])", text))
    try:
        found = eval(text, function.__globals__, scope or {})
    except (NameError, TypeError, AttributeError) as error:
        if scope is not None and names.isdisjoint(__all__):
            return None  # such as a type that is imported only for a type checker
        message = f"cannot read the annotation of '{parameter.name}': {error}"
        raise InputError(message, location) from None
    is_ours = isinstance(found, Axes | _PerRow | _OnDevice | _Table)
    if scope is None and is_ours and names - {*__all__, "int", "float"}:
        raise InputError(
            f"the annotation of '{parameter.name}' uses a variable of a function that has "
            "returned; put the decorator inside that function",
            location,
        )
    return _annotation(function, parameter.replace(annotation=found), location)


def _input(name: str, annotation: object, sees_rows: bool, location: Location) -> Axes:
    annotation = ROW if isinstance(annotation, _PerRow) else annotation
    if annotation is PerGroup:
        raise InputError(f"'{name}' needs the size of its groups, as in PerGroup[32]", location)
    if isinstance(annotation, _OnDevice) or annotation is Seed:
        what = "Seed" if annotation is Seed else "OnDevice"
        raise InputError(f"{what} is for a scalar; put '{name}' after a *", location)
    if isinstance(annotation, _Table):
        if not sees_rows:
            raise InputError(f"'{name}' is a table, whose rows are picked; use @rowwise", location)
        return annotation.of
    if isinstance(annotation, Axes) and not sees_rows:
        raise InputError(f"'{name}' has a value for each {annotation}; use @rowwise", location)
    return annotation if isinstance(annotation, Axes) else ELEMENT


def _scalar(name: str, annotation: Any, default: float | None, location: Location) -> Operand:
    if isinstance(annotation, Axes | _PerRow | _Table) or annotation is PerGroup:
        raise InputError(f"'{name}' is an array, so put it before the *", location)
    if isinstance(annotation, _OnDevice):
        return Operand(name, SCALAR, default=default, on_device=True, annotation=annotation.of)
    kind = annotation if annotation in (int, bool, Seed) else float
    return Operand(name, SCALAR, default=default, annotation=kind)


def operands_of(
    function: Function, fixed: Mapping[str, object] | None, sees_rows: bool, location: Location
) -> tuple[Operand, ...]:
    """Positional parameters are the inputs, and those after a `*` the scalars."""
    storage = {key: parse_storage(value, location) for key, value in (fixed or {}).items()}
    for name in storage.keys() - set(names := inspect.getfullargspec(function).args):
        raise unknown("input", name, names, location)
    found = []
    for name, parameter in inspect.signature(function).parameters.items():
        require_usable(name, "parameter", location)
        annotation = _annotation(function, parameter, location)
        is_scalar = parameter.kind is parameter.KEYWORD_ONLY
        default = None if parameter.default is parameter.empty else parameter.default
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InputError(f"a spec cannot take *{name}; name each parameter", location)
        if name in _RESERVED and (is_scalar or sees_rows):
            what = "a scalar" if is_scalar else "an input"
            raise InputError(f"{what} cannot be called '{name}'", location)
        if parameter.default is not parameter.empty:
            if not is_scalar and not sees_rows:
                raise InputError(
                    f"input '{name}' has a default; to make it a scalar, put it after a *: "
                    f"def {function.__name__}(x, *, {name}={default!r})",
                    location,
                )
            if not isinstance(default, int | float):
                raise InputError(f"the default of '{name}' must be a number", location)
            default = +default  # True is 1
        if is_scalar:
            found.append(_scalar(name, annotation, default, location))
        else:
            axes = _input(name, annotation, sees_rows, location)
            is_table, own = isinstance(annotation, _Table), storage.get(name, Rounding(None))
            if is_table and default is not None:
                raise InputError(f"the table '{name}' cannot have a default", location)
            kind = annotation.of if isinstance(annotation, _PerRow) else float
            if kind is Seed and own.dtype not in (None, I64):
                raise InputError(f"the seeds '{name}' must be i64", location)
            own = Rounding(I64) if kind is Seed else own
            found.append(
                Operand(name, axes, own, default, annotation=kind, index_axes=int(is_table))
            )
    if any(x.index_axes for x in found) and any(x.name == "error" for x in found):
        raise InputError("beside a table, no parameter can be called 'error'", location)
    return tuple(found)
