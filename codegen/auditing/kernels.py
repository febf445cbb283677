"""Audits a CUDA kernel. If even ordinary results are wrong, it looks for a call that works."""

import itertools
import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codegen.auditing import parameters
from codegen.auditing.audit import Standard, far_off, is_roughly_right, try_samples
from codegen.auditing.foreign import Foreign
from codegen.auditing.parameters import NULL, Listed
from codegen.auditing.report import AuditReport, blank_for
from codegen.auditing.samples import Sample, Signature
from codegen.auditing.sizes import values_of
from codegen.errors import InputError, LaunchError
from codegen.formats.dtypes import Array, DType
from codegen.formats.rounding import round_to
from codegen.runtime.device import Shape3
from codegen.runtime.races import is_race
from codegen.verify import harness
from codegen.verify.harness import Region
from codegen.verify.report import Status

# Wide enough to catch all that one block too many would write.
_GUARD_BYTES = 1 << 18
_MOST_THREADS = 1024
_USUAL_BLOCK = "256"
_FOR_ELEMENTS = [
    ("n/block", _USUAL_BLOCK),
    *((f"n/{each}/block", _USUAL_BLOCK) for each in (2, 4, 8, 16)),
    *(("n/block", threads) for threads in ("1024", "512", "128", "64", "32", "1")),
]
_FOR_ROWS = [
    *(
        ("rows", x)
        for x in (_USUAL_BLOCK, "32", "64", "128", "512", "1024", "columns", "1", "1,32")
    ),
    *(("rows/4", "128"), ("rows/4", "32,4"), ("rows/block", "32")),
    ("rows*columns/block", _USUAL_BLOCK),
]


class _UnlaunchableError(Exception):
    """The block would have too many threads at this size."""


def _shape(option: str, text: str, sizes: dict[str, int]) -> Shape3:
    values = values_of(text, sizes)
    if len(values) > 3 or not all(isinstance(x, int) and 0 <= x < 2**31 for x in values):
        raise InputError(f"{option} takes one to three integers, and '{text}' gives {values}")
    x, y, z, *_ = (*(max(1, int(x)) for x in values), 1, 1)
    return x, y, z


@dataclass(frozen=True)
class Invocation:
    """One way to launch the audited kernel: its parameter order, grid and block."""

    foreign: Foreign
    signature: Signature
    listed: Sequence[Listed]
    grid: str
    block: str
    shared_bytes: str

    @property
    def taken(self) -> dict[str, DType]:
        own = {x.text: parameters.value_dtype(x, self.signature) for x in self.listed}
        return own | {x: dtype for x, dtype in self.signature.inputs.items() if x in own}

    def _arguments(
        self, sample: Sample, sizes: dict[str, int], blanks: dict[str, Array]
    ) -> dict[Listed, Any]:
        def argument(x: Listed, is_pointer: bool) -> Any:
            if x.text in blanks:
                return Region(x.text, blanks[x.text], writable=True)
            if x.text in sample.inputs:
                is_written = bool(x.overwritten_by) or x.text in self.signature.updated
                return Region(x.text, sample.inputs[x.text], writable=is_written)
            if x.text == NULL:
                return 0
            value = (
                sample.scalars[x.text] if x.text in sample.scalars else values_of(x.text, sizes)[0]
            )
            held = round_to(np.array([value]), parameters.value_dtype(x, self.signature))
            return Region(x.text, held) if is_pointer else held

        pairs = zip(self.listed, self.foreign.parameters, strict=True)
        return {x: argument(x, declared.is_pointer) for x, declared in pairs}

    def __call__(self, sample: Sample) -> list[Array]:
        block = _shape("--block", self.block, dict(sample.sizes))
        sizes = {**sample.sizes, "block": math.prod(block)}
        if sizes["block"] > _MOST_THREADS:
            raise _UnlaunchableError
        blanks, outputs = {}, self.signature.outputs
        for (name, dtype), right in zip(outputs.items(), sample.expected, strict=False):
            blank = blank_for(right).reshape(right.exact.shape)
            blanks[name] = blank if dtype is right.dtype else blank[..., ::2].view(dtype.numpy)
        arguments, kernel = self._arguments(sample, sizes, blanks), self.foreign.kernel
        try:
            results = harness.run(
                self.foreign.device,
                kernel,
                _shape("--grid", self.grid, sizes),
                block,
                [arguments[x] for x in self.listed],
                sample.is_fenced,
                int(values_of(self.shared_bytes, sizes)[0]),
                _GUARD_BYTES,
            )
        except LaunchError as error:
            fault = error.message.removeprefix(kernel.name).lstrip(": ")
            overran = sample.is_fenced and "illegal memory" in fault
            raise LaunchError("it reached past the end of an array" if overran else fault) from None
        written = (x.overwritten_by or x.text for x in self.listed)
        like = blanks | {x: sample.inputs[x] for x in self.signature.updated}
        by_name = dict(zip((x for x in written if x in like), results, strict=True))
        return [by_name[name].view(x.dtype).reshape(x.shape) for name, x in like.items()]


def launches_for(signature: Signature) -> list[tuple[str, str]]:
    """The grids and blocks that kernels commonly have. The first is the default."""
    return _FOR_ROWS if "columns" in signature.sizes else _FOR_ELEMENTS


def _other_calls(call: Invocation) -> Iterator[tuple[str, Invocation]]:
    for i, j in itertools.combinations(range(len(call.listed)), 2):
        listed = list(call.listed)
        listed[i], listed[j] = listed[j], listed[i]
        pairs = zip(listed, call.foreign.parameters, strict=True)
        if not any(parameters.mismatch(x, own, call.signature) for x, own in pairs):
            yield parameters.spelled(listed), replace(call, listed=listed)
    for grid, block in launches_for(call.signature):
        options = shlex.join(["--grid", grid, "--block", block])
        yield options, replace(call, grid=grid, block=block)


def _fault(standard: Standard, call: Invocation, sample: Sample) -> str | None:
    """What goes wrong, if the results are not even roughly right."""
    try:
        results = call(sample)
    except LaunchError as error:
        return f"Even with {sample.label}: {error}."
    except _UnlaunchableError:
        return f"With {sample.label}, a block would have more than {_MOST_THREADS} threads."
    return None if is_roughly_right(sample, results) else far_off(standard, sample, results)


def _hint(standard: Standard, call: Invocation, sample: Sample) -> tuple[Status, str]:
    working = (
        options
        for options, other in _other_calls(call)
        if call.foreign.device.is_usable() and not _fault(standard, other, sample)
    )
    if found := list(itertools.islice(working, 2)):
        return Status.UNVERIFIED, f"those results are right with {', or with '.join(found)}"
    causes = "--op, the order of --parameters, and --grid and --block"
    if call.foreign.has_dynamic_shared and call.shared_bytes == "0":
        causes = f"--shared-bytes, {causes}"
    widths = " If it takes only some widths, name them with --columns." * (
        "columns" in sample.sizes
    )
    return Status.FAILED, f"check {causes} (now {call.grid} and {call.block}).{widths}"


def audit_kernel(name: str, standard: Standard, call: Invocation) -> AuditReport:
    device, sampler = call.foreign.device, standard.sampler(call.taken)
    report = standard.new_report(name, device.description, call.taken)
    ordinary = sampler.ordinary()
    if fault := _fault(standard, call, ordinary):
        report.problems.append(fault)
        report.status, report.hint = _hint(standard, call, ordinary)
        if is_race(fault):  # smaller blocks often hide one, so it fails all the same
            report.status = Status.FAILED
            report.hint = f"a barrier may be missing. If instead the call is wrong, {report.hint}"
        return report

    def run(sample: Sample) -> list[Array]:
        try:
            return call(sample)
        except _UnlaunchableError:
            report.notes.append(f"Not tried with {sample.label}: the block would be too large.")
            return []

    try_samples(standard, sampler, run, report, device.is_usable)
    return report
