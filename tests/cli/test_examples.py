import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from tests.hosts.built_bindings import pip_install
from tests.hosts.cmake_project import CMakeProject
from tests.support import GENERATED, ROOT, cuspec, host_compiler, shell


def set_up(example, folder):
    shutil.copytree(ROOT / "docs/examples" / example, folder, dirs_exist_ok=True)
    cuspec("generate", "--config", folder / "cuspec.toml")


def build_cmake_example(nvcc, is_shared, **settings):
    set_up("cmake", Path.cwd())
    strict = {"CMAKE_C_FLAGS": "-std=c11 -Wall -Wextra -pedantic -Werror", "CMAKE_CXX_FLAGS": "-Wall -Wextra -Werror"}  # fmt: skip
    CMakeProject(nvcc, BUILD_SHARED_LIBS=is_shared, **strict, **settings).build()


@pytest.mark.long
def test_the_cmake_example_builds_with_a_shared_library(project):
    build_cmake_example(toolkits.find("nvcc").program, True, CMAKE_CUDA_ARCHITECTURES=80)
    assert b"argsort_merge_f32" in Path("build/generated/libcuspec_kernels.so").read_bytes()
    assert b"cuspec_argsort" in Path("build/demo_c").read_bytes()


def test_all_launchers_compile_as_plain_cpp(tmp_path):
    (tmp_path / "main.cpp").write_text('#include "cuspec/launch.h"\n')
    flags = ("-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror")
    assert host_compiler(*flags, f"-I{GENERATED}", tmp_path / "main.cpp") == ""


@pytest.mark.gpu
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_cmake_example_runs(project, is_shared):
    build_cmake_example(toolkits.find("system").program, is_shared)
    assert shell("build/demo").split() == ["11", "22", "448"]
    refusal, result = shell("build/demo_c").splitlines()
    assert refusal.startswith("argsort: the workspace has 0 bytes")
    assert result == "10000 of 10000 in their place"


@pytest.mark.rust
def test_the_rust_example_builds(project):
    set_up("rust", project)
    env = {"NVCC": str(toolkits.find("nvcc").program), "CUDA_ARCH": "sm_80"}
    assert "warning" not in shell("cargo", "build", env=os.environ | env)
    assert b".entry add_rms_norm_f32" in Path("target/debug/demo").read_bytes()


@pytest.mark.gpu
@pytest.mark.rust
def test_the_rust_example_runs(project):
    set_up("rust", project)
    assert shell("cargo", "run", "--quiet") == "[100000, -100000]\n"


@pytest.mark.gpu
def test_the_pytorch_example_runs(tmp_path):
    pytest.importorskip("torch")
    set_up("pytorch", tmp_path)
    pip_install(tmp_path / "generated", tmp_path / "site")
    (tmp_path / "site/codegen.py").write_text("raise ImportError")
    env = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = shell(sys.executable, "run.py", cwd=tmp_path, env=env)
    assert "[[1.0, -1.0], [1.0, 1.0]] [0.0, 12.0]" in printed


@pytest.mark.gpu
@pytest.mark.parametrize("weights", [[], ["--fp4"]])
def test_the_language_model_runs(project, weights):
    pytest.importorskip("transformers")
    set_up("smollm", project)
    options = ["--backend", "cuda", "--random-weights", *weights]
    same = re.search(r"(\d+) of 40 tokens", shell(sys.executable, "run.py", *options))[1]
    assert int(same) >= (30 if weights else 40)


@pytest.mark.gpu
def test_training_follows_plain_pytorch(project):
    pytest.importorskip("torch")
    set_up("training", project)
    assert "largest gap" in shell(sys.executable, "run.py")
