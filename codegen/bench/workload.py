"""A kernel set up for timing, and the data that it is timed on."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from codegen.dtypes import Array, DType, Kind
from codegen.runtime.cuda import require_cupy
from codegen.verify.inputs import random_bits
from codegen.verify.rounding import round_to

PERIOD = 1 << 20  # the random data repeats after this many elements; the addresses do not


@dataclass(frozen=True)
class Workload:
    label: str
    bytes: int  # each input read once, and each output written once
    launch: Callable[[], object]
    is_right: Callable[[], bool]  # after a launch
    # PyTorch's form and its arguments, given the torch module; None if it has none.
    peer: Callable[[Any], tuple[Callable[..., Any], list[Any]] | None]


@functools.cache
def host_pattern(dtype: DType, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    if dtype.kind is Kind.FLOAT:
        return round_to(rng.standard_normal(PERIOD), dtype)
    return random_bits(dtype, PERIOD, rng)


def device_array(dtype: DType, shape: tuple[int, ...], seed: int) -> Any:
    """Random elements, as their bits."""
    cupy, count = require_cupy(), math.prod(shape)
    pattern = cupy.asarray(host_pattern(dtype, seed).view(dtype.unsigned))
    return cupy.tile(pattern, -(-count // PERIOD))[:count].reshape(shape)


def as_torch(torch: Any, array: Any, dtype: DType) -> Any:
    """The same memory, or None if PyTorch lacks the format."""
    storage = getattr(torch, dtype.numpy.name, None)
    return storage and torch.from_dlpack(array.view(f"i{dtype.size}")).view(storage)
