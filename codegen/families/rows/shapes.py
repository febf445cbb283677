"""The patterns of a row spec's kernels, and the shapes of their arrays."""

from codegen.kernel import constants
from codegen.kernel.record import Parameter
from codegen.kernel.sizes import Axes, Axis, Size, larger, smaller

DENSE, FLAT, STRIDED, WIDE = "rows", "flat", "strided_rows", "wide_rows"
LAID_OUT, FLAT_LAID_OUT = "laid_out_rows", "laid_out_flat"  # these take a RowLayout
TOTALS, OVERALL = "totals", "overall"
WITH_STRIDES, WITH_LAYOUT, HELPERS = (STRIDED, WIDE), (LAID_OUT, FLAT_LAID_OUT), (TOTALS, OVERALL)
ELEMENTWISE = (FLAT, FLAT_LAID_OUT)
USAGE = {
    WIDE: "For rows that are too wide for one block's shared memory, and for a few wide rows.",
    TOTALS: "Follows the op's other kernel, with the same workspace.",
    OVERALL: "Follows the op's first kernel, with the same partials.",
}
ROWS = Axes("row_axes")
_WORKSPACE_ROWS = 512  # more than row_totals.cuh uses, but a released kernel keeps its shapes


def has_elements(parameter: Parameter) -> bool:
    """Whether it is an array with an entry for each element, in a kernel of one width."""
    shape = parameter.shape or ()
    return bool(parameter.packing) or (len(shape) == 2 and isinstance(shape[1], Axis | int))


def has_no_rows(parameter: Parameter) -> bool:
    return not any(isinstance(x, Axes) for x in parameter.shape or ())


def is_table(parameter: Parameter) -> bool:
    return any(isinstance(x, Axes) for x in (parameter.shape or ())[1:])


def workspace_size(totals: int, columns: Size | int) -> Size:
    """Each worker has a row of partial sums for each sum over all rows."""
    fitting = larger(constants.most_partial_sums // larger(columns, 1), 1)
    workers: Size = smaller(smaller(ROWS, fitting), _WORKSPACE_ROWS)
    return totals * workers * columns
