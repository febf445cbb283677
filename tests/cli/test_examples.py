import os
import shutil
import sys
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from tests.support import GENERATED, ROOT, cuspec, host_compiler, shell

EXAMPLES = ROOT / "docs/examples"


def build_cmake_example(nvcc, architecture, is_shared):
    cuspec("generate", "--ops", "add,cast", "--dtypes", "f32,f8e4m3")
    cmake = shutil.which("cmake", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    settings = {
        "KERNELS": Path("generated").absolute(),
        "CMAKE_CUDA_COMPILER": nvcc,
        "CMAKE_CUDA_ARCHITECTURES": architecture,
        "BUILD_SHARED_LIBS": is_shared,
        "CMAKE_CXX_FLAGS": "-Wall -Wextra -Werror",
    }
    # The wheels have their libraries in lib, and the shared runtime only under its versioned name.
    libraries = nvcc.parent.parent / "lib"
    for runtime in libraries.glob("libcudart.so.??"):
        Path("libcudart.so").symlink_to(runtime)
    env = {**os.environ, "LIBRARY_PATH": f"{libraries}:{Path.cwd()}"}
    options = (f"-D{name}={value}" for name, value in settings.items())
    shell(cmake, "-S", EXAMPLES / "cmake", "-B", "build", *options, env=env)
    shell(cmake, "--build", "build", "--parallel", "2", env=env)
    return Path("build/demo").absolute()


@pytest.mark.parametrize("is_shared", [False, True])
def test_the_cmake_example_builds(project, is_shared):
    demo = build_cmake_example(toolkits.find("nvcc").program, "80", is_shared)
    assert Path("build/libkernels.so").exists() == is_shared
    assert b"add_f32_strided" in demo.read_bytes()


def test_all_launchers_compile_as_plain_cpp(tmp_path):
    (tmp_path / "main.cpp").write_text('#include "cuspec/launch.h"\n')
    flags = ("-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror")
    assert host_compiler(*flags, f"-I{GENERATED}", tmp_path / "main.cpp") == ""


@pytest.mark.gpu
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_cmake_example_runs(project, is_shared):
    demo = build_cmake_example(toolkits.find("system").program, "native", is_shared)
    assert shell(demo).split() == ["0.5", "2", "-2", "10", "20", "448"]


@pytest.mark.gpu
def test_the_pytorch_example_runs(project):
    pytest.importorskip("torch")
    cuspec("generate", "--ops", "silu_mul", "--dtypes", "f8e4m3")
    env = {**os.environ, "TORCH_EXTENSIONS_DIR": str(project.parent / "extensions")}
    shutil.copytree("generated", project.parent / "kernels")  # PyTorch's builder cannot take spaces
    printed = shell(
        sys.executable, EXAMPLES / "pytorch/run.py", project.parent / "kernels", env=env
    )
    assert "[-0.9375, 0.0, 1.5, 4.0]" in printed
