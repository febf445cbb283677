"""Each block format has kernels for a few rows, for a medium number, and for many."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from codegen.families.packing.kernels import (
    COLUMNS,
    REORDER,
    depth_of,
    for_format,
    formats_of,
    packed,
)
from codegen.families.products.kernels import (
    SPLITS,
    N,
    Tiling,
    in_three_tiles,
    result,
    tiled,
    workspace,
)
from codegen.families.skeleton import Skeleton, hand_written
from codegen.formats.block_formats import BlockFormat
from codegen.formats.dtypes import F32, I64, DType
from codegen.kernel import constants
from codegen.kernel.definition import Definition
from codegen.kernel.parameters import count, counts, read, written
from codegen.kernel.record import Launch
from codegen.kernel.sizes import Axes, Axis
from codegen.language.tensor import TensorInstance

_ROWS, _EXPERTS = Axes("rows"), Axis("experts")
_MEDIUM, _NARROW = Tiling(64, 128, parts=2), Tiling(16, 32, parts=8)


def _decode_tiling(format: BlockFormat) -> Tiling:
    """As many parts as shared memory has stages for."""
    return Tiling(16, 128, parts=2 * format.codes_per_byte)


def _linear(dtype: DType, format: BlockFormat, tiling: Tiling) -> Skeleton:
    return tiled(
        "linear",
        tiling,
        count("n", _ROWS),
        *counts(COLUMNS, depth_of(format), SPLITS),
        read("x", dtype, (_ROWS, depth_of(format))),
        *packed(format),
        read("bias", dtype, (COLUMNS,), is_optional=True),
        *result(_ROWS),
        workspace(SPLITS),
        repeats=SPLITS,
    )


def _grouped_linear(dtype: DType, format: BlockFormat, tiling: Tiling) -> Skeleton:
    return tiled(
        "grouped_linear",
        tiling,
        *counts(N, COLUMNS, depth_of(format), _EXPERTS),
        read("x", dtype, (N, depth_of(format))),
        *packed(format, (_EXPERTS,)),
        read("offsets", I64, (_EXPERTS + 1,)),
        read("routing", F32, (N,), is_optional=True),
        *result(N),
        *counts(Axis("spare_strips")) if format.is_integer else (),
        groups=_EXPERTS,
    )


def _linears(dtype: DType, format: BlockFormat) -> Iterator[Skeleton]:
    yield from in_three_tiles(partial(_linear, dtype, format), _decode_tiling(format), _MEDIUM)
    yield replace(
        _linear(dtype, format, _NARROW),
        name="{op}_narrow_{dtypes}",
        form="is fastest for up to 16 rows and 4,096 columns",
    )


def _grouped_linears(dtype: DType, format: BlockFormat) -> Iterator[Skeleton]:
    return in_three_tiles(partial(_grouped_linear, dtype, format), _decode_tiling(format), _MEDIUM)


def _reorder(dtype: DType, format: BlockFormat) -> Skeleton:
    source_depth, block = Axis("source_depth"), constants.block_threads
    parameters = (
        count("n", _ROWS),
        *counts(COLUMNS, depth_of(format), source_depth, _EXPERTS),
        read("unordered", dtype, (_ROWS, source_depth)),
        *packed(format, (_EXPERTS,)),
        read("starts", I64, (_EXPERTS + 1,), is_optional=True),
        written("reordered", dtype, (_ROWS, depth_of(format))),
    )
    return Skeleton(
        "int4.cuh",
        "reorder",
        parameters,
        Launch(block, block, "split_rows", "depth"),
        pattern=REORDER,
        name="{op}_reorder_{dtypes}",
        summary="Puts x into the order of weights with a g_idx. Each matrix has one more strip.",
    )


def _for_each_format(op: str, dtype: DType, element: DType) -> Iterator[Skeleton]:
    for format in formats_of(element):
        helpers = [_reorder(dtype, format)] if format.is_integer else []
        yield from (
            for_format(x, op, format, dtype) for x in (*_FORMS[op](dtype, format), *helpers)
        )


def _define(instance: TensorInstance, stem: str, prefix: str) -> list[Definition]:
    found = _PLAIN.define(instance, stem, prefix)
    if not instance.batch_invariant:
        return found
    wrap = partial(re.sub, r"(?<=>, )(cuspec::.*)>$", r"cuspec::InvariantFormat<\1>>")
    return [replace(x, loop=wrap(x.loop)) if x.kernel.tile else x for x in found]


_FORMS = {"linear": _linears, "grouped_linear": _grouped_linears}
_PLAIN = hand_written({op: partial(_for_each_format, op) for op in _FORMS})
FAMILY = replace(_PLAIN, define=_define)
