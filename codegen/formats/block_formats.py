"""Each format of low-bit weights as one record. All that is particular to one follows from it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from codegen.formats.dtypes import BY_NAME, F32, Array, DType

E4M3, E5M2, FP4, E8M0 = (BY_NAME[x] for x in ("f8e4m3", "f8e5m2", "f4e2m1", "f8e8m0"))
U8, U32 = BY_NAME["u8"], BY_NAME["u32"]
_ZERO_POINT_BITS = np.uint32(15)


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
        return 2 if self.is_integer else 8 // self.element.bits

    @property
    def is_integer(self) -> bool:
        """If so, its scales are the words that `group_words` makes."""
        return not self.element.is_float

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

    def weights(self, codes: Array, scales: Array) -> Array:
        """Their exact values, in float64, before any tensor scale."""
        with np.errstate(invalid="ignore"):
            values = self.elements(codes).astype(np.float64)
            wide = scales if self.group else scales[..., None]
            spread = wide.repeat(self.group_columns, -2).repeat(self.group or values.shape[-1], -1)
            spread = spread[..., : values.shape[-2], : values.shape[-1]]
            if self.is_integer:
                spread, zero_points = scales_and_zero_points(spread)
                values -= zero_points
            return np.asarray(values * spread.astype(np.float64))

    def elements(self, codes: Array) -> Array:
        return nibbles(codes, self.element) if self.codes_per_byte == 2 else codes


def group_words(scales: Array, zero_points: Array) -> Array:
    """An f16 or bf16 scale leaves the low bits of an f32 free for the zero point."""
    return np.asarray(scales.astype(np.float32).view(np.uint32) | zero_points.astype(np.uint32))


def scales_and_zero_points(words: Array) -> tuple[Array, Array]:
    return (words & ~_ZERO_POINT_BITS).view(np.float32), (words & _ZERO_POINT_BITS).astype(np.uint8)


def nibbles(pairs: Array, dtype: DType = FP4) -> Array:
    """Codes of 4 bits from their bytes, each of which has the first in its low half."""
    codes = np.stack([pairs << 4, pairs], -1).view(np.uint8 if dtype.is_float else dtype.numpy) >> 4
    return codes.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1]).view(dtype.numpy)


def paired(codes: Array) -> Array:
    bits = codes.view(np.uint8)
    return np.asarray(bits[..., 0::2] & 15 | bits[..., 1::2] << 4)


NVFP4 = BlockFormat("nvfp4", 4, FP4, E4M3, 16, has_tensor_scale=True)
MXFP4 = BlockFormat("mxfp4", 3, FP4, E8M0, 32)
FP8_BLOCK = BlockFormat("fp8_block", 5, E4M3, F32, 128, group_columns=128, has_full_groups=False)
FP8_ROW = BlockFormat("fp8_row", 6, E4M3, F32, 0, has_full_groups=False)
# A larger group repeats its word. So INT4 serves whole rows too, and INT4_G32 groups of 64.
INT4 = BlockFormat("int4", 7, U8, U32, 128, has_full_groups=False)
INT4_G32 = replace(INT4, name="int4_g32", number=8, group=32)
FORMATS = (
    BlockFormat("mxfp8", 1, E4M3, E8M0, 32),
    BlockFormat("mxfp8", 2, E5M2, E8M0, 32),
    MXFP4,
    NVFP4,
    FP8_BLOCK,
    FP8_ROW,
    INT4,
    INT4_G32,
)
ELEMENTS = tuple(dict.fromkeys(x.element for x in FORMATS))
FLOAT_ELEMENTS = tuple(x for x in ELEMENTS if x.is_float)
