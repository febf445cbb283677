"""The workloads of row specs. Each calls the op, which picks its kernel as it does for users."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from codegen.bench.sampled import WIDTHS
from codegen.bench.workload import Workload, random_tensor, restrided, rows_from, view_of
from codegen.compiler.instance import Instance
from codegen.families.packing.workloads import uploaded
from codegen.families.rows import peers, shapes
from codegen.families.rows.maker import scalar_sets
from codegen.formats.dtypes import BY_NAME, Kind
from codegen.graph.axes import COLUMN, ELEMENT
from codegen.graph.nodes import Operand
from codegen.kernel.record import Kernel
from codegen.language.signature import Seed
from codegen.runtime.tensors import Tensor, row_major
from codegen.verify.cases import Case
from codegen.verify.oracle import expect

# For 16-bit dtypes: the hidden sizes of models, odd widths, and vocabularies.
_MODEL_WIDTHS = (2048, 2880, 5120, 7168, 8192, 16_384, 197, 4097, 50_257, 65_536, 262_144)
_FEW_ROWS = ((1, 4096), (16, 4096), (32, 4096), (1, 128_256), (16, 128_256), (32, 128_256))
# Copies of a call on a few rows, by width: enough that its data leaves the cache between turns.
_COPIES = {4096: 256, 128_256: 32}


def _input(array: Operand, shape: tuple[int, int], seed: int, start: int, gap: int) -> Tensor:
    """If it has an entry for each element, it starts `start` of them in, with `gap` after a row."""
    own = array.axes.shape(shape)
    if array.dtype.kind is Kind.INTEGER and array.axes != ELEMENT:  # perhaps positions
        places = np.random.default_rng(seed).integers(0, shape[1], own)
        return uploaded(places.astype(array.dtype.numpy))
    if array.axes != ELEMENT:
        return random_tensor(array.dtype, own, seed)
    dtype, width = (BY_NAME["u8"], own[1] // 2) if array.is_packed else (array.dtype, own[1])
    space = random_tensor(dtype, (start + own[0] * (width + gap),), seed)
    return view_of(space, (own[0], width), row_major((own[0], width + gap)), start)


def _workload(
    instance: Instance, case: str, shape: tuple[int, int], start: int = 0, gap: int = 0
) -> Workload:
    inputs = [_input(x, shape, seed, start, gap) for seed, x in enumerate(instance.inputs)]
    scalars = scalar_sets(instance)[0]

    def is_right(result: Any) -> bool:
        """Checks one row. Sums over all rows are left to `verify`."""

        def last(array: Operand, tensor: Tensor) -> Any:
            # Random numbers depend on the row's index, and the reference counts from row 0.
            if any(x.annotation is Seed for x in instance.scalars) and array.axes != COLUMN:
                return rows_from(restrided(tensor, (1, *tensor.shape[1:]), tensor.strides))
            return rows_from(tensor, 0 if array.axes == COLUMN else shape[0] - 1)

        written = tuple(
            map(last, instance.outputs, result if isinstance(result, tuple) else [result])
        )
        sample = Case(tuple(map(last, instance.inputs, inputs)), scalars, written=written)
        found = zip(instance.outputs, expect(instance, sample), written, strict=True)
        verdicts = ((x, y.judge(y.unpack(z).reshape(-1))) for x, y, z in found if x.axes != COLUMN)
        # These inputs may lie outside the domain, where no accuracy is promised.
        is_loose = instance.spec.domain and not instance.spec.bound
        return not any((y.unfaithful if is_loose else y.wrong).any() for _, y in verdicts)

    return Workload(
        case,
        inputs,
        lambda op: op(*inputs, **scalars),
        is_right,
        partial(peers.torch_form, instance, scalars, shape),
        libraries={} if start else peers.libraries_for(instance),  # they would fault
    )


def _workloads(kernel: Kernel, instance: Instance, count: int) -> Iterator[Workload]:
    is_packed = any(x.is_packed for x in (*instance.inputs, *instance.outputs))

    def filled(width: int, remark: str = "", **place: int) -> Workload:
        shape = (max(count // width, 1), width + (is_packed and width % 2))
        return _workload(instance, f"{shape[1]} columns{remark}", shape, **place)

    if kernel.pattern in shapes.WITH_STRIDES:
        width = WIDTHS[-1] if kernel.pattern == shapes.WIDE else 4096
        yield filled(width, ", rows apart", gap=width)
    elif kernel.pattern != shapes.DENSE:
        yield filled(4096)
    elif kernel.dtype.size != 2:
        yield from map(filled, WIDTHS)
    else:
        yield from map(filled, sorted((*WIDTHS, *_MODEL_WIDTHS)))
        yield filled(4096, ", from element 1", start=1)
        for shape in _FEW_ROWS:
            first, *copies = (
                _workload(instance, "{} x {}".format(*shape), shape)
                for _ in range(_COPIES[shape[1]])
            )
            yield replace(first, copies=copies)


WORKLOADS = {"rows": _workloads}
