"""The code around the tensor-core instruction, on the CPU, with that instruction emulated."""

from pathlib import Path

import pytest

from tests.support import cuspec, edit

MMA = "generated/cuspec/mma.cuh"
AFTER_THE_INSTRUCTIONS = "template <class To, class From>\n"


def generate_with_emulation(kernel):
    ops = "mx_linear" if kernel.startswith("mx") else "grouped_matmul"
    cuspec("generate", "--ops", ops, "--dtypes", "f16,bf16,f8e4m3")
    emulation = Path(__file__).with_name("mma_emulation.cuh").read_text()
    edit(MMA, AFTER_THE_INSTRUCTIONS, emulation + AFTER_THE_INSTRUCTIONS)


@pytest.mark.parametrize(
    "kernel",
    ["mx_linear_decode_bf16_f8e4m3", "mx_linear_decode_f16_f8e4m3", "grouped_matmul_f8e4m3"],
)
def test_it_passes_verification(project, kernel):
    generate_with_emulation(kernel)
    assert "1 passed" in cuspec("verify", "--kernels", kernel).out


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("mx_weights.cuh", ": 2 * seat + half;", ": 2 * seat + 1 - half;"),
        ("mx_weights.cuh", "return bits == 0;", "return true;"),
        ("mx_weights.cuh", "return lesser(greater(scale, 32), 223u);", "return 127;"),
        ("product.cuh", "split + i % 2 < splits", "split + 1 < splits"),
    ],
    ids=["wrong order", "extreme scale folded in", "scale applied too late", "lost split"],
)
def test_a_planted_fault_is_caught(project, file, old, new):
    kernel = "mx_linear_decode_bf16_f8e4m3"
    generate_with_emulation(kernel)
    edit(f"generated/cuspec/{file}", old, new)
    assert "expected" in cuspec("verify", "--kernels", kernel, expect=1).out
