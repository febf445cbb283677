"""NVFP4: fp4 codes, an e4m3 scale for every 16 of them, and an f32 scale for the whole tensor."""

import math
from typing import Any

import numpy as np

from codegen import OnDevice, Value, clamp, maximum, rowwise, where
from codegen.formats.block_formats import nibbles
from codegen.formats.dtypes import Array, DType
from codegen.formats.swizzle import swizzled_scales
from codegen.language.tensor import tensor_op

LARGEST_CODE, LARGEST_SCALE, SMALLEST_SCALE = 6, 448, 2**-9
LARGEST_WEIGHT = LARGEST_CODE * LARGEST_SCALE


@rowwise(dtypes="f32 f16 bf16")
def nvfp4_tensor_scale(x: Value) -> Any:
    """Takes the largest magnitude of the finite blocks to the largest code times the largest scale.
    It is 1 for a tensor of zeros."""
    amax = abs(x).max(group=16)
    peak = maximum(where(amax < math.inf, amax, 0).max(axis=None), 0)
    scale = peak / LARGEST_WEIGHT
    return where(scale == 0, 1, scale).to("f32")


@rowwise(dtypes="f32 f16 bf16")
def nvfp4_quantize(x: Value, *, tensor_scale: OnDevice) -> Any:
    amax = abs(x).max(group=16)
    wanted = amax / (LARGEST_CODE * tensor_scale)
    clamped = clamp(wanted, min=SMALLEST_SCALE, max=LARGEST_SCALE)
    clamped_or_nan = where(amax < math.inf, clamped, math.nan)
    scale = where(amax == 0, 1, clamped_or_nan).to("f8e4m3", saturate=True)
    return {"codes": (x / (scale * tensor_scale)).to("f4e2m1x2"), "scales": scale}


@tensor_op(dtypes="f32 f16 bf16", formula=nvfp4_quantize)
def _whole_call(x: Array, tensor_scale: float | None = None, swizzled: bool = False) -> Any:
    """NVFP4 by ModelOpt's rule. A block with NaN or infinity gets a NaN scale, and codes of 0."""
    from codegen.verify.evaluated import in_f32  # generating never needs the running half

    (overall,) = in_f32(nvfp4_tensor_scale, x) if tensor_scale is None else [tensor_scale]
    codes, scales = in_f32(nvfp4_quantize, x, tensor_scale=overall)
    return codes, swizzled_scales(scales) if swizzled else scales, np.array(overall, np.float32)


@tensor_op(dtypes="f4e2m1", targets="f32 f16 bf16")
def nvfp4_dequantize(
    codes: Array, scales: Array, tensor_scale: float | None = None, to: DType | None = None
) -> Any:
    """Each code times its block's scale, and that times the tensor's in f32."""
    exact = (nibbles(codes).astype(np.float64) * scales.repeat(16, -1)).astype(np.float32)
    return exact * np.float32(1 if tensor_scale is None else tensor_scale)
