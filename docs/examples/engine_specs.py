"""The memory-bound kernels of an LLM engine, each one launch on the engine's own layout.

cuspec generate --specs engine_specs.py && cuspec verify

T counts tokens, B sequences, and D the width of a head. docs/addressing.md explains them.
"""

from codegen import (
    OnDevice,
    PerColumn,
    PerGroup,
    PerRow,
    Seed,
    Table,
    column,
    concat,
    exp,
    interleave,
    maximum,
    rowwise,
    sigmoid,
    silu,
    where,
)

PAGE_SIZE = 16
TOP_K = 4  # the experts that each token goes to
LARGEST_FP8 = 448


@rowwise(dtypes="f16 bf16", inputs={"slot": "i64"})
def store_kv(k, v, slot: PerRow, k_cache: Table, v_cache: Table):
    """Writes keys and values to a paged cache.

    k and v are (T, heads, D), slot is (T, 1), and the caches are (pages, PAGE_SIZE, heads, D).
    """
    page, offset = slot // PAGE_SIZE, slot % PAGE_SIZE
    k_cache.put((page, offset), k)
    v_cache.put((page, offset), v)


@rowwise(dtypes="f16 bf16", inputs={"slot": "i64", "k_cache": "f8e4m3"})
def store_keys(k, slot: PerRow, k_cache: Table, *, scale: OnDevice):
    """k is (T, heads, D), slot is (T, 1), and the cache is (slots, heads, D)."""
    k_cache.put(slot, (k / scale).to("f8e4m3", saturate=True))


@rowwise(dtypes="f16 bf16", inputs={"slot": "i64"})
def store_latent(latent, k_rope, slot: PerRow, cache: Table):
    """MLA's cache has a token's latent vector and its rotated key side by side in one row."""
    cache.put(slot, concat(latent, k_rope))


def rotated(a, b, cos_sin):
    cosine, sine = cos_sin.chunk(2)
    return a * cosine - b * sine, b * cosine + a * sine


@rowwise(
    dtypes="f16 bf16",
    inputs={"position": "i64", "cos_sin": "f32"},
    columns=128,
    gradient=["x", "weight"],
)
def norm_rope(x, weight, position: PerRow, cos_sin: Table, *, eps=1e-6):
    """An RMS norm of each head, and then rotary embedding.

    x is (T, heads, D), weight is (heads, D) or (D,), position is (T, 1), and cos_sin is
    (positions, D), with the cosines in its first half.
    """
    a, b = (x.rms_normalized(eps) * weight).chunk(2)
    return concat(*rotated(a, b, cos_sin[position]))


@rowwise(dtypes="f16 bf16", inputs={"position": "i64", "cos_sin": "f32"})
def partial_rope(x, position: PerRow, cos_sin: Table):
    """Rotates the first 32 columns of each head, as Phi does."""
    return concat(*rotated(x[:16], x[16:32], cos_sin[position]), x[32:])


@rowwise(dtypes="f16 bf16", inputs={"position": "i64", "cos_sin": "f32"})
def interleaved_rope(x, position: PerRow, cos_sin: Table):
    """Rotates neighbouring columns, as GPT-J does."""
    return interleave(*rotated(x[0::2], x[1::2], cos_sin[position]))


@rowwise(dtypes="f16 bf16", inputs={"token": "i32"})
def embed(token: PerRow, embeddings: Table):
    """Each token's row of the table, or zeros for a negative token."""
    return embeddings[token]


@rowwise(dtypes="f16 bf16", inputs={"target": "i32"})
def moe_permute(x, target: PerRow, by_expert: Table):
    """Copies each token to its experts' rows. x is (T, 1, K), and target is (T, TOP_K)."""
    by_expert.put(target, x)


@rowwise(dtypes="f16 bf16", inputs={"sources": "i32", "weights": "f32"})
def moe_unpermute(by_expert: Table, sources, weights):
    """The weighted sum of each token's rows. sources and weights are (T, TOP_K)."""
    first, *others = (weights.at(i) * by_expert[sources.at(i)] for i in range(TOP_K))
    return sum(others, first)


@rowwise(dtypes="f16 bf16")
def gated_adaln(x, branch, gate, scale, shift, *, eps=1e-6):
    """A DiT block's gated residual, and its modulated layer norm.

    x and branch are (B, T, K), and the other three (B, 1, K).
    """
    total = (x + gate * branch).to(x.dtype)
    return {"y": total.standardized(eps) * (1 + scale) + shift, "total": total}


@rowwise(
    dtypes="f16 bf16",
    inputs={"decay": "f32", "slot": "i32", "states": "f32"},
    domain={"decay": (-20, 0)},
    columns=128,
)
def delta_step(q, k, v: PerRow, decay: PerRow, beta: PerRow, slot: PerRow, states: Table):
    """One token of a gated delta net. A row is one value's entry for every key.

    q and k are (B, heads, 1, D), v is (B, heads, V), decay and beta are (B, heads, 1), slot is
    (B, 1, 1), and states is (slots, heads, V, D).
    """
    decayed = states[slot] * exp(decay)
    correction = beta * (v - (decayed * k).sum())
    state = decayed + correction * k
    states.put(slot, state)
    return (state * q).sum()


@rowwise(dtypes="f16 bf16", inputs={"slot": "i32"})
def conv_step(x, weight: PerColumn, slot: PerRow, history: Table):
    """One token of a causal depthwise convolution with 4 taps, and then SiLU.

    x is (B, K), weight is (4 K,), and history is (slots, 3 K), both with the oldest tap first.
    """
    window = (*history[slot].chunk(3), x)
    history.put(slot, concat(*window[1:]))
    first, *others = (tap * value for tap, value in zip(weight.chunk(4), window, strict=True))
    return silu(sum(others, first))


@rowwise(dtypes="f32 bf16", inputs={"allowed": "i32"})
def mask_tokens(logits, allowed: PerGroup[32]):
    """Applies a grammar's bitmask, in which each word has a bit for each of 32 tokens."""
    return where((allowed >> (column() & 31)) & 1 != 0, logits, float("-inf"))


@rowwise(dtypes="f16 bf16", inputs={"codes": "u4x2", "zeros": "u8"})
def dequantize_int4(codes, scales: PerGroup[128], zeros: PerGroup[128]):
    """Weights of 4 bits, with a scale and a zero point for each group of 128."""
    return (codes - zeros) * scales


@rowwise(dtypes="f16 bf16")
def silu_mul_quantize(gate_up):
    """SwiGLU on the halves of a row, as fp8 in groups of 128. The scales may be column-major."""
    gate, up = gate_up.chunk(2)
    gated = silu(gate) * up
    scale = maximum(abs(gated).max(group=128), 1e-10) / LARGEST_FP8
    return {"codes": (gated / scale).to("f8e4m3", saturate=True), "scales": scale.to("f32")}


@rowwise(dtypes="f16 bf16")
def quantize_delayed(x, *, scale: OnDevice):
    """fp8 by an earlier step's scale, and the largest magnitude, from which the next is made."""
    codes = (x / scale).to("f8e4m3", saturate=True)
    return {"codes": codes, "amax": abs(x).max(axis=None).to("f32")}


@rowwise(dtypes="f32 bf16", columns=(32, 128), gradient=True)
def route_gpt_oss(logits):
    """The best 4 experts, and the softmax of just their logits."""
    best, ids = logits.topk(4)
    odds = exp(best - best.max())
    return {"weights": (odds / odds.sum()).to("f32"), "ids": ids}


@rowwise(dtypes="f32 bf16", columns=128)
def route_qwen(logits):
    """The best 8 experts by the softmax of all logits, with weights that sum to 1."""
    odds = exp(logits - logits.max())
    best, ids = (odds / odds.sum()).topk(8)
    return {"weights": (best / best.sum()).to("f32"), "ids": ids}


@rowwise(dtypes="f32 bf16", inputs={"bias": "f32"}, columns=256, gradient=["logits"])
def route_deepseek(logits, bias: PerColumn):
    """The best 4 of 8 groups, and the best 8 experts in those. The bias only steers the choice."""
    scores = sigmoid(logits)
    biased = scores + bias
    merit = biased.topk(2, group=32).values.sum()
    ids = where(merit.in_top_k(4), biased, float("-inf")).topk(8).ids
    chosen = scores.at(ids)
    return {"weights": (chosen / chosen.sum()).to("f32"), "ids": ids}


@rowwise(dtypes="f32 bf16", inputs={"min_p": "f32"})
def sample_min_p(logits, min_p: PerRow, seeds: PerRow[Seed]):
    """Draws among the tokens that are at least min_p times as likely as the likeliest."""
    odds = exp(logits - logits.max())
    return where(odds >= min_p, odds, 0).sample(seeds)
