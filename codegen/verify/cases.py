"""A call to try a kernel on, and the data that such calls are made from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codegen.dtypes import Array, DType
from codegen.kernel.record import Kernel
from codegen.language.rounding import round_to
from codegen.verify.inputs import edges, random_bits


@dataclass(frozen=True)
class Case:
    arrays: tuple[Any, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    is_out_of_range: bool = False  # the call must then fail
    is_exact: bool = False  # no sum has to round, so no error is allowed
    # For a message: what the result at a place was made from.
    sources_of: Callable[[tuple[int, ...]], str] | None = None
    follows_alignment: bool = False  # the last bits may depend on where the arrays start
    written: tuple[Array, ...] = ()  # the kernel's results, on which its others may depend

    def __str__(self) -> str:
        shapes = [f"{x.shape} by {x.strides} bytes" for x in self.arrays if x is not None]
        settings = (
            f"{key}={[*value] if isinstance(value, dict) else value}"
            for key, value in self.settings.items()
        )
        return ", ".join([*shapes, *settings])


@dataclass(frozen=True)
class Data:
    """Arrays for one kernel."""

    kernel: Kernel
    dtype: DType
    rng: np.random.Generator
    is_roomy: bool  # whether the device can take the shapes of real models; a CPU needs minutes

    def in_dtype(self, dtype: DType | None) -> "Data":
        assert dtype
        return replace(self, dtype=dtype)

    def kept(self, values: Array) -> Array:
        """The place to narrow what is tried."""
        return values

    def of(self, values: Any) -> Array:
        return self.kept(round_to(np.asarray(values), self.dtype, saturate=False))

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> Array:
        if not self.dtype.is_float:
            return self.any(*shape)
        return self.of(self.rng.normal(mean, scale, shape))

    def any(self, *shape: int) -> Array:
        return self.kept(random_bits(self.dtype, int(np.prod(shape)), self.rng).reshape(shape))

    def edgy(self, *shape: int) -> Array:
        """Few distinct values, the extremes among them, so that many tie."""
        return self.rng.choice(edges(self.dtype), shape)

    def sparse(self, *shape: int) -> Array:
        """Sums of these are small and exact, so a lost or doubled element shows in any dtype."""
        longest = max(shape, default=1) or 1
        values = (self.rng.random(shape) < 2 / longest).astype(float)
        if values.size:
            values.flat[[0, -1]] = 1
        return self.of(values)

    def special(self, *shape: int) -> Array:
        """Ordinary values, with here and there NaN, an infinity or a zero of either sign."""
        values = self.rng.normal(size=shape)
        spots = self.rng.random(shape) < 1 / max(shape)
        values[spots] = self.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], spots.sum())
        return self.of(values)


def shifted(array: Array) -> Array:
    """The same, starting one element past an aligned address."""
    return np.concatenate([array.reshape(-1)[:1], array.reshape(-1)])[1:].reshape(array.shape)


def extreme_rows(data: Data) -> Iterator[Array]:
    layout = data.dtype.layout
    for width in (6, 64, 4096):
        sizes = np.array([[layout.largest], [layout.largest**0.6], [1], [layout.smallest_normal]])
        yield data.of(data.rng.uniform(-1, 1, (4, width)) * sizes)
        yield data.of(np.ones((4, width)) * sizes)
    yield data.special(30, 48)
    yield shifted(data.normal(3, 64))
