"""An op's Python signature, which follows from its plan's, and how arguments are matched to it."""

import collections
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codegen import families
from codegen.errors import InputError, unknown
from codegen.formats.dtypes import DType
from codegen.kernel.record import Kernel, Role
from codegen.plans.entries import name_of
from codegen.plans.signatures import REQUIRED, Argument, Kind, PlannedOp

OPTIONS = ("out", "dtype")  # every op takes these, by name


class ArgumentsError(InputError, TypeError):
    pass


@dataclass(frozen=True)
class PythonParameter:
    """One that the plan lacks, or that Python has with another default or place."""

    name: str
    default: Any = REQUIRED
    replaces: tuple[str, ...] = ()  # the plan's arguments, of which the first gives its place
    before: str = ""  # another place; with neither it comes last
    is_optional: bool = False  # though the signature shows no default


@dataclass(frozen=True)
class PythonForm:
    """Where an op's Python function departs from its plan's arguments."""

    parameters: tuple[PythonParameter, ...] = ()
    by_name: tuple[str, ...] = ()  # the keyword-only parameters
    # Each gets the PythonCall once that has the arrays, and adjusts what the plan will see.
    adapters: tuple[Callable[[Any], None], ...] = ()
    indices: str = ""  # an input that may come in any integer dtype
    takes_numbers: bool = False  # whether an input may be a Python number
    remark: str = ""  # for the docstring


@functools.cache
def result_type(names: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", names, rename=True)


def output_keys(op: str, names: Sequence[str], out: Any) -> list[Any]:
    """For each output, its key within `out=`: None if it is not there, or ... for `out` itself."""
    if isinstance(out, Mapping):
        for name in [x for x in out if x not in names]:
            raise unknown(f"output of {op}", str(name), names)
        return [None if out.get(name) is None else name for name in names]
    if out is None:
        return [None] * len(names)
    is_several = isinstance(out, tuple) or (isinstance(out, list) and len(names) > 1)
    if (len(out) if is_several else 1) != len(names):
        raise InputError(
            f"{op} gives ({', '.join(names)}), so out= needs a tuple of {len(names)}, "
            "or a dict by name"
        )
    return [None if x is None else place for place, x in enumerate(out)] if is_several else [...]


class Interface(PlannedOp):
    def __init__(self, kernels: Sequence[Kernel], saturates: bool = False) -> None:
        super().__init__(families.lookup("plans", kernels[0]), kernels, saturates)
        form = families.python_form(kernels[0]) or PythonForm(
            remark=self.planner.plan.__doc__ or ""
        )
        self.form: PythonForm = form(kernels[0]) if callable(form) else form
        self.output_names = tuple(x.label for x in self.outputs)
        roles = (Role.INPUT, Role.SCALAR, Role.DEVICE_SCALAR)
        self.operands = {name_of(x): x for y in reversed(kernels) for x in y.with_role(*roles)}
        self.defaults = self._defaults()

    def kernels_for(self, dtype: DType) -> list[Kernel]:
        found = [kernel for kernel in self.kernels if kernel.dtype is dtype]
        if not found:
            raise InputError(f"{self.op} does not support {dtype}; it has {self.dtype_names}")
        return found

    @functools.cached_property
    def written_arguments(self) -> dict[str, int]:
        """Those that the kernels write, each with its place if it can be given by position."""
        names = [*(x.label for x in self.updated), *["error"] * ("error" in self.form.by_name)]
        return {name: [*self.defaults].index(name) for name in names}

    def result(self, arrays: Sequence[Any]) -> Any:
        return arrays[0] if len(arrays) == 1 else result_type(self.output_names)(*arrays)

    def _default(self, x: Argument) -> Any:
        """Python has None for a plan's empty default, and a number for a list of one."""
        if x.is_setting:
            is_list = isinstance(x.default, tuple) and len(x.default) == 1
            return None if x.default in ("", ()) else x.default[0] if is_list else x.default
        operand = self.operands[x.name]
        has_own = operand.role is not Role.INPUT and operand.default is not None
        return operand.default if has_own else x.default

    def _defaults(self) -> dict[str, Any]:
        """Of every parameter but the options, in the order of the signature."""
        listed = [
            (x.label, self._default(x))
            for x in self.arguments
            if x.kind not in (Kind.OUTPUT, Kind.FLAG, Kind.RESULT_SHAPE)
            and not (x.is_setting and x.name in OPTIONS)
        ]
        for own in self.form.parameters:
            anchors, names = (own.before, *own.replaces, own.name), [name for name, _ in listed]
            place = next((names.index(x) for x in anchors if x in names), len(names))
            others = [x for x in listed if x[0] not in (own.name, *own.replaces)]
            listed = [*others[:place], (own.name, own.default), *others[place:]]
        found = dict(listed)
        by_name = {name: found.pop(name) for name in self.form.by_name}
        return found | by_name

    @property
    def signature(self) -> inspect.Signature:
        kind: Any = inspect.Parameter.POSITIONAL_OR_KEYWORD
        listed: list[inspect.Parameter] = []
        options = {x: None for x in OPTIONS if x not in self.defaults}
        for name, default in (self.defaults | options).items():
            is_late = default is REQUIRED and listed and listed[-1].default is not REQUIRED
            if is_late or name in self.form.by_name or name in options:
                kind = inspect.Parameter.KEYWORD_ONLY
            listed.append(inspect.Parameter(name, kind, default=default))
        return inspect.Signature(listed)

    def match(self, given: Sequence[Any], named: Mapping[str, Any]) -> dict[str, int]:
        """Where each parameter's argument is in `[*given, *named.values()]`, as Python has it."""
        positional = [x for x in self.defaults if x not in self.form.by_name]
        if len(given) > len(positional):
            raise ArgumentsError(
                f"{self.op} takes ({', '.join(positional)}), but got {len(given)} arguments"
            )
        places = dict(zip(positional, range(len(given)), strict=False))
        for place, name in enumerate(named, len(given)):
            if name in OPTIONS:  # even where a spec has a parameter of that name
                continue
            if name not in self.defaults:
                error = unknown("parameter", name, [*self.defaults, *OPTIONS])
                raise ArgumentsError(f"{self.op}: {error}")
            if places.setdefault(name, place) != place:
                raise ArgumentsError(f"{self.op} got '{name}' twice")
        optional = [x.name for x in self.form.parameters if x.is_optional]
        for name, default in self.defaults.items():
            if default is REQUIRED and name not in (*places, *optional):
                raise ArgumentsError(f"{self.op} needs '{name}'")
        return places

    def by_name(self, given: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        return {**dict(zip(self.match(given, named), given, strict=False)), **named}
