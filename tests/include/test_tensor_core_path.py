"""The code around the tensor-core instructions, on the CPU, with stand-ins for those."""

import numpy as np
import pytest

from codegen.formats.dtypes import F32
from codegen.runtime.backends import open_device
from codegen.runtime.device import DeviceOptions
from codegen.tree.folder import Folder
from codegen.verify.cases import Case
from codegen.verify.definition import expect
from codegen.verify.guarded import GuardedOp
from tests.support import GENERATED, cuspec, edit


def generate(op):
    cuspec("generate", "--ops", op, "--dtypes", "f16,bf16,f8e4m3,f4e2m1,u8")


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("mx_linear", "mx_linear_decode_bf16_f8e4m3"),
        slow("mx_linear", "mx_linear_decode_f16_f8e4m3"),
        slow("matmul", "matmul_f16"),
        slow("matmul", "matmul_f8e4m3"),
        slow("grouped_matmul", "grouped_matmul_f8e4m3"),
        slow("grouped_matmul", "grouped_matmul_bf16"),
        ("conv1d", "conv1d_tiled_f16"),
        ("linear", "linear_mxfp4_decode_bf16_f4e2m1"),
        slow("linear", "linear_fp8_block_decode_bf16_f8e4m3"),
        slow("linear", "linear_mxfp8_decode_f16_f8e4m3"),
        slow("linear", "linear_mxfp4_f16_f4e2m1"),
        slow("linear", "linear_mxfp4_narrow_f16_f4e2m1"),
        slow("mx_linear", "mx_linear_medium_bf16_f8e4m3"),
        slow("linear", "linear_int4_medium_bf16_u8"),
        slow("linear", "linear_int4_narrow_bf16_u8"),
        ("grouped_linear", "grouped_linear_nvfp4_medium_f16_f4e2m1"),
    ],
)
def test_it_passes_verification(project, op, kernel):
    generate(op)
    assert "1 passed" in cuspec("verify", "--arch", "sm_90a", "--kernels", kernel).out


@pytest.mark.parametrize(
    ("arch", "kept_bits", "reached"),
    [
        pytest.param("sm_75", 24, 1.1, id="T4"),
        pytest.param("sm_80", 24, 1.03, id="A100, L4"),
        pytest.param("sm_90a", 25, 0.53, id="H100, B200, RTX 5090"),
    ],
)
def test_the_bound_holds_on_each_card_and_is_nearly_reached(arch, kept_bits, reached):
    folder = Folder(GENERATED)
    kernel = next(x for x in folder.manifest.kernels if x.name == "matmul_f16")
    device = open_device(GENERATED, folder.manifest, DeviceOptions(arch=arch))
    device = device.disguised(device.disguise, [kernel], is_watched=False)
    matmul = GuardedOp("matmul", [kernel], folder.manifest, device)

    def error(a, b):
        """In units of e sum|products|, once it is known to lie within the bound."""
        a, b = np.array([a], np.float16), np.array([b] * 4, np.float16).T.copy()
        got = matmul(a, b, out_dtype="f32", splits=1)
        (right,) = expect(folder.instance_of(kernel), Case((a, b), {"out_dtype": F32}))
        assert not right.judge(got.reshape(-1)).wrong.any()
        return abs(got[0, 0] / (a.astype(float) @ b.astype(float))[0, 0] - 1) * 2**24

    # Each small product is just under a multiple of the last bit that is kept.
    small = (np.random.default_rng(0).integers(1, 5, 4095) - 2**-8) * 2.0 ** (16 - kept_bits)
    assert error([256, *np.ones(4095)], [256, *small]) > reached * 4096
    assert error([0.1] * 16384, [0.3] * 16384) > 16384 / 16
    # A subnormal factor loses far more than 32 + 1.3 k, which the bound must allow for.
    assert error([2**-24, *[2**-12] * 7], [2**15, *[2**-13] * 7]) > 200


MX, PACKED = (
    ("mx_linear", "mx_linear_decode_bf16_f8e4m3"),
    ("linear", "linear_mxfp4_decode_bf16_f4e2m1"),
)
STAGED = ("linear", "linear_mxfp4_medium_bf16_f4e2m1")
IN_HALVES = ("linear", "linear_mxfp8_decode_f16_f8e4m3")
FP4_IN_HALVES = ("linear", "linear_mxfp4_decode_f16_f4e2m1")
BY_BLOCK = ("linear", "linear_fp8_block_decode_bf16_f8e4m3")
INT4 = ("linear", "linear_int4_medium_bf16_u8")
FAULTS = {
    "wrong order": (MX, "mx_feeds.cuh", ": 2 * t + block;", ": 2 * t + 1 - block;"),
    "extreme scale folded in": (MX, "mx_feeds.cuh", "|| only_zeros_are_extreme(", "|| 1 + ("),
    "scale applied too late": (MX, "mx_factors.cuh", "lesser(greater(scale, 32), 223u)", "127"),
    "lost split": (MX, "product.cuh", "i % in_flight < splits", "i % in_flight + 1 < splits"),
    "packed, extreme scale folded in": (PACKED, "scaling.cuh", "& not_zero(block);", "& 0;"),
    "staged, wrong swizzle": (STAGED, "tensor_cores.cuh", "? row % 8 :", "? 0 :"),
    "a half overflows": (IN_HALVES, "scaling.cuh", "reach = (29 -", "reach = (30 -"),
    "no room for the shortfall": (PACKED, "scaling.cuh", "&= Shortfall ?", "&= false ?"),
    "a late scale that bf16 lacks": (INT4, "main_loop.cuh", "is_exact &= feed.", "feed."),
    "every scale is usual": (INT4, "int4.cuh", "return !lost;", "return true;"),
    "no room in a half": (FP4_IN_HALVES, "scaling.cuh", "? 30 - Shortfall", "? 31 - Shortfall"),
    "a sum overflows in new units": (BY_BLOCK, "main_loop.cuh", "&= sums.are_finite()", "&= true"),
}


@pytest.mark.parametrize("fault", [x if x == "wrong order" else slow(x) for x in FAULTS])
def test_a_planted_fault_is_caught(project, fault):
    (op, kernel), file, old, new = FAULTS[fault]
    generate(op)
    edit(f"generated/cuspec/{file}", old, new)
    assert "expected" in cuspec("verify", "--arch", "sm_90a", "--kernels", kernel, expect=1).out
