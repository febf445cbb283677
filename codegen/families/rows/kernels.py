"""Softmax and the norms take dense rows, and a team of threads for each."""

from collections.abc import Iterator
from functools import partial

from codegen.dtypes import F32, F64, DType
from codegen.families.skeleton import Skeleton, hand_written
from codegen.kernel import constants
from codegen.kernel.parameters import (
    count,
    counts,
    read,
    written,
)
from codegen.kernel.record import Launch, Parameter, Role
from codegen.kernel.sizes import Axes, Axis

_ROWS, _COLUMNS = Axes("rows"), Axis("columns")


def batch_of_block(dtype: DType) -> int:
    """The elements that a block keeps in registers."""
    lanes = constants.access_bytes // dtype.size
    return constants.block_threads * min(constants.batch_packs * lanes, constants.batch_elements)


def _along_rows(header: str, body: str, factors: str, dtype: DType) -> Iterator[Skeleton]:
    compute, shape = F64 if dtype is F64 else F32, (_ROWS, _COLUMNS)
    parameters = (
        count("n", _ROWS),
        *counts(_COLUMNS),
        read("x", dtype, shape),
        *(read(name, dtype, (_COLUMNS,), is_optional=True) for name in factors.split()),
        *([Parameter("eps", Role.SCALAR, compute)] if factors else []),
        written("out", dtype, shape),
    )
    launch = Launch(constants.block_threads, batch_of_block(dtype), row_length="columns")
    yield Skeleton(header, body, parameters, launch, resident_blocks=4 if compute is F32 else None)


FAMILY = hand_written(
    {
        "softmax": partial(_along_rows, "softmax.cuh", "softmax", ""),
        "log_softmax": partial(_along_rows, "softmax.cuh", "log_softmax", ""),
        "rms_norm": partial(_along_rows, "norm.cuh", "rms_norm", "weight"),
        "layer_norm": partial(_along_rows, "norm.cuh", "layer_norm", "weight bias"),
    }
)
