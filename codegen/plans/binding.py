"""Finds a call's kernel, holds the tensors to its record, and launches it."""

from codegen.formats.dtypes import ALL
from codegen.kernel.grids import MOST_BLOCKS
from codegen.plans.arrays import is_dense, is_in_place, overlaps, overlaps_itself
from codegen.plans.model import CallState, Entry, Operand, RefusalError, Shape, Tensor, product

FP8_NAMES = [x.name for x in ALL if x.is_fp8]
# Ends every refusal for want of a kernel. The name before it is as `kernels` takes it: no prefix.
ADD_IT = "which this folder lacks; add it to the config's selection, and generate again"


def required(call: CallState, name: str) -> Tensor:
    tensor = call.tensor(name)
    if not tensor.exists:
        raise RefusalError("argument", f"it needs '{name}'")
    return tensor


def dense(call: CallState, name: str) -> Tensor:
    if not is_dense(required(call, name)):
        call.copy(name)
    return call.tensor(name)


def kernel_for(call: CallState, dtype: str, target: str) -> Entry:
    """The op's first kernel with this dtype and this target dtype."""
    has_dtype = False
    for kernel in call.kernels:
        if kernel.dtype == dtype and kernel.target == target:
            return kernel
        has_dtype = has_dtype or kernel.dtype == dtype
    if has_dtype:
        raise RefusalError("dtype", f"it does not support {dtype} with {target}")
    raise RefusalError("dtype", f"it does not support {dtype}; it has {call.dtypes}")


def form_of(call: CallState, kernel: Entry, pattern: str) -> int:
    """The index in `call.kernels` of the kernel's variant with this pattern, or -1."""
    for place in range(len(call.kernels)):
        other = call.kernels[place]
        is_alike = other.dtype == kernel.dtype and other.target == kernel.target
        if (
            is_alike
            and other.pattern == pattern
            and other.spec == kernel.spec
            and other.saturate == kernel.saturate
            and other.columns == kernel.columns
        ):
            return place
    return -1


def require_form(is_there: bool, kernel: Entry, infix: str, suffix: str) -> None:
    """Names a missing variant of the kernel: `<op><infix>_<dtypes><suffix>`."""
    if not is_there:
        gap = "_" if kernel.target != "" else ""
        raise RefusalError(
            "layout" if suffix == "_strided" or suffix == "_broadcast" else "argument",
            f"it needs {kernel.spec}{infix}_{kernel.dtype}{gap}{kernel.target}{suffix}, {ADD_IT}",
        )


def place_of(kernel: Entry, name: str) -> int:
    """The index of the kernel's operand with this name."""
    place = 0
    while kernel.operands[place].name != name:
        place += 1
    return place


def operand_of(kernel: Entry, name: str) -> Operand:
    return kernel.operands[place_of(kernel, name)]


def dtype_of(kernel: Entry, name: str) -> str:
    return kernel.dtypes[place_of(kernel, name)]


def has_role(kernel: Entry, role: str) -> bool:
    found = False
    for operand in kernel.operands:
        found = found or operand.role == role
    return found


def is_of(tensor: Tensor, dtype: str) -> bool:
    """Scales may come as plain bytes."""
    return tensor.dtype == dtype or (dtype == "f8e8m0" and tensor.dtype == "u8")


def dtype_among(call: CallState, kernel: Entry, role: str) -> str:
    """The dtype of the first given tensor in this role that has the op's own dtype, or ""."""
    for place in range(len(kernel.operands)):
        operand = kernel.operands[place]
        varies = operand.role == role and kernel.dtypes[place] == kernel.dtype
        for other in call.kernels:
            for index in range(len(other.operands) if varies else 0):
                if other.operands[index].name == operand.name:
                    varies = other.dtypes[index] == other.dtype
        if varies and call.tensor(operand.name).exists:
            return call.tensor(operand.name).dtype
    return ""


def kernel_of_spec(call: CallState, dtype: str) -> Entry:
    """A spec's kernel, by the dtype of the inputs, or else `dtype`, or else that of the outputs."""
    first = call.kernels[0]
    own = dtype_among(call, first, "input")
    if own == "":
        own = dtype if dtype != "" else dtype_among(call, first, "output")
    if own == "" and first.dtype != call.kernels[-1].dtype:
        raise RefusalError("argument", "it needs a dtype for its result")
    return first if own == "" else kernel_for(call, own, "")


def require_dtypes(call: CallState, kernel: Entry) -> None:
    for place in range(len(kernel.operands)):
        operand = kernel.operands[place]
        if operand.role != "input" and operand.role != "device_scalar":
            continue
        tensor = call.tensor(operand.name)
        wanted = kernel.dtypes[place]
        if not tensor.exists:
            if not operand.is_optional:
                raise RefusalError("argument", f"it needs '{operand.spec_name}'")
        elif not is_of(tensor, wanted):
            raise RefusalError("dtype", f"{operand.spec_name} must be {wanted}, not {tensor.dtype}")
        elif operand.role == "device_scalar" and product(tensor.shape) != 1:
            raise RefusalError(
                "shape", f"{operand.spec_name} must be one {wanted}, not of shape {tensor.shape}"
            )


def shape_of(call: CallState, operand: Operand) -> Shape:
    shape: Shape = ()
    for dimension in operand.shape:
        if dimension.is_several:
            shape = (*shape, *call.axes(dimension.name))
        else:
            shape = (*shape, dimension.size(call))
    return shape


def learn_sizes(call: CallState, operand: Operand, shape: Shape) -> None:
    """Takes from a shape the axes that are not yet known."""
    spare = len(shape)
    is_open = False
    for dimension in operand.shape:
        if dimension.is_several and not call.knows(dimension.name):
            is_open = True
        else:
            spare -= len(call.axes(dimension.name)) if dimension.is_several else 1
    if spare < 0 or (spare > 0 and not is_open):
        raise RefusalError(
            "shape", f"{operand.spec_name} must have shape {operand.shape_text}, not {shape}"
        )
    start = 0
    for dimension in operand.shape:
        if dimension.name != "" and not call.knows(dimension.name):
            length = spare if dimension.is_several else 1
            call.set_axes(dimension.name, shape[start : start + length])
        start += len(call.axes(dimension.name)) if dimension.is_several else 1


def another_input(call: CallState, kernel: Entry, operand: Operand) -> Operand:
    """An input for a shape error to name as well, since that one may be the wrong one."""
    for other in kernel.operands:
        if other.role == "input" and other.name != operand.name and call.tensor(other.name).exists:
            return other
    return operand


def bind(call: CallState, kernel: Entry) -> None:
    """Checks the inputs, and learns the sizes of the call from them."""
    require_dtypes(call, kernel)
    for operand in kernel.operands:
        if operand.role == "input" and call.tensor(operand.name).exists:
            learn_sizes(call, operand, call.tensor(operand.name).shape)
    for operand in kernel.operands:
        if operand.role != "input" or not call.tensor(operand.name).exists:
            continue
        shape = call.tensor(operand.name).shape
        wanted = shape_of(call, operand)
        if shape != wanted:
            other = another_input(call, kernel, operand)
            raise RefusalError(
                "shape",
                f"{operand.spec_name} must have shape {operand.shape_text}, here {wanted}, "
                f"not {shape}; {other.spec_name} is {call.tensor(other.name).shape}",
            )
        for dimension in operand.shape:
            if dimension.multiple_of > 1 and dimension.size(call) % dimension.multiple_of != 0:
                raise RefusalError(
                    "shape",
                    f"{operand.spec_name} has shape {operand.shape_text} = {shape}, and "
                    f"{dimension.name} must be a multiple of {dimension.multiple_of}",
                )


def bind_dense(call: CallState, kernel: Entry) -> None:
    bind(call, kernel)
    for operand in kernel.operands:
        if operand.role == "input" and not is_dense(call.tensor(operand.name)):
            call.copy(operand.name)


def output(call: CallState, operand: Operand, dtype: str, shape: Shape) -> Tensor:
    """The caller's output, checked against this dtype and shape, or else a new one."""
    out = call.tensor(operand.name)
    if not out.exists:
        call.allocate(operand.name, dtype, shape)
    elif not is_of(out, dtype) or out.shape != shape:
        raise RefusalError(
            "shape" if is_of(out, dtype) else "dtype",
            f"{operand.spec_name} is {out.dtype} of shape {out.shape}, "
            f"but the result is {dtype} of shape {shape}",
        )
    elif overlaps_itself(out):
        raise RefusalError("layout", f"elements of {operand.spec_name} share memory")
    return call.tensor(operand.name)


def dense_output(
    call: CallState, kernel: Entry, operand: Operand, dtype: str, shape: Shape, replaces: str
) -> None:
    """Provides an output that overlaps no array, though it may be the input `replaces`."""
    out = output(call, operand, dtype, shape)
    if not out.is_given:
        return
    fits = is_dense(out)
    for other in kernel.operands:
        tensor = call.tensor(other.name)
        if other.name == operand.name or other.role == "count" or not overlaps(tensor, out):
            continue
        if other.role == "output":
            raise RefusalError(
                "layout", f"the outputs {operand.spec_name} and {other.spec_name} share memory"
            )
        fits = fits and other.name == replaces and is_in_place(tensor, out)
    if not fits:
        call.allocate(operand.name, dtype, shape)


def dense_outputs(call: CallState, kernel: Entry, replaces: str) -> None:
    """Provides every output, with the dtype and shape that the record gives it."""
    for place in range(len(kernel.operands)):
        operand = kernel.operands[place]
        if operand.role == "output":
            dense_output(
                call, kernel, operand, kernel.dtypes[place], shape_of(call, operand), replaces
            )
    call.outputs_are_known()


def require_flag(call: CallState, kernel: Entry) -> None:
    """Checks the tensor in which a caller has an index out of range reported, if there is one."""
    error = call.tensor("error")
    for operand in kernel.operands:
        if operand.name != "error" or operand.role != "workspace" or not error.exists:
            continue
        for other in kernel.operands:
            if other.name != "error" and overlaps(call.tensor(other.name), error):
                raise RefusalError("layout", f"error overlaps {other.name}")
        if error.dtype != "i32" or product(error.shape) != 1:
            raise RefusalError(
                "dtype", f"error must be one i32, not {error.dtype} of shape {error.shape}"
            )


def give_workspace(call: CallState, kernel: Entry) -> None:
    for place in range(len(kernel.operands)):
        operand = kernel.operands[place]
        if operand.role == "workspace" and operand.name != "error":
            dtype = kernel.dtypes[place] if kernel.dtypes[place] != "" else "u8"
            call.scratch(operand.name, dtype, operand.count(call), operand.zeroed)


def launch_at_most(call: CallState, kernel: Entry, most_blocks: int) -> None:
    """Launches by the kernel's rule, unless the kernel has nothing to write."""
    has_work = False
    for operand in kernel.operands:
        if operand.role == "output" or operand.usage == "updated":
            has_work = has_work or product(call.tensor(operand.name).shape) != 0
    if has_work and operand_of(kernel, "n").count(call) != 0:
        cluster = kernel.cluster(call)
        call.start(kernel, min(max(kernel.blocks(call), 1), most_blocks // cluster), cluster)


def launch(call: CallState, kernel: Entry) -> None:
    launch_at_most(call, kernel, MOST_BLOCKS)


def finish(call: CallState, kernel: Entry) -> None:
    """The end of a plan with one launch, whose outputs replace no input."""
    dense_outputs(call, kernel, "")
    launch(call, kernel)
