"""Each kernel is tried by its family."""

from codegen import families
from codegen.kernel.record import Kernel
from codegen.language.kinds import AnyInstance
from codegen.runtime.call import Op
from codegen.verify.report import KernelReport


def verify(op: Op, kernel: Kernel, instance: AnyInstance, report: KernelReport) -> None:
    families.lookup("cases", kernel)(op, kernel, instance, report)
