"""The structs that kernels take by value."""

import functools
from typing import Any

import numpy as np

from codegen.kernel import constants
from codegen.kernel.record import Parameter, Role, Struct


@functools.cache
def layout_type(operands: int) -> np.dtype[Any]:
    axis = [("size", "u8"), ("multiplier", "u8"), ("shift", "u8"), ("strides", "i8", (operands,))]
    header = [(name, "i4") for name in ("rank", "vector_width", "tile_axis", "tile_width")]
    return np.dtype([*header, ("axes", axis, (constants.max_rank,))])


def layout_parameter(name: str, operands: int) -> Parameter:
    struct = Struct(f"cuspec::Layout<{operands}>", layout_type(operands).itemsize)
    return Parameter(name, Role.STRUCT, struct=struct)


def row_layout_parameter(name: str, arrays: int) -> Parameter:
    struct = Struct(f"cuspec::RowLayout<{arrays}>", 16 * arrays + layout_type(arrays).itemsize)
    return Parameter(name, Role.STRUCT, struct=struct)


def sweep_parameter(name: str) -> Parameter:
    return Parameter(name, Role.STRUCT, struct=Struct("cuspec::Sweep", 6 * 8))


def output_type_parameter(name: str) -> Parameter:
    return Parameter(name, Role.STRUCT, struct=Struct("cuspec::OutputType", 4))
