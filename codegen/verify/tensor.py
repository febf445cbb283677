"""Verifies a reduction or a tensor op, through the function that users call."""

from dataclasses import replace

import numpy as np

from codegen import dtypes
from codegen.dtypes import Array
from codegen.errors import LaunchError
from codegen.kernel.record import Kernel
from codegen.language.neutrality import identity_fault
from codegen.language.reduction import ReductionInstance
from codegen.language.tensor import TensorInstance
from codegen.runtime.call import Op
from codegen.runtime.functions import function_for
from codegen.runtime.indexing import IndexRangeError
from codegen.verify import mx_cases, product_cases, reduction_cases, tensor_cases
from codegen.verify.comparison import show
from codegen.verify.guarded import Conditions, GuardedOp
from codegen.verify.inputs import generator
from codegen.verify.report import KernelReport
from codegen.verify.tensor_cases import Case
from codegen.verify.tensor_reference import expect
from codegen.verify.verdict import Expectation

# An element that is left unwritten, or that depends on the grid, differs between the two.
_RUNS = (Conditions(poison=0xFF), Conditions(poison=0x01, grid=3, fenced=True))
_SHOWN = 4  # elements of each input, in a failure


def _run(
    op: Op, kernel: Kernel, case: Case, conditions: Conditions, report: KernelReport
) -> list[Array] | None:
    """None if the call was refused for an index out of range."""
    guarded = GuardedOp(op.name, op.kernels, op.manifest, op.device, conditions)
    try:
        try:
            result = function_for(kernel)(guarded, *case.arrays, **case.settings)
        except IndexRangeError:
            result = None
        guarded.require_intact()
    except LaunchError as error:
        raise LaunchError(f"with {case}, and {conditions}: {error}") from None
    report.launches += guarded.launched.count(kernel.name)
    if result is None:
        return None
    return [np.array(x, order="C") for x in (result if isinstance(result, tuple) else [result])]


def _check(
    op: Op,
    kernel: Kernel,
    instance: ReductionInstance | TensorInstance,
    case: Case,
    report: KernelReport,
) -> None:
    first, second = (_run(op, kernel, case, conditions, report) for conditions in _RUNS)
    if first is None or second is None or case.is_out_of_range:
        if (first is None, second is None) != (case.is_out_of_range,) * 2:
            report.problems.append(f"with {case}: the check of the indices gave the wrong answer")
        return
    expected = expect(instance, case.arrays, case.settings, case.is_exact)
    for right, result, repeated in zip(expected, first, second, strict=True):
        _judge(kernel, case, right, result, repeated, report)


def _start(array: Array) -> str:
    x = array.reshape(-1)
    shown = [show(x, i, dtypes.parse(x.dtype)) for i in range(min(_SHOWN, x.size))]
    return ", ".join([*shown, "..."] if x.size > _SHOWN else shown)


def _judge(
    kernel: Kernel,
    case: Case,
    right: Expectation,
    first: Array,
    second: Array,
    report: KernelReport,
) -> None:
    if first.shape != right.exact.shape:
        report.problems.append(f"with {case}: the shape is {first.shape}, not {right.exact.shape}")
        return

    def circumstances(index: int) -> str:
        x, place = case.arrays[0], tuple(map(int, np.unravel_index(index, first.shape)))
        if not isinstance(axes := case.settings.get("axis"), tuple):
            return f"with {case}, x starting {_start(x)}; at {place}"
        elements = np.moveaxis(x, axes, range(-len(axes), 0))[(*place, ...)]
        return f"the {elements.size} element(s) {_start(elements)}, at {place} with {case}"

    verdict = right.judge(first.reshape(-1))
    report.add(verdict, circumstances)
    if not verdict.wrong.any() and first.tobytes() != second.tobytes():
        report.problems.append(f"with {case}: {_RUNS[1]} gave other bits than {_RUNS[0]}")


def verify(
    op: Op, kernel: Kernel, instance: ReductionInstance | TensorInstance, report: KernelReport
) -> None:
    data = tensor_cases.Data(kernel.dtype, generator())
    if isinstance(instance, ReductionInstance):
        if fault := identity_fault(instance, with_extremes=True):
            report.problems.append(f"{instance.spec.location}: {fault}")
        cases = reduction_cases.cases(instance, data)
    elif kernel.tile:
        op = replace(op, kernels=[kernel])  # or a call would choose among its siblings
        cases = product_cases.cases(kernel, data, is_roomy=op.device.backend != "cpu")
    elif kernel.target:
        cases = mx_cases.cases(kernel, data)
    else:
        cases = tensor_cases.tensor_cases(kernel, data)
    report.promise = instance.promise
    for case in cases:
        _check(op, kernel, instance, case, report)
    if not report.launches:
        report.problems.append("no case launched this kernel")
