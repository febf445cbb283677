"""The plans of the conversions to and from the microscaling formats."""

from codegen.plans.binding import bind_dense, dense_outputs, kernel_for, launch, required
from codegen.plans.model import Call, ResultType
from codegen.plans.signatures import Planner


def format_of_codes(call: Call) -> str:
    """Plain bytes are fp4, packed two to each."""
    dtype = required(call, "codes").dtype
    return "f4e2m1" if dtype == "u8" else dtype


def mx_quantize(call: Call, to: ResultType) -> None:
    kernel = kernel_for(call, required(call, "x").dtype, to if to != "" else format_of_codes(call))
    bind_dense(call, kernel)
    dense_outputs(call, kernel, "")
    launch(call, kernel)


def mx_dequantize(call: Call, to: ResultType) -> None:
    kernel = kernel_for(
        call, format_of_codes(call), to if to != "" else required(call, "out").dtype
    )
    shape = call.tensor("codes").shape
    if kernel.dtype == "f4e2m1" and len(shape) != 0:
        call.set_axes("columns", (2 * shape[-1],))
    bind_dense(call, kernel)
    dense_outputs(call, kernel, "")
    launch(call, kernel)


PLANS = {"mx_quantize": Planner(mx_quantize), "mx_dequantize": Planner(mx_dequantize)}
