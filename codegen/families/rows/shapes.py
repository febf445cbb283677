"""The shapes of a row kernel's arrays, from the extents that the manifest stores."""

from dataclasses import replace

from codegen.kernel import constants
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Axes, Axis, Size, SymbolicShape, divide_up, larger, smaller
from codegen.language.extents import COLUMN, ELEMENT, ROW, Extent

DENSE, FLAT, STRIDED, WIDE, TOTALS = "rows", "flat", "strided_rows", "wide_rows", "totals"
SUFFIXES = {DENSE: "", FLAT: "", STRIDED: "_strided", WIDE: "_wide", TOTALS: "_totals"}
WITH_STRIDES = (STRIDED, WIDE)
USAGE = {
    WIDE: "For rows that are too wide for one block's shared memory, and for a few wide rows.",
    TOTALS: "Follows the op's other kernel, with the same workspace. Here n counts columns.",
}
PAIR = "pair"  # an extent beside those of the language
SEED = "seed"  # marks a scalar

ROWS, COLUMNS = Axes("row_axes"), Axis("columns")

# Format 1 of the manifest had a pattern for each of these ops, and no extents.
_FORMAT_1_PATTERNS = ("softmax", "log_softmax", "rms_norm", "layer_norm")
_FORMAT_1_DEFAULTS = {"weight": 1, "bias": -0.0, "eps": 1e-5}


def _from_format_1(parameter: Parameter) -> Parameter:
    default = _FORMAT_1_DEFAULTS.get(parameter.name)
    is_array = parameter.role in (Role.INPUT, Role.OUTPUT)
    extent = str(ELEMENT if default is None else COLUMN) if is_array else None
    return replace(parameter, default=default, extent=extent)


def has_elements(parameter: Parameter) -> bool:
    return parameter.extent in (str(ELEMENT), PAIR)


def _shape(extent: str, rows: SymbolicShape, columns: Size) -> SymbolicShape:
    if extent == PAIR:
        return (*rows, columns // 2)
    if extent.endswith(TOTALS):
        fitting = larger(constants.most_partial_sums // larger(columns, 1), 1)
        workers = smaller(smaller(rows[0], fitting), constants.most_workers)
        return (int(extent.split()[0]) * workers * columns,)
    found = Extent.parse(extent)
    if found.group:
        return (*rows, divide_up(columns, found.group))
    return {ELEMENT: (*rows, columns), ROW: rows, COLUMN: (columns,)}[found]


def completed(kernel: Kernel) -> Kernel | None:
    if kernel.pattern in _FORMAT_1_PATTERNS:
        kernel = replace(
            kernel, pattern=DENSE, parameters=tuple(map(_from_format_1, kernel.parameters))
        )
    if kernel.pattern not in SUFFIXES:
        return None
    is_even = any(x.extent == PAIR for x in kernel.parameters)
    columns = replace(COLUMNS, multiple_of=2) if is_even else COLUMNS
    values: dict[str, Size] = {
        "n": {FLAT: ROWS * columns, TOTALS: columns}.get(kernel.pattern, ROWS),
        "rows": ROWS,
    }

    def shaped(x: Parameter) -> Parameter:
        if x.role is Role.COUNT:
            return replace(x, value=values.get(x.name))
        if x.role in (Role.SCALAR, Role.DEVICE_SCALAR):
            return x
        shape = _shape(x.extent or "", (ROWS,), columns)
        return replace(x, shape=shape, is_optional=x.default is not None)

    try:
        return replace(kernel, parameters=tuple(map(shaped, kernel.parameters)), operation="rows")
    except (KeyError, ValueError):
        return None
