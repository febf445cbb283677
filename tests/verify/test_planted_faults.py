"""Verification can fail: each fault planted in a generated file must be caught."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from codegen.compiler.promises import Promise
from codegen.formats.dtypes import BY_NAME
from codegen.verify.comparison import compare
from tests.support import array, cuspec, edit, replace_instruction, write_spec

LOOP, STRIDED = "cuspec/elementwise.cuh", "cuspec/strided.cuh"
FAULTS = {
    "swapped lanes": ("add_f8e4m3", "binary_f8e4m3.cu", "__hadd2(a, b)", "__lowhigh2highlow(__hadd2(a, b))", "expected"),
    "wrong operator": ("add_f8e4m3", "binary_f8e4m3.cu", "__hadd2", "__hsub2", "expected"),
    "dropped tail": ("add_f8e4m3", LOOP, "rest < n - packed; rest +=", "rest + 1 < n - packed; rest +=", "with n = 1,"),
    "write past the end": ("add_f8e4m3", LOOP, "rest < n - packed; rest +=", "rest <= n - packed; rest +=", "past the end of out"),
    "one NaN": ("exp_bf16", "unary_bf16.cu", "bounds::exp(x)", "bounds::exp(x == 1.5f ? cuspec::from_bits<float>(0x7fc00000u) : x)", "x = 1.5 (0x3fc0): expected 4.46875 (0x408f), actual nan"),
    "saturation for NaN": ("mul_f8e4m3", "binary_f8e4m3.cu", "cuspec::map(", "cuspec::map<cuspec::Overflow::saturate>(", "expected nan"),
    "two ulps": ("elu_bf16", "activation_bf16.cu", "alpha * cuspec", "1.008f * alpha * cuspec", "expected"),
    "an unsettled doubt": ("exp_f16", "cuspec/settle.cuh", "if (doubts == 0) return", "if (doubts != 77) return", "expected"),
    "a tie taken for exact": ("silu_bf16", "cuspec/bounds_sigmoid.cuh", "fabs(v) < 0x1p-36", "fabs(v) < 0", "expected"),
    "a slab's lost end": ("neg_f32_strided", STRIDED, "first += covered", "first += covered + n", "rows longer than the grid"),
    "sign of zero": ("neg_f32", "unary_f32.cu", "return -x", "return 0.0f - x", "expected -0.0"),
    "double rounding": ("cast_f64_bf16", "cuspec/convert.cuh", "choose_odd(__double2float_rd(x), __double2float_ru(x))", "static_cast<float>(x)", "expected"),
    "no grid stride": ("neg_f32", LOOP, "i < packed; i += step", "i < packed; i = packed", "1 block(s)"),
    "writes its input": ("neg_f32", "unary_f32.cu", "  cuspec::map(n, out,", "  if (n == 2) *const_cast<float*>(x + 1) = 77;\n  cuspec::map(n, out,", "into its input x"),
    "ignored broadcast": ("add_f32_strided", STRIDED, "if (stride != 0) return", "if (stride != 77) return", "broadcast column"),
}  # fmt: skip
# These would stop a GPU for the rest of the process.
CPU_FAULTS = {
    "misaligned access": ("neg_f32", LOOP, "if ((is_aligned<lanes>(out) &&", "if (n || (is_aligned<lanes>(out) &&", "misaligned address"),
    "read past the end": ("neg_f32", "unary_f32.cu", "  cuspec::map(n, out,", "  n += 0 * static_cast<const volatile int*>(static_cast<const void*>(x))[n];\n  cuspec::map(n, out,", "illegal memory access"),
    "a write far ahead": ("neg_f32", "unary_f32.cu", "  cuspec::map(n, out,", "  out[n + 100000] = 1;\n  cuspec::map(n, out,", "illegal memory access"),
    "a write far behind": ("neg_f32", "unary_f32.cu", "  cuspec::map(n, out,", "  out[-100000] = 1;\n  cuspec::map(n, out,", "illegal memory access"),
    "missing kernel": ("neg_f32", "unary_f32.cu", "void neg_f32(", "void other(", "does not compile"),
    "narrowed parameter": ("neg_f32", "unary_f32.cu", "neg_f32(size_t n", "neg_f32(unsigned int n", "not the manifest's"),
}  # fmt: skip


def assert_caught(backend, kernel, file, old, new, words):
    op, *dtypes = kernel.removesuffix("_strided").split("_")
    cuspec("generate", "--ops", op, "--dtypes", ",".join(dtypes))
    options = ("verify", "--backend", backend, "--kernels", kernel)
    cuspec(*options)
    edit(Path("generated", file), old, new)
    report = cuspec(*options, expect=1).out
    assert re.search(rf"{kernel} +failed", report) and words in report


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(project, backend, fault):
    assert_caught(backend, *FAULTS[fault])


@pytest.mark.parametrize("fault", CPU_FAULTS)
def test_the_cpu_catches_what_would_fault_a_gpu(project, fault):
    assert_caught("cpu", *CPU_FAULTS[fault])


def test_what_did_not_run_is_unverified(project):
    spec = write_spec("@elementwise(dtypes='f32')\ndef twice(x):\n    return x + x")
    cuspec("generate", "--specs", spec, "--ops", "twice,neg", "--dtypes", "f32")
    Path(spec).rename("moved.py")
    report = json.loads(cuspec("verify", "--kernels", "twice_f32,neg_f32", "--json", expect=1).out)
    kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
    assert (report["passed"], report["failed"], report["unverified"]) == (1, 0, 3)
    assert kernels["twice_f32"]["notes"][0].startswith("only compiled")
    assert kernels["neg_f32_strided"]["notes"] == ["not selected"]
    assert kernels["neg_f32"]["inputs"] > 90_000 and kernels["neg_f32"]["ran_on"].startswith(
        "cpu ("
    )
    cuspec("verify", "--specs", "moved.py", "generated")


@pytest.mark.parametrize(
    ("actual", "exact", "is_wrong"),
    [
        (np.nan, -np.nan, False), (np.nan, 1, True), (1, np.nan, True), (0.0, -0.0, True),
        (0.0, -(2.0**-16), True), (1.25, 1, False), (1.5, 1, True), (-np.inf, np.inf, True),
        (57344, 61440, False), (57344, 1e6, True), (57344, np.inf, True),
    ],
)  # fmt: skip
def test_what_one_ulp_allows(actual, exact, is_wrong):
    found = compare(
        array([actual], "f8e5m2"),
        array([exact], "f8e5m2"),
        np.array([exact], float),
        BY_NAME["f8e5m2"],
        Promise(1),
    )
    assert found.wrong.tolist() == [is_wrong]


TENSOR_FAULTS = {
    "a lost split": ("sum", "cuspec/reduce.cuh", "if (first + i * workers < splits)", "if (first + i * workers + 1 < splits)"),
    "the last of equals": ("argmax", "cuspec/search.cuh", "a.position < b.position", "a.position > b.position"),
    "a row's lost end": ("softmax", "cuspec/row.cuh", "i < head + tail;", "i < head;"),
    "an unmasked end": ("softmax", "cuspec/exp_sum.cuh", "if (at.has(lane)) state.sum", "state.sum"),
    "an unrounded total": ("add_rms_norm", "fused_rows_bf16.cu", "cuspec::round_to<__nv_bfloat16>(", "("),
    "a reciprocal for a quotient": ("quantize_fp8_groups", "cuspec/ties.cuh", "fmaf(-excess, inverse, quotient)", "quotient"),
    "half a group": ("quantize_fp8_groups", "cuspec/row_groups.cuh", "step < threads; step", "2 * step < threads; step"),
    "the next label": ("cross_entropy", "cuspec/row_at.cuh", "x.element(column)", "x.element(column / 2 * 2)"),
    "a scale that is its own reference": ("quantize_fp8_rows", "fused_rows_bf16.cu", "largest_code = 448.0f", "largest_code = 440.0f"),
    "overflowing squares": ("rms_norm", "cuspec/moments.cuh", "scale = 1 / large;", "scale = 0.5;"),
    "the sample variance": ("layer_norm", "cuspec/moments.cuh", "static_cast<Real>(columns)", "(columns - Real{0.5})"),
    "an unchecked index": ("gather", "cuspec/indexing.cuh", "  *error = 1;\n", ""),
    "a changed bit": ("scatter", "cuspec/scatter.cuh", "{ return to_bits(x); }\n  static __device__ __forceinline__ T", "{ return to_bits(x) ^ 1; }\n  static __device__ __forceinline__ T"),
    "a list that overflows": ("index_add", "cuspec/index_add.cuh", "lesser(picks_per_warp(), picks - begin)", "Hits::capacity"),
    "lost planes": ("avg_pool2d", "cuspec/pixels.cuh", "first + bundle * Planes", "bundle * Planes"),
    "an unstable sort": ("argsort", "cuspec/sort.cuh", "own % 2 == 1", "own % 2 == 0"),
    "ignored dilation": ("conv1d", "cuspec/window.cuh", "+ tap * sweep.dilation", "+ tap"),
}  # fmt: skip


@pytest.mark.parametrize("fault", TENSOR_FAULTS)
def test_a_fault_in_a_tensor_kernel_is_caught(project, fault):
    op, file, old, new = TENSOR_FAULTS[fault]
    cuspec("generate", "--ops", op, "--dtypes", "bf16")
    options = ("verify", "--kernels", f"{op}_bf16")
    cuspec(*options)
    edit(Path("generated", file), old, new)
    report = cuspec(*options, expect=1).out
    assert re.search(rf"{op}_bf16 +failed", report) and "does not compile" not in report


def test_without_an_error_flag_a_bad_index_traps(project):
    cuspec("generate", "--ops", "gather", "--dtypes", "f32")
    cuspec("verify")
    edit("generated/indexing_f32.cu", "out, error);", "out, error ? nullptr : error);")
    assert "the kernel trapped" in cuspec("verify", expect=1).out


@pytest.mark.parametrize("error", ["1.0000005f", "0.9999995f"])
def test_small_powers_stay_exact_when_powf_is_a_few_ulps_off(project, error):
    """CUDA 11.8's is, at ties such as 0.375 ** 3."""
    spec = write_spec("@elementwise(dtypes=FP8, strict=True)\ndef cube(x):\n    return x**3")
    cuspec("generate", "--specs", spec)
    edit(
        "generated/cuspec/ties_power.cuh",
        "precise::pow(base, exponent)",
        f"powf(base, exponent) * {error}",
    )
    cuspec("verify", "-j1")


@pytest.mark.parametrize("error", ["+ 0x1p-22f", "- 0x1p-22f"])
def test_small_powers_stay_exact_at_the_logarithm_instructions_worst(project, error):
    cuspec("generate", "--ops", "pow", "--dtypes", "f8e4m3,f8e5m2,f6e2m3,f6e3m2,f4e2m1")
    off = f"log2f(x) {error} * (x == 1 ? 0 : fmaxf(1, fminf(fabsf(log2f(x)), 20)))"
    replace_instruction("lg2", f"return {off};")
    cuspec("verify", "--kernels", "pow_f?e?m?", "-j1")


@pytest.mark.parametrize("ulps", [-2, 2])
def test_16_bits_stay_exact_at_the_exponential_instructions_worst(project, ulps):
    ops = "exp,exp2,expm1,tanh,erf,sigmoid,silu,gelu,gelu_tanh,softplus"
    cuspec("generate", "--ops", ops, "--dtypes", "f16,bf16")
    off = (
        f"y > 1e-37f && y < 1e38f && x != rintf(x) ? __int_as_float(__float_as_int(y) + {ulps}) : y"
    )
    worst = f"const float y = ::exp2(double{{x}});\n  return {off};"
    replace_instruction("ex2", worst)
    cuspec("verify", "--kernels", "!*_strided", "-j1")
