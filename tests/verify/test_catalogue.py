"""Every elementwise kernel of 8 bits or fewer, and some others of every op. `make verify` has all."""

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
IN_DOUBLE = ("exp_f64", "div_f64", "softmax_f64", "sum_f64")


def is_8_bit(kernel):
    return kernel.is_elementwise and any(
        x.size == 1 and x.name != "bool" for x in kernel.dtypes(*Role)
    )


def place_in_line(kernel):
    """Large tiles and f64 come last, since they take long to try."""
    rows = kernel.tile.rows if kernel.tile else 0
    return rows, kernel.dtype.name == "f64", zlib.crc32(kernel.name.encode())


def sample(op):
    own = [x for x in FOLDER.manifest.kernels if x.op == op]
    others = sorted((x for x in own if not is_8_bit(x)), key=place_in_line)
    one_of_each_pattern = {x.pattern: x for x in reversed(others)}.values()
    more = others[:SAMPLES_OF_AN_OP] if not own[0].tile else []
    return {*filter(is_8_bit, own), *more, *one_of_each_pattern}


OPS = {x.op for x in FOLDER.manifest.kernels}
SAMPLED = {x for op in OPS for x in sample(op)}
CHOSEN = [x for x in FOLDER.manifest.kernels if x in SAMPLED or x.name in IN_DOUBLE]


@pytest.mark.parametrize("file", sorted({kernel.file for kernel in CHOSEN}))
def test_on_the_cpu(file):
    reports = verify_kernels(FOLDER, [x for x in CHOSEN if x.file == file], DeviceOptions("cpu"))
    assert [(x.name, x.problems, x.notes) for x in reports if x.status is not Status.PASSED] == []
    assert all(report.inputs > 0 for report in reports)
