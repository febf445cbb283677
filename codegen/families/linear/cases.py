"""The calls on which the linear layers are tried. Their references never see a packed weight."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from codegen.families.packing.cases import allowed_depth
from codegen.families.packing.kernels import REORDER, format_of
from codegen.families.products.cases import (
    MODEL_SHAPES,
    edges,
    lopsided,
    result_dtypes,
    rows_of_every_size,
    scale_bytes,
    spoiled,
)
from codegen.formats.block_formats import E5M2, E8M0, FP4, BlockFormat, group_words, paired
from codegen.formats.dtypes import BF16, F16, F32, Array, DType, parse
from codegen.formats.packed_layout import Checkpoint
from codegen.formats.rounding import round_to
from codegen.kernel.record import Kernel, Tile
from codegen.runtime.call import Op
from codegen.verify.calls import Check, through_calls
from codegen.verify.cases import Batch, Case, Data, shifted


@dataclass(frozen=True)
class _Weights:
    data: Data

    @property
    def format(self) -> BlockFormat:
        return format_of(self.data.kernel)

    def of(self, codes: Any, scales: Any, tensor_scale: Any = 1) -> Checkpoint:
        data, format = self.data, self.format
        if format.is_integer:
            return self.of_integers(codes, scales, (F16, BF16)[data.rng.integers(2)])
        elements = data.in_dtype(format.element).of(codes)
        return Checkpoint(
            format,
            paired(elements) if format.element is FP4 else elements,
            data.in_dtype(format.scale).of(scales),
            np.asarray(tensor_scale, np.float32) if format.has_tensor_scale else None,
        )

    def of_integers(self, levels: Array, scales: Array, scale_dtype: DType) -> Checkpoint:
        data, format = self.data, self.format
        zero_points = data.rng.integers(4, 12, scales.shape)
        spread = zero_points.repeat(format.group, -1)[..., : levels.shape[-1]]
        codes = np.clip(np.rint(levels) + spread, 0, 15).astype(np.uint8)
        stored = data.in_dtype(scale_dtype).of(scales).astype("f4")
        return Checkpoint(format, paired(codes), group_words(stored, zero_points))

    def _shapes(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        *leading, columns, depth = (*shape[:-1], allowed_depth(self.format, shape[-1]))
        scales = (*leading, *self.format.shape_of_scales(columns, depth))
        return (*leading, columns, depth), scales, tuple(leading)

    def exact(self, *shape: int) -> Checkpoint:
        """Small integers times powers of two, so that every sum is exact."""
        rng, (codes, *scales) = self.data.rng, self._shapes(shape)
        return self.of(
            rng.integers(-4, 5, codes, np.int8), *(2.0 ** rng.integers(-2, 3, x) for x in scales)
        )

    def normal(self, *shape: int) -> Checkpoint:
        rng, (codes, *scales) = self.data.rng, self._shapes(shape)
        return self.of(rng.normal(0, 2, codes), *(2 ** rng.uniform(-6, 3, x) for x in scales))


def _least_weights(x: Array, stored: Checkpoint) -> Array | float:
    """Only int4 weights reach the tensor cores as subnormals, and MX ones beside an x of f16."""
    format = stored.format
    if format.is_integer:
        return parse(x.dtype).layout.smallest_normal
    if x.dtype != F16.numpy or format.scale is not E8M0:
        return 0
    least_code = F16.layout.smallest_normal if format.element is E5M2 else 1
    return least_code * np.nan_to_num(stored.scales.astype(np.float64)).repeat(format.group, -1)


def _case(
    x: Array, stored: Checkpoint, *others: Array, is_exact: bool = False, **settings: Any
) -> Case:
    weights = (
        round_to(stored.weights, parse(x.dtype)) if stored.format.is_integer else stored.weights
    )
    arrays, unpacked = (x, stored.packed(), *others), (x, weights, *others)
    case = Case(arrays, {"out_dtype": F32, **settings}, is_exact=is_exact, unpacked=unpacked)
    return case if is_exact else replace(case, least_weights=_least_weights(x, stored))


def _lopsided(data: Data, weights: _Weights, *experts: int) -> Iterator[tuple[Array, Checkpoint]]:
    """Not every format holds those columns, so x takes the products, and the weights are 1."""
    for rows, column in lopsided(data):
        scales = np.ones((*experts, *weights.format.shape_of_scales(1, len(column))))
        yield data.of(rows * column / 2), weights.of(np.ones((*experts, 1, len(column))), scales)


def _every_code(data: Data, weights: _Weights) -> Case:
    """Each column has one of the codes, at a depth of its own, and zeros elsewhere."""
    format, columns = weights.format, np.arange(256)
    if format.is_integer:  # beside every zero point
        zero_points = np.broadcast_to(columns[:, None] // 16, (256, 128)).astype(np.uint8)
        codes = zero_points.copy()
        codes[columns, columns * 37 % 128] = columns % 16
        words = group_words(np.ones((), "f4"), zero_points[:, :: format.group])
        stored = Checkpoint(format, paired(codes), words)
        return _case(data.of(np.arange(1, 129)[None]), stored, is_exact=True)
    every = (columns % 2**format.element.bits).astype(np.uint8).view(format.element.numpy)
    codes = np.zeros((256, 128), every.dtype)
    codes[columns, columns * 37 % 128] = every
    ones = weights.of(np.zeros(codes.shape), np.ones(format.shape_of_scales(256, 128)))
    stored = replace(ones, codes=paired(codes) if format.element is FP4 else codes)
    return _case(data.of(np.arange(1, 129)[None]), stored, is_exact=True)


def _every_scale(data: Data, weights: _Weights) -> Iterator[Case]:
    format, largest = weights.format, data.dtype.layout.largest
    is_mx = format.scale is E8M0
    x = rows_of_every_size(data, largest if is_mx else min(largest, 2.0**100))
    for codes, places, chosen in scale_bytes(format.element, None if is_mx else 1):
        stored = weights.of(codes, np.ones(format.shape_of_scales(*codes.shape)))
        stored.scales.view(np.uint8)[range(len(codes)), places // format.group] = chosen
        yield _case(x, stored)


def _roundings(data: Data, weights: _Weights) -> Iterator[Case]:
    """int4 weights alone, from scales of any size. Half of them are beyond what f16 holds."""
    format = weights.format
    for (lowest, highest), dtype in product(((-16, 10), (-24, -14), (-40, 11)), (F16, BF16)):
        scales = 2 ** data.rng.uniform(lowest, highest, format.shape_of_scales(64, 128))
        stored = weights.of_integers(data.rng.integers(-11, 12, (64, 128)), scales, dtype)
        yield _case(data.of(np.eye(128)[::11]), stored, is_exact=True)


def _late_unusual_scale(data: Data, weights: _Weights) -> Case:
    """One scale, late in the depth, needs the general decoder after the fast one was chosen."""
    shape = 64, 1408  # with no padding, whose scales would be unusual from the start
    codes = data.rng.integers(-4, 5, shape)
    scales = 2.0 ** data.rng.integers(-2, 1, weights.format.shape_of_scales(*shape))
    is_integer = weights.format.is_integer
    scales[-1, scales.shape[1] * 6 // 7] = 1 + 5 / 1024 if is_integer else 32
    stored = weights.of_integers(codes, scales, F16) if is_integer else weights.of(codes, scales)
    return _case(data.integers(2, shape[1]), stored, is_exact=True, splits=1)


def _scales_apart(data: Data, weights: _Weights) -> Iterator[Case]:
    """Tensor cores may take a scale relative to an earlier one, up to some distance."""
    format, code = weights.format, weights.format.element.layout
    groups = 1152 // format.group
    for distance in (-40, -28, -12, -11, -10, 4, 5, 10, 11, 15, 16, 30):
        codes, scales = np.zeros((3, groups, format.group)), np.zeros((3, groups))
        # The last column starts with zeros, whose scales do not count.
        codes[:2, ::4, 0], scales[:2], codes[2, 3, 0], scales[2, 3] = 1, 2.0**-3, 1, 2.0**5
        codes[:, -1, 1] = (code.largest, code.smallest_normal / 2**code.mantissa_bits, -1)
        scales[:, -1] = scales[:, 3] * 2.0**distance
        if format.scale is E8M0:
            scales = np.maximum(scales, 2.0**-127)
        columns = [0, 1] * 16 + [2]  # the first two fill a warp, whose lanes take one path
        stored = weights.of(codes.reshape(3, -1)[columns], scales[columns][:: format.group_columns])
        x = np.zeros((2, groups, format.group))
        x[0, :, 1], x[1, :, 0] = 3, min(data.dtype.layout.largest, 2.0**100)
        yield _case(data.of(x.reshape(2, -1)), stored, splits=1)


def _non_finite(data: Data, stored: Checkpoint) -> Iterator[Checkpoint]:
    format = stored.format
    scales = stored.scales.copy()
    scales.flat[[0, -1]] = (
        data.in_dtype(F32 if format.is_integer else format.scale).of(np.nan).view(scales.dtype)
    )
    yield replace(stored, scales=scales)
    if format.codes_per_byte == 1:
        yield replace(stored, codes=spoiled(data.in_dtype(format.element), stored.codes))
    if format.scale is E8M0:
        extreme = data.rng.choice(np.array([0, 9, 31, 32, 127], np.uint8), scales.shape)
        yield replace(stored, scales=extreme.view(scales.dtype))


def _linears(data: Data, tile: Tile) -> Iterator[Case]:
    weights = _Weights(data)

    def exact(rows: int, columns: int, depth: int, **settings: Any) -> Case:
        stored = weights.exact(columns, depth)
        bias = [data.integers(columns)] * (rows % 2)
        return _case(data.integers(rows, stored.depth), stored, *bias, is_exact=True, **settings)

    for rows, columns, depth in (*edges(tile), (3, 5, 1), (4, 130, 47), (2, 7, 136)):
        if columns:
            yield exact(rows, columns, depth, splits=1)
    yield exact(tile.rows + 3, tile.columns + 5, 288, splits=2)
    for splits, out in zip((2, 3, 9, None, 1), result_dtypes(), strict=False):
        yield exact(19, 13, 1120, splits=splits, out_dtype=out)
        given = (data.normal(2, 3, 544), weights.normal(9, 544), data.normal(9))
        yield _case(*given, out_dtype=out, splits=splits)
    yield from (_case(*given, splits=1) for given in _lopsided(data, weights))
    yield _every_code(data, weights)
    if weights.format.scale.size == 1:
        yield from _every_scale(data, weights)
    if weights.format.is_integer or weights.format.scale is E8M0:
        yield _late_unusual_scale(data, weights)
    if weights.format.is_integer:
        yield from _roundings(data, weights)
    elif weights.format.group >= 32:
        yield from _scales_apart(data, weights)

    x, stored, bias = data.normal(20, 288), weights.normal(136, 288), data.normal(136)
    for splits in (1, 2):
        yield _case(spoiled(data, x), stored, splits=splits)
        yield from (_case(x, other, splits=splits) for other in _non_finite(data, stored))
    yield _case(shifted(x), stored, shifted(spoiled(data, bias)))
    strips, label = stored.packed()
    yield replace(_case(x, stored), arrays=(x, (shifted(strips), label)))
    if data.is_roomy:
        columns, depth = MODEL_SHAPES[-1]
        yield exact(3 * tile.rows if tile.rows > 64 else tile.rows, columns, depth)


def _grouped_linears(data: Data, tile: Tile) -> Iterator[Case]:
    weights, rows = _Weights(data), tile.rows
    shapes = [
        ((1,), 1, 8), ((0, 3, 0, 0, 9, 0), 36, 160), ((rows, rows - 1, 0, rows + 1, 1), 8, 64),
        ((2, 5), tile.columns + 4, 32), ((4, 2), 7, 13), ((0, 0), 4, 8), ((2, 1), 4, 0),
    ]  # fmt: skip
    if data.is_roomy:  # of gpt-oss's depth
        shapes.append((tuple(data.rng.integers(0, 2 * rows, 4)), 512, 2880))
    for counts, columns, depth in shapes:
        offsets, stored = np.cumsum([0, *counts]), weights.exact(len(counts), columns, depth)
        x = data.integers(offsets[-1], stored.depth)
        routing = [data.rng.integers(1, 9, len(x)).astype(np.float32) / 8] * (len(counts) % 2)
        yield _case(x, stored, offsets, *routing, is_exact=True)
    x, stored, offsets = data.normal(30, 96), weights.normal(4, 12, 96), np.array([0, 9, 9, 20, 30])
    yield from (
        _case(x, stored, offsets, out_dtype=out) for out in itertools.islice(result_dtypes(), 4)
    )
    yield from (_case(*y, np.array([0, len(y[0])])) for y in _lopsided(data, weights, 1))
    yield _case(spoiled(data, x), stored, offsets)
    yield from (_case(x, other, offsets) for other in _non_finite(data, stored))


def _reorderings(data: Data) -> Iterator[Case]:
    """Of 150 places in x, and with unused positions among them."""
    for counts in ((5,), (2, 0, 17)):
        experts = (len(counts),) if data.kernel.op == "grouped_linear" else ()
        places = np.broadcast_to(np.arange(-42, 150).clip(-1), (*experts, 192))
        stored = _Weights(data).exact(*experts, 37, 192)
        stored = replace(stored, order=data.rng.permuted(places, axis=-1))
        offsets = [np.cumsum([0, *counts])] if experts else []
        yield _case(data.integers(sum(counts), 150), stored, *offsets, is_exact=True)


def _with_a_product(op: Op, kernel: Kernel) -> Op:
    """A kernel that reorders x is tried with one product after it."""
    alike = (x for x in op.kernels if x.pattern == kernel.pattern.removesuffix(REORDER))
    products = [] if kernel.tile else [x for x in alike if x.dtype is kernel.dtype]
    return replace(op, kernels=[*products[-1:], kernel])


def _batches(data: Data) -> Iterator[Batch]:
    stored = _Weights(data).normal(40, 1152)
    x = data.normal(150, 1152)
    x[1] = data.of(np.inf)
    yield Batch(_case(x, stored), by_row=(0,))


def _check(cases: Callable[[Data, Tile], Iterator[Case]]) -> Check:
    def all_cases(data: Data) -> Iterator[Case]:
        if not data.kernel.tile:
            return _reorderings(data)
        found = cases(data, data.kernel.tile)
        is_split = not data.kernel.batch_invariant
        return (x for x in found if is_split or (x.settings.get("splits") or 1) == 1)

    return through_calls(all_cases, narrowed=_with_a_product, batches=_batches)


CHECKS = {"linear": _check(_linears), "grouped_linear": _check(_grouped_linears)}
