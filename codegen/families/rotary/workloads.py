"""The workloads of rotary embedding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from codegen.bench.sampled import ALL, LAST, data, sampled
from codegen.bench.workload import Peer, Workload, random_tensor
from codegen.kernel.record import Kernel, Role
from codegen.language.tensor import TensorInstance


def _peer(is_interleaved: bool, torch: Any) -> Peer:
    def rotate(x: Any, cos: Any, sin: Any) -> Any:
        p, q = (x[..., ::2], x[..., 1::2]) if is_interleaved else x.chunk(2, -1)
        join = torch.stack if is_interleaved else torch.cat
        return join([p * cos - q * sin, p * sin + q * cos], -1)

    return rotate


def _workloads(
    is_interleaved: bool, kernel: Kernel, instance: TensorInstance, count: int
) -> Iterator[Workload]:
    tables = [random_tensor(kernel.dtypes(Role.INPUT)[-1], (4096, 64), seed) for seed in (1, 2)]
    inputs, peer = [data(kernel, count >> 19, 4096, 128), *tables], partial(_peer, is_interleaved)
    yield sampled(kernel, instance, "4096 x 128 heads", inputs, [LAST, ALL, ALL, LAST], peer)


WORKLOADS = {"rope": partial(_workloads, False), "rope_interleaved": partial(_workloads, True)}
