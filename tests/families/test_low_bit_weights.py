"""Packed weights and NVFP4, against values worked out by hand and against gfloat."""

import gfloat
import numpy as np
import pytest
from gfloat.formats import format_info_ocp_e2m1, format_info_ocp_e4m3

from codegen.formats import block_formats
from codegen.formats.packed_layout import Checkpoint
from tests.support import array, assert_same

FP4_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
COLUMNS, DEPTH = 130, 160


def whole(*shape, dtype="bf16"):
    return array(np.random.default_rng(len(shape)).integers(-4, 5, shape), dtype)


def checkpoint(name, *experts):
    """The arguments of pack_weights, and each weight's value."""
    rng, shape = np.random.default_rng(0), (*experts, COLUMNS, DEPTH)
    places = rng.integers(0, 16, shape)
    values = FP4_VALUES[places]
    pairs = (places[..., ::2] + 16 * places[..., 1::2]).astype(np.uint8)
    codes = pairs if "fp4" in name else array(values, "f8e4m3")
    down, across = {"nvfp4": (1, 16), "block": (128, 128), "row": (1, DEPTH)}.get(name, (1, 32))
    exponents = rng.integers(-2, 3, (*experts, -(-COLUMNS // down), -(-DEPTH // across)))
    row, column = np.indices((COLUMNS, DEPTH))
    weights = values * 2.0 ** exponents[..., row // down, column // across]
    if name == "nvfp4":
        return (codes, array(2.0**exponents, "f8e4m3"), 0.75), 0.75 * weights
    if name.startswith("mx"):
        return (codes, (exponents + 127).astype(np.uint8)), weights
    scales = np.float32(2.0**exponents)
    return (codes, scales[..., 0] if name == "row" else scales), weights


FORMATS = pytest.mark.parametrize("name", ["mxfp8", "mxfp4", "nvfp4", "block", "row"])


@FORMATS
@pytest.mark.parametrize("rows", [1, 17, 65])
def test_linear(k, name, rows):
    stored, weights = checkpoint(name)
    x, bias = whole(rows, DEPTH), whole(COLUMNS)
    expected = x.astype(float) @ weights.T + bias.astype(float)
    assert_same(k.linear(x, k.pack_weights(*stored), bias, "f32"), array(expected, "f32"))
    assert_same(k.linear(x, k.pack_weights(*stored), bias), array(expected, "bf16"))


@FORMATS
def test_each_row_meets_its_own_expert(k, name):
    stored, weights = checkpoint(name, 3)
    x, routing = whole(9, DEPTH), np.arange(1, 10, dtype=np.float32)
    own = weights[[0] * 2 + [2] * 7]
    expected = np.einsum("rk,rnk,r->rn", x.astype(float), own, routing) + 0.0
    got = k.grouped_linear(x, k.pack_weights(*stored), [0, 2, 2, 9], routing, out_dtype="f32")
    assert_same(got, array(expected, "f32"))


@FORMATS
def test_unpacking_undoes_packing_also_after_a_file(k, name, tmp_path):
    stored, _ = checkpoint(name, 2)
    np.savez(tmp_path / "weights.npz", *k.pack_weights(*stored))
    packed = list(np.load(tmp_path / "weights.npz").values())
    codes, scales, tensor_scale = k.unpack_weights(packed)
    assert_same(codes, stored[0])
    assert_same(scales.view(stored[1].dtype), stored[1])
    assert tensor_scale.tolist() == list(stored[2:]) * 2
    assert_same(k.pack_weights(codes, scales, tensor_scale).strips, packed[0])


def test_other_ways_to_give_a_checkpoint(k):
    (codes, scales), _ = checkpoint("mxfp4")
    by_blocks = codes.reshape(COLUMNS, -1, 16)
    assert_same(k.pack_weights(by_blocks, scales).strips, k.pack_weights(codes, scales).strips)
    for name in ("mxfp8", "nvfp4", "row"):
        stored, _ = checkpoint(name)
        plain = [x.view(np.uint8) if x.itemsize == 1 else x for x in stored[:2]]
        as_bytes = k.pack_weights(*plain, *stored[2:], dtype="f8e4m3")
        assert_same(as_bytes.strips, k.pack_weights(*stored).strips)


def test_bad_weights_are_named(k):
    (codes, scales), _ = checkpoint("mxfp4")
    (_, small_scales, _), _ = checkpoint("nvfp4")
    x, packed = whole(2, DEPTH), k.pack_weights(codes, scales)
    newer = np.empty((0, 3, *packed.label.shape[2:]), np.uint8)
    for call, words in (
        (lambda: k.pack_weights(codes[:, :72], scales), "multiple of 32 in this format, not 144"),
        (
            lambda: k.pack_weights(codes[:, :4], small_scales),
            "multiple of 16 in this format, not 8",
        ),
        (lambda: k.pack_weights(codes, scales[:, 1:]), r"scales must .* here \(130, 5\)"),
        (lambda: k.pack_weights(codes, small_scales.view(np.uint8)), r"not \(130, 10\)"),
        (lambda: k.pack_weights(codes, scales.astype("f4")), "f32 scales .* are in no format"),
        (lambda: k.pack_weights(array(codes, "f4e2m1"), scales), "two to a uint8"),
        (lambda: k.pack_weights(codes, scales, 2.0), "only NVFP4 has a tensor_scale"),
        (lambda: k.pack_weights(codes, small_scales, np.ones(2, "f4")), "one for each matrix"),
        (lambda: k.linear(x, (packed.strips, newer)), "layout version 3, and this .* up to 2"),
        (lambda: k.unpack_weights((packed.strips, newer)), "layout version 3"),
        (lambda: k.linear(x, (codes, scales)), "not as pack_weights gives them"),
        (lambda: k.linear(x, codes), "must be what pack_weights gives"),
        (lambda: k.linear(x, (packed.strips[1:], packed.label)), "strips must have shape"),
        (lambda: k.linear(x[:, :128], packed), "the weights a depth of 160"),
        (lambda: k.linear(x.astype("f4"), packed), "does not support f32"),
        (lambda: k.linear(x, packed, whole(3)), "bias must have shape"),
        (lambda: k.grouped_linear(x, packed, [0, 2]), r"grouped_linear those of \(E, N, K\)"),
        (lambda: k.nvfp4_quantize(x[:, :24]), "multiple of 16"),
        (lambda: k.nvfp4_dequantize(codes, scales, 1.0, "bf16"), r"here \(130, 10\)"),
    ):
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_nvfp4_rounds_as_gfloat_does(k, dtype):
    rng = np.random.default_rng(0)
    x = array(rng.normal(size=(64, 4, 16)) * 2.0 ** rng.integers(-22, 4, (64, 4, 1)), dtype)
    codes, scales, tensor_scale = k.nvfp4_quantize(x.reshape(64, 64))
    blocks = x.astype(np.float32)
    assert tensor_scale == np.abs(blocks).max() / np.float32(2688)
    wanted = np.abs(blocks).max(-1, keepdims=True) / (np.float32(6) * tensor_scale)
    right = gfloat.round_ndarray(format_info_ocp_e4m3, np.float64(wanted.clip(2**-9, 448)))
    assert scales.astype(float).tolist() == right[..., 0].tolist()
    ratios = np.float64(blocks / (np.float32(right) * tensor_scale))
    values = gfloat.round_ndarray(format_info_ocp_e2m1, ratios, sat=True)
    assert (
        FP4_VALUES[np.stack([codes % 16, codes // 16], -1)].ravel().tolist()
        == values.ravel().tolist()
    )
    back = k.nvfp4_dequantize(codes, scales, tensor_scale, "f32")
    assert_same(back, (np.float32(values * right) * tensor_scale).reshape(64, 64))


def test_nvfp4_sets_blocks_that_are_not_finite_aside(k):
    x = array([[2688 * 4] + [0] * 15, [np.inf] + [1e30] * 15, [np.nan] * 16, [0] * 16], "bf16")
    codes, scales, tensor_scale = k.nvfp4_quantize(x)
    assert tensor_scale == 4 and codes.sum() == codes[0, 0] == 7
    assert_same(scales, array([[448], [np.nan], [np.nan], [1]], "f8e4m3"))
    assert k.nvfp4_quantize(x[1:]).tensor_scale == 1
    assert k.nvfp4_quantize(x, 0.5).tensor_scale == 0.5


def test_swizzled_scales_are_tiles_of_128_by_4(k):
    x = array(
        np.ldexp(1.0, np.random.default_rng(0).integers(-9, 9, (130, 5))).repeat(32, 1), "bf16"
    )
    for quantize in (k.nvfp4_quantize, lambda x, **options: k.mx_quantize(x, "f8e4m3", **options)):
        plain, swizzled = quantize(x), quantize(x, swizzled=True)
        padded = np.zeros(swizzled.scales.shape, np.uint8)
        padded[:130, : plain.scales.shape[1]] = plain.scales.view(np.uint8)
        tiles = padded.reshape(2, 4, 32, -1, 4).transpose(0, 3, 2, 1, 4)
        assert swizzled.scales.tobytes() == tiles.tobytes()
        assert_same(swizzled.codes, plain.codes)


def test_matmul_takes_what_quantize_fp8_rows_gives(k):
    x, weights = (array(np.diag([448.0, 7, 0.875]) @ np.ones((3, 8)), "bf16") for _ in range(2))
    (a, of_rows), (b, of_columns) = k.quantize_fp8_rows(x), k.quantize_fp8_rows(weights[1:])
    got = k.matmul(a, b.T, scale_a=of_rows, scale_b=of_columns, out_dtype="f32")
    assert_same(got, array(x.astype(float) @ weights[1:].astype(float).T, "f32"))
    for left, scale, words in (
        (a, of_columns, r"of shape \(3,\) or \(3, 1\), not \(2,\)"),
        (a, of_rows.astype(float), "scale_a must be f32"),
        (x, of_rows, "are for fp8"),
    ):
        with pytest.raises(ValueError, match=words):
            k.matmul(left, left.T, scale_a=scale)


def fp8_checkpoint(rng, dtype, shape, *experts):
    """Codes, and scales with every bit of the dtype in use."""
    codes = array(rng.integers(-4, 5, (*experts, COLUMNS, DEPTH)), "f8e4m3")
    sizes = 2.0 ** rng.integers(-9, 9, shape) * (
        1 if dtype == "f8e8m0" else rng.uniform(1, 2, shape)
    )
    return codes, array(sizes, dtype)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f16", "f8e8m0"])
@pytest.mark.parametrize(
    ("experts", "shape", "broadcast_as"),
    [
        ((), (2, 2), None),
        ((3,), (3, 2, 2), None),
        ((), (COLUMNS,), (COLUMNS,)),
        ((), (COLUMNS, 1), (COLUMNS,)),
        ((3,), (3, COLUMNS, 1), (3, COLUMNS)),
        ((), (), ()),
        ((), (1,), ()),
        ((), (1, 1), ()),
        ((3,), (1,), ()),
        ((3,), (3,), (3, 1)),
        ((3,), (3, 1), (3, 1)),
        ((3,), (3, 1, 1), (3, 1)),
    ],
)
def test_fp8_scales_as_checkpoints_store_them(k, dtype, experts, shape, broadcast_as):
    codes, scales = fp8_checkpoint(np.random.default_rng(0), dtype, shape, *experts)
    wide, name = scales.astype(np.float32), "fp8_block"
    if broadcast_as is not None:
        wide, name = np.broadcast_to(wide.reshape(broadcast_as), codes.shape[:-1]), "fp8_row"
    format = next(x for x in block_formats.FORMATS if x.name == name)
    strips, label = Checkpoint(format, codes, wide).packed()
    packed = k.pack_weights(codes, scales)
    assert_same(packed.strips, strips)
    assert packed.label.shape == label.shape
    assert_same(k.unpack_weights(packed).scales, wide)


def test_the_smallest_scales_and_a_number_are_kept(k):
    codes = np.ones((1, DEPTH), array(0, "f8e4m3").dtype)
    for scales, values in (
        (np.uint8([[0, 254]]), [[2.0**-127, 2.0**127]]),
        (np.uint8([[255, 127]]), [[np.nan, 1]]),
        (array([[2.0**-133, -1]], "bf16"), [[2.0**-133, -1]]),
        (array([[2.0**-24, np.inf]], "f16"), [[2.0**-24, np.inf]]),
        (0.3, [0.3]),
    ):
        assert_same(k.unpack_weights(k.pack_weights(codes, scales)).scales, array(values, "f32"))


def test_a_shape_that_two_formats_allow_keeps_the_one_it_had(k):
    codes = array(np.ones((1, 32)), "f8e4m3")
    numbers = {"f8e8m0": 1, "f32": 5}
    for dtype, number in numbers.items():
        assert k.pack_weights(codes, array([[2]], dtype)).label.shape[2] == number


def test_fp4_codes_may_be_int8(k):
    for name in ("mxfp4", "nvfp4"):
        (codes, *rest), _ = checkpoint(name)
        signed, strips = codes.view(np.int8), k.pack_weights(codes, *rest).strips
        assert_same(k.pack_weights(signed, *rest).strips, strips)
        assert_same(k.pack_weights(np.asfortranarray(signed), *rest).strips, strips)
        assert_same(k.pack_weights(signed.reshape(*rest[0].shape, -1), *rest).strips, strips)
        dequantize = k.nvfp4_dequantize if name == "nvfp4" else k.mx_dequantize
        assert_same(dequantize(signed, *rest, "f32"), dequantize(codes, *rest, "f32"))


def test_scales_in_no_format_are_refused_with_the_shapes_that_would_do(k):
    rng = np.random.default_rng(0)
    for dtype, shape in (
        ("bf16", (COLUMNS, 5)), ("f32", (1, COLUMNS)), ("f32", (DEPTH,)), ("f16", (2,)),
        ("f8e8m0", (COLUMNS, 2)), ("f64", (COLUMNS,)), ("f32", (COLUMNS, 1, 1)),
    ):  # fmt: skip
        with pytest.raises(ValueError, match=r"no format .* \(130, 5\) .* \(2, 2\) .* \(130,\)"):
            k.pack_weights(*fp8_checkpoint(rng, dtype, shape))
    codes, scales = fp8_checkpoint(rng, "bf16", (COLUMNS, 1))
    with pytest.raises(ValueError, match=r"i8 codes .* no format"):
        k.pack_weights(codes.view(np.int8), scales)
    with pytest.raises(ValueError, match="only NVFP4 has a tensor_scale"):
        k.pack_weights(codes, scales, 2.0)
