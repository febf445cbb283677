"""The host's time for one call on small tensors, beside PyTorch eager's."""

import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from codegen.dtypes import BF16
from codegen.errors import InputError, MachineError
from codegen.runtime.kernels import Kernels
from codegen.tree.folder import Folder

_ROWS, _WIDTH = 8, 256
# Few enough that the GPU's queue never fills, which would make the host wait.
_CALLS = 100
_ROUNDS = 51


@dataclass(frozen=True)
class HostTime:
    call: str
    seconds: Mapping[str, float]  # of "eager", "load" and, if it is installed, "binding"


def _medians(torch: Any, calls: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """They take turns, so that the machine's changes of pace fall on all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            began = time.perf_counter()
            for _ in range(_CALLS):
                call()
            times[name].append((time.perf_counter() - began) / _CALLS)
    return {name: statistics.median(values) for name, values in times.items()}


def _calls(torch: Any) -> list[tuple[Any, ...]]:
    """A label, our op and its arguments, and eager's function and its arguments."""
    x, weights = (torch.randn(n, _WIDTH, device="cuda").bfloat16() for n in (_ROWS, _WIDTH))
    row, codes = weights[0], weights.to(torch.float8_e4m3fn)
    scales = torch.full((_WIDTH, _WIDTH // 32), 127, dtype=torch.uint8, device="cuda")
    return [
        ("add", "add", (x, x), torch.add, (x, x)),
        ("bias add", "add", (x, row), torch.add, (x, row)),
        ("rms_norm", "rms_norm", (x, row), torch.nn.functional.rms_norm, (x, (_WIDTH,), row, 1e-5)),
        ("sum", "sum", (x, 1), torch.sum, (x, 1)),
        ("mx_linear", "mx_linear", (x, codes, scales), torch.nn.functional.linear, (x, weights)),
    ]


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
    found = []
    for label, op, ours, eager, theirs in _calls(torch):
        if op in known:
            calls: dict[str, Callable[[], object]] = {"eager": partial(eager, *theirs)}
            for name, host in hosts.items():
                calls[name] = partial(getattr(host, op), *ours)
            found.append(HostTime(label, _medians(torch, calls)))
    if not found:
        raise InputError(
            "--host times add, rms_norm, sum and mx_linear in bf16; the folder has none"
        )
    return found
