"""Each format of low-bit weights as one record. All that is particular to one follows from it."""

import math
from dataclasses import dataclass

import numpy as np

from codegen.formats.dtypes import BY_NAME, F32, Array, DType

E4M3, E5M2, FP4, E8M0 = (BY_NAME[x] for x in ("f8e4m3", "f8e5m2", "f4e2m1", "f8e8m0"))


@dataclass(frozen=True)
class BlockFormat:
    """Weights are (columns, depth), since each of their rows makes a column of the result."""

    name: str
    number: int  # stored in packed weights, so it must never change
    element: DType
    scale: DType
    group: int  # along the depth; 0 is all of it
    group_columns: int = 1
    has_tensor_scale: bool = False
    has_full_groups: bool = True  # or the last may be short

    @property
    def codes_per_byte(self) -> int:
        return 8 // self.element.bits

    @property
    def depth_multiple(self) -> int:
        return self.group if self.has_full_groups else 1

    @property
    def has_factors(self) -> bool:
        """Whether each column's finished sum is multiplied by a float."""
        return self.has_tensor_scale or not self.group

    def shape_of_scales(self, columns: int, depth: int) -> tuple[int, ...]:
        lines = math.ceil(columns / self.group_columns)
        return (lines, math.ceil(depth / self.group)) if self.group else (lines,)

    def weights(self, codes: Array, scales: Array, tensor_scale: Array | None = None) -> Array:
        """Their exact values, in float64."""
        with np.errstate(invalid="ignore"):
            values = (nibbles(codes) if self.element is FP4 else codes).astype(np.float64)
            wide = scales.astype(np.float64) if self.group else scales[..., None]
            spread = wide.repeat(self.group_columns, -2).repeat(self.group or values.shape[-1], -1)
            exact = values * spread[..., : values.shape[-2], : values.shape[-1]]
            return np.asarray(
                exact if tensor_scale is None else exact * np.asarray(tensor_scale)[..., None, None]
            )


def nibbles(pairs: Array, dtype: DType = FP4) -> Array:
    """Codes of 4 bits from their bytes, each of which has the first in its low half."""
    codes = np.stack([pairs << 4, pairs], -1).view(np.uint8 if dtype.is_float else dtype.numpy) >> 4
    return codes.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1]).view(dtype.numpy)


def paired(codes: Array) -> Array:
    bits = codes.view(np.uint8)
    return np.asarray(bits[..., 0::2] & 15 | bits[..., 1::2] << 4)


NVFP4 = BlockFormat("nvfp4", 4, FP4, E4M3, 16, has_tensor_scale=True)
FORMATS = (
    BlockFormat("mxfp8", 1, E4M3, E8M0, 32),
    BlockFormat("mxfp8", 2, E5M2, E8M0, 32),
    BlockFormat("mxfp4", 3, FP4, E8M0, 32),
    NVFP4,
    BlockFormat("fp8_block", 5, E4M3, F32, 128, group_columns=128, has_full_groups=False),
    BlockFormat("fp8_row", 6, E4M3, F32, 0, has_full_groups=False),
)
ELEMENTS = tuple(dict.fromkeys(x.element for x in FORMATS))
