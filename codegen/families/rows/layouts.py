"""Where the arrays of a row spec's call lie. This is part of its plan."""

from codegen.kernel import constants
from codegen.plans.arrays import broadcast, is_dense, overlaps, strides_in
from codegen.plans.binding import operand_of
from codegen.plans.layouts import give_layout
from codegen.plans.model import CallState, Entry, Operand, RefusalError, Shape, Shapes, Tensor


def is_array(operand: Operand) -> bool:
    return operand.role == "input" or operand.role == "output"


def index_axes(operand: Operand) -> int:
    """How many axes come before those of the rows, as a table's do. -1 if it has no rows."""
    for axis in range(len(operand.shape)):
        if operand.shape[axis].is_several:
            return axis
    return -1


def inner_axes(operand: Operand) -> int:
    """1 if it has an axis along the row, and else 0."""
    return len(operand.shape) - 1 - index_axes(operand)


def rows_of(operand: Operand, tensor: Tensor) -> Tensor:
    """Its leading axes alone."""
    start = max(index_axes(operand), 0)
    end = len(tensor.shape) - inner_axes(operand)
    return tensor.viewed(tensor.shape[start:end], tensor.strides[start:end])


def broadcast_rows(call: CallState, kernel: Entry) -> Shape:
    """Gives every input the leading axes that they all broadcast to, and returns those."""
    shape: Shape = ()
    for operand in kernel.operands:
        tensor = call.tensor(operand.name)
        if operand.role != "input" or index_axes(operand) < 0 or not tensor.exists:
            continue
        own = rows_of(operand, tensor).shape
        for place in range(1, min(len(own), len(shape)) + 1):
            if own[-place] != shape[-place] and own[-place] != 1 and shape[-place] != 1:
                raise RefusalError(
                    "shape",
                    f"{operand.spec_name} must have shape {operand.shape_text}, and its rows {own} "
                    f"do not broadcast with those of the arrays before it, {shape}",
                )
        shape = broadcast(shape, own)
    for operand in kernel.operands:
        tensor = call.tensor(operand.name)
        start = index_axes(operand)
        if operand.role == "input" and start >= 0 and tensor.exists:
            end = len(tensor.shape) - inner_axes(operand)
            strides = strides_in(rows_of(operand, tensor), shape)
            call.put(
                operand.name,
                tensor.viewed(
                    (*tensor.shape[:start], *shape, *tensor.shape[end:]),
                    (*tensor.strides[:start], *strides, *tensor.strides[end:]),
                ),
            )
    return shape


def row_stride(tensor: Tensor) -> int:
    """The distance between its rows, or -1 unless they are dense and evenly spaced."""
    if is_dense(tensor):
        return tensor.shape[-1] if len(tensor.shape) != 0 else 1
    stride = -1
    following = 0
    for axis in range(len(tensor.shape) - 2, -1, -1):
        if tensor.shape[axis] == 1:
            continue
        if tensor.strides[axis] < 0 or (stride >= 0 and tensor.strides[axis] != following):
            return -1
        if stride < 0:
            stride = tensor.strides[axis]
        following = tensor.strides[axis] * tensor.shape[axis]
    return stride if tensor.strides[-1] == 1 or tensor.shape[-1] == 1 else -1


def reach_within(tensor: Tensor, pitch: int, direction: int) -> int:
    """As `reach`, along just the axes that do not move by entire pitches of bytes."""
    total = 0
    for axis in range(len(tensor.shape)):
        step = tensor.strides[axis] * tensor.item_bytes
        if abs(step) % pitch != 0:
            total += (tensor.shape[axis] - 1) * max(direction * step, 0)
    return total


def share_memory(a: Tensor, b: Tensor) -> bool:
    """As `overlaps`, except that slices of one array do not count if they lie side by side."""
    if not overlaps(a, b):
        return False
    for stride in (*a.strides, *b.strides):
        pitch = max(abs(stride), 1) * a.item_bytes
        start = b.address - reach_within(b, pitch, -1) - a.address + reach_within(a, pitch, -1)
        gap = (start % pitch + pitch) % pitch
        length = reach_within(a, pitch, 1) + reach_within(a, pitch, -1) + a.item_bytes
        end = gap + reach_within(b, pitch, 1) + reach_within(b, pitch, -1) + b.item_bytes
        if length <= gap and end <= pitch:
            return False
    return True


def is_laid_out(operand: Operand) -> bool:
    """Whether the kernel's RowLayout has the array."""
    if operand.role == "output":
        return index_axes(operand) >= 0
    return operand.role == "input" and operand.usage != "unused"


def give_strides(call: CallState, kernel: Entry) -> None:
    """Those that are counts: an array's between its rows, or a table's along each index axis."""
    axis = 0
    previous = ""
    for operand in kernel.operands:
        if operand.stride_of != "":
            tensor = call.tensor(operand.stride_of)
            axis = axis + 1 if operand.stride_of == previous else 0
            previous = operand.stride_of
            is_table = index_axes(operand_of(kernel, previous)) > 0
            call.set_axes(operand.name, (tensor.strides[axis] if is_table else row_stride(tensor),))


def row_run_width(shape: Shape, strides: Shape, column_stride: int) -> int:
    """As `row_layout.h` describes it."""
    bits = constants.access_bytes
    distance = 0
    for axis in range(len(shape)):
        stride = strides[axis] if shape[axis] > 1 else 0
        bits = bits | stride
        distance += (shape[axis] - 1) * abs(stride)
    if distance >> 31 != 0:
        return -1
    return bits & -bits if column_stride == 1 else 0


def give_row_layout(call: CallState, kernel: Entry) -> None:
    """With the bytes that `make_row_layout.h` gives it."""
    shape = call.axes("row_axes")
    strides: Shapes = ()
    for operand in kernel.operands:
        if is_laid_out(operand):
            tensor = call.tensor(operand.name)
            has_row = inner_axes(operand) != 0 and len(tensor.shape) != 0 and tensor.shape[-1] != 1
            column_stride = tensor.strides[-1] if has_row else 1
            rows = rows_of(operand, tensor) if len(tensor.shape) != 0 else tensor
            strides = (*strides, strides_in(rows, shape))
            call.add_word("layout", column_stride)
            call.add_word("layout", row_run_width(shape, strides[-1], column_stride))
    give_layout(call, "layout", shape, strides)
