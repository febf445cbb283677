import itertools

from codegen.toolchain import toolkits
from codegen.tree import manifest
from tests.support import cuspec, shell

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
    shell(
        "g++",
        "-std=c++17",
        "-Igenerated",
        *(f"-I{x}" for x in toolkits.host_includes(None)),
        "main.cpp",
    )
    rules = {
        entry.op: entry.launch
        for entry in manifest.read(project / "generated").kernels
        if entry.pattern != "strided"
    }
    sizes = list(itertools.product([1, 1024, 1025, 2**42], [0, 1, 100, 100_000]))
    expected = [
        f"{rules[op].grid(n, length if rules[op].row_length else 1)} {rules[op].block} {n} 1"
        for n, length in sizes
        for op in ("neg", "softmax", "sum")
    ]
    assert (
        shell("./a.out", input=" ".join(str(x) for pair in sizes for x in pair)).splitlines()
        == expected
    )
