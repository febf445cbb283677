"""The layout of packed weights in NumPy, in both directions. See packed_layout.cuh."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codegen.formats.block_formats import FORMATS, BlockFormat, paired, scales_and_zero_points
from codegen.formats.dtypes import Array
from codegen.kernel.constants import panel_depth, strip_columns

LAYOUT_VERSION = 1
# Version 2 is for what version 1 cannot say: int4, and fused layers with scales of their own.
# Its label has two more axes, the depth of x if that is reordered or else 0, and int4's group.
NEWEST_LAYOUT = 2
# A column is 4 quad + 2 half + member, and a depth 32 block + 8 pair + 2 seat + side.
_AXES = {"q": 8, "h": 2, "c": 2, "b": 4, "p": 4, "t": 4, "d": 2}
_STORED, _PACKED = "msqhcPbptd", {1: "msPbhqtcpd", 2: "msPbqthcdp"}  # by the codes in a byte


def label_shape(format: BlockFormat, columns: Any, depth: Any) -> tuple[Any, ...]:
    """A label is an empty array. Any host can read a shape without waiting for the GPU."""
    return 0, LAYOUT_VERSION, format.number, columns, depth


def panel_words(format: BlockFormat) -> int:
    scales = format.scale.size * panel_depth // format.group if format.group else 0
    return strip_columns * (panel_depth // format.codes_per_byte + scales) // 4


def _padded(matrices: Array, columns: int, depth: int, value: int = 0) -> Array:
    ends = (columns - matrices.shape[1], depth - matrices.shape[2])
    return np.pad(matrices, ((0, 0), *((0, x) for x in ends)), constant_values=value)


def _rearranged(array: Array, old: str, new: str, sizes: dict[str, int]) -> Array:
    split = array.reshape([sizes[x] for x in old])
    return np.ascontiguousarray(split.transpose([old.index(x) for x in new]))


def _sizes(
    format: BlockFormat, leading: tuple[int, ...], columns: int, depth: int
) -> dict[str, int]:
    """m counts the matrices, s the strips of each, P the panels of a strip, g a panel's groups."""
    counts = {"m": math.prod(leading), "s": -(-columns // strip_columns)}
    groups = panel_depth // format.group if format.group else 0
    return _AXES | counts | {"P": -(-depth // panel_depth), "g": groups}


@dataclass(frozen=True)
class Checkpoint:
    """Weights as `pack_weights` takes them, with any number of leading axes."""

    format: BlockFormat
    codes: Array
    scales: Array
    tensor_scale: Array | None = None  # one, one for each matrix, or one for each of their columns
    order: Array | None = None  # for each position along the depth, its place in x, or -1
    group: int = 0  # of int4, as its writer had it

    @property
    def columns(self) -> int:
        return int(self.codes.shape[-2])

    @property
    def depth(self) -> int:
        return int(self.codes.shape[-1]) * self.format.codes_per_byte

    @property
    def source_depth(self) -> int:
        """That of x."""
        return self.depth if self.order is None else int(self.order.max()) + 1

    @property
    def factors(self) -> Array:
        """For each column."""
        if not self.format.group:
            return self.scales
        given = np.asarray(np.float32(1) if self.tensor_scale is None else self.tensor_scale)
        own = given if given.ndim == self.codes.ndim - 1 else given[..., None]
        return np.broadcast_to(own, self.codes.shape[:-1])

    @property
    def weights(self) -> Array:
        """Their exact values, in float64, in the order of x."""
        exact = self.format.weights(self.codes, self.scales)
        with np.errstate(invalid="ignore"):
            return self.in_order_of_x(
                exact * self.factors[..., None] if self.format.group else exact
            )

    def in_order_of_x(self, values: Array) -> Array:
        if self.order is None:
            return values
        places = np.argsort(self.order)[..., None, self.depth - self.source_depth :]
        return np.take_along_axis(values, places, -1)

    def _code_bytes(self, n: dict[str, int]) -> Array:
        format = self.format
        codes = format.elements(self.codes).view(np.uint8).reshape(n["m"], self.columns, self.depth)
        codes = _padded(codes, n["s"] * strip_columns, n["P"] * panel_depth)
        if format.is_integer and (rest := -self.depth % format.group):  # so that padding weighs 0
            last = scales_and_zero_points(self.scales[..., -1])[1].reshape(-1, self.columns, 1)
            codes[:, : self.columns, self.depth : self.depth + rest] = last
        ordered = _rearranged(codes, _STORED, _PACKED[format.codes_per_byte], n)
        return paired(ordered) if format.codes_per_byte == 2 else ordered

    def _scale_bytes(self, n: dict[str, int]) -> Array:
        format = self.format
        if not format.group:
            return np.zeros(0, np.uint8)
        scales = self.scales.view(format.scale.unsigned).reshape(n["m"], *self.scales.shape[-2:])
        scales = scales.repeat(format.group_columns, 1)[:, : self.columns]
        scales = _padded(scales, n["s"] * strip_columns, n["P"] * n["g"])
        return _rearranged(scales, "msqhcPg", "msPqghc", n).view(np.uint8)

    def packed(self) -> tuple[Array, Array]:
        """The strips and the label."""
        format, leading = self.format, self.codes.shape[:-2]
        n = _sizes(format, leading, self.columns, self.depth)
        panels, code_words = (n["m"], n["s"], n["P"]), _code_words(format)
        codes = self._code_bytes(n).reshape(*panels, 4 * code_words)
        scales = self._scale_bytes(n).reshape(*panels, 4 * (panel_words(format) - code_words))
        words = np.concatenate([codes, scales], -1).view(np.int32)
        words = words.reshape(*panels[:2], n["P"] * panel_words(format))
        if format.has_factors:
            factors = self.factors.view(np.int32).reshape(n["m"], 1, self.columns)
            factors = _padded(factors, 1, n["s"] * strip_columns)
            words = np.concatenate([words, factors.reshape(*panels[:2], strip_columns)], -1)
        label, source_depth = label_shape(format, self.columns, self.depth), 0
        if self.order is not None:
            order = self.order.astype(np.int32).reshape(n["m"], 1, self.depth)
            words = np.concatenate([words, _padded(order, 1, words.shape[-1], -1)], 1)
            source_depth = self.source_depth
        if (
            format.is_integer
            or format not in FORMATS
            or getattr(self.tensor_scale, "ndim", 0) > len(leading)
        ):
            label = (0, NEWEST_LAYOUT, *label[2:], source_depth, self.group)
        return words.reshape(*leading, *words.shape[1:]), np.empty(label, np.uint8)


def _code_words(format: BlockFormat) -> int:
    return strip_columns * panel_depth // format.codes_per_byte // 4


def unpacked(strips: Array, label: tuple[int, ...]) -> Checkpoint:
    """The inverse of `Checkpoint.packed`. A tensor scale comes for each column."""
    _, version, number, columns, depth, source_depth, group = (*label, 0, 0)[:7]
    format, leading = next(x for x in FORMATS if x.number == number), strips.shape[:-2]
    format = format if version == LAYOUT_VERSION else replace(format, group_columns=1)
    n = _sizes(format, leading, columns, depth)
    width, per_byte = n["s"] * strip_columns, format.codes_per_byte
    own, length = strips[..., : n["s"], :], n["P"] * panel_words(format)
    panels = own[..., :length].reshape(n["m"], n["s"], n["P"], panel_words(format))
    codes, scales = map(np.ascontiguousarray, np.split(panels, [_code_words(format)], -1))
    codes = format.elements(codes.view(np.uint8)).view(np.uint8)
    codes = _rearranged(codes, _PACKED[per_byte], _STORED, n)
    codes = codes.reshape(*leading, width, n["P"] * panel_depth)[..., :columns, :depth]
    codes = paired(codes) if per_byte == 2 else codes.view(format.element.numpy)
    factors = own[..., length:].reshape(*leading, width * format.has_factors)[..., :columns]
    if not format.group:
        return Checkpoint(format, codes, factors.view(np.float32))
    scales = _rearranged(scales.view(format.scale.numpy), "msPqghc", "msqhcPg", n)
    scales = scales.reshape(*leading, width, n["P"] * n["g"])
    scales = scales[..., : columns : format.group_columns, : -(-depth // format.group)]
    order = strips[..., -1, :depth] if source_depth else None
    tensor_scale = factors.view(np.float32) if format.has_factors else None
    return Checkpoint(format, codes, scales, tensor_scale, order, group)
