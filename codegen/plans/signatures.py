"""The arguments of an op's whole call, from its kernels' records and its plan's parameters."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from codegen.formats import dtypes
from codegen.kernel.record import Kernel, Parameter, Role, Usage
from codegen.plans.entries import entry_of, name_of
from codegen.plans.model import Entry, OwnType, ResultShape, ResultType, Saturates, Shape


@dataclass(frozen=True)
class Planner:
    """The plan's parameters after the first are the call's settings."""

    plan: Callable[..., None]
    hidden: tuple[str, ...] = ()  # the inputs and scalars that the plan itself supplies
    flag: str | None = None  # a workspace in which the caller may have an error reported
    optional: tuple[str, ...] = ()  # inputs that a call may leave out, though a kernel needs them
    helpers: tuple[str, ...] = ()  # the patterns of kernels that only run beside another of the op


class Kind(Enum):
    INPUT = auto()
    OUTPUT = auto()
    FLAG = auto()
    REAL = auto()
    INTEGER = auto()
    SWITCH = auto()
    LIST = auto()
    RESULT_TYPE = auto()
    RESULT_SHAPE = auto()


_SETTINGS = {
    int: Kind.INTEGER,
    bool: Kind.SWITCH,
    Shape: Kind.LIST,
    ResultType: Kind.RESULT_TYPE,
    ResultShape: Kind.RESULT_SHAPE,
    OwnType: Kind.RESULT_TYPE,
    Saturates: Kind.SWITCH,
}
REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Argument:
    name: str  # the plan's name for it
    label: str  # the caller's name for it
    kind: Kind
    default: Any = REQUIRED  # None for a tensor that may be left out
    is_setting: bool = False
    is_moot: bool = False  # this op's inputs determine it, so no caller gives it
    is_updated: bool = False  # it is a table that the op stores to

    @property
    def is_tensor(self) -> bool:
        return self.kind in (Kind.INPUT, Kind.OUTPUT, Kind.FLAG)

    @property
    def is_operand(self) -> bool:
        """Whether it is an input or a scalar of the kernels."""
        return not self.is_setting and self.kind not in (Kind.OUTPUT, Kind.FLAG)


def _scalar(forms: Sequence[Parameter], is_of_spec: bool) -> Argument:
    """A hand-written op's switches are off by default, while a spec states its own defaults."""
    first, kinds = forms[0], [x.dtype for x in forms if x.dtype]
    if kinds[0] is dtypes.BOOL:
        default = REQUIRED if is_of_spec and first.default is None else bool(first.default)
        return Argument(first.name, first.spec_name, Kind.SWITCH, default)
    kind = Kind.REAL if any(x.is_float for x in kinds) else Kind.INTEGER
    return Argument(
        first.name, first.spec_name, kind, REQUIRED if first.default is None else first.default
    )


def one_for_each_dtype(kernels: Sequence[Kernel]) -> list[Kernel]:
    """Of a spec. By name, a helper comes after the kernel that it helps."""
    return list({x.dtype: x for x in reversed(kernels)}.values())[::-1]


def _setting(x: inspect.Parameter, kernels: Sequence[Kernel], saturates: bool) -> Argument:
    leading = one_for_each_dtype(kernels)
    inputs = [kernel.dtypes(Role.INPUT) for kernel in leading]
    setting = Argument(x.name, x.name, _SETTINGS[x.annotation], x.default, is_setting=True)
    if x.annotation == Saturates:
        return replace(setting, default=saturates)
    if x.annotation == OwnType:
        are_told_apart = len(set(map(tuple, inputs))) == len(leading)
        return replace(setting, is_moot=are_told_apart and bool(inputs[0]))
    if x.annotation == ResultShape:
        return replace(setting, is_moot=True) if inputs[0] else replace(setting, default=REQUIRED)
    return setting


def _arguments(planner: Planner, kernels: Sequence[Kernel], saturates: bool) -> list[Argument]:
    """The inputs, the settings, the scalars, and then the outputs."""
    forms: dict[tuple[Role, str], list[Parameter]] = {}
    for kernel in kernels:
        for x in kernel.parameters:
            if x.name not in planner.hidden:
                forms.setdefault((x.role, x.name), []).append(x)
    _, *settings = inspect.signature(planner.plan).parameters.values()
    found: list[Argument] = []
    for (role, _), (x, *others) in forms.items():
        is_optional = x.name in planner.optional or any(y.is_optional for y in (x, *others))
        if role in (Role.INPUT, Role.DEVICE_SCALAR):
            default, is_updated = None if is_optional else REQUIRED, x.usage is Usage.UPDATED
            found.append(
                Argument(name_of(x), x.spec_name, Kind.INPUT, default, is_updated=is_updated)
            )
        elif role is Role.SCALAR:
            found.append(_scalar([x, *others], any(y.annotation == OwnType for y in settings)))
    count = sum(role is Role.INPUT for role, _ in forms)
    found[count:count] = [_setting(x, kernels, saturates) for x in settings]
    found += [
        Argument(x.name, x.spec_name, Kind.OUTPUT)
        for (role, _), (x, *_) in forms.items()
        if role is Role.OUTPUT
    ]
    flags = [name for _, name in forms if name == planner.flag and (Role.WORKSPACE, name) in forms]
    return found + [Argument(x, x, Kind.FLAG, None) for x in flags]


class PlannedOp:
    """What every host knows of an op: its kernels, its plan and its arguments."""

    def __init__(self, planner: Planner, kernels: Sequence[Kernel], saturates: bool) -> None:
        self.op, self.planner, self.kernels = kernels[0].op, planner, kernels
        self.arguments = _arguments(planner, kernels, saturates)
        self.settings = [x for x in self.arguments if x.is_setting]
        self.outputs = [x for x in self.arguments if x.kind is Kind.OUTPUT]
        self.updated = [x for x in self.arguments if x.is_updated]
        self.dtype_names = dtypes.names(tuple(dict.fromkeys(x.dtype for x in kernels)))

    @functools.cached_property
    def entries(self) -> list[Entry]:
        return list(map(entry_of, self.kernels))
