"""Random numbers and stochastic rounding, in NumPy. random.cuh has the same in CUDA."""

from typing import Any

import numpy as np

from codegen.formats.dtypes import Array, DType
from codegen.graph.primitive import Primitive

_LOW = np.uint64(2**32 - 1)
_HALF = np.uint64(32)


def philox(counter: tuple[Any, ...], key: tuple[Any, Any]) -> list[Array]:
    """Philox4x32-10, of Salmon, Moraes, Dror and Shaw. Each word may be an array."""
    a, b, c, d = (np.asarray(x, np.uint64) for x in counter)
    for turn in range(10):
        keys = [
            (np.asarray(x, np.uint64) + np.uint64(turn * y)) & _LOW
            for x, y in zip(key, (0x9E3779B9, 0xBB67AE85), strict=True)
        ]
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b = second >> _HALF ^ b ^ keys[0], second & _LOW
        c, d = first >> _HALF ^ d ^ keys[1], first & _LOW
    return [a, b, c, d]


def words(seed: Array, stream: Array, position: Array) -> Array:
    key, place = (x.astype(np.int64).astype(np.uint64) for x in (seed, position))
    four, word = np.divmod(place, np.uint64(4))
    drawn = philox((four & _LOW, four >> _HALF, stream, 0), (key & _LOW, key >> _HALF))
    return np.asarray(np.choose(word.astype(int), drawn))


def _uniform(seed: Array, stream: Array, position: Array) -> Array:
    return np.asarray((words(seed, stream, position) >> np.uint64(8)) / 2.0**24)


# Neighbouring elements share a counter, so its C++ draws for all lanes of a pack at once.
UNIFORM = Primitive("uniform", "cuspec::random::uniform<{T}, lanes>", _uniform, _uniform)


def dither(dtype: DType) -> Primitive:
    """One of x's two neighbours in the format, whose range counts as unbounded above."""
    layout = dtype.layout
    bits, lowest = layout.mantissa_bits, int(np.log2(layout.smallest_normal))

    def on_arrays(x: Array, noise: Array) -> Array:
        exponent = np.maximum(np.frexp(x)[1] - 1, lowest) - bits
        with np.errstate(all="ignore"):
            steps = np.ldexp(np.abs(x.astype(np.longdouble)), -exponent)
            below = np.floor(steps)
            chosen = np.ldexp(below + (noise < steps - below), exponent)
            return np.asarray(np.copysign(chosen, x), x.dtype)

    cuda = f"cuspec::random::dither<{bits}, {lowest}>({{0}}, {{1}})"
    return Primitive("dither", cuda, on_arrays, on_arrays)
