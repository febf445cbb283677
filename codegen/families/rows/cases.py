"""The calls on which a row spec's kernels are tried. Each kernel is tried by itself."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from codegen.compiler.instance import Instance
from codegen.compiler.row_schedule import RowSchedule, cluster_schedule, row_schedules
from codegen.families.rows import choices, indices, shapes
from codegen.families.rows.maker import Maker, Shape
from codegen.families.rows.samples import samples
from codegen.formats.dtypes import Array, Specials
from codegen.graph.axes import COLUMN, SCALAR
from codegen.graph.nodes import Operand, Reduce
from codegen.kernel import constants
from codegen.kernel.record import Kernel
from codegen.language.signature import Seed
from codegen.runtime.call import Op
from codegen.verify import inputs
from codegen.verify.calls import Check, through_calls
from codegen.verify.cases import Batch, Case, Data, extreme_rows, scattered, shifted
from codegen.verify.oracle import expect
from codegen.verify.report import KernelReport

_VOCABULARY = 50_257  # an odd width that models really have
_SPIKED_ELEMENTS = 1 << 16  # in one case, unless three rows have more


def _with_one_shifted(moved: Operand, array: Operand, values: Array) -> Array:
    return shifted(values) if array is moved else values


def _kept(schedule: RowSchedule, kernel: Kernel) -> int:
    """The longest row whose packs a block keeps."""
    if not schedule.parts:
        return kernel.launch.elements_per_block
    return constants.block_threads * schedule.lanes * schedule.parts.slots


def _values(maker: Maker) -> Iterator[Case]:
    data = maker.data.in_dtype(maker.lead.dtype)
    dtype, rng = data.dtype, data.rng
    for kind in range(3):

        def seeded(array: Operand, shape: Shape, kind: int = kind) -> Array:
            own = array.axes.shape(shape)
            return inputs.seeded(array.dtype, int(np.prod(own)), rng)[kind].reshape(own)

        yield maker.case((512, 6), seeded)
    yield maker.case((256, 4), lambda x, shape: data.in_dtype(x.dtype).edgy(*x.axes.shape(shape)))
    if dtype.bits <= 16:
        yield maker.led_by(np.resize(inputs.every_value(dtype), (max(2**dtype.bits // 16, 1), 16)))
    if not dtype.is_float:
        return
    layout = dtype.layout
    yield from (maker.led_by(x, alone=True) for x in extreme_rows(data))
    lowest = -np.inf if layout.specials is Specials.INFINITY_AND_NAN else -layout.largest
    for width in (9, 512, 20_000):  # masks
        seen = np.arange(width) >= np.array([[0], [width // 2], [width - 1], [width]])
        yield maker.led_by(data.of(np.where(seen, rng.normal(size=seen.shape), lowest)))
    for shape in ((3, 256), (40, 6)):
        yield maker.led_by(data.normal(*shape, mean=min(1e4, layout.largest / 2)))
    for small in (0.0, 1e-12):  # as an eps may be
        scalars = maker.scalar_sets[0] | {
            x.name: maker.confined(np.array([small], x.dtype.numpy), x.name, x.dtype).item()
            for x in maker.instance.scalars
            if maker.instance.read_as(x).is_float
        }
        for scale in (8, 1 / 64):
            yield maker.led_by(
                data.normal(20, 64, scale=layout.smallest_normal * scale), True, scalars
            )


def _layouts(maker: Maker, kernel: Kernel, schedule: RowSchedule) -> Iterator[Case]:
    """Widths on both sides of each point at which the loop takes another path."""
    lanes, kept = schedule.lanes, _kept(schedule, kernel)
    has_column_sums = any(x.axes == COLUMN for x in schedule.partial_sums)
    is_first_form = maker.data.kernel.pattern == shapes.DENSE or schedule.has_one_form
    sizes: list[Shape]
    if kernel.pattern == shapes.WIDE:
        sizes = [
            (3, 5),
            (2, 4096),
            (2, kept + lanes),
            (3, 2 * kept + 5),
            (1, constants.largest_cluster * kept + 1024),
        ]
    else:
        sizes = [(70, x) for x in (1, 2, 5, lanes, 5 * lanes, 197)]
        sizes += [
            (3, 1023),
            (3, 1024),
            (3, 2048),
            (5, 3072),
            (2, kept),
            (3, kept + lanes),
            (3, 2 * kept + 5),
        ]
        sizes += [(9000, 3), (2, 3, 256)]
        sizes += [(2, 4 * kept + 8 * lanes), (300, 2 * lanes)] * bool(schedule.parts)
        if has_column_sums and is_first_form:  # some workers take a second turn at aligned rows
            sizes += [(constants.most_workers * constants.block_threads + 3, lanes)]
    if maker.data.is_roomy:  # rows so many that each gets its smallest team
        sizes += (
            [(260, kept + lanes) if has_column_sums else (140, kept + 1)]
            if kernel.pattern == shapes.WIDE
            else [(4100, 136), (530, 1025)]
        )
        if any(x.axes == SCALAR for x in schedule.partial_sums):  # some blocks take a second turn
            sizes += [(constants.partial_results + 3, kept)]
        if has_column_sums and is_first_form:
            sizes += [(2 * constants.most_workers + 3, kept // 2 - lanes)]
            too_wide = 2 * kept + 5  # for a worker to keep its sums in registers
            sizes += [(constants.most_partial_sums // too_wide + 3, too_wide)]
    yield from (
        maker.case(shape)
        for shape in {maker.fitted(x): x for x in (*sizes, (0, 4), (3, 0))}.values()
    )
    # Rows so many that they are no small batch, whose threads take one pack each.
    if schedule.parts and not has_column_sums:
        widths = maker.widths(66 * lanes)
        longest = max((x.value(widths) for x in schedule.parts.widths), default=1)
        team = min(1 << (-(-longest // lanes) - 1).bit_length(), constants.block_threads)
        yield maker.case(
            (constants.filling_threads // team + 3, widths["columns"]), has_all_rows=True
        )
    for width, moved in itertools.product((64, 1030), maker.instance.inputs):
        yield maker.case((3, width), place=partial(_with_one_shifted, moved))
    for shape in ((5, 131), (2, kept + 3 * lanes)):
        yield maker.written_to(maker.case(shape))
    if kernel.pattern in shapes.WITH_STRIDES:
        for width, gap in ((256, 256), (1000, 7), (5, 1)):
            case = maker.case((4, width), place=maker.with_rows_apart(gap, gap))
            yield from (case, maker.written_to(case, maker.with_rows_apart(gap + 2, gap // 2 + 1)))


def _strides(maker: Maker, kept: int) -> Iterator[Case]:
    """Every array has a stride of its own on every axis, and then some lack an axis."""
    rng, instance, sources = maker.data.rng, maker.instance, indices.inputs_of(maker.instance)

    def broadcast(array: Operand, rows: Shape) -> Shape:
        if array.index_axes:
            return rows[1:] if array in instance.updated else rows[2:]
        if array in sources:
            return rows[0], 1, 1
        own = tuple(x if array is maker.lead or rng.random() < 0.5 else 1 for x in rows)
        return own[own[0] == 1 :]

    for width, unit, steps in ((64, 32, [1]), (kept, 32, [1]), (38, 1, [1]), (40, 32, [1, 2, -1])):

        def place(
            array: Operand, values: Array, unit: int = unit, steps: list[int] = steps
        ) -> Array:
            return scattered(
                values, rng, unit, rng.choice(steps if array.axes.step == 1 else [1, 3])
            )

        shape = (3, 2, 4, width) if width < kept else (2, 1, 2, width)
        yield maker.written_to(maker.case(shape, place=place), place)
        chosen = {x: broadcast(x, shape[:-1]) for x in instance.inputs}
        yield maker.case(shape, place=place, rows_of=lambda x, _, chosen=chosen: chosen[x])  # type: ignore[misc]


def _indices(maker: Maker) -> Iterator[Case]:
    case = maker.case((6, 32))
    for kind in (indices.extremes, indices.repeated, indices.far):
        yield from kind(maker.instance, case) if not case.races else ()


def _seams(maker: Maker, kernel: Kernel, schedule: RowSchedule) -> Iterator[Case]:
    """On each path of the loop, the columns at which its parts meet decide the reductions."""
    lanes, kept = schedule.lanes, _kept(schedule, kernel)
    if not (schedule.graph.of(Reduce) or any(x.axes == SCALAR for x in schedule.partial_sums)):
        return
    one_pass = constants.block_threads * lanes
    small_batch = one_pass * constants.small_batch_slots
    widths = [5 * lanes + 3, one_pass, small_batch, small_batch + lanes + 3, kept, kept + lanes + 5]
    widths += [_VOCABULARY]
    if kernel.pattern == shapes.WIDE:
        widths = [*widths[::2], constants.largest_cluster * kept + lanes + 3]
    for width in dict.fromkeys(maker.widths(x)["columns"] for x in widths):
        tail = (width - 1) // lanes * lanes
        starts = [kept, tail, small_batch, one_pass, 32 * lanes, lanes, *schedule.groups]
        starts += (x.view.start.value(maker.widths(width)) for x in schedule.graph.nodes if x.view)
        seams = [x + side for x in starts for side in (0, -1)]
        yield from maker.spiked(width, seams, rows=max(3, _SPIKED_ELEMENTS // width))


def _cases(instance: Instance, kernel: Kernel, data: Data) -> Iterator[Case]:
    is_for_totals = data.kernel.pattern == shapes.TOTALS
    maker, schedule = Maker(instance, data), row_schedules(instance, constants.access_bytes)[0]
    if kernel.pattern == shapes.WIDE:
        schedule = cluster_schedule(instance, schedule, constants.access_bytes) or schedule
    if is_for_totals:  # the first kernel has its own turn at the other cases
        yield from _layouts(maker, kernel, schedule)
        return
    if schedule.has_one_form or kernel.pattern in (shapes.DENSE, shapes.FLAT):
        yield from _values(maker)
    elif maker.lead.dtype.is_float:
        extremes = extreme_rows(data.in_dtype(maker.lead.dtype))
        yield from (maker.led_by(x, alone=True) for x in extremes)
    yield from (maker.case((5, 40), scalars=scalars) for scalars in maker.scalar_sets[1:])
    yield from _layouts(maker, kernel, schedule)
    yield from _seams(maker, kernel, schedule)
    if kernel.pattern in shapes.WITH_LAYOUT:
        yield from _strides(maker, _kept(schedule, kernel))
    if any(x.index_axes for x in instance.inputs):
        yield from _indices(maker)
    if instance.selects:
        yield from choices.cases(maker, _kept(schedule, kernel))


def _batches(instance: Instance, data: Data) -> Iterator[Batch]:
    """Random numbers that a scalar seeds count by the row's place, and so cannot be invariant."""
    by_row = tuple(i for i, x in enumerate(instance.inputs) if x.axes.rows and not x.index_axes)
    gives_rows = tuple(i for i, x in enumerate(instance.returned) if x.axes.rows)
    is_seeded = any(x.annotation is Seed for x in instance.scalars)
    if is_seeded or instance.updated or not by_row or data.kernel.pattern in shapes.HELPERS:
        return
    maker, schedule = Maker(instance, data), row_schedules(instance, constants.access_bytes)[0]
    one_pass, many = constants.block_threads * schedule.lanes, constants.block_threads + 9
    sizes = [(8200, 9 * schedule.lanes), (many, 197), (many, one_pass + 128), (many, 2 * one_pass)]
    if data.kernel.pattern == shapes.WIDE:
        sizes = [
            (35, 12_288),
            (35 if data.is_roomy else 5, data.kernel.launch.elements_per_block + 128),
        ]
    for rows, width in sizes[
        : None if data.is_roomy or data.kernel.pattern != shapes.STRIDED else 1
    ]:
        case = maker.case((rows, maker.widths(width)["columns"]), has_all_rows=True)
        yield from [] if case.is_out_of_range else [Batch(case, by_row, gives_rows)]


def _narrowed(op: Op, kernel: Kernel) -> Op:
    own = [x for x in op.interface.kernels_for(kernel.dtype) if x.columns == kernel.columns]
    first = own[0] if kernel.pattern in shapes.HELPERS else kernel
    return replace(op, kernels=[first, *(x for x in own if x.pattern in shapes.HELPERS)])


def _check(op: Op, kernel: Kernel, instance: Instance, report: KernelReport) -> None:
    alone = _narrowed(op, kernel)
    cases = partial(_cases, instance, alone.kernels[0])
    check = through_calls(cases, expect, _narrowed, partial(_batches, instance))
    check.verify(op, kernel, instance, report)
    if not report.problems and not report.wrong:
        report.problems += choices.uneven_draws(alone, instance)


CHECKS = {"rows": Check(_check, samples, _narrowed)}
