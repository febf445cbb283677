"""Verifies any one of candle's kernels."""

from codegen.emit.kernel import Entry
from codegen.runtime.device import Device
from codegen.spec.instance import Instance
from codegen.spec.kinds import AnyInstance
from codegen.verify.candle import elementwise
from codegen.verify.candle.cases import cases
from codegen.verify.candle.running import run
from codegen.verify.inputs import generator
from codegen.verify.report import KernelReport
from codegen.verify.tensor_cases import Data


def verify_for_candle(
    device: Device, entry: Entry, instance: AnyInstance, report: KernelReport
) -> None:
    if isinstance(instance, Instance) and entry.file != "fill.cu":
        elementwise.verify(device, entry, instance, report)
        return
    report.promise = str(instance.promise)
    data = Data(entry.dtype, generator())
    for turn, (call, right) in enumerate(cases(entry, instance, data)):
        actual = run(device, entry, call, fenced=turn % 2 == 1).reshape(-1)
        report.launches += 1
        where = f"with {call}, at element {{}}"
        report.add(right.judge(actual), where.format)
