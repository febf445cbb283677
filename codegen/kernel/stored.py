"""A kernel's record as the manifest stores it: flat, with a line of text for each parameter."""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from codegen.errors import InputError, Location
from codegen.formats.dtypes import BY_NAME
from codegen.kernel.grids import MOST_BLOCKS
from codegen.kernel.record import Kernel, Launch, Parameter, Role, Struct, Tile, Usage
from codegen.kernel.sizes import Axes, Axis, axes_in, parsed_shape, parsed_size, stored_shape_text

T = TypeVar("T")
Record = dict[str, Any]

DOT_FILES = (".clang-format", ".gitattributes")  # settings of other tools; a user's own stay
# The start of a kernel's definition, as every release has written it. The group is its name.
KERNEL_HEAD = r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\("
# No absolute path, no `..` and no hidden folder fits this.
_OWNABLE = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*", re.ASCII)


class _Clause(NamedTuple):
    """How one field of a parameter stands in its text."""

    form: str
    pattern: str  # of what fills the form's {}
    read: Callable[[str], Any] = str
    write: Callable[[Any], str] = str


def _struct(text: str) -> Struct:
    name, _, size, _ = text.split()
    return Struct(name, positive(int(size)))


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


# What may follow `name: role`, in this order.
_CLAUSES = {
    "dtype": _Clause("{}", r"(?!(?:is|a|at)\b)\w+", BY_NAME.__getitem__),
    "struct": _Clause("{}", r"\S+ of \d+ bytes", _struct, "{0.name} of {0.size} bytes".format),
    "holds": _Clause("holding {}", r"\w+", BY_NAME.__getitem__),
    "read_as": _Clause("read as {}", r"\w+", BY_NAME.__getitem__),
    "packing": _Clause("packing {}", r"\w+"),
    "shape": _Clause("{}", r"\(.*\)", parsed_shape, stored_shape_text),
    "zeroed": _Clause("with {} zeroed", r"\d+", int),
    "is_optional": _Clause("{}", "or null", bool, lambda _: "or null"),
    "is_seed": _Clause("{}", "seed", bool, lambda _: "seed"),
    "stride_of": _Clause("striding {}", r"\w+"),
    "usage": _Clause("{}", "|".join(Usage), Usage),
    "multiple_of": _Clause("a multiple of {}", r"[1-9]\d*", int),
    "at_least": _Clause("at least {}", r"\d+", int),
    "keyword": _Clause("as {}", r"\w+"),
    "value": _Clause("is {}", ".+", parsed_size),
    "default": _Clause("= {}", r"\S+", _number),
}
_PARAMETER = re.compile(
    r"(?P<name>\w+): (?P<role>\w+)"
    + "".join(f"(?: {x.form.format(f'(?P<{key}>{x.pattern})')})?" for key, x in _CLAUSES.items())
)


def changed_fields(record: Parameter | Launch) -> Record:
    """The fields that differ from their defaults."""
    return {key: x for key, x in vars(record).items() if x != getattr(type(record), key, "")}


def require_ownable(path: object, location: Location) -> str:
    if not isinstance(path, str) or not (_OWNABLE.fullmatch(path) or path in DOT_FILES):
        raise InputError(
            f"it lists {path!r}, which is not a plain path inside the folder", location
        )
    return path


def typed(value: Any, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} stands where a {kind.__name__} belongs")
    return value


def positive(value: Any, most: int = MOST_BLOCKS) -> int:
    if not 0 < typed(value, int) <= most:
        raise ValueError(f"{value} stands where a number from 1 to {most} belongs")
    return int(value)


def parameter_text(parameter: Parameter) -> str:
    fields = changed_fields(parameter)
    clauses = (x.form.format(x.write(fields[key])) for key, x in _CLAUSES.items() if key in fields)
    return " ".join((f"{parameter.name}: {parameter.role}", *clauses))


@functools.cache
def parsed_parameter(text: str) -> Parameter:
    found = _PARAMETER.fullmatch(text)
    if not found:
        raise ValueError(f"{text!r:.40} is not a parameter")
    fields = {key: x.read(found[key]) for key, x in _CLAUSES.items() if found[key]}
    role = Role(found["role"])
    needs_dtype = role in (Role.SCALAR, Role.DEVICE_SCALAR)
    if (needs_dtype and "dtype" not in fields) or (role is Role.STRUCT) != ("struct" in fields):
        raise ValueError(f"the parameter {found['name']} has no type")
    return Parameter(found["name"], role, **fields)


def tile_fields(tile: Tile) -> Record:
    sizes = {"repeats": str(tile.repeats), "groups": str(tile.groups)}
    return {"tile": [tile.rows, tile.columns], **sizes, "resident_blocks": tile.resident_blocks}


def to_record(kernel: Kernel) -> Record:
    fields = {
        "name": kernel.name,
        "file": kernel.file,
        "op": kernel.op,
        "spec": kernel.spec != kernel.op and kernel.spec,
        "operation": kernel.operation,
        "pattern": kernel.pattern,
        "dtype": kernel.dtype.name,
        "to": kernel.target and kernel.target.name,
        "saturate": kernel.saturate,
        "gradient_of": kernel.gradient_of,
        "gradient_for": kernel.gradient_for,
        "columns": kernel.columns,
        "batch_invariant": kernel.batch_invariant,
        "promise": kernel.promise,
        "parameters": list(map(parameter_text, kernel.parameters)),
        **(tile_fields(kernel.tile) if kernel.tile else {}),
        "rule": kernel.launch.rule,
        **changed_fields(kernel.launch),
    }
    return {key: value for key, value in fields.items() if value}


def _take_tile(fields: Record) -> Tile:
    rows, columns = map(positive, fields.pop("tile"))
    repeats, groups = (parsed_size(fields.pop(key)) for key in ("repeats", "groups"))
    return Tile(rows, columns, repeats, groups, positive(fields.pop("resident_blocks")))


def _require_launchable(kernel: Kernel) -> None:
    launch, counts = kernel.launch, [x.name for x in kernel.with_role(Role.COUNT)]
    positive(launch.block, 1024)
    positive(launch.elements_per_block), positive(launch.most_blocks)
    positive(launch.fewest_per_block or 1), positive(launch.lanes or 1)
    if launch.row_length and not axes_in(parsed_size(launch.row_length)) <= {*counts}:
        raise ValueError(f"no parameter gives the row length {launch.row_length!r:.40}")
    if launch.cluster and (not launch.row_length or launch.elements_per_block < 8):
        raise ValueError("a launch in clusters has no row length")
    if not any(x.role is Role.OUTPUT or x.usage is Usage.UPDATED for x in kernel.parameters):
        raise ValueError(f"{kernel.name} has no output")
    typed(launch.is_dependent, bool)
    # These raise KeyError if a rule is unknown or lacks an argument.
    _ = kernel.grid_rule, kernel.cluster_rule


def _require_known_axes(kernel: Kernel) -> None:
    """A call learns an axis from an input that has it, or passes it as a count or part of one."""
    known = {x.name for x in kernel.with_role(Role.COUNT)}
    for x in kernel.with_role(Role.INPUT):
        known |= {size.name for size in x.shape or () if isinstance(size, Axis | Axes)}
    known = known.union(*(axes_in(x.value) for x in kernel.parameters if x.value))
    for x in kernel.parameters:
        for name in (y for size in x.shape or () for y in axes_in(size) - known):
            raise ValueError(f"the shape of {x.name} in {kernel.name} has the unknown axis {name}")


def from_record(record: Record, location: Location) -> Kernel:
    fields = dict(record)
    name, op = fields.pop("name"), fields.pop("op")
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError(f"it lists {name!r}, which is not a kernel's name", location)
    kernel = Kernel(
        name=name,
        file=require_ownable(fields.pop("file"), location),
        op=typed(op, str),
        spec=typed(fields.pop("spec", op), str),
        operation=typed(fields.pop("operation", ""), str),
        pattern=typed(fields.pop("pattern"), str),
        dtype=BY_NAME[fields.pop("dtype")],
        target=BY_NAME[fields.pop("to")] if "to" in fields else None,
        saturate=typed(fields.pop("saturate", False), bool),
        gradient_of=typed(fields.pop("gradient_of", ""), str) or None,
        gradient_for=typed(fields.pop("gradient_for", ""), str),
        columns=typed(fields.pop("columns", 0), int),
        batch_invariant=typed(fields.pop("batch_invariant", False), bool),
        promise=typed(fields.pop("promise", ""), str),
        parameters=tuple(map(parsed_parameter, typed(fields.pop("parameters"), list))),
        tile=_take_tile(fields) if "tile" in fields else None,
        launch=Launch(rule=fields.pop("rule"), **fields),  # which refuses any unknown field
    )
    _require_launchable(kernel)
    _require_known_axes(kernel)
    return kernel
