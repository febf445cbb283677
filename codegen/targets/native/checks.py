"""Each kernel is tried by its family."""

from codegen import families
from codegen.compiler.kinds import AnyInstance
from codegen.kernel.record import Kernel
from codegen.language.declaration import Spec
from codegen.runtime.call import Op
from codegen.verify import calls
from codegen.verify.derivative import derivative_faults
from codegen.verify.report import KernelReport

outcomes = calls.outcomes


def verify(op: Op, kernel: Kernel, instance: AnyInstance, report: KernelReport) -> None:
    if isinstance(instance.spec, Spec) and instance.spec.forward:
        report.problems += derivative_faults(instance.spec, kernel.columns or None)
    families.lookup("cases", kernel).verify(op, kernel, instance, report)
