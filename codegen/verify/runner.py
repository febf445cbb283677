"""Verifies a folder's kernels, in tasks that each lie within one file."""

import functools
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import cast

from codegen.errors import CompileError, LaunchError
from codegen.kernel.record import Kernel
from codegen.runtime.backends import open_device
from codegen.runtime.call import Op
from codegen.runtime.cpu import CpuDevice
from codegen.runtime.cpu_cover import cover_of
from codegen.runtime.cuda import CudaDevice
from codegen.runtime.device import Device, DeviceOptions
from codegen.toolchain.scratch import clean_up_on_sigterm
from codegen.tree.folder import Folder
from codegen.verify.builds import check_in_each_build
from codegen.verify.report import KernelReport, Status, UnverifiableError

_MOST_IN_A_TASK = 64


def verify_kernel(folder: Folder, device: Device, kernel: Kernel) -> KernelReport:
    report = KernelReport(kernel.name)
    try:
        instance = folder.instance_of(kernel)
    except LookupError as error:
        report.notes.append(f"only compiled: {error}")
        return report
    report.ran_on = device.description
    try:
        op = Op(kernel.op, folder.siblings(kernel), folder.manifest, device)
        folder.target("checks").verify(op, kernel, instance, report)
    except LaunchError as error:
        report.problems.append(str(error))
    except UnverifiableError as error:
        report.notes.append(f"only compiled: {error}")
        return report
    report.conclude()
    return report


def _on_gpu(
    folder: Folder, device: CudaDevice, kernels: Sequence[Kernel]
) -> Iterator[KernelReport]:
    is_part = not kernels[0].is_elementwise and len({x.op for x in kernels}) == 1
    for kernel in kernels:
        if device.is_usable():
            device.prepare(kernel.file, [x.name for x in kernels] if is_part else ())
            yield verify_kernel(folder, device, kernel)
        else:
            yield KernelReport(kernel.name, notes=["not run: an earlier kernel faulted the GPU"])


def _on_cpu(folder: Folder, device: CpuDevice, kernels: Sequence[Kernel]) -> Iterator[KernelReport]:
    cover = cover_of(device, kernels)
    for disguise, error in cover.errors.items():
        raise CompileError(f"built for {disguise}: {error}")
    for kernel in kernels:
        own = replace(cover, builds=[x for x in cover.builds if kernel in x.kernels])
        check = functools.partial(verify_kernel, folder, kernel=kernel)
        yield check_in_each_build(own, check, may_agree=not kernel.tile)  # tensor cores round apart


def _verify_file(
    folder: Folder, device: Device, kernels: Sequence[Kernel]
) -> Iterator[KernelReport]:
    reports = (
        _on_cpu(folder, device, kernels)
        if isinstance(device, CpuDevice)
        else _on_gpu(folder, cast(CudaDevice, device), kernels)
    )
    done = 0
    try:
        for report in reports:
            done += 1
            yield report
    except (CompileError, LaunchError) as error:
        for kernel in kernels[done:]:
            yield KernelReport(kernel.name, Status.FAILED, problems=[str(error)])


def _for_verifying(options: DeviceOptions) -> DeviceOptions:
    return replace(options, watches_races=True)


@functools.cache
def _opened(folder: Folder, options: DeviceOptions) -> tuple[Folder, Device]:
    return folder, open_device(folder.path, folder.manifest, options)


def _in_worker(folder: Folder, options: DeviceOptions, names: Sequence[str]) -> list[KernelReport]:
    folder, device = _opened(folder, options)
    kernels = [x for x in folder.manifest.kernels if x.name in names]
    return list(_verify_file(folder, device, kernels))


def _effort(kernels: Sequence[Kernel]) -> int:
    """Roughly how long they take, so that the longest tasks can start first."""
    return sum(
        x.dtype.size if x.is_elementwise else 200 if x.operation == "rows" else 20 for x in kernels
    )


def verify_kernels(
    folder: Folder,
    kernels: Sequence[Kernel],
    options: DeviceOptions,
    jobs: int = 1,
    advance: Callable[[int], None] = lambda count: None,
) -> list[KernelReport]:
    """One report for each kernel, in their order."""
    options = _for_verifying(options)
    device = open_device(folder.path, folder.manifest, options)
    by_file: dict[tuple[str, str], list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        # Only the kernels of a task are built, so a slow op can be a task of its own.
        is_apart = jobs > 1 and not kernel.is_elementwise
        by_file[kernel.file, kernel.op * is_apart].append(kernel)
    reports: dict[str, KernelReport] = {}

    def gather(found: Iterable[KernelReport]) -> None:
        for report in found:
            reports[report.name] = report
            advance(1)

    if min(jobs, len(by_file)) == 1:
        for group in by_file.values():
            gather(_verify_file(folder, device, group))
        return [reports[kernel.name] for kernel in kernels]

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    unloaded = Folder(folder.path, folder.extra_specs)  # loaded specs cannot be pickled
    # A few large files would leave most processes idle.
    most = _MOST_IN_A_TASK
    groups = [x[i : i + most] for x in by_file.values() for i in range(0, len(x), most)]
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), clean_up_on_sigterm)
    try:
        tasks = {
            pool.submit(_in_worker, unloaded, options, [kernel.name for kernel in group]): group
            for group in sorted(groups, key=_effort, reverse=True)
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
    return [reports[kernel.name] for kernel in kernels]
