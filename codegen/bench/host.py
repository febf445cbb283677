"""The host's time for one call on small tensors, beside PyTorch eager's."""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from codegen.errors import InputError, MachineError
from codegen.families.small_calls import small_calls
from codegen.formats.dtypes import BF16
from codegen.runtime.kernels import Kernels
from codegen.tree.folder import Folder

# Few enough that the GPU's queue never fills, which would make the host wait.
_CALLS = 100
_ROUNDS = 51


@dataclass(frozen=True)
class HostTime:
    call: str
    seconds: Mapping[str, float]  # of "eager", "load" and, if it is installed, "binding"


def _medians(torch: Any, calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """The calls take turns, so that the machine's changes of pace fall on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(_CALLS):
                call()
            times[name].append((time.perf_counter() - began) / _CALLS)
    return {name: statistics.median(values) for name, values in times.items()}


def time_calls(folder: Folder, package: str | None) -> list[HostTime]:
    hosts: dict[str, Any] = {"load": Kernels(folder.path, "cuda")}
    for name in filter(None, ("torch", package)):
        if not importlib.util.find_spec(name):
            raise MachineError(f"--host needs the package {name}, which is not installed")
    torch = importlib.import_module("torch")
    if package:
        importlib.import_module(package)
        hosts["binding"] = getattr(torch.ops, package)
    known = {kernel.op for kernel in folder.manifest.kernels if kernel.dtype is BF16}
    found, offered = [], small_calls(torch)
    for label, op, ours, eager, theirs in offered:
        if op in known:
            calls: dict[str, Callable[[], object]] = {"eager": partial(eager, *theirs)}
            for name, host in hosts.items():
                calls[name] = partial(getattr(host, op), *ours)
            with torch.no_grad():
                found.append(HostTime(label, _medians(torch, calls)))
    if not found:
        ops = ", ".join(dict.fromkeys(op for _, op, *_ in offered))
        raise InputError(f"--host times {ops} in bf16; the folder has none")
    return found
