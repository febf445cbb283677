"""The plans of the linear layers on packed weights."""

from codegen.families.packing.kernels import REORDER
from codegen.families.packing.plans import (
    COLUMNS_AXIS,
    DEPTH_AXIS,
    FORMAT_AXIS,
    FORMAT_NAMES,
    SOURCE_AXIS,
    format_number,
    kernel_for_label,
)
from codegen.families.products.plans import (
    MULTIPROCESSORS,
    are_forms_of_one,
    count_tiles,
    give_result,
    give_splits,
    smallest_fit,
)
from codegen.formats.block_formats import FORMATS
from codegen.formats.packed_layout import LAYOUT_VERSION
from codegen.plans.arrays import divide_up, row_major
from codegen.plans.binding import ADD_IT, bind_dense, dense, launch, operand_of, required, shape_of
from codegen.plans.model import CallState, Entry, RefusalError, ResultType, product
from codegen.plans.signatures import Planner

LEAST_PACKED_DEPTH = 256  # for each part of a block, in a split that pays
MEDIUM_ROWS = 64


def source_depth(call: CallState) -> int:
    """That of x, if its rows must be put into the weights' order, and otherwise 0."""
    return call.size("source_depth")


def reorder_form(call: CallState, kernel: Entry) -> Entry:
    for other in call.kernels:
        is_alike = other.dtype == kernel.dtype and other.tile_rows == 0
        if is_alike and format_number(call, other) == format_number(call, kernel):
            return other
    name = FORMAT_NAMES[format_number(call, kernel) - 1]
    raise RefusalError(
        "argument",
        f"for a g_idx it needs {kernel.spec}_{name}_reorder_{kernel.dtype}_u8, {ADD_IT}",
    )


def prepare_reordering(call: CallState, kernel: Entry, out_dtype: str, depth: int) -> None:
    """The product then reads x from the workspace, and passes over each matrix's last strip."""
    reorder_form(call, kernel)
    rows = call.tensor("x").shape[:-1]
    call.put("unordered", dense(call, "x"))
    strips = dense(call, "strips")
    give_result(call, kernel, out_dtype, (*rows, call.tensor("label").shape[COLUMNS_AXIS]))
    call.scratch("reordered", kernel.dtype, product(rows) * depth, 0)
    call.put("x", call.tensor("reordered").viewed((*rows, depth), row_major((*rows, depth))))
    shape = (*strips.shape[:-2], strips.shape[-2] - 1, strips.shape[-1])
    call.put("strips", strips.viewed(shape, row_major(shape)))


def bind_packed(call: CallState, out_dtype: str, expert_axes: int) -> Entry:
    x = required(call, "x")
    kernel = kernel_for_label(call, x.dtype)
    label = call.tensor("label")
    depth = label.shape[DEPTH_AXIS]
    call.set_axes(
        "source_depth", (label.shape[SOURCE_AXIS] if len(label.shape) > SOURCE_AXIS else 0,)
    )
    call.set_axes("spare_strips", (min(source_depth(call), 1),))
    wanted = source_depth(call) if source_depth(call) != 0 else depth
    if x.shape[-1:] != (wanted,):
        raise RefusalError("shape", f"x has shape {x.shape}, and the weights a depth of {wanted}")
    if len(required(call, "strips").shape) != 2 + expert_axes:
        raise RefusalError(
            "shape", "linear takes weights of shape (N, K), and grouped_linear those of (E, N, K)"
        )
    shape = (0, LAYOUT_VERSION, *label.shape[FORMAT_AXIS:SOURCE_AXIS])  # as the kernels know it
    call.put("label", label.viewed(shape, row_major(shape)))
    if source_depth(call) != 0:
        prepare_reordering(call, kernel, out_dtype, depth)
    bind_dense(call, kernel)
    if source_depth(call) == 0:
        give_result(call, kernel, out_dtype, shape_of(call, operand_of(kernel, "out")))
    return kernel


def launch_in_order(call: CallState, kernel: Entry) -> None:
    if source_depth(call) != 0:
        call.set_axes("rows", call.tensor("x").shape[:-1])
        call.set_axes("experts", call.tensor("strips").shape[:-2])
        call.put("starts", call.tensor("offsets"))
        launch(call, reorder_form(call, kernel))
    launch(call, kernel)


def narrowest(call: CallState, like: Entry) -> Entry:
    kernel = like
    for other in call.kernels:
        is_narrower = other.tile_rows == like.tile_rows and other.tile_columns < kernel.tile_columns
        if are_forms_of_one(other, like) and is_narrower:
            kernel = other
    return kernel


def linear(call: CallState, out_dtype: ResultType = "", splits: int = 0) -> None:
    kernel = bind_packed(call, out_dtype, 0)
    rows = call.size("rows")
    kernel = smallest_fit(call, kernel, rows)
    # Small tiles that all run at once are faster than large ones with a split depth.
    finer = narrowest(call, smallest_fit(call, kernel, min(rows, MEDIUM_ROWS)))
    if count_tiles(call, finer, rows) <= MULTIPROCESSORS:
        kernel = finer
    wanted = splits
    if kernel.batch_invariant:  # one tile and one order of sums for any number of rows
        if splits > 1:
            raise RefusalError("argument", "with batch_invariant the depth is not split")
        kernel = smallest_fit(call, kernel, MEDIUM_ROWS)
        wanted = 1 if splits == 0 else splits
    give_splits(call, kernel, count_tiles(call, kernel, rows), wanted, LEAST_PACKED_DEPTH)
    launch_in_order(call, kernel)


def grouped_linear(call: CallState, out_dtype: ResultType = "") -> None:
    kernel = bind_packed(call, out_dtype, 1)
    # The host does not know each expert's rows, so this leaves room for twice their mean.
    rows = min(2 * divide_up(call.size("n"), call.size("experts")), call.size("n"))
    launch_in_order(call, smallest_fit(call, kernel, rows))


_HIDDEN = ("unordered", "starts", "reordered")
PLANS = {
    op.__name__: Planner(
        op, hidden=_HIDDEN, helpers=tuple(f"{op.__name__}_{x.name}{REORDER}" for x in FORMATS)
    )
    for op in (linear, grouped_linear)
}
