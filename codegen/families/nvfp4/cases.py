"""The calls on which the NVFP4 conversions are tried. The quantizer is held to exact bits."""

from collections.abc import Iterator

import numpy as np

from codegen.families.mx.cases import SWIZZLED_SHAPES, neighbouring_bits, with_random_signs
from codegen.families.nvfp4.kernels import ENCODE, SWIZZLE
from codegen.formats.block_formats import E4M3, FP4, NVFP4
from codegen.formats.dtypes import Array
from codegen.formats.rounding import as_float64
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data, shifted

_GROUP = NVFP4.group


def _around_every_midpoint(data: Data, tensor_scale: float) -> Array:
    """Values beside each midpoint between two codes, under every scale, and between two scales."""
    steps = as_float64(np.arange(8, dtype=np.uint8).view(FP4.numpy))
    scales = as_float64(np.arange(1, 127, dtype=np.uint8).view(E4M3.numpy))
    scales = np.concatenate([scales, (scales[:-1] + scales[1:]) / 2, [2**-11, 500]])
    block = np.concatenate([[6], steps, (steps[:-1] + steps[1:]) / 2])
    near = neighbouring_bits(data, scales[:, None] * tensor_scale * block)
    near[1:, ::2, 0] = near[0, ::2, 0]
    return with_random_signs(data, near)


def _quantizations(data: Data) -> Iterator[Case]:
    if data.kernel.pattern == SWIZZLE:
        for *rows, groups in SWIZZLED_SHAPES:
            yield Case((data.normal(*rows, groups * _GROUP),), {"swizzled": True})
        return
    shapes = ((16,), (3, 48), (2, 5, 64), (1300, 16), (3, 8192 + 16), (0, 32), (2, 0))
    inputs = [data.normal(*shape) for shape in shapes]
    inputs += [data.special(40, 64), data.edgy(40, 64), data.any(64, 256)]
    inputs += [data.of(data.rng.choice([0.0, -0.0], (2, 64))), data.of(np.full((1, 16), np.inf))]
    inputs += [shifted(data.normal(5, 64)), data.normal(64, 3).T]
    inputs += [data.normal(4, 32, scale=data.dtype.layout.smallest_normal)]
    if data.is_roomy:
        inputs.append(data.normal(2880, 2880))
    yield from (Case((x,)) for x in inputs)
    for scale in (1.0, 0.0123, 2.0**-20) if data.kernel.pattern == ENCODE else (0.75,):
        for x in (_around_every_midpoint(data, scale), data.any(256, 256)):
            yield Case((x,), {"tensor_scale": scale})


def _dequantizations(data: Data) -> Iterator[Case]:
    every_code = np.resize(np.arange(256, dtype=np.uint8), (256, 256))
    every_scale = np.arange(256, dtype=np.uint8).repeat(32).reshape(256, 32)
    pairs = [(every_code, every_scale)]
    for *rows, groups in ((1,), (3, 3), (383, 1), (385, 1), (2, 5, 104), (0, 2)):
        codes = data.rng.integers(0, 256, (*rows, 8 * groups), np.uint8)
        pairs.append((codes, data.rng.integers(0, 127, (*rows, groups), np.uint8)))
    pairs.append((shifted(pairs[2][0]), shifted(pairs[2][1])))
    for codes, scales in pairs:
        for tensor_scale in (None, 0.0123, 3e37, 1e-40):
            settings = {"tensor_scale": tensor_scale, "to": data.kernel.target}
            yield Case((codes, scales.view(E4M3.numpy)), settings)


CHECKS = {
    "nvfp4_quantize": through_calls(_quantizations),
    "nvfp4_dequantize": through_calls(_dequantizations),
}
