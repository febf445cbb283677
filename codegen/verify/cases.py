"""A call to try a kernel on, and the data that such calls are made from."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array, DType, parse
from codegen.formats.rounding import round_to
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.verify.comparison import show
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
    # The definition's arguments, where the call takes them packed.
    unpacked: tuple[Any, ...] = ()
    least_weights: Array | float | None = None  # replaces `least_factor` for packed weights
    written: tuple[Array, ...] = ()  # the kernel's results, on which its others may depend
    races: bool = False  # rows store to one place of a table, so no result is certain
    first_index: int = 0  # if not 0, each table's earlier rows have no memory, and are not given

    def __str__(self) -> str:
        shapes = [f"{x.shape} by {x.strides} bytes" for x in self.arrays if hasattr(x, "shape")]
        settings = (
            f"{key}={[*value] if isinstance(value, dict) else value}"
            for key, value in self.settings.items()
        )
        return ", ".join([*shapes, *settings])


@dataclass(frozen=True)
class Batch:
    """A call whose rows must each give the same bits in any other company."""

    case: Case
    by_row: tuple[int, ...]  # the places of the arrays that have an entry for each row
    gives_rows: tuple[int, ...] = (0,)  # likewise among the results


@dataclass(frozen=True)
class Outcome:
    """What one call gave."""

    results: list[Array]
    sources_of: Callable[[tuple[int, ...]], str]


@dataclass(frozen=True)
class Data:
    """Arrays for one kernel."""

    kernel: Kernel
    dtype: DType
    rng: np.random.Generator
    is_roomy: bool  # whether the device can take the shapes of real models; a CPU needs minutes
    # To compare two folders: the numbers in either's formula, and the arguments not to give.
    constants: Array = field(default_factory=lambda: np.zeros(0), kw_only=True)
    left_out: Collection[str] = field(default=(), kw_only=True)

    def in_dtype(self, dtype: DType | None) -> "Data":
        assert dtype
        return replace(self, dtype=dtype)

    def kept(self, values: Array) -> Array:
        """A subclass replaces here the values that lie outside a domain."""
        return values

    def of(self, values: Any) -> Array:
        return self.kept(round_to(np.asarray(values), self.dtype, saturate=False))

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> Array:
        if not self.dtype.is_float:
            return self.any(*shape)
        return self.of(self.rng.normal(mean, scale, shape))

    def any(self, *shape: int) -> Array:
        return self.kept(random_bits(self.dtype, int(np.prod(shape)), self.rng).reshape(shape))

    def integers(self, *shape: int) -> Array:
        """From -4 to 4. Their sums are exact in any order, so a misplaced one shows."""
        return self.of(self.rng.integers(-4, 5, shape, np.int8))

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

    def spiked(self, width: int, seams: Iterable[int], rows: int, sign: int = 1) -> Array:
        """Rows in which these columns, and the first and the last, decide any sum.

        In each row but the last one of them stands above the rest, and so decides a maximum.
        """
        columns = [x for x in dict.fromkeys((width - 1, 0, *seams)) if 0 <= x < width]
        values = self.rng.normal(0, 1 / 64, (min(rows, len(columns) + 1), width))
        values[:, columns] = 16 + 2 * self.rng.random((len(values), len(columns)))
        values[np.arange(len(values) - 1), columns[: len(values) - 1]] = 28
        return self.of(sign * values)

    def special(self, *shape: int) -> Array:
        """Ordinary values, with here and there NaN, an infinity or a zero of either sign."""
        values = self.rng.normal(size=shape)
        spots = self.rng.random(shape) < 1 / max(shape)
        values[spots] = self.rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0], spots.sum())
        return self.of(values)


def shifted(array: Array) -> Array:
    """The same, starting one element past an aligned address."""
    return np.concatenate([array.reshape(-1)[:1], array.reshape(-1)])[1:].reshape(array.shape)


def in_longer_rows(array: Array, margin: int, start: int = 0, step: int = 1) -> Array:
    """The same elements, as a slice of an array whose rows are longer by `margin`."""
    length = array.shape[-1] * abs(step)
    wider = np.zeros((*array.shape[:-1], length + margin), array.dtype)
    part = wider[..., start : start + length][..., ::step]
    part[...] = array
    return part


def scattered(array: Array, rng: np.random.Generator, unit: int, step: int) -> Array:
    """The same elements, with the leading axes in any order and direction, and gaps along each.

    Their strides are multiples of `unit`, and that of the last axis is `step`.
    """
    if not array.ndim:
        return array
    order = [*rng.permutation(array.ndim - 1), array.ndim - 1]
    sizes = [array.shape[x] + rng.integers(3) for x in order[:-1]]
    length = -(-(array.shape[-1] * abs(step) + 1) // unit) * unit
    space = np.zeros((*sizes, length), array.dtype).transpose(np.argsort(order))
    space = space[tuple(map(slice, array.shape[:-1]))][..., : array.shape[-1] * abs(step)]
    found = space[*(np.s_[:: rng.choice([1, 1, -1])] for _ in sizes), ::step]
    found[...] = array
    return found


def extreme_rows(data: Data) -> Iterator[Array]:
    layout = data.dtype.layout
    for width in (6, 64, 4096):
        sizes = np.array([[layout.largest], [layout.largest**0.6], [1], [layout.smallest_normal]])
        yield data.of(data.rng.uniform(-1, 1, (4, width)) * sizes)
        yield data.of(np.ones((4, width)) * sizes)
    yield data.special(30, 48)
    yield shifted(data.normal(3, 64))


def of_elements(arrays: Mapping[str, Array], settings: dict[str, Any]) -> Case:
    """For an elementwise call."""

    def sources_of(place: tuple[int, ...]) -> str:
        shown = (f"{name} = {show(x, place[0], parse(x.dtype))}" for name, x in arrays.items())
        scalars = (f"{name} = {x:g}" for name, x in settings.items() if type(x) in (int, float))
        return ", ".join([*shown, *scalars])

    return Case(tuple(arrays.values()), settings, sources_of=sources_of)


def usual_scalars(data: Data) -> dict[str, Any]:
    """Their defaults, but for 0 and 1, which would hide a step."""

    def usual(x: Parameter, place: int) -> float:
        if x.dtype and not x.dtype.is_float:
            return 3 + place
        return x.default if x.default and x.default != 1 else 1.5 / (1 + 4 * place)

    scalars = enumerate(data.kernel.with_role(Role.SCALAR, Role.DEVICE_SCALAR))
    return {x.spec_name: usual(x, i) for i, x in scalars if x.spec_name not in data.left_out}
