import importlib

import numpy as np
import pytest

import codegen
from tests.support import GENERATED

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def gpu():
    return codegen.load(GENERATED, backend="cuda")


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_cupy_arrays_come_back_as_such_without_a_copy(gpu, cupy):
    x = cupy.arange(6, dtype="f4").reshape(2, 3)
    assert gpu.add(x.T, x.T[0]).tolist() == [[0, 6], [1, 7], [2, 8]]
    assert gpu.neg(x, out=x) is x and x[1, 2] == -5
    codes = gpu.cast(x, "f8e4m3", scale=cupy.array([-2], "f4"))
    assert isinstance(codes, cupy.ndarray) and codes.dtype == np.uint8
    assert gpu.cast(codes, "f32", dtype="f8e4m3").tolist() == [[0, 0.5, 1], [1.5, 2, 2.5]]
    assert gpu.cast(gpu.cast(x, "bf16"), "i32").tolist() == x.tolist()


def test_torch_tensors_come_back_as_such(gpu, torch):
    x = torch.tensor([1.0, -2.0, 3.0], device="cuda").to(torch.float8_e4m3fn)
    result = gpu.mul(x, x)
    assert result.dtype == torch.float8_e4m3fn and result.float().tolist() == [1, 4, 9]
    assert gpu.cast(x, torch.bfloat16, scale=0.5).tolist() == [0.5, -1, 1.5]
    assert gpu.cast(x, "f4e2m1").tolist() == [2, 12, 5]
    with pytest.raises(ValueError, match="one GPU"):
        gpu.neg(x.cpu())
    with pytest.raises(ValueError, match="cannot mix"):
        gpu.add(x, np.zeros(3))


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


def test_tensor_ops_agree_with_pytorch(gpu, torch):
    f = torch.nn.functional
    torch.manual_seed(0)
    x, weight = (
        torch.randint(-4, 5, shape, device="cuda").double()
        for shape in ((2, 3, 9, 8), (3, 3, 3, 2))
    )
    moves = {"stride": (2, 3), "padding": (1, 0), "dilation": (1, 2)}
    order = torch.randperm(9, device="cuda")
    pairs = [
        (gpu.conv2d(x, weight, **moves), f.conv2d(x, weight, **moves)),
        (gpu.conv_transpose2d(x, weight, output_padding=1, **moves), f.conv_transpose2d(x, weight, output_padding=1, **moves)),
        (gpu.im2col(x, 3, **moves), f.unfold(x, 3, **moves)),
        (gpu.max_pool2d(x, 3, 2, 1), f.max_pool2d(x, 3, 2, 1)),
        (gpu.avg_pool2d(x, 2, 1, 1), f.avg_pool2d(x, 2, 1, 1)),
        (gpu.upsample_nearest2d(x, (18, 4)), f.interpolate(x, (18, 4))),
        (gpu.upsample_bilinear2d(x, (36, 4)), f.interpolate(x, (36, 4), mode="bilinear")),
        (gpu.index_add(x, order.int(), x, 2), x.index_add(2, order, x)),
        (gpu.argsort(x, 1), x.argsort(dim=1, stable=True)),
        (gpu.sum(x.mT, (0, 2)), x.mT.sum((0, 2))),
    ]  # fmt: skip
    assert [torch.equal(ours, theirs) for ours, theirs in pairs] == [True] * len(pairs)


def test_mx_and_products_on_torch_tensors(gpu, torch):
    weights = torch.randint(-4, 5, (40, 64), device="cuda").bfloat16()
    x = torch.randint(-4, 5, (3, 64), device="cuda").bfloat16()
    exact = x.float() @ weights.float().T
    codes, scales = gpu.mx_quantize(weights, torch.float8_e4m3fn)
    assert (codes.dtype, scales.dtype) == (torch.float8_e4m3fn, torch.float8_e8m0fnu)
    assert torch.equal(gpu.mx_linear(x, codes, scales, out_dtype=torch.float32), exact)
    assert torch.equal(gpu.mx_dequantize(*gpu.mx_quantize(weights, "f4e2m1"), "bf16"), weights)
    half = torch.tensor([0.5], device="cuda")
    assert torch.equal(gpu.matmul(x, weights.T, scale_a=half, out_dtype="f32"), exact / 2)
    offsets = torch.tensor([0, 3], device="cuda", dtype=torch.int32)
    assert torch.equal(gpu.grouped_matmul(x, weights.T[None], offsets, out_dtype="f32"), exact)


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
