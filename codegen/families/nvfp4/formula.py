"""The row spec that is the main kernel of `nvfp4_quantize`."""

import math
from typing import Any

from codegen import OnDevice, Value, clamp, rowwise, where

LARGEST_CODE, LARGEST_SCALE, SMALLEST_SCALE = 6, 448, 2**-9


@rowwise(dtypes="f32 f16 bf16", name="nvfp4_quantize")
def encode(x: Value, *, tensor_scale: OnDevice) -> Any:
    amax = abs(x).max(group=16)
    wanted = amax / (LARGEST_CODE * tensor_scale)
    clamped = clamp(wanted, min=SMALLEST_SCALE, max=LARGEST_SCALE)
    clamped_or_nan = where(amax < math.inf, clamped, math.nan)
    scale = where(amax == 0, 1, clamped_or_nan).to("f8e4m3", saturate=True)
    return {"codes": (x / (scale * tensor_scale)).to("f4e2m1x2"), "scales": scale}
