"""Verifies any one of candle's kernels."""

from codegen.kernel.record import Kernel
from codegen.language.instance import Instance
from codegen.language.kinds import AnyInstance
from codegen.runtime.device import Device
from codegen.verify.candle import elementwise
from codegen.verify.candle.cases import cases
from codegen.verify.candle.running import run
from codegen.verify.inputs import generator
from codegen.verify.report import KernelReport
from codegen.verify.tensor_cases import Data


def verify_for_candle(
    device: Device, kernel: Kernel, instance: AnyInstance, report: KernelReport
) -> None:
    if isinstance(instance, Instance) and kernel.file != "fill.cu":
        elementwise.verify(device, kernel, instance, report)
        return
    report.promise = str(instance.promise)
    data = Data(kernel.dtype, generator())
    for turn, (call, right) in enumerate(cases(kernel, instance, data)):
        actual = run(device, kernel, call, fenced=turn % 2 == 1).reshape(-1)
        report.launches += 1
        where = f"with {call}, at element {{}}"
        report.add(right.judge(actual), where.format)
