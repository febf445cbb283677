"""The workloads of argsort."""

from collections.abc import Iterator
from typing import Any

from codegen.bench.sampled import LAST, data, sampled
from codegen.bench.workload import Peer, Workload
from codegen.kernel.record import Kernel
from codegen.language.tensor import TensorInstance

_WIDTHS = {"argsort": 1024, "argsort_merge": 131_072}


def _peer(torch: Any) -> Peer:
    return lambda x: x.argsort(dim=-1, stable=True)


def _workloads(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    width = _WIDTHS[kernel.pattern]
    x = data(kernel, count // 16 // width, width)
    yield sampled(kernel, instance, f"{width} columns", [x], [LAST, LAST], _peer)


WORKLOADS = {"argsort": _workloads}
