"""What only C has: DLPack's codes, and a launch that asks what the GPU and its code can do."""

import ctypes

import numpy as np
import pytest

import codegen
from tests.hosts import compiled_hosts as hosts
from tests.support import array, assert_same, cuspec, shell

OPS = "softmax,mx_quantize,mx_dequantize,cast,neg"
FP4, FP4_PAIRS, FP6 = (17, 4, 1), (17, 4, 2), (15, 6, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("c")
    (root / "cuspec.toml").write_text('extras = ["c"]\nexport = true\ndependent_launch = true\n')
    options = ("--ops", OPS, "--dtypes", "f32,u8,f4e2m1,f6e2m3")
    cuspec("generate", "--config", root / "cuspec.toml", *options)
    return root / "generated"


@pytest.fixture(scope="module")
def python(folder):
    return codegen.load(folder, "cpu")


@pytest.fixture(scope="module")
def host(folder, python):
    return hosts.CompiledHost(folder, hosts.build_c, python._ops["cast"].device)


def coded(host, values, dtype, shape=None, strides=None):
    tensor = host.tensor(values)
    tensor.dtype[:3] = dtype
    if shape:
        tensor.shape = (ctypes.c_int64 * len(shape))(*shape)
        tensor.strides = strides and (ctypes.c_int64 * len(shape))(*strides)
    return tensor


@pytest.mark.parametrize(
    "form",
    [(FP4_PAIRS,), (FP4, (2, 64)), (FP4, (2, 64), (64, 1))],
    ids=["pairs", "dense", "strides"],
)
def test_packed_fp4_as_dlpack_and_pytorch_code_it(host, python, form):
    x = array(np.random.default_rng(0).normal(size=(2, 64)), "f32")
    expected = python.mx_quantize(x, "f4e2m1")
    codes, scales, out = map(np.zeros_like, (*expected, x))
    named = {"codes": coded(host, codes, *form), "scales": scales}
    assert host("mx_quantize", x=x, swizzled=False, round_up=False, **named).message == b""
    assert_same(codes, expected.codes)
    assert host("mx_dequantize", **named, out=out).message == b""
    assert_same(out, python.mx_dequantize(*expected, "f32"))


def test_packed_values_are_never_read_as_bytes(host):
    codes, scales, out = np.zeros((2, 32), "u1"), np.zeros((2, 2), "u1"), np.zeros((2, 32), "f4")
    for dtype in (FP4, FP4_PAIRS, FP6):
        status = host("cast", x=coded(host, codes, dtype), saturate=False, out=out)
        assert (status.code, host.launches) == (hosts.BAD_DTYPE, [])
        assert b"x is packed" in status.message
    for layout in [((2, 63),), ((2, 64), (65, 1)), ((2, 64), (1, 2))]:
        status = host(
            "mx_dequantize", codes=coded(host, codes, FP4, *layout), scales=scales, out=out
        )
        assert (status.code, host.launches) == (hosts.BAD_LAYOUT, [])


FROM_DLPACK = """
#include "cuspec/ops.h"
CuspecTensor from_dlpack(const void* tensor, uint64_t flags) { return CuspecFromDlpack(tensor, flags); }
"""


@pytest.mark.parametrize(("name", "dtype"), [("f4e2m1", FP4), ("f6e2m3", FP6), ("f32", (2, 32, 1))])
def test_values_that_dlpack_flags_as_padded(host, folder, tmp_path, name, dtype):
    (tmp_path / "a.c").write_text(FROM_DLPACK)
    shell("gcc", "-std=c11", *hosts.STRICT, "-shared", "-fPIC", f"-I{folder}", "a.c", "-o", "a.so", cwd=tmp_path)  # fmt: skip
    from_dlpack = ctypes.CDLL(str(tmp_path / "a.so")).from_dlpack
    from_dlpack.restype, from_dlpack.argtypes = hosts.Tensor, [ctypes.c_void_p, ctypes.c_uint64]
    x, out = array([0.5, -6, 3], name), np.zeros(3, "f4")
    theirs, read_only, padded = coded(host, x, dtype), 1, 4
    assert tuple(from_dlpack(ctypes.byref(theirs), read_only).dtype[:3]) == dtype
    ours = from_dlpack(ctypes.byref(theirs), read_only | padded)
    status = host("neg", x=ours, out=out) if name == "f32" else host("cast", x=ours, saturate=False, out=out)  # fmt: skip
    assert (status.message, abs(out).tolist()) == (b"", [0.5, 6, 3])


@pytest.mark.parametrize(
    ("largest", "sizes"),
    [(0, [1, 1]), (8, [8, 8]), (16, [8, 16]), (7, [7, 7]), (2, [2, 2])],
    ids=["T4, A100 and L4", "RTX 5090", "H100 and B200", "a MIG slice", "a smaller one"],
)
def test_a_cluster_is_no_larger_than_the_gpu_can_hold(host, largest, sizes):
    ctypes.c_int.in_dll(host.library, "largest_cluster").value = largest
    for (rows, columns), size in zip([(64, 20_000), (2, 100_000)], sizes, strict=True):
        x = np.zeros((rows, columns), np.float32)
        assert host("softmax", x=x, out=x).message == b""
        assert [(y[1], y[3]) for y in host.launches] == [(rows, size)]


@pytest.mark.parametrize(("version", "starts_early"), [(80, False), (90, True), (100, True)])
def test_only_code_that_waits_starts_early(host, version, starts_early):
    count = ctypes.c_int.in_dll(host.library, "early_starts")
    count.value, ctypes.c_int.in_dll(host.library, "ptx_version").value = 0, version
    for shape in ((2, 8), (2, 100_000)):
        x = np.zeros(shape, np.float32)
        assert host("softmax", x=x, out=x).message == b""
    assert count.value == 2 * starts_early
