"""What planning a call gives, and how that is run on the arguments of any call like it.

A run keeps its values in a list of slots. The first slots are the call's arguments, and each step
of the plan adds one more: an allocation, a copy, a number as an array.
"""

import ctypes
import functools
import operator
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codegen.errors import LaunchError
from codegen.kernel.record import Kernel
from codegen.runtime.device import Device, PackedArguments
from codegen.runtime.tensors import Library

Slots = list[Any]
Step = Callable[[Slots], Any]
# How a plan found an output and another array: their indices in Plan.arrays, the two distances in
# bytes between which they overlap, and their distance if they did overlap.
Gap = tuple[int, int, int, int, int | None]


@dataclass(frozen=True)
class PlannedLaunch:
    kernel: Kernel
    blocks: int
    cluster: int
    arguments: Sequence[bytes | int]  # an int is the slot of an array or of a scalar


@dataclass(frozen=True)
class Plan:
    """It holds none of a call's arrays, and no address."""

    library: Library[Any]
    steps: Sequence[Step]
    arrays: Sequence[int]  # the slots that hold arrays
    scalars: Mapping[int, str]  # by slot, the `struct` format of a scalar's eight bytes
    gaps: Sequence[Gap]
    launches: Sequence[PlannedLaunch]
    result: Step
    checks: Sequence[Step]  # after the launches; they may wait for those, and raise
    is_captured: bool | None  # whether it is for a CUDA graph, or None if that does not matter


def _getter(slots: Sequence[int]) -> Callable[[Slots], Sequence[Any]]:
    """An itemgetter that gives a sequence even for one slot, or none."""
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Runner:
    """A plan, ready to launch on the thread that made it.

    All its launches point into one table of addresses and scalars, which each run fills in.
    """

    def __init__(self, plan: Plan, device: Device) -> None:
        self.plan, slots = plan, [*plan.arrays, *plan.scalars]
        table = ctypes.create_string_buffer(8 * len(slots))
        self._arrays = _getter(plan.arrays)
        self._scalars = _getter([*plan.scalars])
        formats = ["<", "Q" * len(plan.arrays), *plan.scalars.values()]
        self._fill = functools.partial(struct.Struct("".join(formats)).pack_into, table, 0)
        words = {x: ctypes.c_uint64.from_buffer(table, 8 * i) for i, x in enumerate(slots)}
        self.launches = []
        with plan.library.activate():
            for x in plan.launches:
                grid, block = (x.blocks, 1, 1), (x.kernel.launch.block, 1, 1)
                packed = PackedArguments([words[y] if type(y) is int else y for y in x.arguments])
                start = device.launcher(x.kernel, grid, block, 0, x.cluster)
                self.launches.append((x.kernel.name, start, packed))

    def run(self, slots: Slots) -> Any:
        """The call's result, or None if these arguments need another plan."""
        plan = self.plan
        library = plan.library
        if library.current_gpu() != library.gpu:
            with library.activate():
                return self.run(slots)
        if plan.is_captured is not None and plan.is_captured != library.is_capturing():
            return None
        for step in plan.steps:
            slots.append(step(slots))
        words = [*map(library.address, self._arrays(slots))]
        for output, other, low, high, planned in plan.gaps:
            distance = words[other] - words[output]
            if low < distance < high if planned is None else distance != planned:
                return None
        if plan.scalars:
            words += self._scalars(slots)
        try:
            self._fill(*words)
        except OverflowError:  # planning says which scalar does not fit
            return None
        stream = library.stream()
        for name, start, packed in self.launches:
            try:
                start(stream, packed.address, 0)
            except RuntimeError as error:
                raise LaunchError(f"{name}: {error}") from None
        result = plan.result(slots)
        for check in plan.checks:
            check(slots)
        return result
