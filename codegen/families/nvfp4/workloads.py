"""The workloads of the NVFP4 conversions. PyTorch has no form of either."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from codegen.bench.sampled import LAST, sampled
from codegen.bench.workload import Workload, part_of, random_tensor
from codegen.families.mx.kernels import BYTE
from codegen.families.nvfp4.kernels import FIND_SCALE, SWIZZLE
from codegen.formats.block_formats import NVFP4
from codegen.kernel.record import Kernel
from codegen.language.tensor import TensorInstance

_WIDTH, _TENSOR_SCALE, _LAST_TILE = 4096, 0.0123, np.s_[-128:]


def _rows(count: int) -> int:
    return max(count // _WIDTH // 128, 1) * 128


def _quantizations(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    x, swizzled = random_tensor(kernel.dtype, (_rows(count), _WIDTH)), kernel.pattern == SWIZZLE
    given = None if kernel.pattern == FIND_SCALE else _TENSOR_SCALE

    def is_right(result: Any) -> bool:
        *right, _ = instance.spec.function(
            part_of(x, _LAST_TILE), part_of(result[2]).item(), swizzled
        )
        pairs = zip(result, right, strict=False)
        return all(part_of(y, _LAST_TILE).tobytes() == z.tobytes() for y, z in pairs)

    yield Workload(
        "",
        [x],
        lambda op: op(x, given, swizzled=swizzled),
        is_right,
        lambda torch: None,
    )


def _dequantizations(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    inputs = [
        random_tensor(BYTE, (_rows(count), _WIDTH // 2)),
        random_tensor(NVFP4.scale, (_rows(count), _WIDTH // NVFP4.group), positive=True),
    ]
    settings: dict[str, Any] = {"tensor_scale": _TENSOR_SCALE, "to": kernel.target}
    yield sampled(kernel, instance, "", inputs, [LAST] * 3, lambda torch: None, **settings)


WORKLOADS = {"nvfp4_quantize": _quantizations, "nvfp4_dequantize": _dequantizations}
