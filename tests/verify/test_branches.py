"""Both sides of each guard, on the CPU."""

import json
import re
from pathlib import Path

import pytest

from codegen.formats.dtypes import FLOATS
from tests.support import GENERATED, cuspec, edit, write_spec

pytestmark = pytest.mark.usefixtures("every_build")


def verified(kernels, *options, expect=0):
    out = cuspec("verify", "--kernels", kernels, "-j1", "--json", *options, expect=expect).out
    report = json.loads(out)
    return report | {x["name"]: x for x in report["kernels"]}


def generate(op, dtypes):
    cuspec("generate", "--ops", op, "--dtypes", dtypes)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def test_only_the_guards_that_a_kernel_uses_bring_a_build(project):
    generate("neg,cast", "f32,bf16")
    assert verified("neg_f32")["builds"] == ["sm_90a"]
    report = verified("cast_f32_bf16,cast_f32_bf16_strided")
    assert (report["builds"], report["not_run"]) == (["sm_53", "sm_90a"], [])
    assert report["cast_f32_bf16_strided"]["builds"] == ["sm_90a"]
    out = cuspec("verify", "--kernels", "cast_f32_bf16").out
    assert "It took the branches of sm_53, sm_90a." in out


TO_FP8, TO_FP4, TO_FP6 = (
    ("cast", f"f32,{x}", f"cast_f32_{x}") for x in ("f8e4m3", "f4e2m1", "f6e2m3")
)
TO_INTEGER = ("cast", "f32,i32", "cast_f32_i32")
SOFTMAX, WIDE = (("softmax", "f32", f"softmax_f32{x}") for x in ("", "_wide"))
TILED = ("conv1d", "f16", "conv1d_tiled_f16")
FAULTS = {
    "Turing's tensor cores": (TILED, "mma.cuh", '"r"(b[i])', '"r"(b[0])', "sm_75"),
    "another fp8": (TO_FP8, "f8e4m3.cuh", "__NV_E4M3", "__NV_E5M2", "sm_90a"),
    # Only sm_80 to sm_88 have this instruction, and use it for want of fp8 conversions.
    "between two guards": (TO_FP8, "f8e4m3.cuh", "__hmin2(", "__hmax2(", "sm_80"),
    "fp4 rounds down": (TO_FP4, "f4e2m1.cuh", "cudaRoundNearest", "cudaRoundZero", "sm_120a"),
    "another fp6": (TO_FP6, "f6e2m3.cuh", "__NV_E2M3", "__NV_E3M2", "sm_120a"),
    "inside an asm string": (
        TO_INTEGER,
        "integer_casts.cuh",
        "cvt.rzi.s32",
        "cvt.rni.s32",
        "sm_90a",
    ),
    "no wait for a copy": (SOFTMAX, "row_arrays.cuh", "cp.async.wait_all;", "", "sm_90a"),
    "the wrong block": (
        WIDE,
        "cluster.cuh",
        "in_block(all[rank].of",
        "in_block(all[0].of",
        "sm_90a",
    ),
}
SLOW = ("Turing's tensor cores", "no wait for a copy", "the wrong block")


@pytest.mark.parametrize("fault", [slow(x) if x in SLOW else x for x in FAULTS])
def test_a_fault_in_one_branch_fails_and_names_its_build(project, fault):
    (op, dtypes, kernel), file, old, new, build = FAULTS[fault]
    generate(op, dtypes)
    edit(f"generated/cuspec/{file}", old, new)
    report = verified(kernel, expect=1)[kernel]
    assert report["status"] == "failed"
    if len(report["builds"]) > 1:
        assert all(x.startswith(f"built for {build}") for x in report["problems"])


@pytest.mark.parametrize("arch", ["sm_100a", "sm_120a"])
def test_fp4_and_fp6_pass_on_blackwell_and_a_fault_there_fails(project, arch):
    generate("cast", "f32,f4e2m1,f6e2m3,f6e3m2")
    kernels = "cast_f32_f4e2m1,cast_f32_f6e2m3,cast_f32_f6e3m2"
    report = verified(kernels + ",cast_f4e2m1_f32", "--arch", arch)
    assert (report["passed"], report["builds"]) == (4, [arch])
    for dtype in ("f4e2m1", "f6e2m3", "f6e3m2"):
        edit(f"generated/cuspec/{dtype}.cuh", "make_float2(x[0], x[1])", "make_float2(x[1], x[0])")
    assert verified(kernels, "--arch", arch, expect=1)["failed"] == 3


def test_each_hardware_conversion_is_right_on_nvidias_emulation_of_it():
    narrow = [x.name for x in FLOATS if x.hardware]
    kernels = ",".join(f"cast_f[13]?_{x},cast_f[13]?_{x}_sat,cast_{x}_f32" for x in narrow)
    assert verified(kernels, GENERATED, "--arch", "sm_120a")["passed"] >= 3 * len(narrow) > 0


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_100a", "sm_120a"])
def test_the_fp4_and_fp6_kernels_pass_on_blackwell(arch):
    kernels = "*f4e2m1*,*f6e2m3*,*f6e3m2*,*nvfp4*,!*_strided,!*linear*"
    assert verified(kernels, GENERATED, "--arch", arch)["passed"] > 300


@pytest.mark.parametrize(
    ("kernel", "arch"),
    [
        ("add_f8e5m2", "sm_89"),
        ("add_f6e3m2", "sm_100f"),
        ("softmax_bf16_wide", "sm_90a"),
        ("nvfp4_quantize_bf16", "sm_100a"),
        slow("linear_nvfp4_decode_bf16_f4e2m1", "sm_120a"),
        slow("linear_mxfp4_medium_f16_f4e2m1", "sm_100a"),
    ],
)
def test_a_kernel_of_the_catalogue_passes_as_one_gpu(kernel, arch):
    assert verified(kernel, GENERATED, "--arch", arch)[kernel]["builds"] == [arch]


def test_ptx_with_no_stand_in_does_not_pass(project):
    generate("cast", "f32,i32")
    edit("generated/cuspec/integer_casts.cuh", "cvt.rzi.s32.f32", "cvt.rzi.ftz.s32.f32")
    report = verified("cast_f32_i32,cast_f32_f32", expect=1)
    assert [report[x]["status"] for x in ("cast_f32_i32", "cast_f32_f32")] == [
        "unverified",
        "passed",
    ]
    (branch,) = report["not_run"]
    file, line = re.fullmatch(
        r"(.+):(\d+): .* no stand-in for cvt.rzi.ftz.s32.f32", branch
    ).groups()
    assert "cvt.rzi.ftz" in Path("generated", file).read_text().splitlines()[int(line) - 1]
    assert f"Not run: {file}:{line}" in cuspec("verify", "--kernels", "cast_f32_i32", expect=1).out


def test_a_guard_of_the_users_own_is_followed(project):
    cuspec(
        "generate", "--specs", write_spec("@elementwise(dtypes='f32')\ndef twice(x): return x + x")
    )
    guard = "\n#if __CUDA_ARCH__ > 5000\n  return;\n#elif __CUDA_ARCH__ == 860\n  if (n == 37) return;\n#endif\n"
    path = Path("generated/ops_f32.cu")
    path.write_text(re.sub(r"(twice_f32\([^{]*\{)", r"\1" + guard, path.read_text()))
    report = verified("twice_f32", expect=1)
    assert report["twice_f32"]["problems"][0].startswith("built for sm_86: with n = 37")
    (branch,) = report["not_run"]
    assert re.match(r"ops_f32.cu:\d+: no known architecture takes it", branch)


def test_a_branch_that_only_a_strided_form_has_is_run(project):
    generate("neg", "f32")
    guard = "\n#if __CUDA_ARCH__ < 800\n  return;\n#endif\n"
    path = Path("generated/unary_f32.cu")
    path.write_text(re.sub(r"(neg_f32_strided\([^{]*\{)", r"\1" + guard, path.read_text()))
    report = verified("neg_f32*", expect=1)
    assert (report["neg_f32"]["status"], report["neg_f32_strided"]["status"]) == (
        "passed",
        "failed",
    )


def test_a_build_that_the_folder_refuses_is_left_out(project):
    Path("cuspec.toml").write_text('ops = ["neg"]\ndtypes = ["f8e4m3"]\nemulate = false\n')
    cuspec("generate")
    report = verified("neg_f8e4m3")
    assert report["builds"] == ["sm_90a"]
    assert re.fullmatch(r".*refuses to build for sm_53, .* sm_88", *report["not_run"])


THEIRS = """
#if __CUDA_ARCH__ >= 600
__global__ void negate(const float* x, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
#if __CUDA_ARCH__ >= 800
  asm("ld.global.nc.f32 %0, [%1];" : "=f"(out[i]) : "l"(x + i));
  out[i] = -out[i];
#else
  OLD;
#endif
}
#endif
"""


@pytest.mark.parametrize(
    ("old", "code", "words"),
    [
        ("out[i] = -x[i]", 0, "the file has no such kernel there"),
        ("out[i] = 0 - x[i]", 1, r"built for sm_\d+: 2 zero of the wrong sign"),
        ("assert(false)", 0, r"Not run: sm_\d+: the kernel does nothing there"),
        ('asm("neg.f32 %0, %1;" : "=f"(out[i]) : "f"(x[i]))', 1, "negate unverified"),
        ("out[i] = unknown(x[i])", 1, r"(?s)unverified.*g\+\+ cannot build it"),
    ],
)
def test_an_audit_takes_each_branch(project, old, code, words):
    Path("theirs.cu").write_text(THEIRS.replace("OLD", old))
    options = ("--kernel", "negate", "--op", "neg", "--dtype", "f32", "--parameters", "x,out,n:i32")
    assert re.search(words, cuspec("audit", "theirs.cu", *options, expect=code).out)
    if code:
        assert "of sm_90a." in cuspec("audit", "theirs.cu", *options, "--arch", "sm_90a").out


AWKWARD = """
#include <cuda_fp16.h>
#if __CUDA_ARCH__ >= 700
#define SIGN -
typedef union __align__(8) { float x[2]; } Two;
constexpr int one() { return 1; }
__device__ void unused() { asm volatile("trap;"); }
#else
#define SIGN +
#endif
#define LOAD(to, from) asm volatile("ld.global.f32 %0, [%1];" \\
    : "=f"(to) : "l"(from))
__global__ void negate(const float* x, float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, table[] = {
#if __CUDA_ARCH__ >= 700
      0,
#endif
      0};
  if (i >= n) return;
#if __CUDA_ARCH__ >= 700
  else if (table[0]) return;  // asm("{ #if
#endif
  LOAD(out[i], x + i);
  out[i] = SIGN out[i];
}
"""


def test_awkward_guards_compile_and_one_that_sets_a_macro_is_followed(project):
    Path("theirs.cu").write_text(AWKWARD)
    options = ("--kernel", "negate", "--op", "neg", "--dtype", "f32", "--parameters", "x,out,n:i32")
    report = json.loads(cuspec("audit", "theirs.cu", *options, "--json", expect=1).out)
    assert (report["builds"], report["not_run"]) == (["sm_53", "sm_90a"], [])
    assert all(x.startswith("built for sm_53: ") for x in report["kernels"][0]["problems"])
