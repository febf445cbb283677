"""Verifies a folder's kernels, one file to a task."""

import functools
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from codegen.emit.kernel import Entry
from codegen.errors import CompileError, LaunchError
from codegen.runtime.backends import open_device
from codegen.runtime.call import Op
from codegen.runtime.device import Device, DeviceOptions
from codegen.spec.instance import Instance
from codegen.targets.candle.kernels import PATTERN as CANDLE
from codegen.tree.folder import Folder
from codegen.verify import elementwise, strided, tensor
from codegen.verify.candle.kernels import verify_for_candle
from codegen.verify.report import KernelReport, Status, UnverifiableError

_MOST_IN_A_TASK = 64


def _verify_kernel(folder: Folder, device: Device, entry: Entry) -> KernelReport:
    report = KernelReport(entry.name)
    try:
        instance = folder.instance_of(entry)
    except LookupError as error:
        report.notes.append(f"only compiled: {error}")
        return report
    report.ran_on = device.description
    try:
        op = Op(entry.op, folder.siblings(entry), folder.manifest, device)
        if entry.pattern == CANDLE:
            verify_for_candle(device, entry, instance, report)
        elif not isinstance(instance, Instance):
            tensor.verify(op, entry, instance, report)
        elif entry.pattern == "strided":
            strided.verify(op, entry, instance, report)
        else:
            elementwise.verify(op, entry, instance, report)
    except LaunchError as error:
        report.problems.append(str(error))
    except UnverifiableError as error:
        report.notes.append(f"only compiled: {error}")
        return report
    report.conclude()
    return report


def _verify_file(folder: Folder, device: Device, entries: Sequence[Entry]) -> list[KernelReport]:
    reports: list[KernelReport] = []
    for entry in entries:
        if not device.is_usable():
            reports.append(
                KernelReport(entry.name, notes=["not run: an earlier kernel faulted the GPU"])
            )
            continue
        try:
            device.prepare(entry.file)
        except (CompileError, LaunchError) as error:
            return [KernelReport(x.name, Status.FAILED, problems=[str(error)]) for x in entries]
        reports.append(_verify_kernel(folder, device, entry))
    return reports


@functools.cache
def _opened(folder: Folder, options: DeviceOptions) -> tuple[Folder, Device]:
    return folder, open_device(folder.path, folder.manifest, options)


def _in_worker(folder: Folder, options: DeviceOptions, names: Sequence[str]) -> list[KernelReport]:
    folder, device = _opened(folder, options)
    return _verify_file(folder, device, [x for x in folder.manifest.kernels if x.name in names])


def verify_kernels(
    folder: Folder,
    entries: Sequence[Entry],
    options: DeviceOptions,
    jobs: int = 1,
    advance: Callable[[int], None] = lambda count: None,
) -> list[KernelReport]:
    """One report for each entry, in their order."""
    device = open_device(folder.path, folder.manifest, options)
    by_file: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_file[entry.file].append(entry)
    reports: dict[str, KernelReport] = {}

    def gather(found: Sequence[KernelReport]) -> None:
        reports.update({report.name: report for report in found})
        advance(len(found))

    if min(jobs, len(by_file)) == 1:
        for group in by_file.values():
            gather(_verify_file(folder, device, group))
        return [reports[entry.name] for entry in entries]

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    unloaded = Folder(folder.path, folder.extra_specs)  # loaded specs cannot be pickled
    # A few large files would leave most processes idle.
    most = _MOST_IN_A_TASK
    groups = [x[i : i + most] for x in by_file.values() for i in range(0, len(x), most)]
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        tasks = {
            pool.submit(_in_worker, unloaded, options, [entry.name for entry in group]): group
            for group in sorted(groups, key=lambda group: -len(group) * group[0].dtype.size)
        }
        for task in as_completed(tasks):
            try:
                gather(task.result())
            except BrokenProcessPool:
                gather(
                    [KernelReport(x.name, notes=["not run: a worker died"]) for x in tasks[task]]
                )
    finally:
        pool.shutdown(cancel_futures=True)
    return [reports[entry.name] for entry in entries]
