"""Verifies a kernel through the function that users call."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from codegen import families
from codegen.errors import LaunchError
from codegen.formats import dtypes
from codegen.formats.dtypes import Array
from codegen.kernel.record import Kernel, Role
from codegen.runtime.call import Op
from codegen.runtime.planning import IndexRangeError, MissingKernelError
from codegen.verify import definition
from codegen.verify.cases import Batch, Case, Data, Outcome, shifted
from codegen.verify.comparison import show
from codegen.verify.guarded import Conditions, GuardedOp
from codegen.verify.inputs import generator
from codegen.verify.report import KernelReport, UnverifiableError
from codegen.verify.verdict import Expectation, with_results

# An element that is left unwritten, or that depends on the grid, differs between the two.
_RUNS = (Conditions(poison=0xFF), Conditions(poison=0x01, grid=3, fenced=True))
_BRIEF_DEPTH = 2048  # a brief trial leaves out longer products, which take most of the time
_SHOWN = 4  # elements of each input, in a failure


@dataclass(frozen=True)
class Check:
    """How a family tries its kernels."""

    verify: Callable[[Op, Kernel, Any, KernelReport], None]  # the third is the spec's instance
    samples: Callable[[Data], Iterable[Case]]  # calls that need no spec, to compare two folders on
    # Removes kernels from the op, so that every sample reaches the kernel that is tried.
    narrowed: Callable[[Op, Kernel], Op] = lambda op, kernel: op


def alone(op: Op, kernel: Kernel) -> Op:
    """For an op whose call would otherwise choose among the kernel's siblings."""
    return replace(op, kernels=[kernel])


def _run(
    op: Op, kernel: Kernel, case: Case, conditions: Conditions, report: KernelReport
) -> list[Array] | None:
    """None if the call was refused for an index out of range."""
    device = op.device if conditions.fenced else op.device.alone  # other builds take one run
    guarded = GuardedOp(op.name, op.kernels, op.manifest, device, conditions)
    try:
        try:
            result = guarded(*case.arrays, **case.settings)
        except IndexRangeError:
            result = None
        guarded.require_intact()
    except LaunchError as error:
        raise LaunchError(f"with {case}, and {conditions}: {error}") from None
    report.launches += guarded.launched.count(kernel.name)
    if result is None:
        return None
    results = [*result] if isinstance(result, tuple) else [result]
    given = op.interface.by_name(case.arrays, case.settings) if op.interface.updated else {}
    tables = (guarded.left_in(given[x.label]) for x in op.interface.updated)
    return [np.array(x, order="C") for x in (*results, *tables)]


def outcomes(op: Op, kernel: Kernel, data: Data) -> Iterator[Outcome | None]:
    """The results on samples for `data.kernel`, its namesake in another folder; None if not run."""
    check, roles = families.lookup("cases", kernel), (Role.SCALAR, Role.DEVICE_SCALAR)
    pairs = zip(data.kernel.with_role(*roles), kernel.with_role(*roles), strict=True)
    own_names = {x.spec_name: y.spec_name for x, y in pairs}
    for case in check.samples(data):
        case = replace(case, settings={own_names.get(x, x): y for x, y in case.settings.items()})
        counter = KernelReport(kernel.name)
        try:
            results = _run(check.narrowed(op, kernel), kernel, case, _RUNS[0], counter)
        except MissingKernelError:
            results = None
        describe = case.sources_of or partial("{1} of {0}".format, case)
        yield Outcome(results, describe) if results and counter.launches else None


def _longest_axis(case: Case) -> int:
    return max((n for x in case.arrays if isinstance(x, np.ndarray) for n in x.shape), default=0)


def _check(
    op: Op,
    kernel: Kernel,
    expect: Callable[[Case], list[Expectation]],
    case: Case,
    report: KernelReport,
) -> None:
    if case.races or (op.device.is_brief and kernel.tile and _longest_axis(case) > _BRIEF_DEPTH):
        return
    runs = [_run(op, kernel, case, x, report) for x in _RUNS[op.device.is_brief :]]
    first, second = runs[0], runs[-1]
    if first is None or second is None or case.is_out_of_range:
        if (first is None, second is None) != (case.is_out_of_range,) * 2:
            report.problems.append(f"with {case}: the check of the indices gave the wrong answer")
        return
    if case.follows_alignment and any(
        a.tobytes() != b.tobytes() for a, b in zip(first, second, strict=True)
    ):
        # The fence has moved the arrays, and with them the order of a sum.
        for right, result in with_results(expect(replace(case, written=tuple(second))), second):
            report.add_failures(right.judge(result.reshape(-1)), lambda _: f"with {case}")
        second = _run(op, kernel, case, replace(_RUNS[1], fenced=False), report) or []
    expected = expect(replace(case, written=tuple(first)))
    both = zip(with_results(expected, first), with_results(expected, second), strict=True)
    for (right, result), (_, repeated) in both:
        _judge(case, right, result, repeated, report)


def first_few(array: Array) -> str:
    x = array.reshape(-1)
    shown = [show(x, i, dtypes.parse(x.dtype)) for i in range(min(_SHOWN, x.size))]
    return ", ".join([*shown, "..."] if x.size > _SHOWN else shown)


def _judge(
    case: Case,
    right: Expectation,
    first: Array,
    second: Array,
    report: KernelReport,
) -> None:
    if first.shape != right.exact.shape:
        report.problems.append(f"with {case}: the shape is {first.shape}, not {right.exact.shape}")
        return

    def circumstances(index: int) -> str:
        x, place = case.arrays[0], tuple(map(int, np.unravel_index(index, first.shape)))
        if right.table is not None:
            return f"with {case}; at {place} of {'a table' if right.is_rest else 'the rows put'}"
        if case.sources_of:
            return f"{case.sources_of(place)}, at {place} with {case}"
        return f"with {case}, x starting {first_few(x)}; at {place}"

    verdict = right.judge(first.reshape(-1))
    if not right.is_rest:
        report.add(verdict, circumstances)
    elif verdict.wrong.any():
        report.problems.append(
            f"a row that was not put has changed, {circumstances(int(verdict.wrong.argmax()))}"
        )
    if not verdict.wrong.any() and first.tobytes() != second.tobytes():
        report.problems.append(f"with {case}: {_RUNS[1]} gave other bits than {_RUNS[0]}")


def _check_invariance(op: Op, kernel: Kernel, batch: Batch, report: KernelReport) -> None:
    """The op picks its kernels as it does for users: for all rows, for some, and for one."""
    case, counter = batch.case, KernelReport(kernel.name)
    count = len(case.arrays[batch.by_row[0]])
    together = _run(op, kernel, case, _RUNS[0], counter) or []
    for rows, place in (
        (slice(count - 1, count), np.copy),
        (slice(2, 3), shifted),
        (slice(count // 2, count // 2 + 20), np.copy),
        (slice(0, 3), shifted),
    ):
        arrays = (place(x[rows]) if i in batch.by_row else x for i, x in enumerate(case.arrays))
        alone = _run(op, kernel, replace(case, arrays=tuple(arrays)), _RUNS[0], counter) or []
        if any(alone[i].tobytes() != together[i][rows].tobytes() for i in batch.gives_rows):
            report.problems.append(
                f"with {case}: despite batch_invariant, the rows from {rows.start} to {rows.stop} "
                "give other bits by themselves" + " at another alignment" * (place is shifted)
            )


def through_calls(
    cases: Callable[[Data], Iterable[Case]],
    expect: Callable[[Any, Case], list[Expectation]] = definition.expect,
    narrowed: Callable[[Op, Kernel], Op] = lambda op, kernel: op,
    batches: Callable[[Data], Iterable[Batch]] = lambda data: (),
) -> Check:
    def check(op: Op, kernel: Kernel, instance: Any, report: KernelReport) -> None:
        own, report.promise = narrowed(op, kernel), str(instance.promise)
        data, refusals = Data(kernel, kernel.dtype, generator(), op.device.backend != "cpu"), {}
        promised = batches(data) if kernel.batch_invariant else ()
        for case in itertools.chain[Case | Batch](cases(data), promised):
            try:
                if isinstance(case, Batch):
                    _check_invariance(op, kernel, case, report)
                else:
                    _check(own, kernel, partial(expect, instance), case, report)
            except MissingKernelError as error:
                refusals[str(error)] = f"some calls were not tried: {error}"
        if refusals and not report.launches:
            raise UnverifiableError(next(iter(refusals)))
        report.notes += refusals.values()
        if not report.launches:
            report.problems.append("no case launched this kernel")

    return Check(check, cases, narrowed)
