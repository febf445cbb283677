"""Reads int4 as compressed-tensors, AWQ and GPTQ write it."""

import numpy as np

from codegen.checkpoints.layer import Layer
from codegen.errors import InputError
from codegen.formats.block_formats import INT4, INT4_G32, U8, group_words, nibbles, paired
from codegen.formats.dtypes import Array
from codegen.formats.packed_layout import Checkpoint

_MIDDLE = 8  # the zero point of symmetric codes
_AWQ_PLACES = np.argsort([0, 2, 4, 6, 1, 3, 5, 7])  # in its word, of each of eight columns


def _codes(words: Array, axis: int = -1) -> Array:
    along_rows = np.ascontiguousarray(words.swapaxes(axis, -1))
    return nibbles(along_rows.view(np.uint8), U8).swapaxes(axis, -1)


def _require_four_bits(name: str, words: int, count: int) -> None:
    if words != -(-count // 8):
        bits = [x for x in (2, 3, 5, 6, 8) if words == -(-count * x // 32)]
        found = f"{bits[0]}-bit codes" if bits else f"{words} words for {count} codes"
        raise InputError(f"{name} has {found}; only 4-bit integers are supported")


def _regular_groups(layer: Layer, name: str, depth: int, groups: int) -> Array:
    """Each position's group. The last group may be short."""
    sizes = {depth // groups} if depth % groups == 0 else set()
    sizes |= {1 << x for x in range(4, depth.bit_length()) if -(-depth // (1 << x)) == groups}
    stated = {x for x in layer.stated("group") if type(x) is int and x > 0}
    sizes = {x for x in stated if -(-depth // x) == groups} or sizes
    if not sizes:
        raise InputError(f"{name} has {groups} groups, which do not divide a depth of {depth}")
    if groups > 1 and len(sizes) > 1:
        raise InputError(f"groups of {sorted(sizes)} would all fit; pass a config with group_size")
    return np.arange(depth) // min(sizes)


def _sorted(g_idx: Array, unit: int) -> tuple[Array, Array]:
    """An order that brings each group together, padded to whole units, and each unit's group."""
    counts = np.bincount(g_idx)
    units = -(-counts // unit)
    starts = (np.cumsum(units) - units) * unit - (np.cumsum(counts) - counts)
    order, sources = np.full(units.sum() * unit, -1), np.argsort(g_idx, kind="stable")
    order[starts[g_idx[sources]] + np.arange(len(g_idx))] = sources
    return order, np.arange(len(counts)).repeat(units)


def _int4(
    layer: Layer, codes: Array, scales: Array, zero_points: Array, g_idx: Array
) -> Checkpoint:
    """From codes of shape (..., N, K), and scales and zero points of shape (..., N, groups)."""
    (*leading, _, depth), groups = codes.shape, scales.shape[-1]
    g_idx = np.broadcast_to(g_idx, (*leading, depth)).reshape(-1, depth)
    if g_idx.size and not 0 <= g_idx.min() <= g_idx.max() < groups:
        raise InputError(f"g_idx names groups from {g_idx.min()} to {g_idx.max()}, of {groups}")
    counts = np.array([np.bincount(x, minlength=groups) for x in g_idx]).reshape(-1, groups)
    size = int(counts.max(initial=1))
    is_even = bool((counts[:, :-1] == size).all())
    layer.facts |= {"bits": [4], "type": ["int"]}
    layer.facts["is_symmetric"] = [False, *[True] * bool((zero_points == _MIDDLE).all())]
    layer.facts["strategy"] = ["group", *["channel"] * (groups == 1)]
    if is_even and groups > 1:
        layer.facts["group"] = [size]
    elif groups == 1:
        layer.facts["group"] = [-1, *(x for x in layer.stated("group") if x and x >= depth)]
    format = INT4_G32 if (counts[:, :-1] % INT4.group).any() else INT4
    words, unit = group_words(scales, zero_points), format.group
    group = size if is_even and (groups == 1 or size % unit == 0) else unit
    is_in_order = (np.diff(g_idx) >= 0).all() and not (counts[:, :-1] % unit).any()
    if is_in_order and depth % 2 == 0:
        owners = g_idx[:, ::unit].reshape(*leading, 1, -(-depth // unit))
        return Checkpoint(format, paired(codes), np.take_along_axis(words, owners, -1), group=group)
    found = [_sorted(x, unit) for x in g_idx]
    units = max(len(x) for _, x in found)
    order = np.array([np.pad(x, (0, units * unit - len(x)), constant_values=-1) for x, _ in found])
    owners = np.array([np.pad(x, (0, units - len(x))) for _, x in found]).reshape(
        *leading, 1, units
    )
    places = order.reshape(*leading, 1, -1)
    padding = np.take_along_axis(zero_points, owners, -1).repeat(unit, -1)  # which weighs 0
    codes = np.where(places < 0, padding, np.take_along_axis(codes, places, -1))
    words = np.take_along_axis(words, owners, -1)
    return Checkpoint(format, paired(codes), words, order=places[..., 0, :], group=group)


def compressed_tensors(layer: Layer) -> Checkpoint:
    words = layer.matrix("weight_packed", "i32")
    shapes = np.atleast_2d(layer.take("weight_shape", "i64 i32"))[..., -2:].reshape(-1, 2)
    *lines, columns, _ = words.shape
    if len(np.unique(shapes, axis=0)) != 1 or shapes[0, 0] != columns:
        raise InputError(f"weight_shape is {shapes.tolist()}, and weight_packed has {columns} rows")
    depth, groups = int(shapes[0, 1]), layer.matrix("weight_scale", "f16 bf16").shape[-1]
    _require_four_bits("weight_packed", words.shape[-1], depth)
    scales = layer.take("weight_scale", "f16 bf16", (*lines, columns, groups))
    if "weight_zero_point" in layer.arrays:
        stored = layer.take("weight_zero_point", "i32", (*lines, -(-columns // 8), groups))
        zero_points = _codes(stored, -2)[..., :columns, :]
    elif layer.stated("is_symmetric") and not any(layer.stated("is_symmetric")):
        raise InputError("the config's symmetric is false, but weight_zero_point is missing")
    else:
        zero_points = np.full(scales.shape, _MIDDLE, np.uint8)
    g_idx = np.array(-1)  # as the writer fills one that it does not use
    if "weight_g_idx" in layer.arrays:
        g_idx = layer.take("weight_g_idx", "i32 i64", (depth,), (*lines, depth))
    if (g_idx == -1).all():
        g_idx = _regular_groups(layer, "weight_scale", depth, groups)
    return _int4(layer, _codes(words)[..., :depth], scales, zero_points, g_idx)


def _scales_and_zeros(layer: Layer) -> tuple[Array, Array]:
    """AWQ and GPTQ both have a line of each for every group."""
    scales, words = layer.matrix("scales", "f16 bf16"), layer.matrix("qzeros", "i32")
    _require_four_bits("qzeros", words.shape[-1], scales.shape[-1])
    return scales, _codes(layer.take("qzeros", "i32", (*scales.shape[:-1], words.shape[-1])))


def awq(layer: Layer) -> Checkpoint:
    def in_order(codes: Array) -> Array:
        return codes.reshape(*codes.shape[:-1], -1, 8)[..., _AWQ_PLACES].reshape(codes.shape).mT

    version = (layer.config or {}).get("version", "gemm")
    if str(getattr(version, "value", version)).lower() != "gemm":
        raise InputError(f"the config's version is {version}; only AWQ's gemm layout is supported")
    (scales, zeros), depth = _scales_and_zeros(layer), layer.matrix("qweight", "i32").shape[-2]
    *lines, groups, columns = scales.shape
    codes = in_order(_codes(layer.take("qweight", "i32", (*lines, depth, columns // 8))))
    g_idx = _regular_groups(layer, "scales", depth, groups)
    return _int4(layer, codes, scales.mT, in_order(zeros), g_idx)


def gptq(layer: Layer) -> Checkpoint:
    config, (scales, zeros) = layer.config, _scales_and_zeros(layer)
    stored = config and config.get("checkpoint_format", config.get("format", "gptq"))
    if stored not in ("gptq", "gptq_v2"):
        raise InputError(
            "GPTQ's zero points depend on the config's checkpoint_format, which must be gptq or "
            f"gptq_v2; it is {stored or 'unknown without a config'}"
        )
    (*lines, groups, columns), words = scales.shape, layer.matrix("qweight", "i32").shape[-2]
    codes = _codes(layer.take("qweight", "i32", (*lines, words, columns)), -2).mT
    if "g_idx" in layer.arrays:
        g_idx = layer.take("g_idx", "i32 i64", (8 * words,), (*lines, 8 * words))
    elif config and config.get("desc_act") is False:
        g_idx = _regular_groups(layer, "scales", 8 * words, groups)
    else:
        raise InputError("g_idx is missing, and the config's desc_act is not false")
    zero_points = (zeros[..., :columns].mT + (stored == "gptq")) % 16
    return _int4(layer, codes, scales.mT, zero_points, g_idx)
