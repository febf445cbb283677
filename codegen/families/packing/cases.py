"""The calls on which weights are packed and unpacked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from codegen.families.mx.kernels import BYTE
from codegen.families.packing.kernels import format_of, widened_dtype
from codegen.formats.block_formats import FP4, BlockFormat
from codegen.formats.dtypes import F32, DType
from codegen.formats.packed_layout import Checkpoint
from codegen.language.tensor import TensorInstance
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data, shifted
from codegen.verify.definition import exactly
from codegen.verify.verdict import Expectation


def allowed_depth(format: BlockFormat, preferred: int) -> int:
    return preferred + -preferred % max(format.depth_multiple, format.codes_per_byte)


def _checkpoints(data: Data) -> Iterator[Checkpoint]:
    """Of any bits, NaNs among them."""
    format = format_of(data.kernel)
    codes = data.in_dtype(BYTE if format.element is FP4 else format.element)
    scales = data.in_dtype(format.scale)
    for *leading, columns, preferred in (
        (1, 1), (32, 128), (33, 129), (130, 400), (3, 5, 40), (2, 2, 64, 256), (4, 0), (0, 3, 32),
    ):  # fmt: skip
        depth = allowed_depth(format, preferred)
        stored = Checkpoint(
            format,
            codes.any(*leading, columns, depth // format.codes_per_byte),
            scales.any(*leading, *format.shape_of_scales(columns, depth)),
        )
        yield stored
        if format.has_tensor_scale:
            yield from (
                replace(stored, tensor_scale=data.in_dtype(F32).any(*x)) for x in ((), leading)
            )


def _widenings(data: Data, dtype: DType) -> Iterator[Case]:
    for x in _checkpoints(data):
        full = x.scales.shape
        for shape in (full,) if x.format.group else (full, full[:-1], ()):
            stored = data.in_dtype(dtype).any(*shape)
            with np.errstate(invalid="ignore"):
                stored[np.isnan(stored)] = 1  # a conversion need not keep a NaN's bits
            wide = stored.astype(np.float32).reshape(shape + (1,) * (len(full) - len(shape)))
            scales = np.broadcast_to(wide, full)
            yield Case((x.codes, stored), unpacked=(replace(x, scales=scales),))


def _packings(data: Data) -> Iterator[Case]:
    if dtype := widened_dtype(data.kernel):
        yield from _widenings(data, dtype)
        return
    for x in _checkpoints(data):
        yield Case((x.codes, x.scales, x.tensor_scale), unpacked=(x,))
        if x.codes.size:
            apart = np.asfortranarray(x.scales)
            yield Case((shifted(x.codes), apart, x.tensor_scale), unpacked=(x,))
        if x.format.element is FP4:
            by_blocks = x.codes.reshape(*x.scales.shape, x.format.group // 2)
            yield Case((by_blocks, x.scales, x.tensor_scale), unpacked=(x,))


def _unpackings(data: Data) -> Iterator[Case]:
    for x in _checkpoints(data):
        yield Case((x.packed(),), unpacked=(x,), sources_of=lambda place: "random bits")


def _expect(instance: TensorInstance, case: Case) -> list[Expectation]:
    return exactly(instance.spec.function(*case.unpacked), keeps_bits=True)


CHECKS = {
    "pack_weights": through_calls(_packings, _expect),
    "unpack_weights": through_calls(_unpackings, _expect),
}
