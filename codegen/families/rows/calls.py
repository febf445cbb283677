"""What Python adds to a row spec: another axis than the last, unsigned seeds, and IndexError."""

import numbers

from codegen.families.map.calls import choose_kernel
from codegen.families.rows import shapes
from codegen.kernel.record import Kernel, Role
from codegen.runtime.interface import PythonForm, PythonParameter
from codegen.runtime.planning import PythonCall


def _wrap_seeds(call: PythonCall) -> None:
    for x in call.operands.values():
        seed = call.values[x.spec_name] if x.is_seed else None
        if isinstance(seed, numbers.Integral) and 2**63 <= int(seed) < 2**64:
            call.fix(x.spec_name, int(seed) - 2**64)


def _report_bad_indices(call: PythonCall) -> None:
    """A GPU's kernel traps unless it is given an `error`, since no call waits for it."""
    if call.values["error"] is not None:
        call.give_updated("error", "error")
    elif call.library.waits:
        call.flag_bad_indices("an index is past the end of its table")


def _takes_axis(kernel: Kernel) -> bool:
    arrays = kernel.with_role(Role.INPUT, Role.OUTPUT)
    is_free = all(x.spec_name != "axis" and not x.is_seed for x in kernel.parameters)
    return (
        is_free
        and kernel.pattern not in shapes.ELEMENTWISE
        and all(map(shapes.has_elements, arrays))
    )


def _rowwise(kernel: Kernel) -> PythonForm:
    if any(x.name == "error" for x in kernel.with_role(Role.WORKSPACE)):
        return PythonForm(
            (PythonParameter("error", None),),
            by_name=("error",),
            adapters=(_wrap_seeds, choose_kernel, _report_bad_indices),
            remark="An index past the end of its table sets `error`, an i32. Without that it "
            "raises IndexError or, with arrays on a GPU, traps.",
        )
    if _takes_axis(kernel):
        adapters = (PythonCall.swap_axis, choose_kernel)
        return PythonForm((PythonParameter("axis", -1),), adapters=adapters)
    is_elementwise = kernel.pattern in shapes.ELEMENTWISE
    return PythonForm(adapters=(_wrap_seeds, choose_kernel), takes_numbers=is_elementwise)


CALLS = {"rows": _rowwise}
