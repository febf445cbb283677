"""The workloads of the linear layers. The peer is cuBLAS on bf16 weights, through PyTorch."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codegen.bench.workload import Workload, part_of, random_tensor, wrap
from codegen.families.linear.peers import libraries_for
from codegen.families.packing.kernels import format_of
from codegen.families.packing.workloads import uploaded, usual_weights
from codegen.families.products.workloads import (
    ROWS_BY_TILE,
    SAMPLE,
    checker,
    cublas,
    in_turns,
    one_call_an_expert,
    transposed,
    turns_for,
)
from codegen.formats.block_formats import BlockFormat
from codegen.formats.dtypes import BF16, Array
from codegen.kernel.record import Kernel
from codegen.language.tensor import TensorInstance
from codegen.runtime.cuda import require_cupy
from codegen.runtime.tensors import Tensor, row_major

_BAND = 128  # columns, which repeat so that the host need not make them all


def _packed(
    format: BlockFormat, experts: tuple[int, ...], columns: int, depth: int, copies: int
) -> tuple[list[tuple[Tensor, Tensor]], Array]:
    """Copies of packed weights, and the values of their last columns."""
    band = usual_weights(format, _BAND, depth)
    words, shape = band.packed()[0], band.packed()[1].shape
    strips, label = uploaded(words), np.empty((*shape[:3], columns, *shape[4:]), "u1")
    repeats = (*experts, columns // _BAND, 1)
    tiled = (require_cupy().tile(strips.array, repeats) for _ in range(copies))
    return [(wrap(x, strips.dtype), uploaded(label)) for x in tiled], band.weights[SAMPLE]


def _as_dense(*shape: int) -> Tensor:
    """Only its layout counts, since the peer makes its own."""
    return transposed(Tensor(None, 0, shape, row_major(shape), BF16))


def _linears(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    if not kernel.tile:
        return
    format = format_of(kernel)
    for columns, depth in ((4096, 4096), (14336, 4096), (16384, 16384)):
        is_for_narrow = kernel.tile.rows == 16 and columns == 4096
        if is_for_narrow != (kernel.tile.columns == 32):
            continue
        turns = turns_for(columns * depth // format.codes_per_byte)
        copies, sample = _packed(format, (), columns, depth, turns)
        libraries = libraries_for(format, columns, depth, turns)
        for rows in ROWS_BY_TILE[kernel.tile.rows]:
            x = random_tensor(kernel.dtype, (rows, depth))
            work = in_turns(
                f"{rows} x {columns} x {depth}",
                [(x, packed) for packed in copies],
                checker(instance, part_of(x, SAMPLE), sample),
                cublas(x, _as_dense(columns, depth), BF16, turns),
            )
            yield replace(work, inputs=[x, copies[0][0]], libraries=libraries)


def _grouped_linears(kernel: Kernel, instance: TensorInstance, count: int) -> Iterator[Workload]:
    """The size of gpt-oss-20b's up projection."""
    if not kernel.tile:
        return
    experts, columns, depth = 32, 5760, 2880
    offsets = np.arange(experts + 1) * (kernel.tile.rows // 2)
    x = random_tensor(kernel.dtype, (int(offsets[-1]), depth))
    copies, sample = _packed(format_of(kernel), (experts,), columns, depth, 1)
    work = in_turns(
        f"{experts} experts, {offsets[-1]} x {columns} x {depth}",
        [(x, copies[0], uploaded(offsets))],
        checker(instance, part_of(x, SAMPLE), sample[None], np.array([0, 3])),
        one_call_an_expert(x, _as_dense(experts, columns, depth), offsets),
    )
    yield replace(work, inputs=[x, copies[0][0]])


WORKLOADS = {"linear": _linears, "grouped_linear": _grouped_linears}
