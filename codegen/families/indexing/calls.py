"""What Python adds to the ops that read and write by index: it can wait, and report a bad one."""

from dataclasses import replace

from codegen.runtime.interface import PythonForm, PythonParameter
from codegen.runtime.planning import PythonCall
from codegen.runtime.scalars import integer, switch


def _report_bad_indices(call: PythonCall) -> None:
    """Even a call that does not wait has the flag, since the kernel would trap without one."""
    op, library, axis = call.op, call.library, integer(call.op, "axis", call.values["axis"])
    waits = switch(op, "wait", call.values["wait"]) and not library.wants_only_shapes
    if waits and call.is_captured():
        return  # a CUDA graph cannot wait, so the kernel traps, as PyTorch's own do
    shape = call.tensor("x").shape
    size = shape[axis] if -len(shape) <= axis < len(shape) else 0  # or else the plan refuses it
    call.flag_bad_indices(f"an index is out of range for axis {axis}, of size {size}", waits)


_READING = PythonForm(
    (PythonParameter("wait", True),),
    by_name=("wait",),
    adapters=(_report_bad_indices,),
    indices="indices",
    remark="An index out of range raises IndexError or, with wait=False, reads 0.",
)
_WRITING = replace(_READING, remark=_READING.remark.replace("reads 0", "is skipped"))
CALLS = {
    **dict.fromkeys(("index_select", "gather"), _READING),
    **dict.fromkeys(("scatter", "scatter_add", "index_add"), _WRITING),
}
