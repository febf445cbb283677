"""`pack_checkpoint` and its inverse. They run on the host, once for each layer."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.checkpoints import writers
from codegen.checkpoints.layer import Layer
from codegen.errors import InputError
from codegen.formats.block_formats import FORMATS, NVFP4, scales_and_zero_points
from codegen.formats.dtypes import Array
from codegen.formats.packed_layout import NEWEST_LAYOUT, Checkpoint, unpacked
from codegen.runtime.interface import result_type
from codegen.runtime.tensors import library_name

_LEFT_ALONE = re.compile(r"bias|(input|output|activation|[qkv])_(\w+_)?(scale|zero_point)(_ub)?")
_QUAD = 4  # the columns that the kernels give one scale of fp8 by block


def _on_host(name: str, tensor: Any) -> Array:
    library = library_name(tensor)
    if library == "torch":
        kind = str(tensor.dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8")
        flat = tensor.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8)
        return np.asarray(flat.numpy().view(kind).reshape(tensor.shape))
    if library == "cupy" or isinstance(tensor, np.ndarray | np.generic):
        array = np.asarray(tensor.get() if library == "cupy" else tensor)
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    raise InputError(f"{name} must be an array, not a {type(tensor).__name__}")


def _placer(tensors: Sequence[Any]) -> Callable[[Array], Any]:
    """Gives an array the library and the device of the largest of these."""
    like = max(tensors, key=lambda x: x.nbytes)
    if library_name(like) == "torch":
        return lambda x: sys.modules["torch"].from_numpy(x).to(like.device)
    return sys.modules["cupy"].asarray if library_name(like) == "cupy" else np.asarray


def _fused(parts: Sequence[Checkpoint]) -> Checkpoint:
    """Side by side, as one layer with all their columns."""
    first = parts[0]
    for other in parts[1:]:
        shapes = [(*x.codes.shape[:-2], x.source_depth) for x in (first, other)]
        if other.format != first.format or other.group != first.group:
            raise InputError("fused layers must have one format and one group size")
        if shapes[0] != shapes[1]:
            raise InputError(f"fused layers must have the same experts and depth, not {shapes}")
        if not np.array_equal(first.order, other.order):  # type: ignore[arg-type]
            raise InputError("fused layers must have the same g_idx")
    format, scales = first.format, [x.scales for x in parts]
    if any(x.columns % format.group_columns for x in parts[:-1]):
        if any(x.columns % _QUAD for x in parts[:-1]):
            raise InputError(f"fused layers in fp8 by block need multiples of {_QUAD} rows")
        scales = [x.scales.repeat(format.group_columns, -2)[..., : x.columns, :] for x in parts]
        format = replace(format, group_columns=1)
    codes = np.concatenate([x.codes for x in parts], -2)
    joined = np.concatenate(scales, -2 if format.group else -1)
    if format is NVFP4 and any(
        not np.array_equal(x.factors[..., 0], first.factors[..., 0]) for x in parts
    ):
        first = replace(first, tensor_scale=np.concatenate([x.factors for x in parts], -1))
    return replace(first, format=format, codes=codes, scales=joined)


def pack_checkpoint(tensors: Any, config: Mapping[str, Any] | None = None) -> Any:
    """Packs one layer's tensors, given by the last parts of their names, for `linear`.

    A list of such mappings packs layers that are fused. `config` is the `quantization_config` of
    the model's config.json. Gives: strips, label
    """
    layers = list(tensors) if isinstance(tensors, list | tuple) else [tensors]
    try:
        if not layers or not all(isinstance(x, Mapping) for x in layers):
            raise InputError("tensors must map names to arrays, or be a list of such mappings")
        if not isinstance(config, Mapping | None):
            raise InputError(f"config must be a dict, not a {type(config).__name__}")
        config = config and config.get("quantization_config", config)
        layers = [{x: y for x, y in z.items() if not _LEFT_ALONE.fullmatch(x)} for z in layers]
        arrays = ({name: _on_host(name, x) for name, x in layer.items()} for layer in layers)
        packed = _fused([writers.read(Layer(x, config)) for x in arrays]).packed()
    except InputError as error:
        raise InputError(f"pack_checkpoint: {error.message}") from None
    return result_type(("strips", "label"))(*map(_placer([*layers[0].values()]), packed))


def unpack_checkpoint(packed: Any) -> dict[str, Array]:
    """The inverse of packing, as NumPy arrays: `codes`, one for each weight, and `scales`.

    int4 also has `zero_points` and perhaps `g_idx`, and NVFP4 a `tensor_scale` for each row.
    """
    label = tuple(packed[1].shape) if isinstance(packed, tuple | list) and packed[1:] else ()
    if len(label) not in (5, 7) or label[1] > NEWEST_LAYOUT or not 0 < label[2] <= len(FORMATS):
        raise InputError("unpack_checkpoint: these are no weights that this release has packed")
    try:
        stored = unpacked(_on_host("strips", packed[0]), label)
    except ValueError:
        raise InputError(f"unpack_checkpoint: the strips do not fit the label {label}") from None
    format = stored.format
    found = {"codes": stored.in_order_of_x(format.elements(stored.codes)), "scales": stored.scales}
    if format.has_tensor_scale:
        found["tensor_scale"] = stored.factors
    if format.is_integer:
        step = -(-stored.group // format.group) or 1
        found["scales"], found["zero_points"] = scales_and_zero_points(stored.scales[..., ::step])
        groups = np.arange(stored.depth) // (step * format.group)
        if stored.order is not None:
            groups = np.broadcast_to(groups, (*stored.codes.shape[:-2], 1, stored.depth))
            found["g_idx"] = stored.in_order_of_x(groups)[..., 0, :]
    return found
