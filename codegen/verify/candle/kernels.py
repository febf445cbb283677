"""Verifies any one of candle's kernels."""

from codegen.emit.kernel import Entry
from codegen.runtime.device import Device
from codegen.spec.instance import Instance
from codegen.spec.kinds import AnyInstance
from codegen.verify.candle import elementwise
from codegen.verify.candle.cases import cases
from codegen.verify.candle.running import run
from codegen.verify.inputs import generator_for
from codegen.verify.report import KernelReport
from codegen.verify.tensor_cases import Data


def verify_for_candle(
    device: Device, entry: Entry, instance: AnyInstance, report: KernelReport
) -> None:
    if isinstance(instance, Instance) and entry.file != "fill.cu":
        elementwise.verify(device, entry, instance, report)
        return
    report.promise = str(instance.promise)
    data = Data(entry.dtype, generator_for(entry.name))
    for turn, (call, right) in enumerate(cases(entry, instance, data)):
        actual = run(device, entry, call, fenced=turn % 2 == 1).reshape(-1)
        found = right.compare(actual)
        report.launches += 1
        report.count(found)
        where = f"with {call}, at element {{}}"
        report.add_failures(found, right.rounded, actual, right.dtype, where.format)
