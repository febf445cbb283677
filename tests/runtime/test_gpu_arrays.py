import importlib

import numpy as np
import pytest

import codegen
from tests.support import GENERATED, cuspec, write_spec

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    return codegen.load(GENERATED, backend="cuda")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


def test_cupy_arrays_come_back_as_such_without_a_copy(gpu, cupy):
    x = cupy.arange(6, dtype="f4").reshape(2, 3)
    assert gpu.add(x.T, x.T[0]).tolist() == [[0, 6], [1, 7], [2, 8]]
    assert gpu.neg(x, out=x) is x and x[1, 2] == -5
    codes = gpu.cast(x, "f8e4m3", scale=cupy.array([-2], "f4"))
    assert isinstance(codes, cupy.ndarray) and codes.dtype == np.uint8
    assert gpu.cast(codes, "f32", dtype="f8e4m3").tolist() == [[0, 0.5, 1], [1.5, 2, 2.5]]
    assert gpu.cast(gpu.cast(x, "bf16"), "i32").tolist() == x.tolist()


def test_the_launch_goes_on_the_current_torch_stream(gpu, torch):
    x = torch.zeros(1000, device="cuda")
    gpu.neg(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)  # on another stream, the kernel would overtake the fill
        x.fill_(3)
        assert gpu.neg(x).tolist() == [-3] * 1000


def test_the_launch_goes_on_the_current_cupy_stream(gpu, cupy):
    x = cupy.ones(1000, "f4")
    gpu.neg(x)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        gpu.neg(x, out=x)
        graph = stream.end_capture()
        cupy.cuda.Device().synchronize()
        assert x[0] == 1
        graph.launch(stream)
        assert x[0] == -1


@pytest.mark.parametrize("past", [2**31, 2**32])
def test_offsets_past_32_bits(gpu, cupy, past):
    rows = past // 4096 + 3
    x = cupy.zeros((rows, 4096), "u1")
    x[-1, -1], x[-2, 5] = 9, 4
    bias = cupy.ones(4096, "u1")
    assert gpu.add(x, bias)[-2:].sum(axis=1).tolist() == [4100, 4105]
    assert gpu.square(x)[-1, -1] == 81
    assert gpu.square(x[:, ::-1])[-1, 0] == 81
    assert gpu.copy(x.T)[[-1, 5], [-1, -2]].tolist() == [9, 4]


def test_tensor_ops_past_32_bits(gpu, cupy):
    for past in (2**31, 2**32):  # in turn: together they do not fit in 80 GB
        check_tensor_ops(gpu, cupy, past)


def check_tensor_ops(gpu, cupy, past):
    rows, as_fp8, one = past // 4096 + 3, {"dtype": "f8e4m3"}, 0x38
    x = cupy.zeros((rows, 4096), "u1")
    x[-1, -1], x[-2, 5] = one, 4
    assert gpu.argmax(x) == x.size - 1
    assert gpu.sum(x, 1)[-3:].tolist() == [0, 4, one]
    assert gpu.max(x, 0)[[5, 6, -1]].tolist() == [4, 0, one]
    assert gpu.rms_norm(x, eps=0, **as_fp8)[-1, -2:].tolist() == [0, 0x68]  # 64
    cos, sin = cupy.zeros(2048, "u1"), cupy.full(2048, one, "u1")
    assert gpu.rope(x, cos, sin, **as_fp8)[-1, 2047] == 0x80 | one

    last = cupy.array([rows - 1])
    assert gpu.index_select(x, last)[0, -1] == one
    assert gpu.gather(x.reshape(-1), cupy.array([x.size - 1])) == one
    assert gpu.index_add(x, last, cupy.ones((1, 4096), "u1"))[-1, -2:].tolist() == [1, one + 1]
    assert gpu.argsort(x, descending=True)[-2:, 0].tolist() == [5, 4095]
    cupy.get_default_memory_pool().free_all_blocks()

    image = x.reshape(1, 1, rows, 4096)
    assert gpu.max_pool2d(image, (1, 2))[0, 0, -1, -1] == one
    assert gpu.upsample_nearest2d(image, (rows, 4097))[0, 0, -1, -1] == one
    assert gpu.conv2d(image, cupy.full((1, 1, 1, 1), 0x40, "u1"), **as_fp8)[0, 0, -1, -1] == 0x40


def test_one_row_of_groups_past_32_bits(gpu, cupy):
    x = cupy.full(2**32 + 128, 448, "f2")
    codes, scales = gpu.quantize_fp8_groups(x, out=(cupy.zeros(x.size, "u1"), None), dtype="f8e4m3")
    assert codes.min() == codes.max() == 0x7E and scales.min() == scales.max() == 1


def test_mx_travels_as_bytes_in_cupy(gpu, cupy):
    x = cupy.arange(64, dtype="f2").reshape(2, 32) % 4
    codes, scales = gpu.mx_quantize(x, "f8e5m2")
    assert codes.dtype == scales.dtype == np.uint8
    assert gpu.mx_dequantize(codes, scales, "f16", dtype="f8e5m2").tolist() == x.tolist()
    assert gpu.mx_linear(x, codes, scales, dtype="f8e5m2").tolist() == [[112, 112], [112, 112]]


def test_products_past_32_bits(gpu, torch):
    columns, depth = 2**18 + 8, 2**14
    codes = torch.zeros(columns, depth, dtype=torch.uint8, device="cuda")
    codes[-1, -1] = 0x40  # 2
    scales = torch.full((columns, depth // 32), 127, dtype=torch.uint8, device="cuda")
    for rows in (1, 40, 130):
        x = torch.ones(rows, depth, dtype=torch.bfloat16, device="cuda")
        out = gpu.mx_linear(x, codes, scales, dtype="f8e4m3")
        assert out[:, -1].tolist() == [2] * rows and out.count_nonzero() == rows
    weights = codes.view(torch.float8_e4m3fn)
    out = gpu.matmul(weights, x.to(weights.dtype)[:4].T, out_dtype="f32")
    assert out[-1].tolist() == [2] * 4 and out.count_nonzero() == 4
    wide = gpu.mx_dequantize(weights, scales, "bf16")
    assert wide[-1, -1] == 2 and gpu.mx_quantize(wide, "f4e2m1")[0][-1, -1] == 0x60


def test_cupy_s_graph_refuses_a_seed_that_is_a_number(cupy, project):
    write_spec(
        '@elementwise(dtypes="f32")\ndef noisy(x, *, seed: Seed):\n    return x * uniform(seed)\n'
    )
    cuspec("generate", "--specs", "ops.py", "--ops", "noisy")
    k, x = codegen.load(backend="cuda"), cupy.ones(8, "f4")
    k.noisy(x, seed=1)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(codegen.CuspecError, match=r"noisy: seed is a number.*OnDevice\[Seed\]"):
            k.noisy(x, seed=1)
        stream.end_capture()
