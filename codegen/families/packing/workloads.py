"""The workloads of packing and unpacking, which a model does once. They have no peer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.bench.workload import Workload, part_of, wrap
from codegen.families.packing.kernels import format_of, widened_dtype
from codegen.formats import dtypes
from codegen.formats.block_formats import E8M0, FP4, BlockFormat, group_words, paired
from codegen.formats.dtypes import Array
from codegen.formats.packed_layout import Checkpoint
from codegen.formats.rounding import round_to
from codegen.kernel.record import Kernel
from codegen.language.tensor import TensorInstance
from codegen.runtime.cuda import require_cupy
from codegen.runtime.tensors import Tensor

_DEPTH = 4096


def usual_weights(format: BlockFormat, columns: int, depth: int) -> Checkpoint:
    rng = np.random.default_rng(1)
    if format.is_integer:  # powers of two, so that no weight is rounded
        sizes = 2.0 ** rng.integers(-6, -2, format.shape_of_scales(columns, depth))
        codes = rng.integers(0, 256, (columns, depth // 2), np.uint8)
        return Checkpoint(format, codes, group_words(sizes, rng.integers(6, 10, sizes.shape)))
    codes = round_to(rng.standard_normal((columns, depth), np.float32), format.element)
    sizes = 2.0 ** rng.uniform(-6, -2, format.shape_of_scales(columns, depth))
    scales = round_to(
        2 ** np.floor(np.log2(sizes)) if format.scale is E8M0 else sizes, format.scale
    )
    return Checkpoint(format, paired(codes) if format.element is FP4 else codes, scales)


def uploaded(array: Array) -> Tensor:
    dtype = dtypes.parse(array.dtype)
    return wrap(require_cupy().asarray(array.view(dtype.unsigned)), dtype)


def _workloads(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    stored = usual_weights(format_of(kernel), min(max(count // _DEPTH, 1), _DEPTH), _DEPTH)
    scales = stored.scales
    if dtype := widened_dtype(kernel):
        scales = round_to(scales, dtype).reshape(len(scales), -1)
        stored = replace(stored, scales=scales.astype(np.float32).reshape(stored.scales.shape))
    is_packing = kernel.op == "pack_weights"
    inputs = list(map(uploaded, (stored.codes, scales) if is_packing else stored.packed()))

    def is_right(results: Any) -> bool:
        pairs = zip(results, instance.spec.function(stored), strict=True)
        return all(part_of(x).tobytes() == y.tobytes() for x, y in pairs)

    given = inputs if is_packing else [inputs]
    yield Workload("", inputs, lambda op: op(*given), is_right, lambda torch: None)


WORKLOADS = dict.fromkeys(("pack_weights", "unpack_weights"), _workloads)
