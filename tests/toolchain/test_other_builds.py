"""Ways to build the output that `cuspec compile` does not offer."""

import shutil
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from tests.support import GENERATED, cuspec, shell

pytestmark = pytest.mark.toolkits


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    "file",
    ["rows_bf16.cu", "matmul_f16.cu", "mx_linear_bf16.cu", "reduce_f8e4m3.cu", "cast_f16.cu"],
)
def test_clang_compiles_them(tmp_path, file, arch):
    clang = shutil.which("clang++-19") or pytest.skip("unverified: needs clang++-19")
    home = toolkits.find("nvcc").program.parent.parent
    # clang 19 expects two headers that the wheels of CUDA 13 lack, and that no kernel uses.
    for name in ("curand_mtgp32_kernel.h", "texture_fetch_functions.h"):
        (tmp_path / name).touch()
    shell(
        clang, "-std=c++17", "-fsyntax-only", "-Wno-unknown-cuda-version", f"--cuda-path={home}",
        f"--cuda-gpu-arch={arch}", f"-I{home}/include/cccl", f"-I{tmp_path}", GENERATED / file,
    )  # fmt: skip


@pytest.mark.parametrize("is_invariant", ["false", "true"])
def test_ptxas_does_not_serialize_the_products_of_int4(project, is_invariant):
    Path("cuspec.toml").write_text(f"batch_invariant = {is_invariant}")
    cuspec("generate", "--kernels", "linear_int4_medium_bf16_u8")
    options = ("-std=c++17", "-gencode=arch=compute_90a,code=sm_90a", "--cubin")
    assert not shell(toolkits.find("nvcc").program, *options, "generated/packed_linear_bf16.cu")


def test_relocatable_device_code_does_not_serialize_the_warpgroup_products(tmp_path):
    nvcc, source = toolkits.find("nvcc").program, GENERATED / "mx_linear_bf16.cu"
    options = ("-std=c++17", "-rdc=true", "-gencode=arch=compute_90a,code=sm_90a", "-Xptxas=-v")
    log = shell(nvcc, *options, "--cubin", "--keep", source, cwd=tmp_path)
    assert "wgmma.mma_async" in next(tmp_path.glob("*.ptx")).read_text()
    assert "serialized" not in log
