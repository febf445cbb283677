"""The calls on which mx_quantize and mx_dequantize are tried."""

from collections.abc import Iterator

import numpy as np

from codegen.formats.dtypes import BY_NAME, Array, DType
from codegen.formats.rounding import as_float64
from codegen.kernel.constants import block_size
from codegen.verify.calls import through_calls
from codegen.verify.cases import Case, Data, shifted

SCALE = BY_NAME["f8e8m0"].numpy
SWIZZLED_SHAPES = ((1,), (3, 5), (128, 4), (129, 9), (2, 150, 8), (0, 4), (3, 0))  # of scales


def neighbouring_bits(data: Data, values: Array) -> Array:
    """The bits of the values, then of those one ulp above, and of those one below."""
    bits = data.of(values).view(data.dtype.unsigned)
    return np.stack([bits, bits + 1, np.maximum(bits, 1) - 1])


def with_random_signs(data: Data, bits: Array) -> Array:
    signs = data.rng.integers(0, 2, bits.shape).astype(bits.dtype) << (data.dtype.bits - 1)
    return np.asarray((bits | signs).view(data.dtype.numpy))


def _around_every_midpoint(data: Data, code: DType) -> Array:
    """Blocks led by the format's largest value, at scales across the dtype's range."""
    steps = as_float64(np.arange(code.layout.largest_code + 1, dtype=np.uint8).view(code.numpy))
    points = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2])
    points = np.resize(points, (-(-points.size // (block_size - 1)), block_size - 1))
    blocks = np.concatenate([np.full((len(points), 1), steps[-1]), points], axis=1)
    scaled = np.ldexp(blocks, np.arange(-150, 128, 3)[:, None, None])
    return with_random_signs(data, neighbouring_bits(data, scaled))


def _inputs(data: Data, code: DType) -> Iterator[Array]:
    yield _around_every_midpoint(data, code)
    # Every 16-bit value, or as many of a wider dtype: among its neighbours, and then with its
    # block's scale set by a larger one, up to far too large for it to show.
    top = np.arange(1 << 16, dtype=data.dtype.unsigned) << (data.dtype.bits - 16)
    low = data.rng.integers(0, 1 << (data.dtype.bits - 16), top.size).astype(top.dtype)
    every = (top | low).view(data.dtype.numpy)
    yield every.reshape(-1, 4 * block_size)
    for gap in (1, 4, 9, 17, 30):
        halves = as_float64(every).reshape(-1, block_size // 2)
        with np.errstate(invalid="ignore"):
            yield data.of(np.concatenate([halves, np.ldexp(halves, gap)], axis=1))
    alone = np.zeros((every.size // 8, block_size), every.dtype)
    alone[np.arange(len(alone)), np.arange(len(alone)) % block_size] = every[::8]
    yield alone
    for shape in (
        (32,),
        (3, 96),
        (2, 5, 64),
        (127, 32),
        (129, 32),
        (1, 8192 + 32),
        (0, 32),
        (2, 0),
    ):
        yield data.normal(*shape)
    yield data.special(40, 64)
    yield data.edgy(40, 64)
    yield data.of(data.rng.choice([0.0, -0.0], (2, 64)))
    yield shifted(data.normal(5, 64))
    yield data.normal(64, 3).T


def _dequantizations(data: Data) -> Iterator[Case]:
    is_packed = data.dtype.bits == 4
    stored, width = (np.uint8, 16) if is_packed else (data.dtype.numpy, 32)
    count = 256 if is_packed else 1 << data.dtype.bits

    def random(*shape: int) -> tuple[Array, Array]:
        codes = data.rng.integers(0, count, (*shape[:-1], shape[-1] * width), np.uint8)
        return codes.view(stored), data.rng.integers(100, 150, shape, np.uint8)

    every_code = np.resize(np.arange(count, dtype=np.uint8), (256, 256)).view(stored)
    every_scale = np.arange(256, dtype=np.uint8).repeat(256 // width).reshape(256, -1)
    pairs = [(every_code, every_scale)]
    pairs += [random(*shape) for shape in ((1,), (3, 3), (127, 1), (129, 1), (2, 5, 52), (0, 2))]
    codes, scales = random(5, 2)
    pairs.append((shifted(codes), shifted(scales)))
    for codes, scales in pairs:
        yield Case((codes, scales.view(SCALE)), {"to": data.kernel.target})


def _quantizations(data: Data) -> Iterator[Case]:
    code = data.kernel.target
    assert code
    if data.kernel.pattern.endswith("swizzle"):
        for *rows, groups in SWIZZLED_SHAPES:
            x = data.of(
                np.ldexp(1.0, data.rng.integers(-14, 15, (*rows, groups))).repeat(block_size, -1)
            )
            yield Case((x,), {"to": code, "swizzled": True})
        return
    for x in _inputs(data, code):
        for rounding in ("floor", "ceil"):
            yield Case((x,), {"to": code, "rounding": rounding})


CHECKS = {
    "mx_quantize": through_calls(_quantizations),
    "mx_dequantize": through_calls(_dequantizations),
}
