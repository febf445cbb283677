"""Tiny layers in each writer's layout, written here word by word."""

import math

import ml_dtypes
import numpy as np
import pytest

import codegen
from codegen.errors import InputError
from tests.support import array, assert_same, cuspec

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
RNG = np.random.default_rng(0)
GPTQ = {"quant_method": "gptq", "bits": 4, "checkpoint_format": "gptq"}


@pytest.fixture(scope="module")
def k(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers")
    forms = "linear_*_narrow_bf16_*,linear_int4_narrow_f16_*,grouped_linear_int4_g32_decode_bf16_*"
    cuspec(
        "generate",
        "--out",
        folder,
        "--kernels",
        f"{forms},linear_*reorder_bf16*,grouped_linear_int4_g32_reorder_bf16*,!*e5m2,unpack_weights_nvfp4*",
    )
    return codegen.load(folder, backend)


def words(codes, axis, places=range(8), bits=4):
    """Nibble i of each word holds the code at `places[i]` among eight along the axis."""
    runs = np.moveaxis(codes, axis, -1).astype(np.uint32)
    count = len(places)
    runs = np.pad(runs, [(0, 0)] * (runs.ndim - 1) + [(0, -runs.shape[-1] % count)])
    runs = runs.reshape(*runs.shape[:-1], -1, count)
    return np.moveaxis(sum(runs[..., x] << bits * i for i, x in enumerate(places)), -1, axis).view(
        "i4"
    )


class Int4:
    """Its scales have four bits, so that no weight is rounded."""

    def __init__(self, shape=(24, 256), group=64, scale=np.float16, g_idx=None, has_zeros=True):
        groups = (*shape[:-1], math.ceil(shape[-1] / group))
        self.codes, self.scales = (
            RNG.integers(0, 16, shape),
            (RNG.integers(1, 16, groups) / 64).astype(scale),
        )
        self.zeros = RNG.integers(0, 16, groups) if has_zeros else np.full(groups, 8)
        self.g_idx = np.arange(shape[-1]) // group if g_idx is None else np.asarray(g_idx)

    @property
    def weights(self):
        owners = np.broadcast_to(self.g_idx[..., None, :], self.codes.shape)
        zeros, scales = (np.take_along_axis(x, owners, -1) for x in (self.zeros, self.scales))
        return (self.codes - zeros) * scales.astype("f8")

    def compressed(self):
        zeros = {"weight_zero_point": words(self.zeros, -2)} if (self.zeros != 8).any() else {}
        shape = np.array(self.codes.shape)
        return {
            "weight_packed": words(self.codes, -1),
            "weight_scale": self.scales,
            "weight_shape": shape,
            **zeros,
        }

    def awq(self):
        codes, zeros = (words(x.mT, -1, [0, 2, 4, 6, 1, 3, 5, 7]) for x in (self.codes, self.zeros))
        return {"qweight": codes, "qzeros": zeros, "scales": self.scales.mT}

    def gptq(self, less=1):
        zeros, g_idx = words((self.zeros.mT - less) % 16, -1), self.g_idx.astype("i4")
        return {
            "qweight": words(self.codes.mT, -2),
            "qzeros": zeros,
            "scales": self.scales.mT,
            "g_idx": g_idx,
        }


def assert_multiplies_as(k, packed, weights, dtype=BF16):
    x = RNG.integers(-3, 4, (3, weights.shape[-1]))
    np.testing.assert_allclose(
        k.linear(x.astype(dtype), packed, out_dtype="f32"), x @ weights.T, 1e-6, 1e-30
    )


@pytest.mark.parametrize("group", [16, 32, 64, 128, 256, 320])
@pytest.mark.parametrize("scale", [np.float16, BF16])
def test_int4_from_each_writer(k, group, scale):
    layer = Int4((24, 320), group, scale)
    stated = {"group_size": group}
    for tensors, config in (
        (layer.compressed(), stated),
        (layer.awq(), {"quant_method": "awq", "bits": 4, "version": "GEMM", **stated}),
        (layer.gptq(), GPTQ),
        (layer.gptq(less=0), GPTQ | {"checkpoint_format": "gptq_v2"}),
    ):
        assert_multiplies_as(k, k.pack_checkpoint(tensors, config), layer.weights)


def test_int4_without_zero_points_at_an_odd_size(k):
    layer = Int4((5, 77), 77, has_zeros=False)
    assert_multiplies_as(
        k,
        k.pack_checkpoint(layer.compressed() | {"bias": np.ones(5), "input_scale": np.ones(1)}),
        layer.weights,
    )


def test_awq_has_its_own_order_of_nibbles(k):
    tensors = {
        "qweight": np.full((32, 1), 0x75316420, "i4"),
        "qzeros": np.zeros((1, 1), "i4"),
        "scales": np.ones((1, 8), "f2"),
    }
    assert k.unpack_checkpoint(k.pack_checkpoint(tensors))["codes"][:, 0].tolist() == [*range(8)]


def test_g_idx_picks_each_weights_scale(k):
    layer = Int4((8, 8), 4, g_idx=[1, 0, 0, 1, 0, 0, 0, 0], has_zeros=False)
    layer.codes[:, :4], layer.scales[:] = [9, 10, 11, 12], [1, 10]
    y = k.linear(array([[1, 2, 3, 4, 0, 0, 0, 0]], "bf16"), k.pack_checkpoint(layer.gptq(), GPTQ))
    assert y.tolist() == [[183] * 8]


@pytest.mark.parametrize("group", [32, 128])
def test_a_scattered_g_idx(k, group):
    for g_idx in (RNG.permutation(np.arange(384) // group), RNG.integers(0, 384 // group, 384)):
        layer = Int4((40, 384), group, g_idx=g_idx)
        assert_multiplies_as(k, k.pack_checkpoint(layer.gptq(), GPTQ), layer.weights)


def test_experts_each_have_their_own_g_idx(k):
    layer = Int4((3, 16, 96), 32, g_idx=RNG.integers(0, 3, (3, 96)))
    x, offsets = RNG.integers(-3, 4, (7, 96)), np.array([0, 2, 2, 7])
    y = k.grouped_linear(
        x.astype(BF16), k.pack_checkpoint(layer.gptq(), GPTQ), offsets, out_dtype="f32"
    )
    np.testing.assert_array_equal(
        y, np.concatenate([x[:2] @ layer.weights[0].T, x[2:] @ layer.weights[2].T])
    )


@pytest.mark.parametrize(("dtype", "scale"), [(BF16, np.float16), (BF16, BF16), (np.float16, BF16)])
def test_an_int4_weight_is_rounded_once_to_the_dtype_of_x(k, dtype, scale):
    layer = Int4((32, 128), 128)
    layer.scales = RNG.uniform(0.001, 0.1, layer.scales.shape).astype(scale)
    y = k.linear(np.eye(128, dtype=dtype)[:16], k.pack_checkpoint(layer.awq()), out_dtype="f32")
    np.testing.assert_array_equal(y, layer.weights.T[:16].astype("f4").astype(dtype).astype("f4"))


@pytest.mark.parametrize("group", [32, 64, 128, 384])
@pytest.mark.parametrize("is_scattered", [False, True])
def test_packing_int4_has_an_inverse(k, group, is_scattered):
    g_idx = np.arange(384) // group
    layer = Int4((2, 40, 384), group, g_idx=RNG.permutation(g_idx) if is_scattered else g_idx)
    layer.scales = RNG.integers(0, 0x7C00, layer.scales.shape).astype("u2").view("f2")
    found = k.unpack_checkpoint(k.pack_checkpoint(layer.gptq(), GPTQ))
    for name, stored in (
        ("codes", layer.codes),
        ("zero_points", layer.zeros),
        ("scales", layer.scales),
    ):
        np.testing.assert_array_equal(found[name], stored)
    assert (found.get("g_idx", g_idx) == layer.g_idx).all()


def fp4(group, rows=8):
    codes = RNG.integers(0, 16, (rows, 64))
    powers = RNG.integers(-3, 3, (rows, 64 // group))
    return (
        (codes[:, ::2] | codes[:, 1::2] << 4).astype("u1"),
        powers,
        FP4[codes] * 2.0 ** powers.repeat(group, 1),
    )


def nvfp4(divisor):
    pairs, powers, weights = fp4(16)
    tensors = {
        "weight_packed": pairs,
        "weight_scale": (2.0**powers).astype(E4M3),
        "weight_global_scale": np.array([divisor], "f4"),
    }
    return tensors, weights / divisor


def test_nvfp4_divides_or_multiplies_as_its_writer_does(k):
    tensors, weights = nvfp4(2.0**15)
    assert_multiplies_as(k, k.pack_checkpoint(tensors), weights)
    modelopt = dict(
        zip(("weight", "weight_scale", "weight_scale_2"), tensors.values(), strict=True)
    )
    assert_multiplies_as(k, k.pack_checkpoint(modelopt), weights * 2.0**30)


def test_mxfp4(k):
    pairs, powers, weights = fp4(32)
    scales = (powers + 127).astype("u1")
    for tensors in (
        {"weight_packed": pairs, "weight_scale": scales},
        {"blocks": pairs.reshape(8, 2, 16), "scales": scales},
    ):
        assert_multiplies_as(k, k.pack_checkpoint(tensors), weights)


def fp8(shape, rows=132, dtype=BF16):
    codes, scales = RNG.integers(-8, 9, (rows, 160)), 2.0 ** RNG.integers(-3, 3, shape)
    is_blocks = shape[1:] == (2,)
    spread = (
        scales.repeat(128, 0).repeat(128, 1)[:rows, :160]
        if is_blocks
        else scales.repeat(32, 1)
        if shape[1:] == (5,)
        else scales
    )
    return {"weight": codes.astype(E4M3), "weight_scale": scales.astype(dtype)}, codes * spread


@pytest.mark.parametrize("shape", [(), (1,), (132, 1), (2, 2), (132, 5)])
def test_fp8(k, shape):
    tensors, weights = fp8(shape, dtype=ml_dtypes.float8_e8m0fnu if shape == (132, 5) else BF16)
    packed = k.pack_checkpoint(tensors)
    assert_multiplies_as(k, packed, weights)
    assert_same(k.unpack_checkpoint(packed)["codes"], tensors["weight"])
    assert_same(
        k.pack_checkpoint(
            {"weight": tensors["weight"], "weight_scale_inv": tensors["weight_scale"]}
        ).strips,
        packed.strips,
    )


def test_fused_layers_keep_their_own_scales(k):
    int4 = [Int4((rows, 128)) for rows in (8, 40)]
    for parts in (
        [nvfp4(4), nvfp4(64)],
        [fp8((1,)), fp8((132, 1))],
        [fp8((2, 2)), fp8((1, 2), rows=8)],
        [(x.awq(), x.weights) for x in int4],
    ):
        tensors, weights = zip(*parts, strict=True)
        assert_multiplies_as(k, k.pack_checkpoint(tensors), np.concatenate(weights))
    fused = k.pack_checkpoint([nvfp4(4)[0], nvfp4(64)[0]])
    assert k.unpack_checkpoint(fused)["tensor_scale"].tolist() == [1 / 4] * 8 + [1 / 64] * 8
    with pytest.raises(InputError, match="need unpack_checkpoint"):
        k.unpack_weights(fused)


def test_tensors_come_back_as_tensors(k, torch):
    tensors, _ = fp8((132, 1))
    kinds = {"weight": torch.float8_e4m3fn, "weight_scale": torch.bfloat16}
    packed = k.pack_checkpoint(
        {x: torch.from_numpy(y.astype("f4")).to(kinds[x]) for x, y in tensors.items()}
    )
    assert_same(packed.strips.numpy(), k.pack_checkpoint(tensors).strips)


def without(tensors, name):
    return {x: y for x, y in tensors.items() if x != name}


LAYER = Int4()
CT, AWQ = LAYER.compressed(), LAYER.awq()
BYTES = words(LAYER.codes, -1, range(4), 8)
SCHEME = {"num_bits": 4, "type": "int", "symmetric": False, "strategy": "group", "group_size": 64}


def in_groups(*changes):
    return {
        "quant_method": "compressed-tensors",
        "config_groups": {str(i): {"weights": SCHEME | x} for i, x in enumerate(changes)},
    }


REFUSALS = [
    *((without(x, name), GPTQ if "g_idx" in x else None, f"{name} is missing") for x in (CT, AWQ, LAYER.gptq(), nvfp4(2)[0]) for name in x if name != "weight_zero_point"),
    (without(CT, "weight_zero_point"), in_groups({}), "weight_zero_point is missing"),
    (CT | {"weight_packed": BYTES}, None, "weight_packed has 8-bit codes"),
    (CT | {"weight_packed": BYTES[:, :24]}, None, "weight_packed has 3-bit codes"),
    (AWQ | {"qzeros": np.zeros((4, 6), "i4")}, None, "qzeros has 8-bit codes"),
    (CT | {"weight_scale": LAYER.scales[1:]}, None, r"weight_scale must have shape \(24, 4\)"),
    (CT | {"weight_scale": LAYER.scales.astype("f4")}, None, "weight_scale must be f16 or bf16"),
    (CT | {"pre_quant_scale": np.ones(256)}, None, "pre_quant_scale is no tensor of"),
    (CT, in_groups({"group_size": 128}), "group_size is 128, but the tensors have 64"),
    (CT, in_groups({"num_bits": 8}), "num_bits is 8"),
    (CT, in_groups({"symmetric": True}), "symmetric is true"),
    (AWQ, {"quant_method": "gptq"}, "quant_method"),
    (AWQ, {"version": "gemv"}, "gemm layout"),
    (Int4((8, 192), 128).awq(), None, "pass a config with group_size"),
    (LAYER.gptq(), None, "checkpoint_format"),
    (LAYER.gptq(), GPTQ | {"checkpoint_format": "marlin"}, "it is marlin"),
    (LAYER.gptq() | {"g_idx": np.arange(256)}, GPTQ, "g_idx names groups from 0 to 255"),
    (fp8((2, 2))[0], {"weight_block_size": [100, 100]}, "weight_block_size"),
    (fp8((1,))[0] | {"weight": np.ones((4, 4), "i1")}, None, "8-bit integer"),
    (nvfp4(1)[0] | {"weight_global_scale": np.zeros(1, "f4")}, None, "divisor"),
    ([AWQ, nvfp4(1)[0]], None, "one format"),
    ([AWQ, Int4((8, 128)).awq()], None, "same experts and depth"),
    ({"kernel": np.ones(3)}, None, "no writer"),
    (AWQ | {"scales": "big"}, None, "scales must be an array"),
    ([], None, "must map names"),
]  # fmt: skip


@pytest.mark.parametrize(("tensors", "config", "message"), REFUSALS, ids=[x[2] for x in REFUSALS])
def test_what_is_wrong_is_named(k, tensors, config, message):
    with pytest.raises(InputError, match=message):
        k.pack_checkpoint(tensors, config)


def test_one_of_several_schemes_is_enough(k):
    assert_multiplies_as(k, k.pack_checkpoint(CT, in_groups({"num_bits": 8}, {})), LAYER.weights)


def test_a_config_straight_from_transformers_holds_tuples(k):
    tensors = fp8((2, 2))[0]
    given = k.pack_checkpoint(tensors, {"weight_block_size": (128, 128)})
    assert np.array_equal(given.strips, k.pack_checkpoint(tensors).strips)
