"""What `verify` passes and fails on a user's own formulas."""

import json
import re
import sys

import pytest

import codegen
from tests.support import array, assert_same, cuspec, edit, shell, write_spec

NAMES = "add clamp exp log log1p maximum minimum mul rint sin sqrt tanh where"


def generate(source, expect=0):
    """The source starts on line 3."""
    spec = write_spec(f"from codegen import {', '.join(NAMES.split())}\n{source}")
    return cuspec("generate", "--specs", spec, expect=expect).err


def verify(backend="cpu", expect=0):
    out = cuspec("verify", "--json", "-j1", "--backend", backend, expect=expect).out
    return {x["name"]: x for x in json.loads(out)["kernels"]}


def test_a_branch_that_where_drops_excuses_nothing(project, backend):
    generate("@elementwise(dtypes='f16')\ndef f(x):\n    return where(x > 20, x, log1p(exp(x)))")
    right = verify(backend)["f_f16"]
    assert (right["inputs"], right["unverified_inputs"], right["notes"]) == (65536, 0, [])
    edit("generated/ops_f16.cu", "return ", "return x > 89 ? -1 : ")
    wrong = verify(backend, expect=1)["f_f16"]
    assert wrong["wrong"] == 0x7C00 - 0x5590  # from the f16 after 89 to infinity


QUANTIZE = (
    "@elementwise(dtypes='bf16', output='f8e4m3'{})\ndef {}(x, *, scale):\n    return x / scale\n"
)


def test_a_quantizer_that_is_5_percent_off_fails(project, backend):
    generate(QUANTIZE.format("", "f"))
    verify(backend)
    edit("generated/ops_bf16.cu", "__fdiv_rn(x, scale)", "x / scale * 1.05f")
    assert "the formula cannot give this" in verify(backend, expect=1)["f_bf16"]["problems"][0]


def test_the_verdict_does_not_depend_on_the_name(project):
    header = "@elementwise(dtypes='bf16', output='f8e4m3', inputs={'scale': 'f32'}, strict=True)"
    names = ("quantize", "q", "to_fp8", "scaled", "quant", "divide")
    generate("".join(f"{header}\ndef {x}(x, scale):\n    return x / scale\n" for x in names))
    kernels = verify(expect=1)
    found = {(kernels[f"{x}_bf16"]["wrong"], *kernels[f"{x}_bf16"]["problems"]) for x in names}
    assert len(found) == 1
    # It rounds to f32 first, and so is not the exact quotient rounded once, which is 0.171875.
    assert "the kernel is faithful, but the formula misses its bound" in found.pop()[1]
    result = codegen.load("generated").q(array([-6.4375], "bf16"), array([-39.238094], "f32"))
    assert_same(result, array([0.15625], "f8e4m3"))


@pytest.mark.parametrize(
    "options",
    [
        "combine=maximum, identity=0",
        "combine=minimum, identity=1",
        "combine=add, identity=1",
        "combine=mul, identity=3, dtypes='i16'",
    ],
)
def test_an_identity_that_is_not_neutral_is_refused(project, options):
    error = generate(f"@reduction({options})\ndef f(x):\n    return x", expect=2)
    assert re.match(r"error: ops.py:3: .* not neutral", error)


def test_an_identity_need_only_be_neutral_for_the_terms_that_can_occur(project):
    generate(
        "@reduction(dtypes='bf16', combine=maximum, identity=0)\ndef f(x):\n    return abs(x)\n"
        "@reduction(dtypes='bf16', combine=maximum, identity=0, domain={'x': (0, 9)})\n"
        "def g(x):\n    return x"
    )
    verify()


def test_an_identity_that_only_extreme_elements_expose_fails(project):
    generate("@reduction(dtypes='f32', combine=maximum, identity=-1e30)\ndef f(x):\n    return x")
    assert "not neutral" in verify(expect=1)["f_f32"]["problems"][0]


EVERYDAY = {
    "lerp": ("bf16", "a, b, t", "a + t * (b - a)"),
    "sum3": ("bf16 f32", "a, b, z", "a + b + z"),
    "axpy": ("f8e4m3", "x, y, *, a", "a * x + y"),
    "mish": ("f16", "x", "x * tanh(log1p(exp(x)))"),
    "huber": ("bf16", "a, b", "where(abs(a - b) < 1, (a - b) * (a - b) / 2, abs(a - b) - 0.5)"),
    "soft_cap": ("bf16", "x, *, cap=30.0", "cap * tanh(x / cap)"),
    "ema": ("f32", "mean, x, *, beta=0.9", "beta * mean + (1 - beta) * x"),
    "hypot": ("f16 f64", "a, b", "sqrt(a * a + b * b)"),
    "logit": ("f16", "p", "log(p / (1 - p))"),
    "adam_step": ("bf16", "m, v, *, lr=0.001, eps=1e-8", "lr * m / (sqrt(v) + eps)"),
    "quantize": ("bf16", "x, *, scale", "clamp(rint(x / scale), min=-127, max=127)"),
    "snake": ("f32", "x", "x + sin(x) * sin(x)"),
}


@pytest.mark.parametrize("name", EVERYDAY)
def test_everyday_formulas_pass_with_no_options(project, backend, name):
    dtypes, parameters, body = EVERYDAY[name]
    generate(f"@elementwise(dtypes='{dtypes}')\ndef f({parameters}):\n    return {body}")
    for kernel in verify(backend).values():
        assert kernel["unverified_inputs"] < kernel["inputs"] / 5


def test_a_product_passes_and_a_wrong_one_fails(project, backend):
    generate("@reduction(dtypes='bf16', combine=mul, identity=1)\ndef f(x):\n    return x")
    verify(backend)
    edit("generated/ops_bf16.cu", "return a * b", "return a * b * 1.01f")
    verify(backend, expect=1)


NAIVE = "@elementwise(dtypes='bf16'{})\ndef f(x):\n    grown = exp(x)\n    return {}"


@pytest.mark.parametrize(
    ("result", "cause", "bound"),
    [
        ("grown - 1", "ops.py:6: sub cancels", "ulps=1"),
        ("grown - 1", "ops.py:6: sub cancels", "relative=0.01"),
        ("log1p(grown)", "ops.py:5: exp overflows f32", "strict=True"),
    ],
)
def test_lost_accuracy_is_a_note_and_fails_only_a_stated_bound(project, result, cause, bound):
    generate(NAIVE.format("", result))
    assert any(note.startswith(cause) for note in verify()["f_bf16"]["notes"])
    generate(NAIVE.format(f", {bound}", result))
    assert cause in verify(expect=1)["f_bf16"]["problems"][0]


def test_a_bound_that_the_formula_keeps_passes(project):
    generate(NAIVE.format(", absolute=1e-6", "grown - 1"))
    assert verify()["f_bf16"]["unverified_inputs"] == 0


def test_a_domain_narrows_inputs_and_scalars(project):
    source = "@elementwise(dtypes='f32', ulps=16{})\ndef f(x, *, beta):\n    return exp(x) - beta"
    generate(source.format(""))
    verify(expect=1)
    generate(source.format(", domain={'x': (1, 9)}"))
    verify(expect=1)
    generate(source.format(", domain={'x': (1, 9), 'beta': (0, 1)}"))
    assert verify()["f_f32"]["inputs"] > 50_000


@pytest.mark.parametrize(
    "domain", ["{'y': (0, 1)}", "{'x': (1, 0)}", "{'x': 1}", "(0, 1)", "{'x': ('a', 1)}"]
)
def test_a_bad_domain_is_refused_with_its_line(project, domain):
    spec = write_spec(f"@elementwise(domain={domain})\ndef f(x):\n    return x")
    assert cuspec("generate", "--specs", spec, expect=2).err.startswith("error: ops.py:2: ")


def test_an_interval_too_wide_to_mean_anything_is_not_a_pass(project):
    generate(
        "@elementwise(dtypes='f32', domain={'x': (20, 80)})\ndef f(x):\n    return sin(exp(x))"
    )
    kernel = verify(expect=1)["f_f32"]
    assert (kernel["status"], kernel["unverified_inputs"]) == ("unverified", kernel["inputs"])


def test_an_integer_that_is_only_selected_keeps_every_bit(project, backend):
    generate(
        "@elementwise(dtypes='i64', inputs={'m': 'u8'})\ndef f(m, a):\n    return where(m != 0, a, 0)"
    )
    verify(backend)
    a = array([0, 0], "i64") + 2**53 + 1
    assert codegen.load("generated", backend).f(array([7, 0], "u8"), a).tolist() == [2**53 + 1, 0]
    edit("generated/ops_i64.cu", "? a :", "? static_cast<long long>(static_cast<double>(a)) :")
    verify(backend, expect=1)


def test_an_integer_and_a_float_compare_exactly(project, backend):
    generate(
        "@elementwise(dtypes='i64', inputs={'limit': 'f64'})\ndef f(a, limit):\n    return a > limit"
    )
    verify(backend)
    k, a = codegen.load("generated", backend), array([0, 1], "i64") + 2**53
    assert k.f(a, array([2**53] * 2, "f64")).tolist() == [False, True]


@pytest.mark.long
def test_a_formula_of_1000_operations_verifies_in_under_a_gigabyte(project):
    steps = "    for _ in range(333):\n        y = tanh(y * 0.5) + x\n"
    generate(f"@elementwise(dtypes='f32')\ndef f(x):\n    y = x\n{steps}    return y")
    script = (
        "from codegen.cli.main import main\n"
        "try: main(['verify', '-j1', '--kernels', 'f_f32'])\n"
        "finally: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    assert int(shell(sys.executable, "-c", script).split()[-1]) * 1024 < 10**9
