"""The plans of the ops that read and write by index."""

from codegen.plans.arrays import checked_axis, divide_up, overlaps
from codegen.plans.binding import (
    bind_dense,
    dense_outputs,
    kernel_for,
    launch,
    launch_at_most,
    require_flag,
    required,
)
from codegen.plans.model import CallState, Entry, RefusalError, product
from codegen.plans.signatures import Planner


def bind_indexed(call: CallState, axis: int, replaces: str) -> Entry:
    x = required(call, "x")
    kernel = kernel_for(call, x.dtype, "")
    call.set_axes("outer", x.shape[: checked_axis(x, axis)])
    bind_dense(call, kernel)
    require_flag(call, kernel)
    dense_outputs(call, kernel, replaces)
    if call.size("size") == 0 and product(call.tensor("indices").shape) != 0:
        raise RefusalError("index", f"an index is out of range for axis {axis}, of size 0")
    return kernel


def gather(call: CallState, axis: int = 0) -> None:
    launch(call, bind_indexed(call, axis, ""))


def scatter(call: CallState, axis: int = 0) -> None:
    kernel = bind_indexed(call, axis, "x")
    # In place, the work is in proportion to the updates, and so is the grid.
    if overlaps(call.tensor("x"), call.tensor("out")):
        updates = product(call.tensor("source").shape)
        launch_at_most(call, kernel, max(divide_up(updates, kernel.threads), 1))
    else:
        launch(call, kernel)


PLANS = {
    **dict.fromkeys(("index_select", "gather"), Planner(gather, flag="error")),
    **dict.fromkeys(("scatter", "scatter_add", "index_add"), Planner(scatter, flag="error")),
}
