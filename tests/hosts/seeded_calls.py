"""Calls on seeded random shapes. Each gives an op, its arguments in Python, and those in C."""

from dataclasses import replace

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

from codegen.families.packing.workloads import usual_weights
from codegen.formats.block_formats import FORMATS


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, most=7):
        return int(self.rng.integers(1, most + 1))

    def shape(self, least_rank=1):
        return tuple(self.size() for _ in range(self.rng.integers(least_rank, 5)))

    def dense(self, *shape, dtype=bfloat16):
        return self.rng.standard_normal(shape).astype(dtype)

    def view(self, *shape):
        """Dense, or with its axes shuffled, stepped and reversed."""
        if not shape or self.one_of(True, False, False):
            return self.dense(*shape)
        order = self.rng.permutation(len(shape))
        whole = self.dense(*(2 * shape[axis] for axis in order)).transpose(np.argsort(order))
        steps = [self.one_of(slice(n), slice(1, None, 2), slice(None, None, -2)) for n in shape]
        return whole[tuple(steps)]

    def rows(self):
        """Of each width that has a kernel of its own, and perhaps with gaps between them."""
        width = self.one_of(self.size(40), 256, 4096, 4097, 20000, 70001)
        return self.dense(self.size(3), width + self.one_of(0, 0, 8, 3))[:, :width]


def elementwise(draw):
    shape = draw.shape(0)
    other = tuple(draw.one_of(n, n, 1) for n in shape)[draw.one_of(0, 0, 1) :]
    named = {"a": draw.view(*shape), "b": draw.view(*other)}
    return draw.one_of("add", "pow", "lt"), named, named


def scalars(draw):
    named = {"x": draw.view(*draw.shape()), "mul": draw.rng.normal(), "add": draw.rng.normal()}
    return "affine", named, named


def casts(draw):
    scale = draw.one_of(None, np.array(0.01, np.float32))
    named = {"x": draw.view(*draw.shape()), "saturate": draw.one_of(True, False), "scale": scale}
    return "cast", named | {"to": float8_e4m3fn}, named


def reductions(draw):
    x = draw.view(*draw.one_of(draw.shape(), (draw.size(3), 50000), (3000, draw.size(40))))
    axes = sorted(draw.rng.permutation(x.ndim)[: draw.size(x.ndim)].tolist())
    named = {"x": x, "keepdims": draw.one_of(True, False)}
    op = draw.one_of("sum", "mean", "argmax")
    return op, named | {"axis": tuple(axes)}, named | {"axes": axes}


def norms(draw):
    x = draw.rows()
    named = {"x": x, "weight": draw.one_of(None, draw.dense(x.shape[1])), "eps": 1e-3}
    return draw.one_of("rms_norm", "layer_norm"), named, named


def several_outputs(draw):
    x = draw.rows()
    named = {
        "x": x,
        "residual": draw.dense(*x.shape),
        "weight": draw.dense(x.shape[1]),
        "eps": 1e-6,
    }
    return draw.one_of("add_rms_norm", "add_rms_norm_fp8"), named, named


def losses(draw):
    logits = draw.rows()
    labels = draw.rng.integers(logits.shape[1], size=len(logits))
    named = {"logits": logits, "labels": labels, "ignore_index": -100}
    return "cross_entropy", named, named


def rotations(draw):
    tokens, half = draw.size(), draw.size(40)
    cos, sin = (draw.dense(tokens, 1, half, dtype=np.float32) for _ in range(2))
    named = {"x": draw.dense(draw.size(3), tokens, draw.size(), 2 * half), "cos": cos, "sin": sin}
    return draw.one_of("rope", "rope_interleaved"), named, named


def sorts(draw):
    x = draw.dense(draw.size(2), draw.one_of(draw.size(50), 2049, 5000, 9000))
    named = {"x": x, "descending": draw.one_of(True, False)}
    return "argsort", named, named


def indexing(draw):
    x = draw.dense(*draw.shape())
    axis, picks = draw.size(x.ndim) - 1, draw.size()
    shape = (*x.shape[:axis], picks, *x.shape[axis + 1 :])
    op = draw.one_of("index_select", "gather", "scatter", "scatter_add", "index_add")
    indices = draw.rng.integers(x.shape[axis], size=picks if op.startswith("index") else shape)
    named = {"x": x, "indices": indices, "axis": axis}
    named |= {} if op in ("index_select", "gather") else {"source": draw.dense(*shape)}
    return op, named, named | {"error": np.zeros(1, np.int32)}


def windows(draw):
    x = draw.dense(draw.size(2), 3, 6 + draw.size(), 6 + draw.size())
    named = {"x": x, "stride": (draw.size(2), draw.size(3)), "padding": (draw.size(2) - 1, 1)}
    if draw.one_of(True, False):
        named |= {"kernel_size": (2, 3)}
        return draw.one_of("max_pool2d", "avg_pool2d"), named, named
    named |= {"weight": draw.dense(3, 3, draw.size(3), 3), "dilation": (1, draw.size(2))}
    return "conv2d", named, named


def products(draw):
    depth, columns = draw.one_of(draw.size(40), 1024), draw.size(40)
    b = draw.one_of(draw.dense(depth, columns), draw.dense(columns, depth).T)
    named = {"a": draw.dense(draw.size(2), draw.size(20), depth), "b": b}
    return "matmul", named, named | {"splits": 0}


def quantizers(draw):
    x = draw.dense(draw.size(), 32 * draw.size())
    named = {"x": x, "swizzled": draw.one_of(True, False)}
    if draw.one_of(True, False):
        named |= {"tensor_scale": draw.one_of(None, np.array(0.01, np.float32))}
        return "nvfp4_quantize", named, named
    return "mx_quantize", named | {"to": float8_e4m3fn}, named | {"round_up": False}


def packed_layers(draw):
    format, columns, depth = draw.one_of(*FORMATS), draw.size(40), draw.one_of(32, 96, 2048)
    stored = usual_weights(format, columns, depth)
    if format.is_integer:
        stored = replace(stored, order=draw.one_of(None, np.arange(depth)[::-1]))
    elif draw.one_of(True, False, False):
        named = {"codes": stored.codes, "scales": stored.scales, "tensor_scale": None}
        if format.codes_per_byte == 2:
            named["codes"] = stored.codes.view(draw.one_of(np.uint8, np.int8))
        return "pack_weights", named, named
    (strips, label), x = stored.packed(), draw.dense(draw.one_of(1, 17, 70), depth)
    named = {"x": x, "bias": draw.one_of(None, draw.dense(columns))}
    in_c = {"strips": strips, "label": label, "splits": 0}
    return "linear", named | {"packed": (strips, label)}, named | in_c


def narrow_scales(draw):
    columns = draw.size(200)
    shape = draw.one_of((), (columns, 1), (-(-columns // 128), 2))
    scales = np.array(draw.rng.uniform(1, 2, shape), draw.one_of("f4", "f2", "bfloat16"))
    named = {"codes": draw.dense(columns, 160, dtype=float8_e4m3fn), "scales": scales}
    return "pack_weights", named, named


def scaled_products(draw):
    a, b = (draw.dense(*x, dtype=float8_e4m3fn) for x in ((draw.size(), 16), (16, draw.size())))
    scales = [draw.one_of(None, draw.dense(n, dtype=np.float32)) for n in (len(a), len(b.T))]
    named = {"a": a, "b": b, "scale_a": scales[0], "scale_b": scales[1]}
    return "matmul", named, named | {"splits": 0}


def linear_layers(draw):
    rows, columns, blocks = draw.one_of(1, 16, 17, 70), draw.size(40), draw.one_of(1, 3, 64)
    named = {
        "x": draw.dense(rows, 32 * blocks),
        "codes": draw.dense(columns, 32 * blocks, dtype=float8_e4m3fn),
        "scales": draw.rng.integers(120, 130, (columns, blocks), np.uint8).view(float8_e8m0fnu),
    }
    return "mx_linear", named, named | {"splits": 0}


FAMILIES = [
    elementwise, scalars, casts, reductions, norms, several_outputs, losses, rotations, sorts,
    indexing, windows, products, quantizers, linear_layers, packed_layers, scaled_products,
    narrow_scales,
]  # fmt: skip
