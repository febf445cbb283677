"""Each block format has kernels for a few rows, for some, and for many."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from codegen.block_formats import E8M0, BlockFormat
from codegen.dtypes import BF16, F32, I64, DType
from codegen.families.packing.kernels import COLUMNS, depth_of, for_format, formats_of, packed
from codegen.families.products.kernels import (
    SPLITS,
    N,
    in_three_tiles,
    result,
    tiled,
    workspace,
)
from codegen.families.skeleton import Skeleton, hand_written
from codegen.kernel.parameters import count, counts, read
from codegen.kernel.record import Tile
from codegen.kernel.sizes import Axes, Axis

_ROWS, _EXPERTS = Axes("rows"), Axis("experts")


def _linear(dtype: DType, format: BlockFormat, tile: Tile) -> Skeleton:
    return tiled(
        "linear",
        replace(tile, repeats=SPLITS),
        count("n", _ROWS),
        *counts(COLUMNS, depth_of(format), SPLITS),
        read("x", dtype, (_ROWS, depth_of(format))),
        *packed(format),
        read("bias", dtype, (COLUMNS,), is_optional=True),
        *result(_ROWS),
        workspace(SPLITS),
    )


def _grouped_linear(dtype: DType, format: BlockFormat, tile: Tile) -> Skeleton:
    return tiled(
        "grouped_linear",
        replace(tile, groups=_EXPERTS),
        *counts(N, COLUMNS, depth_of(format), _EXPERTS),
        read("x", dtype, (N, depth_of(format))),
        *packed(format, (_EXPERTS,)),
        read("offsets", I64, (_EXPERTS + 1,)),
        read("routing", F32, (N,), is_optional=True),
        *result(N),
    )


def _holds_scaled_weights(dtype: DType, format: BlockFormat) -> bool:
    """As `is_scaled_afterwards` in decode.cuh has it."""
    return dtype is BF16 if format.scale is E8M0 else not (format.group and format.scale is F32)


def _for_each_format(
    make: Callable[[DType, BlockFormat, Tile], Skeleton],
) -> Callable[[DType, DType], Iterator[Skeleton]]:
    def skeletons(dtype: DType, element: DType) -> Iterator[Skeleton]:
        for format in formats_of(element):
            forms = in_three_tiles(
                partial(make, dtype, format), _holds_scaled_weights(dtype, format)
            )
            yield from (for_format(x, x.body, format) for x in forms)

    return skeletons


FAMILY = hand_written(
    {"linear": _for_each_format(_linear), "grouped_linear": _for_each_format(_grouped_linear)}
)
