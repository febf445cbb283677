"""The calls on which the matrix products are tried."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from codegen.families.mx.cases import SCALE
from codegen.families.products.kernels import SCALED
from codegen.formats.dtypes import BY_NAME, F32, Array, DType
from codegen.kernel.constants import block_size
from codegen.kernel.record import Tile
from codegen.verify.calls import Check, alone, through_calls
from codegen.verify.cases import Case, Data, shifted

Sizes = tuple[int, int, int]  # rows, columns, depth

# Of published models, as (columns, depth): Llama 3 8B's MLP, both ways, and gpt-oss's width.
MODEL_SHAPES = ((14336, 4096), (4096, 14336), (2880, 2880))
_UNSPLIT = {"out_dtype": F32, "splits": 1}


def edges(tile: Tile) -> Iterator[Sizes]:
    rows, columns = tile.rows, tile.columns
    yield from ((1, 1, 32), (2, 3, 64), (7, 36, 96), (9, 33, 160), (17, 8, 416))
    yield from ((rows - 1, 4, 128), (rows, columns, 32), (rows + 1, 12, 288))
    yield from ((3, columns - 1, 64), (5, columns + 4, 192), (17 * rows + 1, columns + 4, 32))
    yield from ((0, 4, 32), (3, 0, 32), (3, 4, 0))


def result_dtypes() -> Iterator[Any]:
    return itertools.cycle([None, F32, BY_NAME["f16"], BY_NAME["bf16"]])


def spoiled(data: Data, x: Array) -> Array:
    """With a few non-finite elements, each of which must spoil only its own row or column."""
    x = x.copy()
    spots = [0, x.size - 1, *data.rng.integers(0, x.size, 3)]
    x.flat[spots] = data.of([np.inf, np.nan, -np.inf, np.inf, np.nan])
    return x


def lopsided(data: Data) -> Iterator[tuple[Array, Array]]:
    """Rows and a column on whose products tensor cores lose the most; see docs/numerics.md."""
    layout, just_under = data.dtype.layout, 1 - 2.0 ** -min(data.dtype.layout.mantissa_bits + 1, 8)
    # After a first product of 2^16, each of the others lies just under a bit that some GPU keeps.
    rows, column = np.outer([2, 1, 0.5], np.full(4096, just_under / 16)), np.full(4096, 1 / 16)
    rows[:, 0] = column[0] = 256
    yield rows, column
    yield np.full((1, 16384), 0.1), np.full(16384, 0.3)
    # A subnormal factor makes its product seem larger than it is, and the others are cut to suit.
    rows, column = np.full((1, 128), layout.smallest_normal), np.full(128, just_under * 2.0**-16)
    rows[0, 0], column[0] = layout.smallest_normal / 2**layout.mantissa_bits, 256
    yield rows, column


def _swapped(matrices: Array) -> Array:
    """The same values, stored as the transpose."""
    return np.ascontiguousarray(matrices.swapaxes(-1, -2)).swapaxes(-1, -2)


def _scaled_by_vectors(data: Data, tile: Tile) -> Iterator[Case]:
    def powers(*shape: int) -> Array:
        return np.ldexp(np.float32(1), data.rng.integers(-9, 3, shape))

    rows, columns = tile.rows + 2, tile.columns + 5
    for left, right, scale_a, scale_b in (
        ((rows, 32), (32, columns), powers(rows), powers(columns)),
        ((5, 1096), (1096, 8), powers(5, 1), powers(1, 8)),
        ((5, 24), (24, 7), powers(10)[::2], 0.25),
        ((5, 24), (24, 8), -2.0, shifted(powers(8))),
        ((3, 5, 16), (16, 6), powers(3, 5), powers(6)),
        ((5, 16), (2, 16, 6), powers(5), powers(2, 1, 6)),
        ((2, 1, 3, 24), (3, 24, 5), powers(2, 1, 3), powers(3, 5)),
    ):  # fmt: skip
        settings = {"scale_a": scale_a, "scale_b": scale_b, "out_dtype": F32}
        yield Case((data.integers(*left), data.integers(*right)), settings, is_exact=True)
    floats = data.in_dtype(F32)
    scales = {"scale_a": spoiled(floats, floats.normal(20)), "scale_b": floats.normal(24)}
    yield Case((data.normal(20, 136), data.normal(136, 24)), {**scales, "out_dtype": F32})


def _matmuls(data: Data, tile: Tile) -> Iterator[Case]:
    if data.kernel.pattern == SCALED:
        yield from _scaled_by_vectors(data, tile)
    odd = (
        (5, 16, 144),
        (9, tile.columns + 16, 400),
        (3, 5, 1),
        (4, 4, 7),
        (18, 6, 131),
        (2, 8, 72),
    )
    for rows, columns, depth in (*edges(tile), *odd):
        a, b = data.integers(rows, depth), data.integers(depth, columns)
        for right in (b, _swapped(b)):
            yield Case((a, right), {"out_dtype": F32, "splits": 1}, is_exact=True)
    for splits, out in zip((2, 3, 9, None), result_dtypes(), strict=False):
        a, b = data.integers(2, 19, 1096), data.integers(2, 1096, 12)
        b = _swapped(b) if splits == 3 else b
        yield Case((a, b), {"out_dtype": out, "splits": splits}, is_exact=True)
        yield Case((data.normal(5, 520), data.normal(520, 7)), {"out_dtype": out, "splits": splits})
    for shapes in (
        ((3, 5, 16), (16, 8)), ((5, 16), (2, 16, 8)), ((2, 1, 3, 24), (3, 24, 4)),
        ((16,), (2, 16, 4)), ((3, 16), (16,)), ((0, 2, 8), (0, 8, 4)),
    ):  # fmt: skip
        yield Case(tuple(data.integers(*x) for x in shapes), {"out_dtype": F32}, is_exact=True)
    a, b = data.integers(19, 1104), data.integers(1104, 32)
    for right in (b, _swapped(b)):
        yield Case((a, right), {"out_dtype": F32, "splits": 4}, is_exact=True)
    a, b = data.normal(20, 144), data.normal(144, 32)
    for operands in (
        (spoiled(data, a), b), (a, spoiled(data, b)), (a, _swapped(spoiled(data, b))),
        (shifted(a), b), (a, shifted(b)), (_swapped(a), b[:, ::2]),
    ):  # fmt: skip
        yield Case(operands, {"out_dtype": F32})
    yield Case((a, b), {"scale_a": 0.375, "scale_b": -(2.0**-5)})
    yield Case((data.of(np.full((3, 64), 200)), data.of(np.full((64, 4), -200))))
    same_sign = (data.of(data.rng.random(shape)) for shape in ((2, 16384), (16384, 4)))
    yield Case(tuple(same_sign), _UNSPLIT)
    for x, column in lopsided(data):
        yield Case((data.of(x), data.of(column[:, None].repeat(4, 1))), _UNSPLIT)
    if data.is_roomy:
        b = _swapped(data.integers(4096, 4096))
        yield Case((data.integers(300, 4096), b), {"out_dtype": F32}, is_exact=True)
        heads = (data.normal(8, 512, 128), _swapped(data.normal(8, 128, 512)))
        yield Case(heads)


def _grouped_matmuls(data: Data, tile: Tile) -> Iterator[Case]:
    rows = tile.rows
    shapes = [
        ((1,), 1, 8), ((0, 3, 0, 0, 9, 0), 36, 72), ((rows, rows - 1, 0, rows + 1, 1), 8, 64),
        ((2, 5), tile.columns + 4, 32), ((4, 2), 7, 13), ((0, 0), 4, 8), ((2, 1), 4, 0),
        (tuple(data.rng.integers(0, 3, 40)), 4, 16), ((3, 9), 48, 272),
    ]  # fmt: skip
    if data.is_roomy:  # some of Qwen3-30B-A3B's experts
        shapes.append((tuple(data.rng.integers(0, 300, 8)), 768, 2048))
    for counts, columns, depth in shapes:
        offsets = np.cumsum([0, *counts])
        x, weights = data.integers(offsets[-1], depth), data.integers(len(counts), depth, columns)
        routing = data.rng.integers(1, 9, len(x)).astype(np.float32) / 8
        yield Case((x, weights, offsets), {"out_dtype": F32}, is_exact=True)
        yield Case((x, _swapped(weights), offsets, routing), {"out_dtype": F32}, is_exact=True)
    x, weights, offsets = data.normal(30, 72), data.normal(4, 72, 12), np.array([0, 9, 9, 20, 30])
    for out in itertools.islice(result_dtypes(), 4):
        yield Case((x, weights, offsets), {"out_dtype": out, "scale_x": 0.75, "scale_weights": 0.5})
    unused = weights.copy()
    unused[1] = data.of(np.nan)
    for operands in ((spoiled(data, x), weights), (x, spoiled(data, weights)), (x, unused)):
        yield Case((*operands, offsets), {"out_dtype": F32})
    for x, column in lopsided(data):
        arrays = (data.of(x), data.of(column[None, :, None].repeat(4, 2)), np.array([0, len(x)]))
        yield Case(arrays, {"out_dtype": F32})


def scale_bytes(code: DType, ranges: int | None = None) -> Iterator[tuple[Array, Array, Array]]:
    """Codes with one weight in each column, that weight's depth, and the byte of its scale.

    With one weight, f32 holds the products that fit. One extreme scale can change the code path of
    its tile, so after all bytes together, each range is tried alone.
    """
    layout = code.layout
    for first, past in ((0, 256), (32, 224), (64, 128), (31, 32), (224, 225))[:ranges]:
        columns = np.arange(past - first)
        places = columns * 37 % 128
        for weight in (layout.largest, -layout.smallest_normal / 2**layout.mantissa_bits, 0):
            yield np.where(np.eye(128)[places], weight, 0.0), places, columns + first


def rows_of_every_size(data: Data, largest: float) -> Array:
    sizes = np.array([largest, largest**0.5, -1, data.dtype.layout.smallest_normal])
    return data.of(np.repeat(sizes[:, None], 128, axis=1))


def _every_scale(data: Data, codes: Data) -> Iterator[Case]:
    x = rows_of_every_size(data, data.dtype.layout.largest)
    for weights, places, chosen in scale_bytes(codes.dtype):
        scales = np.full((len(weights), 128 // block_size), 127, np.uint8)
        scales[range(len(weights)), places // block_size] = chosen
        yield Case((x, codes.of(weights), scales.view(SCALE)), {"out_dtype": F32})


def _mx_linears(data: Data, tile: Tile) -> Iterator[Case]:
    codes = data.in_dtype(data.kernel.target)

    def scales(columns: int, depth: int, spread: int = 2) -> Array:
        shape = (columns, depth // block_size)
        return data.rng.integers(127 - spread, 128 + spread, shape, np.uint8).view(SCALE)

    def exact(rows: int, columns: int, depth: int, **settings: Any) -> Case:
        arrays = (
            data.integers(rows, depth),
            codes.integers(columns, depth),
            scales(columns, depth),
        )
        return Case(arrays, {"out_dtype": F32, **settings}, is_exact=True)

    for sizes in edges(tile):
        yield exact(*sizes, splits=1)
    yield exact(tile.rows + 3, tile.columns + 5, 288, splits=2)
    for splits, out in zip((2, 3, 9, None, 1), result_dtypes(), strict=False):
        yield exact(19, 13, 1120, splits=splits, out_dtype=out)
        arrays = (data.normal(2, 3, 544), codes.normal(9, 544), scales(9, 544, spread=8))
        yield Case(arrays, {"out_dtype": out, "splits": splits})
    yield from _every_scale(data, codes)
    for x, column in lopsided(data):
        yield Case((data.of(x), codes.of([column]), scales(1, len(column), spread=0)), _UNSPLIT)

    x, weights, shared = data.normal(20, 288), codes.normal(24, 288), scales(24, 288)
    nan_scales = shared.copy()
    nan_scales.view(np.uint8).flat[[0, 100, -1]] = 255
    extreme = data.rng.choice(np.array([0, 9, 31, 32, 127], np.uint8), shared.shape).view(SCALE)
    for operands in (
        (spoiled(data, x), weights, shared), (x, spoiled(codes, weights), shared),
        (x, weights, nan_scales), (x, weights, extreme), (shifted(x), weights, shared),
        (x, shifted(weights), shifted(shared)),
    ):  # fmt: skip
        for splits in (1, 2):
            yield Case(operands, {"out_dtype": F32, "splits": splits})
    if data.is_roomy:
        # Each tile takes one shape, which keeps the references affordable.
        columns, depth = MODEL_SHAPES[{16: 0, 64: 1}.get(tile.rows, 2)]
        yield exact(3 * tile.rows if tile.rows > 64 else tile.rows, columns, depth)


def by_tile(cases: Callable[[Data, Tile], Iterator[Case]]) -> Check:
    return through_calls(lambda data: cases(data, cast(Tile, data.kernel.tile)), narrowed=alone)


CHECKS = {
    "matmul": by_tile(_matmuls),
    "grouped_matmul": by_tile(_grouped_matmuls),
    "mx_linear": by_tile(_mx_linears),
}
