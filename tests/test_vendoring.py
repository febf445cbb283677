"""A C++ maintainer's first commit: five kernels from the installed wheel, built by their CMake."""

import re
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from codegen.toolchain.sources import Source
from tests.hosts.cmake_project import CMakeProject
from tests.support import ROOT, contents, cuspec, edit, git, shell

FIVE = ["add_f8e4m3", "cast_bf16_f8e4m3", "norm_quant_bf16", "rms_norm_bf16", "silu_bf16"]
# It asks for fast math in each way that reaches a subdirectory.
THEIR_CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(engine LANGUAGES CXX CUDA)
string(APPEND CMAKE_CUDA_FLAGS " --use_fast_math -lineinfo")
string(APPEND CMAKE_CUDA_FLAGS_RELEASE " -use_fast_math")
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--use_fast_math> $<$<COMPILE_LANGUAGE:CUDA>:--ftz=true>)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:SHELL:--prec-div false -DTHEIRS>")
add_subdirectory(generated)
add_executable(engine main.cpp own.cu)
target_link_libraries(engine PRIVATE cuspec_kernels)
"""
THEIR_PROGRAM = """
#include "cuspec/launch.h"

int main(int count, char**) {
  if (count > 1) cuspec::launch::silu_bf16(nullptr, count, nullptr, nullptr);
  if (count > 1) cuspec::launch::add_f8e4m3(nullptr, count, nullptr, nullptr, nullptr);
}
"""


def vendor(env, kernels, extras):
    """Gives the files of the first commit's generated folder."""
    git("init", "-q")
    shell("cuspec", "init", env=env)
    spec = re.search(r"```python\n(.*?)```", (ROOT / "docs/rows.md").read_text(), re.DOTALL)[1]
    Path("specs/my_ops.py").write_text(spec)
    edit("cuspec.toml", "\nout =", f"\nkernels = {kernels}\nextras = {extras}\nout =")
    shell("cuspec", "generate", env=env)
    git("add", "-A")
    git("commit", "-m", "Add kernels")
    assert "is up to date" in shell("cuspec", "check", env=env)
    return contents("generated")


def lines(texts):
    return sum(text.count(b"\n") for text in texts)


@pytest.mark.parametrize("kernel", ["add_f8e4m3", "mul_f8e4m3", "sub_f8e5m2"])
def test_one_dense_fp8_op_is_at_most_500_lines_in_8_files(project, kernel):
    Path("cuspec.toml").write_text(f"kernels = ['{kernel}']\nextras = []")
    cuspec("generate")
    files = contents("generated")
    assert len(files) <= 8 and lines(files.values()) <= 500


@pytest.mark.long
def test_five_kernels_build_through_the_generated_cmake_file(project, installed):
    files = vendor(installed, FIVE, ["launchers", "cmake"])
    text = b"".join(x for path, x in files.items() if path.endswith(".cu")).decode()
    assert sorted(re.findall(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)", text)) == FIVE
    units = (Source.read(Path("generated"), path) for path in files if path.endswith(".cu"))
    assert lines(files[path] for path in {x for unit in units for x in unit.texts}) <= 2200
    assert b"GLOB" not in files["CMakeLists.txt"]

    Path("CMakeLists.txt").write_text(THEIR_CMAKE)
    Path("main.cpp").write_text(THEIR_PROGRAM)
    Path("own.cu").write_text("__global__ void own() {}\n")
    settings = {"CMAKE_CUDA_ARCHITECTURES": "90a-real", "CMAKE_BUILD_TYPE": "Release"}
    cmake = CMakeProject(toolkits.find("nvcc").program, **settings)
    commands = cmake.commands()
    assert commands["own.cu"].count("use_fast_math") == 3
    for command in (commands[path] for path in files if path.endswith(".cu")):
        assert not re.search("fast_math|ftz|prec-div", command)
        assert {"-lineinfo", "-O3", "-DTHEIRS"} <= set(command.split())
    assert "warning" not in cmake.build()
    library = Path("build/generated/libcuspec_kernels.a").read_bytes()
    assert [name for name in FIVE if f".text.{name}\0".encode() in library] == FIVE
    assert b"silu_bf16" in Path("build/engine").read_bytes()
