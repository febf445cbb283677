"""Times kernels beside the copy ceiling and their peers, all in one run."""

import functools
import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from codegen.bench import elementwise, mx, products, tensor
from codegen.bench.timing import copy_ceiling, median_seconds, queued_seconds
from codegen.bench.workload import RecordingOp, Workload, as_torch, stored_bytes
from codegen.emit.kernel import Entry
from codegen.runtime.backends import open_device
from codegen.runtime.device import DeviceOptions
from codegen.spec.instance import Instance
from codegen.spec.kinds import AnyInstance
from codegen.spec.tensor import TensorInstance
from codegen.tree.folder import Folder

PEERS = ("eager", "compile")


@dataclass
class Timing:
    name: str
    case: str = ""
    bytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)  # by "cuspec" or a peer's name
    problem: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        """Our speed over that of the faster peer."""
        theirs = [seconds for who, seconds in self.seconds.items() if who != "cuspec"]
        return min(theirs) / self.seconds["cuspec"] if theirs else None


@dataclass(frozen=True)
class Benchmark:
    ran_on: str
    pytorch: str | None
    elements: int
    ceiling: float  # bytes a second
    timings: list[Timing]

    def share(self, timing: Timing, who: str) -> float | None:
        """Of the copy ceiling, in percent."""
        seconds = timing.seconds.get(who)
        return seconds and 100 * timing.bytes / seconds / self.ceiling


def workloads(entry: Entry, instance: AnyInstance, count: int) -> Iterator[Workload]:
    if isinstance(instance, TensorInstance) and entry.tile:
        return products.workloads(entry, instance)
    if isinstance(instance, TensorInstance) and entry.target:
        return mx.workloads(entry, instance, count)
    if not isinstance(instance, Instance):
        return tensor.workloads(entry, instance, count)
    make = elementwise.strided if entry.pattern == "strided" else elementwise.contiguous
    return make(entry, instance, count)


def _seconds(work: Workload, run: Callable[[], object]) -> float:
    return queued_seconds(run) / work.turns if work.turns else median_seconds(run)


def _time_peers(torch: Any, work: Workload, peers: Sequence[str], timing: Timing) -> None:
    function, arguments = work.peer(torch), [as_torch(torch, x) for x in work.inputs]
    if function is None or any(argument is None for argument in arguments):
        return
    for peer in peers:
        call = function
        if peer == "compile" and work.turns:
            continue  # it would call cuBLAS, as eager does
        if peer == "compile":
            torch.compiler.reset()  # or it would soon stop specializing the shared lambdas
            call = torch.compile(function, dynamic=False, fullgraph=True)
        try:
            timing.seconds[peer] = _seconds(work, functools.partial(call, *arguments))
        except Exception as error:  # PyTorch has no one error for an op that it lacks
            timing.notes.append(f"{peer}: {(str(error) or type(error).__name__).splitlines()[0]}")


def _time(op: RecordingOp, name: str, work: Workload, torch: Any, peers: Sequence[str]) -> Timing:
    result = work.call(op)
    outputs = result if isinstance(result, tuple) else (result,)
    read = work.bytes_read or sum(map(stored_bytes, work.inputs))
    timing = Timing(name, work.case, read + sum(map(stored_bytes, outputs)))
    if not work.is_right(result):
        timing.problem = "not timed: its results are wrong; run `cuspec verify`"
        return timing
    timing.seconds["cuspec"] = _seconds(work, op.replay)
    if torch:
        _time_peers(torch, work, peers, timing)
    return timing


def run(
    folder: Folder,
    entries: Sequence[Entry],
    options: DeviceOptions,
    count: int,
    peers: Sequence[str],
    advance: Callable[[int], None],
) -> Benchmark:
    device = open_device(folder.path, folder.manifest, options)
    try:
        torch = importlib.import_module("torch") if peers else None
    except ImportError:
        torch = None
    ceiling, timings = copy_ceiling(), []
    for entry in entries:
        try:
            instance = folder.instance_of(entry)
        except LookupError as error:
            timings.append(Timing(entry.name, problem=f"not timed: {error}"))
        else:
            kernels = [entry] if entry.is_elementwise else folder.siblings(entry)
            for work in workloads(entry, instance, count):
                op = RecordingOp(entry.op, kernels, folder.manifest, device)
                timings.append(_time(op, entry.name, work, torch, peers))
                op.launches.clear()  # they refer back to it, and hold gigabytes
        advance(1)
    version = str(torch.__version__) if torch else None
    return Benchmark(device.description, version, count, max(ceiling, copy_ceiling()), timings)
