"""The calls on which candle's other kernels are tried, each with its right result."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from codegen.compiler.instance import Instance
from codegen.compiler.kinds import AnyInstance
from codegen.compiler.promises import Promise
from codegen.formats.dtypes import Array, DType
from codegen.formats.rounding import as_float64, round_to
from codegen.graph.evaluation import result_of
from codegen.graph.nodes import Fold
from codegen.kernel.record import Kernel
from codegen.targets.candle import launches
from codegen.targets.candle.elementwise import WIDE
from codegen.targets.candle.launches import Dispatch
from codegen.verify import oracle
from codegen.verify.cases import Case, Data, extreme_rows, shifted
from codegen.verify.definition import expect
from codegen.verify.verdict import Expectation

Cases = Iterator[tuple[Dispatch, Expectation]]


def _exactly(values: Array, dtype: DType) -> Expectation:
    return Expectation(values, dtype, False, Promise(0))


def _by_spec(instance: AnyInstance, *arrays: Any, **settings: Any) -> Expectation:
    if isinstance(instance, Instance):
        return oracle.expect(instance, Case(arrays, settings))[0]
    return expect(instance, Case(arrays, settings))[0]


def _fills(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    for shape, part in (
        ((3, 5), np.s_[:, :]), ((9, 7), np.s_[1:, 2:6]), ((1, WIDE + 3), np.s_[:, :]),
        ((2050, 288), np.s_[:, 16:272]), ((2050, 259), np.s_[:, 1:257]),
    ):  # fmt: skip
        out = data.any(*shape)[part]
        if kernel.op == "copy2d":
            x = data.any(*shape)[part]
            yield launches.copy2d(x, out), _exactly(x, data.dtype)
        else:
            filled = np.broadcast_to(data.any(1), out.shape)
            yield (
                launches.elementwise({"out": out}, value=filled[0, 0]),
                _exactly(filled, data.dtype),
            )


def _scanned(instance: Instance, rows: Array) -> Array:
    """The position that a left-to-right search of each row ends on."""
    beats, every = instance.graph.of(Fold)[0].merge, np.arange(len(rows))
    rows = as_float64(rows) if instance.dtype.is_float else rows
    leaders = np.zeros(len(rows), int)
    for position in range(1, rows.shape[1]):
        leaders[result_of(beats, rows[:, position], rows[every, leaders])] = position
    return leaders


def _reductions(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    assert isinstance(instance, Instance)
    is_search = instance.graph.of(Fold)[0].is_search
    make = data.edgy if is_search else data.sparse
    inputs: list[tuple[Array, tuple[int, ...]]] = [
        *((make(5, count), (1,)) for count in (1, 2, 3, 16, 17, 64, 100, 1025)),
        *((data.normal(*shape), (1,)) for shape in ((3, 4104), (1030, 9), (515, 136), (520, 1024))),
        (data.special(40, 48), (1,)),
        (data.of(data.rng.choice([0.0, -0.0], (20, 3))), (1,)),
        (shifted(data.normal(4, 64)), (1,)),
        (data.normal(70, 600), (0,)),
        (data.normal(4, 6, 10)[:, 1:, ::2], (1,)),
        (np.broadcast_to(data.normal(9, 1), (9, 16)), (1,)),
    ]
    if not is_search:
        x = data.normal(6, 5, 1, 16)
        inputs += [(x, (0, 3)), (x, (1, 2, 3)), (x, ()), (x[:, :0], (1,)), (data.normal(), ())]
        inputs.append((data.sparse(70_001), (0,)))
    for x, axes in inputs:
        call = launches.reduction(x, axes)
        if kernel.op.endswith("small"):
            if call.values["count"] > 32:
                continue
            call = launches.short_reduction(x, axes)
        if not is_search:
            yield call, _by_spec(instance, x, axis=axes)
            continue
        rows = np.moveaxis(x, axes[0], -1).reshape(call.grid, -1)
        leaders = _scanned(instance, rows)
        values = leaders if "arg" in kernel.op else rows[np.arange(len(rows)), leaders]
        yield call, _exactly(values, kernel.output)


def _rows(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    shapes = (
        (3, 1),
        (3, 5),
        (2, 1023),
        (2, 1024),
        (2, 20_001),
        (2, 20_000),
        (1030, 24),
        (515, 1024),
    )
    inputs = [*(data.normal(*shape, scale=3, mean=1) for shape in shapes), *extreme_rows(data)]
    for turn, x in enumerate(inputs):
        if kernel.op == "softmax":
            yield launches.softmax(x), _by_spec(instance, x)
            continue
        names = ("weight", "bias") if kernel.op == "layernorm" else ("weight",)
        arrays = [data.normal(x.shape[1]) if turn < len(shapes) else None for _ in names]
        factors = dict(zip(names, arrays, strict=True))
        eps = float(np.float32(1e-5))
        yield launches.norm(x, eps, **factors), _by_spec(instance, x, *arrays, eps=eps)


def _rotations(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    heads_axis = 2 if kernel.op == "rope_thd" else 1
    for shape in ((1, 1, 1, 2), (2, 3, 5, 6), (2, 65, 64, 128)):
        table = (shape[3 - heads_axis], shape[3] // 2)
        for tables in (table, (shape[0], *table)):
            x, cos, sin = data.normal(*shape), data.normal(*tables), data.normal(*tables)
            spread = (np.expand_dims(y, heads_axis - 4) for y in (cos, sin))
            yield (
                launches.rope(kernel.op, x, cos, sin),
                _by_spec(instance, x, *spread),
            )


def _rounded_sum(dtype: DType, a: Array, b: Array) -> Array:
    return as_float64(round_to(a + b, dtype, dtype.is_fp8)) if dtype.is_float else np.asarray(a + b)


def _indexings(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    index = next(x.dtype.numpy for x in kernel.parameters if x.name == "indices" and x.dtype)
    is_line, reads = kernel.op in ("is", "ia"), kernel.op in ("is", "gather")
    adds = kernel.op in ("ia", "sa")
    shapes = [(1, 1, 9, 1), (3, 7, 13, 5), (2, 255, 40, 1), (33, 4, 3, 32)]
    for outer, size, picks, inner in shapes + [(2, 9, 33, 8192)] * reads:
        walked, make = (outer, picks, inner), data.normal if adds else data.any
        indices = data.rng.integers(0, size, 2 * picks if is_line else walked).astype(index)
        indices[data.rng.random(indices.shape) < 0.2] = np.iinfo(index).max
        if is_line:
            indices = indices[::2] if reads else indices[:picks]
        each = np.broadcast_to(indices[:, None], walked) if is_line else indices
        x = make(outer, size, inner)
        if reads:
            yield launches.read(x, indices), _by_spec(instance, x, each)
        else:
            source = make(*walked)
            add = functools.partial(_rounded_sum, data.dtype) if adds else None
            call = launches.write(x, indices, source)
            yield call, _by_spec(instance, x, each, source, add=add)


def _convolutions(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    axes, is_transposed = (1 if kernel.op.endswith("1d") else 2), "transpose" in kernel.op
    for turn, (channels, sizes, taps, stride, padding, dilation) in enumerate(
        (
            ((1, 1), (5, 1), (2, 1), 1, 0, 2),
            ((3, 9), (11, 7), (3, 2), 1, 1, 1),
            ((6, 2), (12, 13), (2, 3), 3, 2, 2),
        )
    ):
        x = (data.special if turn == 1 else data.normal)(2, channels[0], *sizes[:axes])
        steps = {"stride": stride, "padding": padding, "dilation": dilation}
        x = np.asfortranarray(x) if turn == 2 else x
        if kernel.op.startswith("im2col"):
            call = launches.im2col(x, taps[:axes], **steps)
            yield call, _by_spec(instance, x, taps[:axes], **steps)
            continue
        weight = data.normal(*(channels if is_transposed else channels[::-1]), *taps[:axes])
        weight = np.asfortranarray(weight) if turn == 1 else weight
        extra = {"output_padding": stride - 1} if is_transposed else {}
        call = launches.convolution(x, weight, extra.get("output_padding"), **steps)
        yield call, _by_spec(instance, x, weight, **steps, **extra)


def _overlaps(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    for shape, stride in (((1, 1, 1, 1), 1), ((2, 9, 3, 5), 2), ((2, 9, 3, 2), 3)):
        x = data.normal(*shape)
        yield launches.col2im1d(x, stride), _by_spec(instance, x, stride)


def _resizings(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    for x in (data.normal(2, 3, 9, 11), np.asfortranarray(data.special(2, 3, 9, 11))):
        if "pool" in kernel.op:
            for taps, stride in (((1, 1), (1, 1)), ((2, 3), (2, 1)), ((9, 4), (1, 3))):
                yield launches.pool(x, taps, stride), _by_spec(instance, x, taps, stride)
            continue
        for size in ((1, 1), (18, 33), (4, 25), (300, 300)):
            if "nearest" in kernel.op:
                scales = (9 / size[0], 11 / size[1])
                yield launches.upsample(x, size), _by_spec(instance, x, size, scales)
                continue
            for options in ((True, (None, None)), (False, (None, None)), (False, (2.05, 0.7))):
                call = launches.upsample(x, size, *options)
                yield call, _by_spec(instance, x, size, *options)


def _sorts(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    for shape in ((3, 1), (3, 2), (5, 3), (2, 33), (2, 1024), (1, 1025), (1, 8192)):
        for x in (data.edgy(*shape), data.any(*shape))[: 1 + (shape[1] < 8192)]:
            order = _by_spec(instance, x, descending=kernel.op.endswith("desc"))
            yield launches.sort(x), _exactly(order.exact, kernel.output)


def cases(kernel: Kernel, instance: AnyInstance, data: Data) -> Cases:
    by_start = {
        "fast": _reductions,
        "rope": _rotations,
        "conv": _convolutions,
        "im2c": _convolutions,
        "col2": _overlaps,
    }
    by_file = {
        "fill.cu": _fills,
        "reduce.cu": _rows,
        "indexing.cu": _indexings,
        "conv.cu": _resizings,
        "sort.cu": _sorts,
    }
    return by_start.get(kernel.op[:4], by_file[kernel.file])(kernel, instance, data)
