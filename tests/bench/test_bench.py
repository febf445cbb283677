import json

import pytest

from tests.support import cuspec, edit, write_spec

pytestmark = pytest.mark.gpu


def test_an_own_op_is_timed_beside_its_formula_in_pytorch_unless_it_is_wrong(project):
    pytest.importorskip("torch")
    cuspec(
        "generate",
        "--specs",
        write_spec(
            "@elementwise(dtypes='bf16')\ndef f(a, b, *, by=2):\n    return c.relu(a) * b * by"
        ),
    )
    options = ("bench", "--elements", 1 << 20, "--peers", "eager")
    timings = json.loads(cuspec(*options, "--json").out)["timings"]
    assert [list(timing["seconds"]) for timing in timings] == [["cuspec", "eager"]] * 3
    assert timings[0]["bytes"] == 6 << 20
    edit("generated/ops_bf16.cu", "* by", "+ by")
    assert "not timed: its results are wrong" in cuspec(*options, expect=1).out


def test_arrays_that_no_gpu_holds_are_reported(project):
    cuspec("generate", "--kernels", "neg_f32")
    report = cuspec("bench", "--elements", 1 << 40, "--peers", "none", expect=1)
    assert "not timed: out of memory" in report.out


def test_a_wrong_kernel_of_candle_s_is_not_timed(project):
    cuspec("generate", "--target", "candle", "--dtypes", "f32")
    options = ("bench", "--elements", 1 << 20, "--kernels", "badd_f32")
    assert json.loads(cuspec(*options, "--json").out)["timings"][0]["seconds"]["cuspec"] > 0
    assert "--peers has no effect" in cuspec(*options, "--peers", "eager").err
    edit("generated/cuspec/binary/f32.cuh", "a + b", "a - b")
    assert "not timed: its results are wrong" in cuspec(*options, expect=1).out
