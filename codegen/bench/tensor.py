"""The workloads of reductions and tensor ops."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from codegen.bench.workload import Peer, Workload, part_of, random_tensor, stored_bytes, wrap
from codegen.dtypes import BY_NAME
from codegen.kernel.record import Kernel, Role
from codegen.language.reduction import ReductionInstance
from codegen.language.tensor import TensorInstance
from codegen.runtime.cuda import require_cupy
from codegen.runtime.functions import function_for
from codegen.runtime.tensors import Shape, Tensor
from codegen.verify.tensor_reference import expect

WIDTHS = (128, 1024, 4096, 32_768, 131_072)
_LAST = np.s_[-1:]
_ALL = np.s_[...]


def _peer(torch: Any, op: str, settings: dict[str, Any], width: int) -> Peer | None:
    f, axis = torch.nn.functional, settings.get("axis")

    def rotated(p: Any, q: Any, cos: Any, sin: Any) -> list[Any]:
        return [p * cos - q * sin, p * sin + q * cos]

    forms: dict[str, Peer] = {
        "sum": lambda x: x.sum(axis),
        "mean": lambda x: x.mean(axis),
        "min": lambda x: x.amin(axis),
        "max": lambda x: x.amax(axis),
        "amax": lambda x: torch.linalg.vector_norm(x, math.inf, axis),
        "argmin": lambda x: x.argmin(*axis or ()),
        "argmax": lambda x: x.argmax(*axis or ()),
        "softmax": lambda x: x.softmax(-1),
        "log_softmax": lambda x: x.log_softmax(-1),
        "rms_norm": lambda x, weight: f.rms_norm(x, (width,), weight, 1e-5),
        "layer_norm": lambda x, weight, bias: f.layer_norm(x, (width,), weight, bias),
        "rope": lambda x, cos, sin: torch.cat(
            rotated(x[..., : width // 2], x[..., width // 2 :], cos, sin), -1
        ),
        "rope_interleaved": lambda x, cos, sin: torch.stack(
            rotated(x[..., ::2], x[..., 1::2], cos, sin), -1
        ),
        "argsort": lambda x: x.argsort(dim=-1, stable=True),
        "im2col": lambda x: f.unfold(x, **settings),
        "upsample_nearest2d": lambda x: f.interpolate(x, **settings),
        "upsample_bilinear2d": lambda x: f.interpolate(x, mode="bilinear", **settings),
    }
    if op.startswith(("index", "gather", "scatter")):
        return lambda x, *rest: getattr(torch, op)(x, axis, *rest)
    if op.startswith("conv") or "pool" in op:
        return lambda *arrays: getattr(f, op)(*arrays, **settings)
    return forms.get(op)


def _indices(shape: Shape, size: int) -> Tensor:
    return wrap(
        require_cupy().random.randint(0, size, shape, dtype="int64").view("uint64"), BY_NAME["i64"]
    )


def workloads(
    kernel: Kernel, instance: ReductionInstance | TensorInstance, count: int
) -> Iterator[Workload]:
    op = kernel.op

    def data(*shape: int, seed: int = 0) -> Tensor:
        return random_tensor(kernel.dtype, tuple(max(1, size) for size in shape), seed)

    def workload(
        case: str, inputs: list[Tensor], parts: list[Any], read: int | None = None, **settings: Any
    ) -> Workload:
        """`parts` cuts from each input, and last from the result, a smaller call to check."""

        def is_right(out: Tensor) -> bool:
            arrays = [
                part_of(tensor, part) for tensor, part in zip(inputs, parts[:-1], strict=True)
            ]
            (right,) = expect(instance, arrays, settings)
            return not right.judge(part_of(out, parts[-1]).reshape(-1)).wrong.any()

        call: Callable[..., Any] = function_for(kernel)
        width = inputs[0].shape[-1]
        return Workload(
            case,
            inputs,
            lambda op: call(op, *inputs, **settings),
            is_right,
            lambda torch: _peer(torch, op, settings, width),
            read,
        )

    if isinstance(instance, ReductionInstance):
        for width in WIDTHS:
            yield workload(
                f"{width} columns", [data(count // width, width)], [_LAST, _LAST], axis=(1,)
            )
        yield workload(
            "first axis", [data(count // 4096, 4096)], [np.s_[:, -4:], np.s_[-4:]], axis=(0,)
        )
    elif op.endswith(("softmax", "norm")):
        for width in WIDTHS:
            factors = [
                data(width, seed=i + 1) for i in range({"rms_norm": 1, "layer_norm": 2}.get(op, 0))
            ]
            yield workload(
                f"{width} columns",
                [data(count // width, width), *factors],
                [_LAST, *[_ALL] * len(factors), _LAST],
            )
    elif op.startswith("rope"):
        tables = [random_tensor(kernel.dtypes(Role.INPUT)[-1], (4096, 64), seed) for seed in (1, 2)]
        yield workload(
            "4096 x 128 heads", [data(count >> 19, 4096, 128), *tables], [_LAST, _ALL, _ALL, _LAST]
        )
    elif op.startswith("index"):
        x, columns = data(count >> 11, 4096), np.s_[:, -2:]
        picks = max(1, len(x.array) // 4)
        sources = [data(picks, 4096, seed=1)] if op == "index_add" else []
        inputs = [x, _indices((picks,), x.shape[0]), *sources]
        read = None if sources else stored_bytes(x) // 4
        yield workload(
            "a quarter of the rows",
            inputs,
            [columns, _ALL, *[columns] * len(sources), columns],
            read,
            axis=0,
        )
    elif op.startswith(("gather", "scatter")):
        x = data(count >> 14, 4096)
        inputs = [x, _indices(x.shape, 4096), *([] if op == "gather" else [data(*x.shape, seed=1)])]
        yield workload("along 4096 columns", inputs, [_LAST] * (len(inputs) + 1), axis=1)
    elif op == "argsort":
        width = 1024 if kernel.pattern == op else 131_072
        yield workload(f"{width} columns", [data(count // 16 // width, width)], [_LAST, _LAST])
    elif op.startswith("conv"):
        sizes, taps = ((1024,), (3,)) if op.endswith("1d") else ((32, 32), (3, 3))
        inputs = [data(count >> 21, 64, *sizes), data(64, 64, *taps, seed=1)]
        yield workload("64 channels, 3 taps a side", inputs, [_LAST, _ALL, _LAST], padding=1)
    else:
        settings: dict[str, Any] = (
            {"kernel_size": 3, "padding": 1} if op == "im2col" else {"kernel_size": 2}
        )
        if op.startswith("upsample"):
            settings = {"size": 128}
        yield workload(
            "64 x 64 planes", [data(count >> 19, 16, 64, 64)], [_LAST, _LAST], **settings
        )
