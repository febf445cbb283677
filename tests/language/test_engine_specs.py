"""docs/examples/engine_specs.py against plain NumPy, on an engine's layouts and with no copy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import codegen
from tests.support import ROOT, assert_same, cuspec

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("engine") / "generated"
    cuspec(
        "generate",
        "--specs",
        ROOT / "docs/examples/engine_specs.py",
        "--dtypes",
        "bf16",
        "--out",
        out,
    )
    return out


@pytest.fixture(scope="module")
def k(folder, backend):
    """On a GPU, NumPy's arrays are copied there and back."""
    return codegen.load(folder, backend, copy=False)


def normal(*shape, dtype=bfloat16):
    return rng.normal(size=shape).astype(dtype)


def wide(*arrays):
    return [x.astype(np.float64) for x in arrays]


def assert_near(actual, exact, within=2**-7):
    assert actual.shape == exact.shape
    np.testing.assert_allclose(actual.astype(np.float64), exact, rtol=within, atol=1e-5)


def to_fp8(x):
    return np.clip(x, -448, 448).astype(float8_e4m3fn)


def angles(positions, width):
    found = rng.uniform(0, 6, (positions, width // 2))
    return np.concatenate([np.cos(found), np.sin(found)], -1).astype("f4")


def turned(a, b, cos_sin):
    c, s = np.split(cos_sin, 2, -1)
    return a * c - b * s, b * c + a * s


def test_a_paged_write_takes_slices_of_qkv_and_skips_padding(k):
    qkv, caches = normal(4, 8, 16), normal(2, 3, 16, 2, 16)
    slot, expected = np.array([[37], [-1], [0], [47]]), caches.copy()
    expected.reshape(2, 48, 2, 16)[:, [37, 0, 47]] = qkv[[0, 2, 3], 4:6], qkv[[0, 2, 3], 6:]
    assert k.store_kv(qkv[:, 4:6], qkv[:, 6:], slot, *caches) is None
    assert_same(caches, expected)


def test_a_write_in_fp8(k):
    keys, cache = normal(3, 2, 40) * bfloat16(200), np.zeros((5, 2, 40), float8_e4m3fn)
    k.store_keys(keys, np.array([[4], [1], [2]]), cache, scale=0.5)
    assert_same(cache[[4, 1, 2]], to_fp8(keys.astype("f4") * 2))
    assert not cache[[0, 3]].view("u1").any()


def test_a_concatenated_write(k):
    latent, rope, cache = normal(3, 512), normal(3, 64), np.zeros((4, 576), bfloat16)
    k.store_latent(latent, rope, np.array([3, 0, 1]), cache)
    assert_same(cache[[3, 0, 1]], np.concatenate([latent, rope], -1))


def test_norm_and_rope_in_place_on_some_heads(k):
    qkv, weight, cos_sin = normal(3, 6, 128), normal(5, 128), angles(9, 128)
    position, before = np.array([[8], [0], [3]]), qkv.copy()
    x, w = wide(qkv[:, :5], weight)
    normed = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w
    k.norm_rope(qkv[:, :5], weight, position, cos_sin, out=qkv[:, :5])
    assert_near(qkv[:, :5], np.concatenate(turned(*np.split(normed, 2, -1), cos_sin[position]), -1))
    assert_same(qkv[:, 5], before[:, 5])


def test_partial_and_interleaved_rope(k):
    x, position = normal(3, 2, 80), np.array([[2], [0], [1]])
    (exact,), cos_sin = wide(x), angles(3, 32)
    parts = (*turned(exact[..., :16], exact[..., 16:32], cos_sin[position]), exact[..., 32:])
    assert_near(k.partial_rope(x, position, cos_sin), np.concatenate(parts, -1))
    cos_sin = angles(3, 80)
    pairs = np.stack(turned(exact[..., ::2], exact[..., 1::2], cos_sin[position]), -1)
    assert_near(k.interleaved_rope(x, position, cos_sin), pairs.reshape(x.shape))


def test_an_embedding(k):
    table, tokens = normal(7, 33), np.array([[6, 0], [-1, 6]], "i4")
    assert_same(k.embed(tokens, table), np.where(tokens[..., None] < 0, bfloat16(0), table[tokens]))


def test_tokens_go_to_their_experts_and_back(k):
    x, by_expert = normal(3, 72), np.zeros((12, 72), bfloat16)
    target, weights = rng.permutation(12).reshape(3, 4).astype("i4"), rng.random((3, 4), "f4")
    k.moe_permute(x[:, None], target, by_expert)
    assert_same(by_expert[target], np.repeat(x[:, None], 4, 1))
    results = normal(12, 72)
    exact = (wide(results)[0][target] * weights[..., None]).sum(1)
    assert_near(k.moe_unpermute(results, target, weights), exact)


def test_adaln_with_the_parts_of_one_modulation(k):
    x, branch, modulation = normal(2, 5, 96), normal(2, 5, 96), np.split(normal(2, 1, 288), 3, -1)
    y, total = k.gated_adaln(x, branch, *modulation)
    x, branch, gate, scale, shift = wide(x, branch, *modulation)
    assert_near(total, x + gate * branch)
    centred = wide(total)[0] - wide(total)[0].mean(-1, keepdims=True)
    assert_near(y, centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-6) * (1 + scale) + shift)


def test_a_delta_net_step(k):
    given = normal(2, 3, 1, 128), normal(2, 3, 1, 128), normal(2, 3, 5), -rng.random((2, 3, 1), "f4"), normal(2, 3, 1)  # fmt: skip
    states, slot = normal(4, 3, 5, 128, dtype="f4"), np.array([3, 1], "i4")
    (q, key, v, decay, beta), expected = wide(*given), wide(states)[0]
    decayed = expected[slot] * np.exp(decay)[..., None]
    expected[slot] = decayed + (beta * (v - (decayed * key).sum(-1)))[..., None] * key
    assert_near(k.delta_step(*given, slot[:, None, None], states), (expected[slot] * q).sum(-1))
    assert_near(states, expected, within=1e-3)


def test_a_convolution_s_step_moves_its_history(k):
    x, weight, history, slot = normal(2, 40), normal(160), normal(3, 120), np.array([2, 0], "i4")
    window = np.concatenate([history[slot], x], -1)
    total = (wide(window)[0] * wide(weight)[0]).reshape(2, 4, 40).sum(1)
    assert_near(k.conv_step(x, weight, slot, history), total / (1 + np.exp(-total)))
    assert_same(history[slot], window[:, 40:])


def test_a_token_bitmask(k):
    logits, is_allowed = normal(2, 100), rng.random((2, 128)) < 0.5
    words = np.packbits(is_allowed, -1, "little").view("i4")
    assert_same(
        k.mask_tokens(logits, words), np.where(is_allowed[:, :100], logits, bfloat16("-inf"))
    )


def test_int4_weights(k):
    codes, zeros, scales = rng.integers(0, 16, (3, 256)), rng.integers(0, 16, (3, 2)), normal(3, 2)
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).astype("u1")
    exact = (codes - zeros.repeat(128, 1)) * wide(scales)[0].repeat(128, 1)
    assert_same(k.dequantize_int4(packed, scales, zeros.astype("u1")), exact.astype(bfloat16))


def test_fp8_with_column_major_scales(k):
    gate_up, scales = normal(5, 768), np.zeros((3, 5), "f4").T
    codes, _ = k.silu_mul_quantize(gate_up, out={"scales": scales})
    gate, up = np.split(wide(gate_up)[0], 2, -1)
    gated = gate / (1 + np.exp(-gate)) * up
    assert_near(scales, abs(gated).reshape(5, 3, 128).max(-1) / 448, within=1e-3)
    assert_near(wide(codes)[0] * scales.repeat(128, 1), gated, within=2**-3)


def test_delayed_scaling(k):
    x = normal(300, 70)
    codes, amax = k.quantize_delayed(x[:, 3:], scale=2**-8)
    assert_same(codes, to_fp8(x[:, 3:].astype("f4") * 256))
    assert (amax.shape, amax.item()) == ((), abs(x[:, 3:].astype("f4")).max())


@pytest.mark.slow
def test_they_all_verify(folder, backend, every_build):
    assert " 0 failed, 0 unverified" in cuspec("verify", folder, "--backend", backend).out
