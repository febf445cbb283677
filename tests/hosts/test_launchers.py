import itertools

from codegen.tree import manifest
from tests.support import ROOT, cuspec, host_compiler, shell, write_spec

RUNTIME = ("-Wl,--allow-multiple-definition", ROOT / "tests/hosts/runtime_stand_in.cpp", "-ldl")
PROGRAM = """
#include <cstdio>
#include <iostream>
#include "cuspec/launch.h"

extern "C" cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void** arguments, size_t, cudaStream_t stream) {
  std::printf("%u %u %zu %d\\n", grid.x, block.x, *static_cast<size_t*>(arguments[0]), stream == cudaStreamPerThread);
  return cudaErrorNotReady;
}
void neg_f32(size_t, const float*, float*) {}
void softmax_f32(size_t, size_t, const float*, float*) {}
void sum_f32(size_t, size_t, const float*, float*, void*, cuspec::Layout<1>, cuspec::Layout<1>) {}

int main() {
  namespace launch = cuspec::launch;
  if (launch::neg_f32(cudaStreamPerThread, 0, nullptr, nullptr) != cudaSuccess) return 1;
  for (size_t n, length; std::cin >> n >> length;) {
    if (launch::neg_f32(cudaStreamPerThread, n, nullptr, nullptr) != cudaErrorNotReady) return 2;
    launch::softmax_f32(cudaStreamPerThread, n, length, nullptr, nullptr);
    launch::sum_f32(cudaStreamPerThread, n, length, nullptr, nullptr, nullptr, {}, {});
  }
}
"""


def test_launchers_follow_the_manifest_and_pass_on_stream_and_status(project):
    cuspec("generate", "--ops", "neg,softmax,sum", "--dtypes", "f32")
    (project / "main.cpp").write_text(PROGRAM)
    host_compiler("-Igenerated", "main.cpp", *RUNTIME)
    rules = {
        kernel.op: kernel
        for kernel in manifest.read(project / "generated").kernels
        if kernel.name == f"{kernel.op}_f32"
    }
    sizes = list(
        itertools.product(
            [1, 1024, 1025, 2**20 + 1, 2**21 - 1, 2**21 + 1, 2**42], [0, 1, 100, 100_000]
        )
    )
    expected = [
        f"{rules[op].grid({'n': n, 'columns': length, 'count': length})} {rules[op].launch.block} {n} 1"
        for n, length in sizes
        for op in ("neg", "softmax", "sum")
    ]
    assert (
        shell("./a.out", input=" ".join(str(x) for pair in sizes for x in pair)).splitlines()
        == expected
    )


PRODUCTS = """
#include <cstdio>
#include "cuspec/launch.h"

extern "C" cudaError_t cudaLaunchKernel(const void*, dim3 grid, dim3 block, void**, size_t, cudaStream_t) {
  std::printf("%u %u\\n", grid.x, block.x);
  return cudaSuccess;
}

int main() {
  const auto type = cuspec::OutputType::f32;
  cuspec::launch::matmul_bf16(0, 129, 257, 64, 3, 5, 0, 0, false, 0, 0, 0, type, 0, {});
  cuspec::launch::grouped_matmul_bf16(0, 129, 256, 64, 7, 0, 0, false, 0, 0, 0, 0, 0, type);
  cuspec::launch::mx_linear_decode_bf16_f8e4m3(0, 1, 100, 64, 2, 0, 0, 0, 0, type, 0);
}
"""


def test_a_product_gets_a_block_for_each_tile(project):
    cuspec("generate", "--ops", "matmul,grouped_matmul,mx_linear", "--dtypes", "bf16,f8e4m3")
    bodies = "".join(
        f"void {x.name}({x.signature}) {{}}\n" for x in manifest.read(project / "generated").kernels
    )
    (project / "main.cpp").write_text(PRODUCTS + bodies)
    host_compiler("-Igenerated", "main.cpp", *RUNTIME)
    assert shell("./a.out").splitlines() == ["60 256", "9 256", "8 128"]


TWO_FOLDERS = """
#include <cstdio>
#include "a/cuspec/launch.h"
#include "b/cuspec/launch.h"

extern "C" cudaError_t cudaLaunchKernel(const void*, dim3, dim3, void** arguments, size_t, cudaStream_t) {
  std::printf("%p ", *static_cast<void**>(arguments[5]));
  return cudaSuccess;
}

int main() {
  namespace launch = cuspec::launch;
  const long long sizes[9] = {2, 2, 2, 2, 2, 2, 2, 2, 2};
  const std::int64_t strides[9] = {};
  const long long apart[9] = {1, 3, 9, 27, 81, 243, 729, 2187, 6561};
  const auto too_deep = cuspec::a_kernels::make_layout(9, sizes, strides, apart);
  if (launch::a_neg_f32_strided(0, 512, 0, 0, too_deep) != cudaErrorInvalidValue) return 1;
  launch::a_gather_f32(0, 1, 1, 1, 1, 0, reinterpret_cast<long long*>(16), 0, 0);
  launch::b_gather_f32(0, 1, 1, 1, 1, 0, reinterpret_cast<const std::int64_t*>(32), 0, 0);
  launch::b_gather_f32(0, 1, 1, 1, 1, 0, 0, 0, 0);
}
"""


def test_two_folders_in_one_file_with_no_exceptions_and_either_int64(project):
    bodies = ""
    for name in "ab":
        options = ("--out", name, "--prefix", f"{name}_", "--dtypes", "f32,f16")
        cuspec("generate", *options, "--ops", "neg,gather,conv1d,matmul")
        for x in manifest.read(project / name).kernels:
            own = x.signature.replace("cuspec::", f"cuspec::{name}_kernels::")
            bodies += f"void {x.name}({own}) {{}}\n"
    (project / "main.cpp").write_text(TWO_FOLDERS + bodies)
    host_compiler("-fno-exceptions", "main.cpp", *RUNTIME)
    assert shell("./a.out").split() == ["0x10", "0x20", "(nil)"]


def test_the_header_says_that_one_launch_of_argsort_sorts_only_runs(project):
    cuspec("generate", "--ops", "argsort", "--dtypes", "f32")
    assert (
        "a wider row is not yet sorted" in (project / "generated/cuspec/launch/sort.h").read_text()
    )


def test_strided_blocks_are_larger_where_a_broadcast_leaves_arithmetic_in_the_way(project):
    formulas = {
        "gated": "c.silu(a) * b",
        "light": "a + b",
        "mask": "a < b",
        "biased": "c.silu(a + b)",
    }
    text = "@elementwise(dtypes='bf16')\ndef {}(a, b):\n    return {}\n"
    cuspec("generate", "--specs", write_spec("".join(text.format(*x) for x in formulas.items())))
    sizes = {
        kernel.op: kernel.launch.elements_per_block
        for kernel in manifest.read(project / "generated").kernels
        if kernel.pattern == "strided"
    }
    assert sizes["gated"] == sizes["light"] < sizes["mask"] < sizes["biased"]
