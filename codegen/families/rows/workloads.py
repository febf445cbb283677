"""The workloads of softmax and the norms."""

from collections.abc import Iterator
from functools import partial

from codegen.bench.sampled import ALL, LAST, WIDTHS, data, sampled
from codegen.bench.workload import Peer, Workload
from codegen.kernel.record import Kernel, Role
from codegen.language.tensor import TensorInstance


def _workloads(
    peer: Peer, kernel: Kernel, instance: TensorInstance, count: int
) -> Iterator[Workload]:
    for width in WIDTHS:
        factors = [data(kernel, width, seed=i) for i in range(1, len(kernel.with_role(Role.INPUT)))]
        inputs, parts = (
            [data(kernel, count // width, width), *factors],
            [LAST, *[ALL] * len(factors), LAST],
        )
        yield sampled(
            kernel,
            instance,
            f"{width} columns",
            inputs,
            parts,
            lambda torch: partial(peer, torch.nn.functional),
        )


WORKLOADS = {
    "softmax": partial(_workloads, lambda f, x: f.softmax(x, -1)),
    "log_softmax": partial(_workloads, lambda f, x: f.log_softmax(x, -1)),
    "rms_norm": partial(_workloads, lambda f, x, weight: f.rms_norm(x, weight.shape, weight, 1e-5)),
    "layer_norm": partial(
        _workloads, lambda f, x, weight, bias: f.layer_norm(x, weight.shape, weight, bias)
    ),
}
