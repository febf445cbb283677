import shutil
import sys

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

from codegen.errors import InputError
from codegen.formats import dtypes
from codegen.formats.rounding import as_float64, round_to
from codegen.verify.inputs import every_value
from tests.support import ROOT, assert_same, edit, shell

GFLOAT = {
    "f16": gfloat.formats.format_info_binary16,
    "bf16": gfloat.formats.format_info_bfloat16,
    "f8e4m3": gfloat.formats.format_info_ocp_e4m3,
    "f8e5m2": gfloat.formats.format_info_ocp_e5m2,
    "f6e2m3": gfloat.formats.format_info_ocp_e2m3,
    "f6e3m2": gfloat.formats.format_info_ocp_e3m2,
    "f4e2m1": gfloat.formats.format_info_ocp_e2m1,
}


@pytest.mark.parametrize(
    "spelling",
    [
        "bf16",
        "BF16",
        " bfloat16",
        "torch.bfloat16",
        ml_dtypes.bfloat16,
        np.dtype(ml_dtypes.bfloat16),
    ],
)
def test_any_spelling_names_the_record(spelling):
    assert dtypes.parse(spelling).name == "bf16"


@pytest.mark.parametrize("spelling", ["float8_e4m3", ml_dtypes.float8_e4m3])
def test_the_other_e4m3_is_refused_with_a_hint(spelling):
    with pytest.raises(InputError, match="float8_e4m3fn"):
        dtypes.parse(spelling)


@pytest.mark.parametrize("name", GFLOAT)
def test_layout_and_every_bit_pattern_agree_with_gfloat(name):
    dtype, info = dtypes.BY_NAME[name], GFLOAT[name]
    layout = dtype.layout
    assert (layout.mantissa_bits, layout.bias, layout.largest) == (
        info.precision - 1,
        info.bias,
        info.max,
    )
    decoded = gfloat.decode_ndarray(info, np.arange(1 << dtype.bits))
    assert_same(as_float64(every_value(dtype)), decoded)


@pytest.mark.parametrize("name", GFLOAT)
@pytest.mark.parametrize("saturate", [False, True])
def test_reference_rounding_agrees_with_gfloat_around_every_midpoint(name, saturate):
    dtype = dtypes.BY_NAME[name]
    values = as_float64(every_value(dtype))
    values = np.unique(values[np.isfinite(values)])
    values = np.append(values, 2 * values[-1] - values[-2])
    middles = (values[1:] + values[:-1]) / 2
    points = np.concatenate(
        [middles, np.nextafter(middles, np.inf), np.nextafter(middles, -np.inf)]
    )
    expected = gfloat.round_ndarray(GFLOAT[name], points, sat=saturate or dtype.bits < 8)
    assert_same(as_float64(round_to(points, dtype, saturate)), expected)


@pytest.mark.long
def test_a_new_dtype_is_one_record(project):
    for package in ("codegen", "specs"):
        shutil.copytree(ROOT / package, project / package)
    record = '_emulated("f8e4m3b11", ml_dtypes.float8_e4m3b11fnuz, "a test"),'
    edit("codegen/formats/dtypes.py", "\nALL = (\n", f"\nALL = (\n{record}")
    command = (sys.executable, "-m", "codegen")
    shell(*command, "generate", "--dtypes", "f8e4m3b11", "--ops", "mul,pow,exp,cast,softmax")
    assert "14 passed, 0 failed" in shell(*command, "verify", "-j1")
    assert (
        shell(sys.executable, "-c", "from codegen import *; print(len(FLOATS), len(FP8))")
        == "10 3\n"
    )
