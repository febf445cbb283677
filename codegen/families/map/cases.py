"""An elementwise kernel is tried on its values, and then on how it walks memory."""

from codegen.families.map import layouts, walks
from codegen.kernel.record import Kernel
from codegen.language.instance import Instance
from codegen.runtime.call import Op
from codegen.verify.report import KernelReport

_BY_PATTERN = {"elementwise": walks.verify, "strided": layouts.verify}


def _check(op: Op, kernel: Kernel, instance: Instance, report: KernelReport) -> None:
    _BY_PATTERN[kernel.pattern](op, kernel, instance, report)


CHECKS = {"elementwise": _check, "cast": _check}
