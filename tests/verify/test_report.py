"""What the report says of kernels that are right, or partly verified, or from an older release."""

import json
import re
import shutil
import time

import codegen
from codegen.cli import output
from tests.support import ROOT, array, cuspec, edit, write_spec

IMPORTS = "from codegen import exp, log, log1p, maximum, minimum, rint, rsqrt, sigmoid, silu, sqrt, tanh, where\n"
ORDINARY = (
    """
x * y + x | x * sigmoid(x) * y | silu(x) * y | x / (1 + exp(-x)) | tanh(x / 30) * 30 | x * 0.9 + y * 0.1
sqrt(x * x + y * y) | (x - y) * (x - y) | x * rsqrt(y * y + 1e-6) | maximum(x, 0) * maximum(x, 0) * y
x * minimum(maximum(x + 3, 0), 6) / 6 | x * sigmoid(1.702 * x) | rint(x / y) * y | x + 0.25 * (y - x)
""".replace("\n", " | ")
    .strip(" |")
    .split(" | ")
)


def verify(*options, expect=0):
    return cuspec("verify", "-j1", "--kernels", "!*_strided,!*_wide", *options, expect=expect).out


def test_ordinary_formulas_get_no_note_unless_all_are_asked_for(project):
    specs = (
        f"@elementwise(dtypes='bf16')\ndef f{i}(x, y):\n    return {x}\n"
        for i, x in enumerate(ORDINARY)
    )
    cuspec("generate", "--specs", write_spec(IMPORTS + "".join(specs)))
    kernels = json.loads(verify("--json"))["kernels"]
    assert [x["notes"] for x in kernels if x["launches"] and x["notes"]] == []
    assert "mul overflows f32" in verify("--all-notes", "--ops", "f6")


def test_a_note_can_be_reproduced_from_what_it_prints(project):
    spec = f"""{IMPORTS}
@rowwise(dtypes="f32", inputs={{"w": "bf16"}})
def variance(x, w: PerColumn, *, gain=2.0):
    return ((x * x).mean() - x.mean() * x.mean()) * gain

@elementwise(dtypes="bf16", output="f16")
def softplus(x, *, beta):
    return log1p(exp(x * beta))
"""
    cuspec("generate", "--specs", write_spec(spec))
    report, k = verify(), codegen.load()
    pattern = r"ops.py:(\d+: \w+ \w+).*, as at (.*): (\S+) for (\S+) in (\w+), by (\w+)_\w+"
    notes = re.findall(pattern, report)
    assert [(x[0], *x[4:]) for x in notes] == [
        ("10: exp overflows", "f16", "softplus"),
        ("6: sub cancels", "f32", "variance"),
    ]
    for _, keywords, actual, exact, dtype, op in notes:
        given = eval(f"dict({keywords})")
        dtypes = {"x": "f32", "w": "bf16"} if op == "variance" else {"x": "bf16"}
        found = getattr(k, op)(
            **given | {name: array(given[name], x) for name, x in dtypes.items()}
        )
        assert found == array(float(actual), dtype) != array(float(exact), dtype)


def test_a_kernel_with_most_results_unverified_does_not_just_pass(project):
    spec = (
        "@elementwise(dtypes='bf16', domain={'x': (4, 40)})\ndef f(x):\n    return c.sin(c.exp(x))"
    )
    cuspec("generate", "--specs", write_spec(spec))
    assert re.search(r"f_bf16 +passed in part ", verify())
    assert json.loads(verify("--json"))["kernels"][0]["status"] == "passed in part"


def test_the_sign_of_a_standardized_zero_is_free(project):
    spec = "@rowwise(dtypes='bf16', inputs={'keep': 'bool'})\ndef f(x, keep: PerRow):\n    return (x * keep).standardized(1e-5)"
    cuspec("generate", "--specs", write_spec(spec))
    assert "2 passed, 0 failed" in verify()


def test_the_correctly_rounded_result_passes_though_f32_would_miss_it(project):
    spec = "@elementwise(dtypes='bf16', inputs={'keep': 'i32'})\ndef f(x, keep, *, gain):\n    return c.where(keep != 0, x * gain, 0)"
    cuspec("generate", "--specs", write_spec(spec))
    edit("generated/ops_bf16.cu", "x * static_cast<float>(gain)", "x * gain")
    edit("generated/ops_bf16.cu", "__device__ float", "__device__ double")
    verify()
    edit("generated/ops_bf16.cu", "x * gain", "x * gain * 1.0001")
    verify(expect=1)


def test_a_failure_in_an_older_releases_folder_says_so(project):
    shutil.copytree(ROOT / "tests/stored/format-1", project, dirs_exist_ok=True)
    assert "older release" not in verify()
    edit("kernels/unary_f32.cu", "return -x", "return x")
    assert "An older release wrote this folder; `cuspec generate` may mend" in verify(expect=1)
    cuspec("generate", "--force")
    edit("kernels/unary_f32.cu", "return -x", "return x")
    assert "older release" not in verify(expect=1)


def test_a_long_run_shows_progress_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr(output, "_SECONDS_BETWEEN_LINES", 0.01)
    with output.progress("verifying", 5) as advance:
        advance(2)
        time.sleep(0.5)
    assert "verifying: 2 of 5" in capsys.readouterr().err
