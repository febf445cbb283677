"""A sample of every op's kernels. `make verify` has all."""

import re
import zlib

import pytest

from codegen.kernel.record import Role
from codegen.runtime.device import DeviceOptions
from codegen.tree.folder import Folder
from codegen.verify.report import Status
from codegen.verify.runner import verify_kernels
from tests.support import GENERATED

FOLDER = Folder(GENERATED)
SAMPLES_OF_AN_OP = 2
# Between them, their `_broadcast` and `_wide` kernels have every kind of array and of loop.
WITH_EVERY_FORM = (
    "softmax",
    "add_rms_norm_fp8",
    "silu_mul_fp8",
    "cross_entropy",
    "rms_norm_backward",
)
IN_DOUBLE = ("exp_f64", "div_f64", "softmax_f64", "sum_f64")


def is_8_bit(kernel):
    return kernel.is_elementwise and any(
        x.size == 1 and x.name != "bool" for x in kernel.dtypes(*Role)
    )


def place_in_line(kernel):
    """Large tiles and f64 come last, since they take long to try."""
    rows = kernel.tile.rows if kernel.tile else 0
    return rows, kernel.dtype.name == "f64", zlib.crc32(kernel.name.encode())


def sample(own):
    """Of one op: every elementwise kernel of 8 bits or fewer, and some others."""
    others = sorted((x for x in own if not is_8_bit(x)), key=place_in_line)
    one_of_each_pattern = {x.pattern: x for x in reversed(others)}.values()
    more = others[:SAMPLES_OF_AN_OP] if not own[0].tile else []
    return {*filter(is_8_bit, own), *more, *one_of_each_pattern}


def small_sample(own):
    """In the dtypes whose files other tests build too, since building takes the most time."""
    in_bf16 = [x for x in own if x.dtype.name == "bf16"] or own[:1]
    first_of_each_pattern = {x.pattern: x for x in sorted(in_bf16, key=place_in_line)[::-1]}
    if own[0].op not in WITH_EVERY_FORM:
        first_of_each_pattern = {
            x: y
            for x, y in first_of_each_pattern.items()
            if not re.search("_(broadcast|wide)$", y.name)
        }
    if own[0].op == "sample":  # tests/language/test_selection.py tries it in less time
        return set()
    in_fp8 = (x for x in own if x.pattern == "elementwise" and x.dtype.name == "f8e4m3")
    return {*first_of_each_pattern.values(), *in_fp8}


KERNELS = FOLDER.manifest.kernels
BY_OP = [[x for x in KERNELS if x.op == op] for op in {x.op for x in KERNELS}]
FEW = set().union(*map(small_sample, BY_OP))
MORE = set().union(*map(sample, BY_OP), (x for x in KERNELS if x.name in IN_DOUBLE)) - FEW


def by_file(chosen, *marks):
    for file in sorted({x.file for x in chosen}):
        own = [x for x in KERNELS if x.file == file and x in chosen]
        long = [pytest.mark.long] * file.startswith(("row_gradients", "fused_rows", "packed_"))
        yield pytest.param(own, id=file + " (more)" * bool(marks), marks=[*marks, *long])


@pytest.mark.parametrize("kernels", [*by_file(FEW), *by_file(MORE, pytest.mark.slow)])
def test_on_the_cpu(kernels):
    reports = verify_kernels(FOLDER, kernels, DeviceOptions("cpu"))
    assert [(x.name, x.problems, x.notes) for x in reports if x.status is not Status.PASSED] == []
    assert all(report.inputs > 0 for report in reports)
