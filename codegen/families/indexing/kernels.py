"""Arrays are seen as (outer, axis, inner). Indices name slices, or single elements."""

from collections.abc import Iterator
from functools import partial

from codegen.families.skeleton import Skeleton, hand_written
from codegen.formats.dtypes import BY_NAME, I64, DType
from codegen.kernel import constants
from codegen.kernel.parameters import (
    count,
    counts,
    read,
    written,
)
from codegen.kernel.record import Launch, Parameter, Role
from codegen.kernel.sizes import Axes, Axis, product

_OUTER, _SIZE, _INNER = Axes("outer"), Axis("size"), Axes("inner")
_INDEXED = (_OUTER, _SIZE, _INNER)


def _parameters(dtype: DType, per_element: bool, writes: bool) -> tuple[Parameter, ...]:
    picks = Axis("picks") if per_element else Axes("picks")
    walked = (_OUTER, picks, _INNER)
    out = _INDEXED if writes else walked
    return (
        count("n", product(out)),
        *counts(_SIZE),
        count("picks", picks),
        count("inner", _INNER),
        read("x", dtype, _INDEXED),
        read("indices", I64, walked if per_element else (picks,)),
        *([read("source", dtype, walked)] if writes else []),
        written("out", dtype, out),
        Parameter("error", Role.WORKSPACE, BY_NAME["i32"], shape=(1,), is_optional=True, zeroed=1),
    )


def _gather(per_element: bool, dtype: DType) -> Iterator[Skeleton]:
    block, lanes = constants.block_threads, constants.access_bytes // dtype.size
    each = constants.gather_passes if per_element else constants.select_passes * lanes
    parameters = _parameters(dtype, per_element, writes=False)
    choice = f"cuspec::IndexPer::{'element' if per_element else 'slice'}"
    yield Skeleton("gather.cuh", "gather", parameters, Launch(block, block * each), (choice,))


def _scatter(header: str, body: str, per_element: bool, dtype: DType) -> Iterator[Skeleton]:
    launch = Launch(constants.block_threads, 2048 if per_element else 4096)
    parameters = _parameters(dtype, per_element, writes=True)
    # A scatter is bound by latency, and ptxas gives it the highest occupancy with no minimum of
    # blocks. index_add on bytes keeps 16 sums for each pack, and so needs more registers.
    resident = None if per_element else 4 if dtype.size > 1 else 2
    yield Skeleton(header, body, parameters, launch, resident_blocks=resident)


FAMILY = hand_written(
    {
        "index_select": partial(_gather, False),
        "gather": partial(_gather, True),
        "scatter": partial(_scatter, "scatter.cuh", "scatter", True),
        "scatter_add": partial(_scatter, "scatter.cuh", "scatter_add", True),
        "index_add": partial(_scatter, "index_add.cuh", "index_add", False),
    }
)
