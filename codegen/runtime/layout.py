"""Builds the layouts that strided kernels take; `make_layout.h` does the same for C++."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codegen.dtypes import Array
from codegen.errors import InputError
from codegen.kernel import constants
from codegen.kernel.structs import layout_type


@dataclass
class _Axis:
    size: int
    strides: tuple[int, ...]


def _merged(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[_Axis]:
    """The innermost first, without axes of size 1, and with neighbours joined where they can be."""
    axes: list[_Axis] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if size == 1:
            continue
        if axes and steps == [stride * axes[-1].size for stride in axes[-1].strides]:
            axes[-1].size *= size
        else:
            axes.append(_Axis(size, tuple(steps)))
    return axes or [_Axis(1, (0,) * len(strides))]


def _run_width(axes: Sequence[_Axis], operand: int, along: int) -> int:
    stride = axes[along].strides[operand]
    if stride not in (0, 1):
        return 1
    bits = constants.access_bytes | axes[along].size
    for position, axis in enumerate(axes):
        if stride and position != along:
            bits |= axis.strides[operand]
    return bits & -bits


def _divisor(size: int) -> tuple[int, int]:
    if size < 2:
        return 0, 0
    shift = (size - 1).bit_length() - 1
    return -(-(1 << (64 + shift)) // size), shift


def make_layout(shape: Sequence[int], *strides: Sequence[int]) -> Array:
    axes, operands = _merged(shape, strides), len(strides)
    if len(axes) > constants.max_rank:
        raise InputError(
            f"shape {tuple(shape)} with these strides keeps {len(axes)} axes after merging, "
            f"and the limit is {constants.max_rank}"
        )
    layout = np.zeros((), layout_type(operands))
    layout["rank"] = len(axes)
    layout["vector_width"] = min(_run_width(axes, operand, 0) for operand in range(operands))
    for position, axis in enumerate(axes):
        layout["axes"][position] = (axis.size, *_divisor(axis.size), axis.strides)
    inner = axes[0].strides
    dense = [position for position, axis in enumerate(axes) if axis.strides[0] == 1]
    if operands == 2 and inner[1] == 1 and inner[0] not in (0, 1) and dense:
        layout["tile_axis"] = dense[0]
        layout["tile_width"] = min(_run_width(axes, 0, dense[0]), _run_width(axes, 1, 0))
    return layout
