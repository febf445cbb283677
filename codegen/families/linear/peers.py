"""Humming's linear layers, as a peer. It quantizes and packs weights of its own."""

import importlib
from typing import Any

from codegen.bench.workload import Peer
from codegen.formats.block_formats import BlockFormat

_SCHEMES = {  # its names for an element and a scale
    ("mxfp8", "f8e4m3"): ("float8e4m3", "float8e8m0"),
    ("mxfp4", "f4e2m1"): ("float4e2m1", "float8e8m0"),
    ("nvfp4", "f4e2m1"): ("float4e2m1", "float8e4m3"),
    ("int4", "u8"): ("uint4", None),
}


def _layer(format: BlockFormat, columns: int, depth: int, x: Any) -> Any:
    element, scale = _SCHEMES[format.name, format.element.name]
    config = {"dtype": element, "group_size": format.group} | (
        {"scale_dtype": scale} if scale else {}
    )
    if format.has_tensor_scale:
        config["scale_2_type"] = "tensor"
    layer = importlib.import_module("humming.layer").HummingLayer(
        shape_n=columns, shape_k=depth, weight_config=config, torch_dtype=x.dtype
    )
    layer.cuda().load_from_unquantized(x.new_empty(columns, depth).normal_())
    layer.transform()
    return layer


def _own_tuning(layer: Any, rows: int) -> Any:
    """What it would choose. Left to choose, it first compiles for every number of rows."""
    table = importlib.import_module("humming.tune").get_heuristics_config(layer.humming_config)
    return next(tuning for fewest, most, tuning in table if fewest < rows <= most)


def libraries_for(format: BlockFormat, columns: int, depth: int, copies: int) -> dict[str, Peer]:
    """Each call goes through that many copies of the weights."""
    layers: list[Any] = []

    def humming(x: Any, *_: Any) -> list[Any]:
        layers.extend(_layer(format, columns, depth, x) for _ in range(copies - len(layers)))
        tuning = _own_tuning(layers[0], len(x))
        return [layer(x, tuning_config=tuning) for layer in layers]

    return {"humming": humming} if (format.name, format.element.name) in _SCHEMES else {}
