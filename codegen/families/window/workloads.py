"""The workloads of convolution, pooling and resizing."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from codegen.bench.sampled import ALL, LAST, data, sampled
from codegen.bench.workload import Peer, Workload
from codegen.kernel.record import Kernel
from codegen.language.tensor import TensorInstance
from codegen.runtime.tensors import Shape


def _peer(name: str, settings: dict[str, Any], torch: Any) -> Peer:
    return lambda *arrays: getattr(torch.nn.functional, name)(*arrays, **settings)


def _convolution(
    sizes: Shape, kernel: Kernel, instance: TensorInstance, count: int
) -> Iterator[Workload]:
    inputs = [
        data(kernel, count >> 21, 64, *sizes),
        data(kernel, 64, 64, *[3] * len(sizes), seed=1),
    ]
    case, peer = "64 channels, 3 taps a side", partial(_peer, kernel.op, {"padding": 1})
    yield sampled(kernel, instance, case, inputs, [LAST, ALL, LAST], peer, padding=1)


def _planes(
    function: str, settings: dict[str, Any], **peer_settings: str
) -> Callable[..., Iterator[Workload]]:
    def workloads(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
        x = data(kernel, count >> 19, 16, 64, 64)
        peer = partial(_peer, function, settings | peer_settings)
        yield sampled(kernel, instance, "64 x 64 planes", [x], [LAST, LAST], peer, **settings)

    return workloads


WORKLOADS = {
    **dict.fromkeys(("conv1d", "conv_transpose1d"), partial(_convolution, (1024,))),
    **dict.fromkeys(("conv2d", "conv_transpose2d"), partial(_convolution, (32, 32))),
    "im2col": _planes("unfold", {"kernel_size": 3, "padding": 1}),
    "max_pool2d": _planes("max_pool2d", {"kernel_size": 2}),
    "avg_pool2d": _planes("avg_pool2d", {"kernel_size": 2}),
    "upsample_nearest2d": _planes("interpolate", {"size": 128}),
    "upsample_bilinear2d": _planes("interpolate", {"size": 128}, mode="bilinear"),
}
