"""The workloads of row specs. Each calls the op, which picks its kernel as it does for users."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from codegen.bench.sampled import WIDTHS
from codegen.bench.workload import Workload, part_of, restrided, rows_from, stored_bytes
from codegen.compiler.instance import Instance
from codegen.families.rows import indices, peers, shapes
from codegen.families.rows.choices import limits_of
from codegen.families.rows.maker import widths_near
from codegen.families.rows.scenes import Scene
from codegen.graph.axes import ELEMENT
from codegen.graph.nodes import Load, Operand, Reduce, is_step
from codegen.graph.selectors import CUMSUM, TOP_ID, TOP_VALUE
from codegen.kernel.record import Kernel
from codegen.language.signature import Seed
from codegen.runtime.tensors import Tensor
from codegen.verify.cases import Case
from codegen.verify.oracle import expect
from codegen.verify.verdict import with_results

# For 16-bit dtypes: the hidden sizes of models, odd widths, and vocabularies.
_MODEL_WIDTHS = (2048, 2880, 5120, 7168, 8192, 16_384, 197, 4097, 50_257, 65_536, 262_144)
_FEW_ROWS = ((1, 4096), (16, 4096), (32, 4096), (1, 128_256), (16, 128_256), (32, 128_256))
# Copies of a call on a few rows, by width: enough that its data leaves the cache between turns.
_COPIES = {4096: 256, 128_256: 32}
_HEADS, _HEAD_WIDTH = 40, 128  # those of q and k in Llama 3 8B, whose projection has 8 more for v


def _workload(scene: Scene, case: str) -> Workload:
    instance, inputs = scene.instance, scene.inputs()
    scalars, sizes = scene.scalars, scene.index_sizes(1)
    # Random numbers depend on the row's index, and the reference counts from row 0.
    is_first = sizes or any(x.annotation is Seed for x in instance.scalars)

    def part(array: Operand, x: Tensor) -> Any:
        """What one of the outermost rows reads or writes."""
        if not array.axes.rows:
            return rows_from(x) if x.shape else part_of(x)
        if len(scene.rows) > 1 and not sizes:  # which may have thousands of inner rows
            x = restrided(x, (x.shape[0], min(x.shape[1], 2), *x.shape[2:]), x.strides)
        count = sizes.get(array, (1,))[0]
        return (
            rows_from(restrided(x, (count, *x.shape[1:]), x.strides))
            if is_first
            else rows_from(x, x.shape[0] - 1)
        )

    given = [*map(part, instance.inputs, inputs)] if instance.updated else []  # before the call

    def is_right(result: Any) -> bool:
        """Totals over all rows are left to `verify`."""
        results = result if isinstance(result, tuple) else [result]
        written = tuple(map(part, instance.returned, results))
        tables = [part(x, inputs[instance.inputs.index(x)]) for x in instance.updated]
        sample = Case(tuple(given or map(part, instance.inputs, inputs)), scalars, written=written)
        found = enumerate(with_results(expect(instance, sample), [*written, *tables]))
        totals = [place for place, x in enumerate(instance.returned) if not x.axes.rows]
        verdicts = (
            x.judge(y.reshape(-1))
            for place, (x, y) in found
            if place not in totals and not x.is_rest
        )
        # These inputs may lie outside the domain, where no accuracy is promised.
        is_loose = instance.spec.domain and not instance.spec.bound
        return not any((x.unfaithful if is_loose else x.wrong).any() for x in verdicts)

    plain = (y for x, y in zip(instance.inputs, inputs, strict=True) if not x.index_axes)
    is_usual = len(scene.rows) == 1 and not scene.start  # other libraries would fault
    return Workload(
        case,
        inputs,
        lambda op: op(*inputs, **scalars),
        is_right,
        partial(peers.torch_form, instance, scalars, scene.rows, scene.widths),
        bytes_read=sum(map(stored_bytes, plain)) + scene.table_bytes,
        libraries=peers.libraries_for(instance, scene.k, scene.p) if is_usual else {},
    )


def _small_batch(scene: Scene, case: str, copies: int) -> Workload:
    first, *others = (_workload(scene, case) for _ in range(copies))
    return replace(first, copies=others)


def _in_an_engine(instance: Instance, count: int) -> Iterator[Workload]:
    """Heads of a projection, or long rows of a few sequences.

    A spec does not say which inputs a caller broadcasts, so each tail of its inputs is tried.
    """
    picking, loaded = indices.inputs_of(instance), {x.operand for x in instance.graph.of(Load)}
    tables = [x for x in instance.inputs if x.index_axes]
    own = [x for x in instance.inputs if x.axes == ELEMENT and x not in (*tables, *picking)]
    fewest = 0 if not own or loaded.intersection(instance.updated) else 1  # a state has every row
    asked = [_HEAD_WIDTH] if tables else [_HEAD_WIDTH, 4096]
    widths = dict.fromkeys(widths_near(instance, x)["columns"] for x in asked)
    for width, full in itertools.product(widths, range(fewest, len(own) + 1)):
        rows = (max(count // (_HEADS * width), 1), _HEADS)
        scene = Scene(instance, rows, width, spare_heads=8, shared=tuple(own[full:]))
        if width > 4 * _HEAD_WIDTH and not tables:
            scene = replace(scene, rows=(4, max(count // (4 * width), 1)), spare_heads=0)
        remark = f", broadcast from {own[full].name} on" if scene.shared else ""
        yield _workload(scene, "{} x {} x {}".format(*scene.rows, width) + remark)
        for tokens in (1, 32) if tables and full == fewest else ():
            few = replace(scene, rows=(tokens, _HEADS))
            yield _small_batch(few, f"{tokens} x {_HEADS} x {width}{remark}", copies=64)


def _selections(instance: Instance) -> Iterator[Workload]:
    """A router's rows if it lists its choices, and otherwise a sampler's."""
    if any(is_step(x, TOP_ID, TOP_VALUE) for x in instance.graph.nodes) or instance.columns:
        width = widths_near(instance, 128)["columns"]
        for tokens in (1, 32, 8192):
            yield _small_batch(Scene(instance, (tokens,), width), f"{tokens} x {width}", copies=32)
        return
    width, limits = widths_near(instance, 128_256)["columns"], set(limits_of(instance).values())
    settings = [(0, 1.0), (0, 0.9), (50, 0.9)] if len(limits) > 1 else [(50, 0.9)]
    for (k, p), rows in itertools.product(settings, (1, 32, 256)):
        remark = f", k = {k}" * (False in limits) + f", p = {p:g}" * (True in limits)
        yield replace(
            _workload(Scene(instance, (rows,), width, k=k, p=p), f"{rows} x {width}{remark}"),
            turns=1,
        )


def _workloads(kernel: Kernel, instance: Instance, count: int) -> Iterator[Workload]:
    def filled(columns: int, remark: str = "", start: int = 0, gap: int = 0) -> Workload:
        width = widths_near(instance, columns)["columns"]
        scene = Scene(instance, (max(count // width, 1),), width, start, gap)
        return _workload(scene, f"{width} columns{remark}")

    if instance.selects and kernel.pattern in shapes.WITH_LAYOUT:
        scans = any(x.reducer is CUMSUM for x in instance.graph.of(Reduce))
        yield from map(filled, (4096, WIDTHS[-1])) if scans else _selections(instance)
    elif kernel.pattern in shapes.WITH_LAYOUT:
        yield from _in_an_engine(instance, count)
        yield from [] if kernel.name.endswith("_broadcast") else [filled(4096)]
    elif kernel.pattern in shapes.WITH_STRIDES:
        width = WIDTHS[-1] if kernel.pattern == shapes.WIDE else 4096
        yield filled(width, ", rows apart", gap=width)
    elif kernel.pattern != shapes.DENSE or kernel.columns:
        yield filled(4096)
    elif kernel.dtype.size != 2:
        yield from map(filled, WIDTHS)
    else:
        yield from map(filled, sorted((*WIDTHS, *_MODEL_WIDTHS)))
        yield filled(4096, ", from element 1", start=1)
        for rows, width in _FEW_ROWS:
            yield _small_batch(Scene(instance, (rows,), width), f"{rows} x {width}", _COPIES[width])


WORKLOADS = {"rows": _workloads}
