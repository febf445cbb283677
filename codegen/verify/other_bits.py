"""Runs the kernels of two folders on the same inputs, and finds those whose results differ."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import numpy as np

from codegen import targets
from codegen.compiler.promises import Promise
from codegen.errors import CuspecError, InputError, MachineError
from codegen.formats import dtypes
from codegen.formats.dtypes import Array
from codegen.kernel.record import Kernel, Role, Usage
from codegen.runtime.backends import open_device
from codegen.runtime.call import Op
from codegen.runtime.device import DeviceOptions
from codegen.toolchain import scratch
from codegen.toolchain.sources import Source
from codegen.tree.difference import (
    Difference,
    OtherBits,
    changed_defaults,
    own_texts,
    take_the_same_arguments,
)
from codegen.tree.snapshot import Snapshot
from codegen.verify.cases import Data, Outcome
from codegen.verify.comparison import compare, in_short, show
from codegen.verify.inputs import generator

_LITERAL = re.compile(r"(?<![\w.])(?:0x[\da-f.]+p[-+]?\d+|\d+\.?\d*(?:e[-+]?\d+)?(?!x))")
_MOST_CONSTANTS = 32


class _Side:
    def __init__(self, snapshot: Snapshot, options: DeviceOptions) -> None:
        self.manifest, self.texts = snapshot.manifest, snapshot.texts
        self.kernels = {kernel.name: kernel for kernel in self.manifest.kernels}
        with scratch.folder() as folder:
            Source("", snapshot.texts).copy_to(folder)
            self.device = open_device(folder, self.manifest, options)

    def prepare(self, file: str) -> None:
        with contextlib.suppress(CuspecError):  # each of its kernels will report it
            self.device.prepare(file)

    def constants(self, name: str) -> set[float]:
        text = own_texts(self.texts.get(self.kernels[name].file, "")).get(name, "")
        return {float.fromhex(x) if "x" in x else float(x) for x in _LITERAL.findall(text)}

    def outcomes(
        self, like: Kernel, constants: Array, left_out: Sequence[str]
    ) -> Iterable[Outcome | None]:
        kernel = self.kernels[like.name]
        data = Data(like, like.dtype, generator(), False, constants=constants, left_out=left_out)
        siblings = [x for x in self.kernels.values() if (x.op, x.file) == (kernel.op, kernel.file)]
        op = Op(kernel.op, siblings, self.manifest, self.device)
        checks = targets.part(self.manifest.target, "checks")
        return checks.outcomes(op, kernel, data)  # type: ignore[no-any-return]


def _add(found: OtherBits, old: Outcome, new: Outcome, outputs: Sequence[str]) -> None:
    """One NaN is as good as another. The example is the result that moved farthest."""
    if [(x.shape, x.dtype) for x in old.results] != [(x.shape, x.dtype) for x in new.results]:
        raise InputError("its call has other outputs")
    labels = [f"{x} " for x in outputs] if len(outputs) == len(new.results) > 1 else repeat("")
    for before, after, label in zip(old.results, new.results, labels, strict=False):
        dtype, was, now = dtypes.parse(after.dtype), before.reshape(-1), after.reshape(-1)
        moved = compare(now, was, was, dtype, Promise(0))
        indices = np.flatnonzero(moved.wrong)
        found.tried += now.size
        found.differing += indices.size
        distances = np.nan_to_num(moved.ulps[indices], posinf=0)
        if indices.size and (not found.example or distances.max() > found.most_ulps):
            index, found.most_ulps = int(indices[distances.argmax()]), int(distances.max())
            sources = new.sources_of(tuple(map(int, np.unravel_index(index, after.shape))))
            both = f"{label}was {show(was, index, dtype)}, now {show(now, index, dtype)}"
            found.example = in_short(f"{sources}: {both}")


def _compare(before: _Side, after: _Side, name: str) -> OtherBits:
    old, new, found = before.kernels[name], after.kernels[name], OtherBits()
    was, now = before.constants(name), after.constants(name)
    sizes = [*sorted(was ^ now), *sorted(was & now)][:_MOST_CONSTANTS]
    # A changed default shows only in a call that relies on it.
    left_out = [
        y.spec_name for x, y in changed_defaults(old, new) if None not in (x.default, y.default)
    ]
    runs = (x.outcomes(new, np.outer([1, -1], sizes).ravel(), left_out) for x in (before, after))
    for first, second in zip(*runs, strict=True):
        if first and second:
            tables = [x for x in new.parameters if x.usage is Usage.UPDATED]
            _add(
                found, first, second, [x.spec_name for x in (*new.with_role(Role.OUTPUT), *tables)]
            )
    found.example += f"; {', '.join(left_out)} not given" * bool(left_out)
    return found


def add_results(
    difference: Difference,
    snapshots: Sequence[Snapshot],
    names: Sequence[str],
    options: DeviceOptions,
    jobs: int,
    advance: Callable[[int], None],
) -> None:
    before, after = sides = [_Side(snapshot, options) for snapshot in snapshots]
    difference.ran_on = after.device.description
    alike = {x for x in names if take_the_same_arguments(before.kernels[x], after.kernels[x])}
    files = {(side, side.kernels[name].file) for name in alike for side in sides}
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda pair: pair[0].prepare(pair[1]), files))
    for name in names:
        try:
            if name not in alike:
                raise InputError("it takes other arguments")
            found = _compare(before, after, name)
        except MachineError:
            raise
        except CuspecError as error:
            difference.not_run[name] = error.message.partition("\n")[0].rstrip(":")
        else:
            if found.differing:
                difference.other_bits[name] = found
            elif found.tried:
                difference.same_bits.append(name)
            else:
                difference.not_run[name] = "it runs only as part of another kernel's call"
        advance(1)
