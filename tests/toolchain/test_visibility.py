"""What a shared library that vendors a folder exports, and whose kernels it launches."""

import os
import re
import shutil
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from tests.support import cuspec, host_compiler, shell

SETTINGS = 'ops = ["add", "gather"]\ndtypes = ["f8e4m3"]\nextras = ["launchers", "c"]\n'
LIBRARY = """
#include "cuspec/launch.h"
#include "cuspec/ops.h"

extern "C" [[gnu::visibility("default")]] void NAME() {
  alignas(16) static __nv_fp8_e4m3 data[16];
  const int64_t sizes[] = {4}, strides[] = {2};
  const auto layout = cuspec::make_layout(1, sizes, strides, strides, strides);
  cuspec::launch::add_f8e4m3(nullptr, 4, data, data, data);
  cuspec::launch::add_f8e4m3_strided(nullptr, 4, data, data, data, layout);
  cuspec::launch::gather_f8e4m3(nullptr, 1, 1, 1, 1, data, sizes, data, nullptr);
  const CuspecTensor x{data, {}, 1, CuspecF8e4m3, sizes, nullptr, 0};
  cuspec_add(nullptr, &x, &x, &x);
}
"""
# It stands in for the runtime's launch, and prints the library in which each kernel lies.
PROGRAM = """
#include <cstdio>
#include <cuda_runtime.h>
#include <dlfcn.h>

extern "C" cudaError_t cudaLaunchKernel(const void* kernel, dim3, dim3, void**, size_t, cudaStream_t) {
  Dl_info place;
  dladdr(kernel, &place);
  std::puts(place.dli_fname);
  return cudaSuccess;
}
extern "C" cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
extern "C" void standard(), saturate();

int main() { standard(), saturate(); }
"""


@pytest.fixture(params=["nvcc", pytest.param("system", marks=pytest.mark.toolkits)])
def nvcc(request):
    """Before CUDA 13, nvcc exports a kernel that says nothing of its visibility."""
    if request.param == "system" and not (shutil.which("nvcc") or os.environ.get("CUDA_HOME")):
        pytest.skip("unverified: needs a toolkit of the system's")
    return toolkits.find(request.param).program


def runtime_of(nvcc):
    return next(nvcc.parent.parent.glob("lib*/libcudart.so.??"))


def build(nvcc, name, settings, *flags, units=("*.cu",)):
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    (folder / "cuspec.toml").write_text(f'out = "."\n{SETTINGS}{settings}\n')
    cuspec("generate", "--config", folder / "cuspec.toml")
    (folder / "library.cpp").write_text(LIBRARY.replace("NAME", name))
    sources = [x.name for pattern in units for x in folder.glob(pattern)]
    options = ("-std=c++17", "-arch=sm_89", "-Xcompiler=" + ",".join(("-fPIC", *flags)))
    shell(nvcc, *options, "-c", *sources, "library.cpp", "cuspec/ops.cpp", cwd=folder)
    shell("g++", "-shared", *folder.glob("*.o"), runtime_of(nvcc), "-o", f"lib{name}.so")
    listed = shell("nm", "--dynamic", "--defined-only", "--demangle", "-j", f"lib{name}.so")
    # The standard library exports its own templates, whatever the flags.
    is_standard = re.compile(r"(?!.*cuspec).*(std::|__gnu_cxx::|operator (new|delete))").match
    return {x for x in listed.splitlines() if not is_standard(x)}


@pytest.mark.long
def test_two_libraries_each_launch_their_own_kernels(project, nvcc):
    for rule in ("standard", "saturate"):
        exported = build(nvcc, rule, f'overflow = "{rule}"')
        assert [x for x in exported if "cuspec" in x.lower() or "f8e4m3" in x.lower()] == []
    Path("main.cpp").write_text(PROGRAM)
    host_compiler("main.cpp", "./libstandard.so", "./libsaturate.so", runtime_of(nvcc), "-ldl")
    env = os.environ | {"LD_LIBRARY_PATH": str(runtime_of(nvcc).parent)}
    assert shell("./a.out", env=env).split() == 4 * ["./libstandard.so"] + 4 * ["./libsaturate.so"]


@pytest.mark.parametrize(
    ("export", "flags"), [("false", ()), ("false", ("-fvisibility=hidden",)), ("true", ("-fvisibility=hidden",))]
)  # fmt: skip
def test_only_what_is_asked_for_is_exported(project, nvcc, export, flags):
    Path("own").mkdir()
    includes = '#include "binary_f8e4m3.cu"\n#include "indexing_f8e4m3.cu"\n'
    Path("own/all.cu").write_text(includes + 'extern "C" int theirs() { return 1; }\n')
    exported = build(nvcc, "own", f"export = {export}", *flags, units=["all.cu"])
    ours = {"add_f8e4m3", "add_f8e4m3_strided", "gather_f8e4m3", "cuspec_add", "cuspec_gather"}
    assert exported & ours == (ours if export == "true" else set())
    assert ("theirs" in exported) == (not flags)
    if flags:  # nvcc's stub of a kernel goes with the kernel
        stubs = {x for x in exported if x.startswith("__device_stub__") and export == "true"}
        assert exported - ours - stubs == {"own"}
