"""The plan of a row spec. It follows from the kernels' records alone."""

from codegen.families.rows.layouts import (
    broadcast_rows,
    give_row_layout,
    give_strides,
    index_axes,
    inner_axes,
    is_array,
    is_laid_out,
    row_stride,
    share_memory,
)
from codegen.families.rows.shapes import (
    DENSE,
    FLAT,
    FLAT_LAID_OUT,
    LAID_OUT,
    OVERALL,
    STRIDED,
    TOTALS,
    WIDE,
)
from codegen.plans.arrays import broadcast, is_dense, is_in_place, overlaps_itself, strides_in
from codegen.plans.binding import (
    another_input,
    bind,
    form_of,
    give_workspace,
    kernel_of_spec,
    launch,
    output,
    require_dtypes,
    require_flag,
    require_form,
    shape_of,
)
from codegen.plans.model import CallState, Entry, Operand, OwnType, RefusalError, Shape
from codegen.plans.signatures import Planner

FEW_ROWS = 32  # so few rows fill the GPU only if each has a cluster
SHARED_FROM = 12_288  # the columns from which a cluster pays for so few rows


def form_with_strides(call: CallState, kernel: Entry) -> int:
    strided = form_of(call, kernel, STRIDED)
    return strided if strided >= 0 else form_of(call, kernel, WIDE)


def form_with_layout(call: CallState, kernel: Entry) -> int:
    return max(form_of(call, kernel, LAID_OUT), form_of(call, kernel, FLAT_LAID_OUT))


def is_elementwise(call: CallState, kernel: Entry) -> bool:
    return max(form_of(call, kernel, FLAT), form_of(call, kernel, FLAT_LAID_OUT)) >= 0


def misfit(call: CallState, kernel: Entry) -> int:
    """Learns the widths of the call, and returns an input whose own is wrong, or -1."""
    found = -1
    for place in range(len(kernel.operands) - 1, -1, -1):
        operand = kernel.operands[place]
        shape = call.tensor(operand.name).shape
        if operand.role != "input" or not call.tensor(operand.name).exists:
            continue
        if len(shape) < max(index_axes(operand), 0) + inner_axes(operand):
            raise RefusalError(
                "shape", f"{operand.spec_name} must have shape {operand.shape_text}, not {shape}"
            )
        if inner_axes(operand) != 0 and operand.shape[-1].name != "":
            call.set_axes(
                operand.shape[-1].name, (shape[-1] * (2 if operand.packing != "" else 1),)
            )
    for place in range(len(kernel.operands) - 1, -1, -1):
        operand = kernel.operands[place]
        tensor = call.tensor(operand.name)
        is_checked = operand.role == "input" and tensor.exists and inner_axes(operand) != 0
        if is_checked and tensor.shape[-1] != operand.shape[-1].size(call):
            found = place
    return found


def kernel_for_widths(call: CallState, first: Entry) -> Entry:
    """Among the kernels that `columns=` has made."""
    closest = first
    built: Shape = ()
    for kernel in call.kernels:
        is_new = len(built) == 0 or built[-1] != kernel.columns
        is_helper = kernel.pattern == TOTALS or kernel.pattern == OVERALL
        if kernel.dtype == first.dtype and is_new and not is_helper:
            built = (*built, kernel.columns)
            if misfit(call, kernel) < 0:
                return kernel
            if misfit(call, kernel) > misfit(call, closest):
                closest = kernel
    operand = closest.operands[misfit(call, closest)]
    shape = call.tensor(operand.name).shape
    if first.columns != 0:
        raise RefusalError(
            "shape",
            f"it is built only for the widths {built}, and {operand.spec_name} has the shape "
            f"{shape}, not {operand.shape_text}",
        )
    require_widths(call, first)
    other = another_input(call, first, operand)
    wanted = (*shape[:-1], operand.shape[-1].size(call))
    raise RefusalError(
        "shape",
        f"{operand.spec_name} must have shape {operand.shape_text}, here {wanted}, not {shape}; "
        f"{other.spec_name} is {call.tensor(other.name).shape}",
    )


def require_widths(call: CallState, kernel: Entry) -> None:
    """The parts of a row need some widths to be multiples, or to be long enough."""
    for operand in kernel.operands:
        if operand.role != "count" or len(operand.shape) == 0:
            continue
        limits = operand.shape[0]
        width = call.size(operand.name)
        if width % limits.multiple_of != 0:
            raise RefusalError(
                "shape",
                f"{operand.name} is {width}, and must be a multiple of {limits.multiple_of}",
            )
        if width < limits.size(call):
            raise RefusalError(
                "shape", f"{operand.name} is {width}, and must be at least {limits.size(call)}"
            )


def broadcast_elements(call: CallState, kernel: Entry) -> Shape:
    """Gives every input of an elementwise spec the shape that they all broadcast to."""
    shape: Shape = ()
    for operand in kernel.operands:
        own = call.tensor(operand.name).shape
        if operand.role == "input" and operand.packing != "":
            if len(own) == 0:
                raise RefusalError("shape", "an array of shape () has no axis -1")
            own = (*own[:-1], 2 * own[-1])
        if operand.role == "input":
            shape = broadcast(shape, own)
    for operand in kernel.operands:
        tensor = call.tensor(operand.name)
        if operand.role == "input":
            wanted = (*shape[:-1], tensor.shape[-1]) if operand.packing != "" else shape
            call.put(operand.name, tensor.viewed(wanted, strides_in(tensor, wanted)))
    return shape


def has_row_stride(call: CallState, kernel: Entry, operand: Operand) -> bool:
    """Whether the array's rows lie as the kernel with strides can take them."""
    found = False
    strided = form_with_strides(call, kernel)
    for place in range(len(call.kernels[strided].operands) if strided >= 0 else 0):
        found = found or call.kernels[strided].operands[place].stride_of == operand.name
    return found and row_stride(call.tensor(operand.name)) >= 0


def needs_clusters(call: CallState, kernel: Entry) -> bool:
    """Under `batch_invariant` the width alone decides that, since it changes the order of sums."""
    wide = form_of(call, kernel, WIDE)
    if wide < 0 or not kernel.batch_invariant:
        return False
    return width_of(call, kernel) > call.kernels[wide].elements_per_block


def width_of(call: CallState, kernel: Entry) -> int:
    return kernel.columns if kernel.columns != 0 else call.size("columns")


def is_reachable(call: CallState, kernel: Entry, operand: Operand) -> bool:
    """Whether some kernel of the op is to use the array without a copy."""
    tensor = call.tensor(operand.name)
    if is_dense(tensor) or has_row_stride(call, kernel, operand):
        return True
    if needs_clusters(call, kernel):
        return False
    has_rows = index_axes(operand) >= 0
    if form_with_layout(call, kernel) < 0 or not (has_rows or is_laid_out(operand)):
        return False
    if not has_rows and form_of(call, kernel, TOTALS) >= 0:
        return False
    # A row spec's accesses along another axis do not coalesce, so a copy is then faster.
    is_across = has_rows and inner_axes(operand) != 0 and abs(tensor.strides[-1]) > 1
    is_slow = (
        is_across and form_of(call, kernel, DENSE) >= 0 and tensor.shape[-1] == call.size("columns")
    )
    return not (is_slow and call.can_copy())


def require_copy(call: CallState, kernel: Entry, operand: Operand) -> None:
    """A host that cannot copy the array names the kernel that would take it as it is."""
    if not call.can_copy() and index_axes(operand) >= 0:
        is_plain = inner_axes(operand) != 0 and row_stride(call.tensor(operand.name)) >= 0
        is_plain = is_plain and form_with_strides(call, kernel) < 0
        require_form(False, kernel, "", "_strided" if is_plain else "_broadcast")


def give_row_outputs(call: CallState, kernel: Entry, is_scalar: bool) -> None:
    for place in range(len(kernel.operands)):
        operand = kernel.operands[place]
        if operand.role != "output":
            continue
        if (
            operand.packing != ""
            and operand.shape[-1].name != ""
            and call.size(operand.shape[-1].name) % 2 != 0
        ):
            raise RefusalError(
                "shape", f"{operand.spec_name} is packed, so the width must be a multiple of 2"
            )
        out = output(
            call, operand, kernel.dtypes[place], () if is_scalar else shape_of(call, operand)
        )
        for earlier in range(place):
            other = kernel.operands[earlier]
            tensor = call.tensor(other.name)
            if other.role != "output" or not share_memory(tensor, out):
                continue
            are_direct = is_reachable(call, kernel, operand) and is_reachable(call, kernel, other)
            if are_direct or tensor.address == out.address:
                raise RefusalError(
                    "layout", f"the outputs {other.spec_name} and {operand.spec_name} share memory"
                )
    call.outputs_are_known()
    for operand in kernel.operands:
        out = call.tensor(operand.name)
        if operand.role == "output" and not is_reachable(call, kernel, operand):
            require_copy(call, kernel, operand)
            call.allocate(operand.name, out.dtype, out.shape)


def require_tables_apart(call: CallState, kernel: Entry) -> None:
    """A table is never copied, so no store may reach it but through its own rows."""
    for table in kernel.operands:
        if table.role != "input" or index_axes(table) <= 0:
            continue
        is_updated = table.usage == "updated"
        if is_updated and overlaps_itself(call.tensor(table.name)):
            raise RefusalError("layout", f"elements of {table.spec_name} share memory")
        for other in kernel.operands:
            may_clash = other.name != table.name and (is_updated or other.role == "output")
            if may_clash and share_memory(call.tensor(table.name), call.tensor(other.name)):
                raise RefusalError(
                    "layout", f"the table {table.spec_name} overlaps {other.spec_name}"
                )


def is_overwritten(call: CallState, kernel: Entry, operand: Operand) -> bool:
    """Whether the kernel might write over a part of this input that it has yet to read."""
    tensor = call.tensor(operand.name)
    for other in kernel.operands:
        out = call.tensor(other.name)
        if other.role != "output" or not share_memory(tensor, out):
            continue
        is_alike = other.shape_text == operand.shape_text and other.packing == operand.packing
        if operand.usage == "apart" or not is_alike or not is_in_place(tensor, out):
            return True
    return False


def form_for_arrays(call: CallState, kernel: Entry) -> int:
    """Copies the inputs that need it, and returns the simplest form that takes all the arrays."""
    are_dense = True
    have_row_strides = True
    for operand in kernel.operands:
        is_read = operand.role == "input" or operand.role == "device_scalar"
        if is_read and call.tensor(operand.name).exists:
            is_usable = is_reachable(call, kernel, operand)
            if not is_usable:
                require_copy(call, kernel, operand)
            if not is_usable or is_overwritten(call, kernel, operand):
                call.copy(operand.name)
        if is_array(operand) and not is_dense(call.tensor(operand.name)):
            are_dense = False
            have_row_strides = have_row_strides and has_row_stride(call, kernel, operand)
    form = max(form_of(call, kernel, DENSE), form_of(call, kernel, FLAT)) if are_dense else -1
    if form < 0 and have_row_strides:
        form = form_of(call, kernel, STRIDED)
    wide = form_of(call, kernel, WIDE) if have_row_strides else -1
    if form < 0 and wide < 0 and are_dense and is_elementwise(call, kernel):
        call.set_axes("columns", (call.size("row_axes") * call.size("columns"),))
        call.set_axes("row_axes", ())
    if form < 0:
        form = form_with_layout(call, kernel)
    if form < 0 or wide < 0:
        return max(form, wide)
    if kernel.batch_invariant:
        return wide if needs_clusters(call, kernel) else form
    columns = width_of(call, kernel)
    is_among_few = call.size("row_axes") <= FEW_ROWS and columns >= SHARED_FROM
    return wide if columns > call.kernels[form].elements_per_block or is_among_few else form


def rowwise(call: CallState, dtype: OwnType = "") -> None:
    kernel = kernel_of_spec(call, dtype)
    require_dtypes(call, kernel)
    require_flag(call, kernel)
    require_tables_apart(call, kernel)
    is_scalar = False
    if is_elementwise(call, kernel):
        shape = broadcast_elements(call, kernel)
        is_scalar = len(shape) == 0
        call.set_axes("row_axes", shape[:-1])
        call.set_axes("columns", (1,) if is_scalar else shape[-1:])
    else:
        kernel = kernel_for_widths(call, kernel)
        require_widths(call, kernel)
        call.set_axes("row_axes", broadcast_rows(call, kernel))
    totals = form_of(call, kernel, TOTALS)
    overall = form_of(call, kernel, OVERALL)
    for operand in kernel.operands:
        if operand.role == "output" and index_axes(operand) < 0:
            is_by_column = len(operand.shape) != 0
            is_there = (totals if is_by_column else overall) >= 0
            require_form(is_there, kernel, "", "_totals" if is_by_column else "_overall")
    if not is_scalar:
        bind(call, kernel)
    give_row_outputs(call, kernel, is_scalar)

    form = form_for_arrays(call, kernel)
    chosen = call.kernels[form]
    give_strides(call, chosen)
    if form == form_with_layout(call, kernel):
        give_row_layout(call, chosen)
    give_workspace(call, chosen)
    launch(call, chosen)
    if totals >= 0:
        launch(call, call.kernels[totals])
    if overall >= 0:
        launch(call, call.kernels[overall])


PLANS = {"rows": Planner(rowwise, flag="error", helpers=(TOTALS, OVERALL))}
