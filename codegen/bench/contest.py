"""Times some kernels in one process, each beside PyTorch's forms of it."""

import gc
import importlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from codegen import families
from codegen.bench.results import OURS, WRONG, Timing
from codegen.bench.timing import (
    await_full_speed,
    median_seconds,
    queued_seconds,
    replayed_seconds,
    replayed_torch_seconds,
)
from codegen.bench.workload import Peer, RecordingOp, Workload, as_torch, stored_bytes
from codegen.kernel.record import Kernel
from codegen.runtime.backends import open_device
from codegen.runtime.cuda import require_cupy
from codegen.runtime.device import DeviceOptions
from codegen.runtime.planning import MissingKernelError
from codegen.tree.folder import Folder

_BRIEF = 1 << 24  # elements; with fewer, a launch may take less time than Python needs to make it
_REPLAYS = 50
PEER_PACKAGES = {"liger": "liger_kernel", "flashinfer": "flashinfer", "humming": "humming"}
PEERS = ("eager", "compile", *PEER_PACKAGES)


@dataclass(frozen=True)
class Setting:
    folder: Folder
    options: DeviceOptions
    elements: int
    peers: Sequence[str]
    jobs: int = 1
    against: Path | None = None  # a folder of other people's kernels, for a target that has such


def import_torch(peers: Sequence[str]) -> Any:
    try:
        return importlib.import_module("torch") if peers else None
    except ImportError:
        return None


def _first_line(error: Exception) -> str:
    return (str(error) or type(error).__name__).splitlines()[0]


def _as_launch(form: Peer, turns: Sequence[Sequence[Any]]) -> Callable[[int], object]:
    return lambda stream: [form(*x) for x in turns]  # PyTorch knows its current stream


class _NotYetError(Exception):
    """Ends a call that was made only to compile it."""


class Contest:
    """First `compile`, which others may do at the same time; then `timings`, alone on the GPU."""

    def __init__(self, setting: Setting, names: Sequence[str]) -> None:
        folder = setting.folder
        self._setting = setting
        self._device = open_device(folder.path, folder.manifest, setting.options)
        self._torch = import_torch(setting.peers)
        by_name = {kernel.name: kernel for kernel in folder.manifest.kernels}
        self._kernels = [by_name[name] for name in names]
        self._compiled: dict[tuple[str, str], Peer | Exception] = {}
        self._is_timing = False

    def compile(self) -> None:
        for kernel in self._kernels:
            self._device.prepare(kernel.file)
            if self._torch and "compile" in self._setting.peers:
                with suppress(LookupError, MemoryError):
                    for work in self._workloads(kernel):
                        self._compile_peer(kernel, work)
                self._release_memory()
        gc.collect()  # tracing leaves cycles that hold arrays
        self._release_memory()

    def timings(self, ceiling: float) -> Iterator[Timing]:
        self._is_timing = True
        await_full_speed(ceiling)
        for kernel in self._kernels:
            try:
                found = self._workloads(kernel)
            except LookupError as error:
                yield Timing(kernel.name, problem=f"not timed: {error}")
                continue
            try:
                yield from (self._time(kernel, work) for work in found)
            except MissingKernelError as error:
                yield Timing(kernel.name, problem=f"not timed: {error}")
            except MemoryError:
                yield Timing(kernel.name, problem="not timed: out of memory; lower --elements")

    def _workloads(self, kernel: Kernel) -> Iterator[Workload]:
        instance = self._setting.folder.instance_of(kernel)
        make = families.lookup("workloads", kernel)
        found: Iterator[Workload] = make(kernel, instance, self._setting.elements)
        return found

    def _release_memory(self) -> None:
        require_cupy().get_default_memory_pool().free_all_blocks()
        if self._torch:
            self._torch.cuda.empty_cache()

    def _peer(self, work: Workload) -> tuple[Peer | None, list[Any]]:
        arguments = [as_torch(self._torch, x) for x in work.inputs]
        return None if any(x is None for x in arguments) else work.peer(self._torch), arguments

    def _inductor(self, graph: Any, examples: Any) -> Peer:
        """PyTorch's compiler. A kernel tunes itself when it first runs, so that has to wait."""
        compiled = self._torch._dynamo.lookup_backend("inductor")(graph, examples)

        def run(*arguments: Any) -> Any:
            if not self._is_timing:
                raise _NotYetError
            return compiled(*arguments)

        return run

    def _compile_peer(self, kernel: Kernel, work: Workload) -> None:
        function, arguments = self._peer(work)
        if function is None or work.turns:  # for a product it would call cuBLAS, as eager does
            return
        config = self._torch._dynamo.config  # at its usual limits, it stops compiling our lambdas
        config.recompile_limit = config.accumulated_recompile_limit = 1 << 20
        call = self._torch.compile(function, backend=self._inductor, dynamic=False, fullgraph=True)
        self._compiled[kernel.name, work.case] = call
        logging.disable(logging.CRITICAL)  # it logs pages for each op that it cannot compile
        try:
            call(*arguments)
        except _NotYetError:
            pass
        except Exception as error:  # PyTorch has no one error for an op that it lacks
            self._compiled[kernel.name, work.case] = RuntimeError(_first_line(error))
        finally:
            logging.disable(logging.NOTSET)

    def _seconds(self, work: Workload, launch: Callable[[int], object]) -> float:
        """`launch` takes the current stream."""
        if work.turns:
            return queued_seconds(lambda: launch(0)) / work.turns
        if self._setting.elements >= _BRIEF and not work.copies:
            return median_seconds(lambda: launch(0))
        replay = partial(replayed_torch_seconds, self._torch) if self._torch else replayed_seconds
        if work.copies:
            return replay(launch, 1, True) / (1 + len(work.copies))
        return replay(launch, _REPLAYS, False)

    def _time(self, kernel: Kernel, work: Workload) -> Timing:
        folder = self._setting.folder
        kernels = [kernel] if kernel.is_elementwise else folder.siblings(kernel)
        op = RecordingOp(kernel.op, kernels, folder.manifest, self._device)
        result = work.call(op)
        outputs = result if isinstance(result, tuple) else (result,)
        read = work.bytes_read or sum(map(stored_bytes, work.inputs))
        timing = Timing(kernel.name, work.case, read + sum(map(stored_bytes, outputs)))
        if not work.is_right(result):
            timing.problem = WRONG
            return timing
        for copy in work.copies:
            copy.call(op)
        timing.seconds[OURS] = self._seconds(work, op.replay)
        if not self._torch:
            return timing
        turns = [[as_torch(self._torch, x) for x in y.inputs] for y in (work, *work.copies)]
        compiled = self._compiled.pop((kernel.name, work.case), None)
        forms = {"eager": self._peer(work)[0], "compile": compiled, **work.libraries}
        for peer in self._setting.peers:
            try:
                if isinstance(form := forms.get(peer), Exception):
                    raise form
                if form:
                    timing.seconds[peer] = self._seconds(work, _as_launch(form, turns))
            except Exception as error:
                timing.notes.append(f"{peer}: {_first_line(error)}")
                with suppress(RuntimeError):  # a refused launch is reported again by the next one
                    self._torch.ones(1, device="cuda")
        return timing
