"""Verifies an elementwise kernel: first its values, then how it walks memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from codegen.dtypes import Array
from codegen.emit.kernel import Entry, Role
from codegen.errors import LaunchError
from codegen.runtime.call import Op
from codegen.runtime.device import Argument, Device
from codegen.spec.expression import Node
from codegen.spec.instance import Instance
from codegen.verify import diagnosis, harness, inputs, reference
from codegen.verify.comparison import Comparison, compare, compare_bits, show
from codegen.verify.harness import Region
from codegen.verify.report import KernelReport

_COUNT_WITHOUT_INPUTS = 67


@dataclass(frozen=True)
class Trial:
    """Inputs with their right results."""

    instance: Instance
    arrays: list[Array]
    scalars: tuple[np.generic, ...]
    expected: Array
    exact: Array

    @staticmethod
    def of(
        instance: Instance, arrays: list[Array], scalars: tuple[np.generic, ...], count: int
    ) -> tuple["Trial", Array, dict[Node, Array]]:
        """Also gives the inputs that the promise leaves out, and every intermediate."""
        right = reference.compute(instance, arrays, scalars, count)
        exempt = np.zeros(count, bool)
        if not instance.promise.everywhere:
            for where in diagnosis.range_faults(instance, right.values).values():
                exempt |= where
        return Trial(instance, arrays, scalars, right.rounded, right.exact), exempt, right.values

    def pick(self, indices: Array) -> "Trial":
        arrays = [array[indices] for array in self.arrays]
        return Trial(
            self.instance, arrays, self.scalars, self.expected[indices], self.exact[indices]
        )

    def compare(self, actual: Array) -> Comparison:
        instance = self.instance
        if instance.is_copy:
            return compare_bits(actual, self.expected, instance.output)
        return compare(actual, self.expected, self.exact, instance.output, instance.promise)

    def describe(self, index: int) -> str:
        spec, dtypes = self.instance.spec, self.instance.input_dtypes
        shown = [
            show(array, index, dtype) for array, dtype in zip(self.arrays, dtypes, strict=True)
        ]
        shown += [show(np.array([scalar]), 0, self.instance.compute) for scalar in self.scalars]
        operands = (*spec.inputs, *spec.scalars)
        return ", ".join(f"{x.name} = {text}" for x, text in zip(operands, shown, strict=True))

    def scalar_arguments(self, entry: Entry) -> list[Argument | Region]:
        parameters = entry.with_role(Role.SCALAR, Role.DEVICE_SCALAR)
        return [
            value if parameter.role is Role.SCALAR else Region(parameter.name, np.array([value]))
            for parameter, value in zip(parameters, self.scalars, strict=True)
        ]


@dataclass(frozen=True)
class _Walk:
    count: int
    grid: int | None = None  # None: by the launch rule
    block: int | None = None
    misaligned: tuple[int, ...] = ()  # which arrays start one element in; the output is the last
    in_place_of: int | None = None
    fenced: bool = False

    def __str__(self) -> str:
        words = [f"n = {self.count}"]
        words += [f"{self.grid} block(s) of {self.block}"] if self.grid else []
        words += [f"array {position} misaligned" for position in self.misaligned]
        return ", ".join(words + (["in place"] if self.in_place_of is not None else []))


def _walks(entry: Entry) -> Iterator[_Walk]:
    tile, input_dtypes = entry.launch.elements_per_block, entry.dtypes(Role.INPUT)
    for count in (0, 1, 2, 15, 16, 17, tile - 1, tile, tile + 1):
        yield _Walk(count)
    yield _Walk(2 * tile + 35, grid=1, block=entry.launch.block)
    yield _Walk(tile + 77, grid=3, block=33)
    yield _Walk(50, grid=1, block=1)
    yield _Walk(300, grid=7, block=512)
    for position in range(len(input_dtypes) + 1):
        yield _Walk(333, misaligned=(position,))
    yield _Walk(333, grid=2, block=64, misaligned=tuple(range(len(input_dtypes) + 1)))
    for position, dtype in enumerate(input_dtypes):
        if dtype.size == entry.output.size:
            yield _Walk(tile + 19, grid=2, block=96, in_place_of=position)
    yield _Walk(1024 + 16, fenced=True)
    yield _Walk(37, fenced=True)


def _run(device: Device, entry: Entry, trial: Trial, walk: _Walk) -> Array:
    names = [parameter.name for parameter in entry.with_role(Role.INPUT, Role.OUTPUT)]
    arrays = [*trial.arrays, harness.poison(trial.expected)]
    regions = [
        Region(
            name,
            array,
            position in (len(trial.arrays), walk.in_place_of),
            position in walk.misaligned,
        )
        for position, (name, array) in enumerate(zip(names, arrays, strict=True))
    ]
    out = regions[-1 if walk.in_place_of is None else walk.in_place_of]
    arguments = [walk.count, *regions[:-1], *trial.scalar_arguments(entry), out]
    grid, block = walk.grid or entry.launch.grid(walk.count), walk.block or entry.launch.block
    try:
        (actual,) = harness.run(device, entry, (grid, 1, 1), (block, 1, 1), arguments, walk.fenced)
    except LaunchError as error:
        raise LaunchError(f"with {walk}: {error}") from None
    return actual.view(entry.output.numpy)


def results_of(device: Device, entry: Entry, trial: Trial) -> Array:
    return _run(device, entry, trial, _Walk(len(trial.expected)))


def _check_trial(
    trial: Trial, exempt: Array, values: dict[Node, Array], actual: Array, report: KernelReport
) -> None:
    instance = trial.instance
    found = trial.compare(actual)
    held = found.excusing(exempt)
    report.launches += 1
    report.excused += int(np.count_nonzero(exempt & found.wrong))
    report.count(held)
    faults = diagnosis.range_faults(instance, values) if found.wrong.any() else {}
    for words, where in faults.items():
        missed = np.flatnonzero(where & exempt & found.wrong)
        if missed.size and not any(note.startswith(words) for note in report.notes):
            report.notes.append(f"{words}, as at {trial.describe(int(missed[0]))}")

    def cause(index: int) -> str | None:
        out_of_range = next((words for words, where in faults.items() if where[index]), None)
        return out_of_range or diagnosis.cancellation(instance, values, index)

    report.add_failures(held, trial.expected, actual, instance.output, trial.describe, cause)


def check_values(
    entry: Entry,
    instance: Instance,
    run: Callable[[Trial], Array],
    report: KernelReport,
    scalar_sets: Sequence[tuple[np.generic, ...]] | None = None,
) -> tuple[Trial | None, np.random.Generator]:
    """If all is well, also gives inputs at which the promise applies, to build layouts from."""
    rng = inputs.generator_for(entry.name)
    arrays = inputs.arrays_for(instance, rng)
    count = len(arrays[0]) if arrays else _COUNT_WITHOUT_INPUTS
    report.promise = str(instance.promise)
    report.exhaustive = bool(arrays) and inputs.is_exhaustive(instance)
    pool = None
    for scalars in scalar_sets or inputs.scalars_for(instance):
        trial, exempt, values = Trial.of(instance, arrays, scalars, count)
        _check_trial(trial, exempt, values, run(trial), report)
        if pool is None and not exempt.all():
            pool = trial.pick(np.flatnonzero(~exempt))
    if pool is None:
        report.problems.append("an intermediate overflows or underflows at every input")
    return None if report.problems else pool, rng


def _check_walks(
    device: Device, entry: Entry, pool: Trial, rng: np.random.Generator, report: KernelReport
) -> None:
    for walk in _walks(entry):
        trial = pool.pick(rng.integers(0, len(pool.expected), walk.count))
        actual = _run(device, entry, trial, walk)
        report.launches += 1

        def circumstances(index: int, walk: _Walk = walk, trial: Trial = trial) -> str:
            return f"with {walk}, at element {index}, {trial.describe(index)}"

        report.add_failures(
            trial.compare(actual), trial.expected, actual, entry.output, circumstances
        )


def verify(op: Op, entry: Entry, instance: Instance, report: KernelReport) -> None:
    pool, rng = check_values(entry, instance, partial(results_of, op.device, entry), report)
    if pool:
        _check_walks(op.device, entry, pool, rng, report)
