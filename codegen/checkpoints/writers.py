"""Each writer of checkpoints as one record: its tensors' names, and how they make weights."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from codegen.checkpoints import integers
from codegen.checkpoints.layer import Layer
from codegen.errors import InputError
from codegen.formats.block_formats import (
    E8M0,
    FORMATS,
    FP8_BLOCK,
    FP8_ROW,
    MXFP4,
    NVFP4,
    BlockFormat,
)
from codegen.formats.dtypes import Array
from codegen.formats.packed_layout import Checkpoint

_PAIRS, _E8M0, _FLOATS = "u8 i8", "u8 f8e8m0", "f32 bf16 f16"


def _fp4(layer: Layer, format: BlockFormat, codes: Array, name: str) -> Checkpoint:
    *lines, depth = (*codes.shape[:-1], 2 * codes.shape[-1])
    if depth % format.group:
        raise InputError(f"{format.name} needs a depth that {format.group} divides, not {depth}")
    scales = layer.take(name, f"{format.scale} u8", (*lines, depth // format.group))
    layer.facts |= {"bits": [4], "type": ["float"], "group": [format.group]}
    return Checkpoint(format, codes.view(np.uint8), scales.view(format.scale.numpy))


def _nvfp4(layer: Layer, codes: str, scale: str, is_divisor: bool) -> Checkpoint:
    found = _fp4(layer, NVFP4, layer.matrix(codes, _PAIRS), "weight_scale")
    lines = found.codes.shape[:-2]
    given = layer.take(scale, _FLOATS, (), (1,), lines, (*lines, 1)).astype(np.float32)
    if is_divisor and not given.all():
        raise InputError(f"{scale} is a divisor, and has a 0")
    factor = (1 / given if is_divisor else given).reshape(lines if given.size > 1 else ())
    return Checkpoint(NVFP4, found.codes, found.scales, factor)


def _gpt_oss(layer: Layer) -> Checkpoint:
    blocks = layer.matrix("blocks", _PAIRS)
    if blocks.ndim < 3 or blocks.shape[-1] != MXFP4.group // 2:
        raise InputError(f"blocks must have shape (..., N, K / 32, 16), not {blocks.shape}")
    return _fp4(layer, MXFP4, blocks.reshape(*blocks.shape[:-2], -1), "scales")


def _fp8(layer: Layer, name: str) -> Checkpoint:
    """By the scales' shape. Where two formats allow the same one, they give the same weights."""
    if layer.arrays["weight"].dtype == np.int8:
        raise InputError("weight has 8-bit integer codes; only 4-bit integers are supported")
    codes, scales = layer.matrix("weight", "f8e4m3 f8e5m2"), layer.take(name, f"{_FLOATS} {_E8M0}")
    if layer.arrays.get("weight_zero_point", np.zeros(0)).astype(np.float32).any():
        raise InputError("fp8 has no zero points, but weight_zero_point is not all zeros")
    scales = scales.view(E8M0.numpy) if scales.dtype == np.uint8 else scales
    *lines, columns, depth = codes.shape
    layer.facts |= {"bits": [8], "type": ["float"]}
    mxfp8 = next(x for x in FORMATS if x.element.numpy == codes.dtype and x.scale is E8M0)
    if scales.dtype == E8M0.numpy and scales.shape == (*lines, columns, depth / mxfp8.group):
        layer.facts["group"] = [mxfp8.group]
        return Checkpoint(mxfp8, codes, scales)
    layer.take("weight", "f8e4m3")
    blocks = (*lines, *FP8_BLOCK.shape_of_scales(columns, depth))
    by_row = [(*lines, columns), (*lines, columns, 1)]
    whole = [(), (1,), (*lines,), (*lines, 1), (*lines, 1, 1)]
    wide = scales.astype(np.float32)
    layer.take(name, f"{_FLOATS} {_E8M0}", blocks, *by_row, *whole)
    kinds = {"block": [blocks], "channel": by_row, "tensor": whole}
    layer.facts["strategy"] = [x for x, shapes in kinds.items() if scales.shape in shapes]
    layer.facts["block"] = [[FP8_BLOCK.group] * 2] if scales.shape == blocks else [None]
    if scales.shape == blocks and scales.shape not in whole:
        return Checkpoint(FP8_BLOCK, codes, wide)
    each = wide.reshape(*lines, -1) if wide.size >= math.prod(lines) else wide.reshape(1)
    return Checkpoint(FP8_ROW, codes, np.broadcast_to(each, (*lines, columns)))


@dataclass(frozen=True)
class Writer:
    name: str
    methods: str  # the values that the config's quant_method may have
    required: str  # the names of its tensors
    read: Callable[[Layer], Checkpoint]
    optional: str = ""
    # Tells it from another writer with the same names, even if a tensor is missing.
    fits: Callable[[Mapping[str, Array]], bool] = lambda arrays: True


def _has(arrays: Mapping[str, Array], name: str, size: int) -> bool:
    return name in arrays and arrays[name].itemsize == size


def _is_nvfp4(arrays: Mapping[str, Array], codes: str) -> bool:
    """Its scales are the only ones for every 8 bytes."""
    widths = [np.shape(arrays.get(x, ()))[-1:] for x in (codes, "weight_scale")]
    return _has(arrays, "weight_scale", 1) and widths[0] == tuple(8 * x for x in widths[1])


def _is_gptq(arrays: Mapping[str, Array]) -> bool:
    return len({np.shape(arrays.get(x, ()))[-1:] for x in ("qweight", "scales")}) == 1


# Of those with the most of a layer's names, the first that fits reads it.
WRITERS = (
    Writer(
        "compressed-tensors' NVFP4",
        "compressed-tensors",
        "weight_packed weight_scale weight_global_scale",
        lambda layer: _nvfp4(layer, "weight_packed", "weight_global_scale", is_divisor=True),
        fits=lambda arrays: _is_nvfp4(arrays, "weight_packed"),
    ),
    Writer(
        "compressed-tensors' MXFP4",
        "compressed-tensors",
        "weight_packed weight_scale",
        lambda layer: _fp4(layer, MXFP4, layer.matrix("weight_packed", _PAIRS), "weight_scale"),
        fits=lambda arrays: _has(arrays, "weight_packed", 1),
    ),
    Writer(
        "compressed-tensors' int4",
        "compressed-tensors",
        "weight_packed weight_scale weight_shape",
        integers.compressed_tensors,
        optional="weight_zero_point weight_g_idx",
        fits=lambda arrays: "weight" not in arrays,
    ),
    Writer(
        "ModelOpt's NVFP4",
        "modelopt modelopt_fp4",
        "weight weight_scale weight_scale_2",
        lambda layer: _nvfp4(layer, "weight", "weight_scale_2", is_divisor=False),
        fits=lambda arrays: _is_nvfp4(arrays, "weight"),
    ),
    Writer(
        "compressed-tensors' fp8",
        "compressed-tensors fp8 modelopt fbgemm_fp8",
        "weight weight_scale",
        lambda layer: _fp8(layer, "weight_scale"),
        optional="weight_zero_point",
    ),
    Writer(
        "DeepSeek's fp8", "fp8", "weight weight_scale_inv", lambda x: _fp8(x, "weight_scale_inv")
    ),
    Writer("GPTQ", "gptq", "qweight qzeros scales", integers.gptq, "g_idx", _is_gptq),
    Writer("AWQ", "awq", "qweight qzeros scales", integers.awq, fits=lambda x: "blocks" not in x),
    Writer("gpt-oss", "mxfp4", "blocks scales", _gpt_oss),
)


def read(layer: Layer) -> Checkpoint:
    def known(writer: Writer) -> set[str]:
        return {*writer.required.split(), *writer.optional.split()} & layer.arrays.keys()

    writer = max(WRITERS, key=lambda x: (len(known(x)), x.fits(layer.arrays)))
    if not known(writer):
        raise InputError(f"no writer that it knows stores the tensors {sorted(layer.arrays)}")
    for name in (x for x in writer.required.split() if x not in layer.arrays):
        raise InputError(
            f"{name} is missing, which {writer.name} has beside {sorted(known(writer))}"
        )
    for name in sorted(layer.arrays.keys() - known(writer)):
        raise InputError(f"{name} is no tensor of {writer.name}, and may change the weights")
    layer.facts["method"] = writer.methods.split()
    found = writer.read(layer)
    layer.require_agreement()
    return found
