"""The calls on which reductions and tensor ops are tried: around every tile edge, and worse."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codegen.dtypes import Array, DType, Specials
from codegen.emit import loops
from codegen.kernel.record import Kernel, Role
from codegen.verify.inputs import edges, random_bits
from codegen.verify.rounding import round_to


@dataclass(frozen=True)
class Case:
    arrays: tuple[Any, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    is_out_of_range: bool = False  # the call must then fail
    is_exact: bool = False  # no sum has to round, so no error is allowed

    def __str__(self) -> str:
        shapes = [f"{x.shape} by {x.strides} bytes" for x in self.arrays if x is not None]
        return ", ".join([*shapes, *(f"{key}={value}" for key, value in self.settings.items())])


@dataclass(frozen=True)
class Data:
    dtype: DType
    rng: np.random.Generator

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


def _row_shapes(data: Data) -> Iterator[tuple[int, int]]:
    lanes = loops.access_bytes // data.dtype.size
    batch = loops.block * min(loops.row_depth * lanes, 32)
    yield from ((70, width) for width in (1, 2, 5, lanes, 4 * lanes, 5 * lanes))
    yield from ((3, width) for width in (129, 1023, 1025, batch // 8, batch // 8 + lanes))
    yield from ((2, width) for width in (batch - lanes, batch, batch + lanes, 100_001, 131_072))
    yield from ((0, 4), (3, 0))


def extreme_rows(data: Data) -> Iterator[Array]:
    layout = data.dtype.layout
    for width in (6, 64, 4096):
        sizes = np.array([[layout.largest], [layout.largest**0.6], [1], [layout.smallest_normal]])
        yield data.of(data.rng.uniform(-1, 1, (4, width)) * sizes)
        yield data.of(np.ones((4, width)) * sizes)
    yield data.special(30, 48)
    yield shifted(data.normal(3, 64))


def _softmaxes(data: Data) -> Iterator[Case]:
    for shape in _row_shapes(data):
        yield Case((data.normal(*shape, scale=4),))
    yield from (Case((x,)) for x in extreme_rows(data))
    lowest = (
        -np.inf
        if data.dtype.layout.specials is Specials.INFINITY_AND_NAN
        else -data.dtype.layout.largest
    )
    for width in (9, 512, 20_000):
        seen = np.arange(width) >= np.array([[0], [width // 2], [width - 1], [width]])
        yield Case((data.of(np.where(seen, data.rng.normal(size=seen.shape), lowest)),))
    yield Case((data.normal(4, 5, 6),), {"axis": 1})


def _norms(data: Data, factors: int) -> Iterator[Case]:
    for rows, width in _row_shapes(data):
        yield Case(
            (data.normal(rows, width, mean=1), *(data.normal(width) for _ in range(factors)))
        )
    for x in extreme_rows(data):
        yield Case((x,))
    tiny = data.dtype.layout.smallest_normal
    yield Case((data.normal(3, 64, scale=8 * tiny),), {"eps": 0.0})
    yield Case((data.normal(20, 64, scale=tiny / 64),), {"eps": 1e-12})
    yield Case((data.normal(3, 256, mean=min(1e4, data.dtype.layout.largest / 2)),), {"eps": 0.25})
    yield Case((data.normal(2, 3, 32), *[None] * (factors - 1), shifted(data.normal(32))))


def _rotations(data: Data, tables: Data) -> Iterator[Case]:
    for shape, table in (
        ((2, 3, 5, 64), (5, 32)), ((2, 5, 3, 32), (2, 5, 1, 16)), ((700, 6), (700, 3)),
        ((3, 2), (1,)), ((40, 128), (64,)), ((0, 4), (2,)),
    ):  # fmt: skip
        yield Case((data.normal(*shape), tables.normal(*table), tables.normal(*table)))
    yield Case((shifted(data.special(9, 32)), tables.normal(9, 16), tables.normal(9, 16)))


def _indexings(data: Data, op: str) -> Iterator[Case]:
    make: Callable[..., Array] = data.normal if op.endswith("add") else data.any

    def case(shape: tuple[int, ...], axis: int, picks: int, last: int | None = None) -> Case:
        walked = (*shape[:axis], picks, *shape[axis + 1 :])
        indices = data.rng.integers(0, shape[axis], picks if op.startswith("index") else walked)
        if last is not None:
            indices.flat[-1] = last
        source = () if op in ("gather", "index_select") else (make(*walked),)
        return Case((make(*shape), indices, *source), {"axis": axis}, last is not None)

    for shape, axis, picks in (
        ((1,), 0, 40), ((7,), 0, 600), ((4097,), 0, 513), ((3, 5, 32), 1, 9), ((600, 17), 0, 40),
        ((2, 4100), 0, 3), ((5, 6, 7), 2, 11), ((4, 3), 0, 0), ((0, 3), 1, 2),
    ):  # fmt: skip
        yield case(shape, axis, picks)
    if op == "index_add":  # long lines go another way
        yield from (case((2, 3, 16_400), 1, 5), case((1, 128), 0, 800), case((3, 272), 0, 0))
        yield from (case((2051, 128), 0, 40), case((5, 256), 0, 3, last=5))
    for index in (5, -1, 2**32, -(2**63)):
        yield case((2, 5, 16), 1, 3, last=index)


def _sorts(data: Data) -> Iterator[Case]:
    run = loops.sort_run
    for turn, shape in enumerate(
        ((70, 1), (700, 3), (5, 32), (3, 33), (1, run), (2, run + 1), (1, 4 * run + 9), (2, 0))
    ):
        yield Case((data.edgy(*shape),), {"descending": turn % 2 == 0})
        yield Case((data.any(*shape),), {"descending": turn % 2 == 1})
    yield Case((data.any(9, 4),), {"axis": 0})


def _convolutions(data: Data, op: str) -> Iterator[Case]:
    axes, is_transposed = (1 if op.endswith("1d") else 2), "transpose" in op
    for batch, channels, sizes, taps, stride, padding, dilation in (
        (1, (1, 1), (1, 1), (1, 1), (1, 1), (0, 0), (1, 1)),
        (2, (3, 9), (11, 7), (3, 2), (1, 1), (1, 0), (1, 1)),
        (2, (17, 8), (12, 13), (2, 3), (3, 2), (2, 1), (2, 3)),
        (1, (2, 7), (300, 5), (5, 1), (2, 4), (6, 0), (1, 1)),
        (0, (2, 2), (4, 4), (2, 2), (1, 1), (0, 0), (1, 1)),
        (1, (0, 2), (4, 4), (2, 2), (1, 1), (0, 0), (1, 1)),
    ):
        settings = {"stride": stride[:axes], "padding": padding[:axes], "dilation": dilation[:axes]}
        if is_transposed:
            settings["output_padding"] = tuple(step - 1 for step in stride[:axes])
        weight = (*(channels if is_transposed else channels[::-1]), *taps[:axes])
        for make in (data.normal, data.special):
            yield Case((make(batch, channels[0], *sizes[:axes]), data.normal(*weight)), settings)


def _images(data: Data, op: str) -> Iterator[Case]:
    settings: list[dict[str, Any]]
    if op.startswith("upsample"):
        settings = [{"size": size} for size in (1, (9, 11), (18, 33), (4, 25))]
        if "bilinear" in op:
            settings += [{**setting, "align_corners": True} for setting in settings]
    else:
        settings = [{"kernel_size": 1}, {"kernel_size": 2}, {"kernel_size": (9, 11)}]
        settings.append({"kernel_size": (3, 4), "stride": (2, 1), "padding": (1, 2)})
        if op == "im2col":
            settings.append({"kernel_size": (2, 3), "dilation": (3, 2), "padding": 4})
    for setting in settings:
        for make in (data.normal, data.special):
            yield Case((make(5, 7, 9, 11),), setting)
    yield Case((data.of(data.rng.choice([0.0, -0.0, -1], (1, 2, 9, 11))),), settings[1])
    yield Case((data.normal(0, 3, 9, 11),), settings[1])


def tensor_cases(kernel: Kernel, data: Data) -> Iterator[Case]:
    op = kernel.op
    if op.endswith("softmax"):
        return _softmaxes(data)
    if op.endswith("norm"):
        return _norms(data, factors=2 if op == "layer_norm" else 1)
    if op.startswith("rope"):
        return _rotations(data, Data(kernel.dtypes(Role.INPUT)[-1], data.rng))
    if op.startswith(("index", "gather", "scatter")):
        return _indexings(data, op)
    if op == "argsort":
        return _sorts(data)
    return _convolutions(data, op) if op.startswith("conv") else _images(data, op)
