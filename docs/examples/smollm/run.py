"""Runs SmolLM2 on generated kernels, and checks its logits against those of transformers.

pip install torch transformers && cuspec generate && python run.py [--backend cuda] [--fp4]
"""

import argparse
from pathlib import Path

import ml_dtypes
import torch
import transformers

import codegen

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ARCHITECTURE = {
    "vocab_size": 49152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000.0,
    "tie_word_embeddings": True,
}


def as_numpy(tensor):
    array = tensor.float().numpy()
    return array.astype(ml_dtypes.bfloat16) if tensor.dtype == torch.bfloat16 else array


def packed_as_nvfp4(k, place, model):
    """The layers' projections. The model keeps their quantized values, to be compared with."""
    packed = {}
    for name, layer in model.named_modules():
        if name.endswith("_proj"):
            quantized = k.nvfp4_quantize(place(layer.weight.bfloat16()))
            packed[name] = k.pack_weights(*quantized)
            layer.weight.copy_(torch.as_tensor(k.nvfp4_dequantize(*quantized, "f32")))
    return packed


def forward(k, place, model, tokens, packed):
    """All arithmetic is in the kernels `k`. `place` puts a tensor where they can read it."""
    config, count = model.config, len(tokens)
    weights = {name: place(x.bfloat16()) for name, x in model.state_dict().items()}
    groups, eps = config.num_key_value_heads, config.rms_norm_eps
    width = config.hidden_size // config.num_attention_heads
    angles = torch.arange(count)[:, None] * model.model.rotary_emb.inv_freq
    cos, sin = place(angles.cos()), place(angles.sin())
    future = place(torch.full((count, count), -torch.inf).triu(1).bfloat16())

    def linear(x, name):
        return k.linear(x, packed[name]) if packed else k.matmul(x, weights[f"{name}.weight"].T)

    def heads(x):  # as (group, head in the group, token, width)
        return x.reshape(count, groups, -1, width).swapaxes(0, 1).swapaxes(1, 2)

    def attention(x, name):
        queries, keys, values = (heads(linear(x, f"{name}.{part}_proj")) for part in "qkv")
        scores = k.matmul(k.rope(queries, cos, sin), k.rope(keys, cos, sin).swapaxes(2, 3))
        shares = k.softmax(k.add(k.affine(scores, mul=width**-0.5), future))
        mixed = k.matmul(shares, values).swapaxes(1, 2).swapaxes(0, 1)
        return linear(mixed.reshape(count, -1), f"{name}.o_proj")

    layers = [f"model.layers.{i}" for i in range(config.num_hidden_layers)]
    norms = [weights[f"{name}.input_layernorm.weight"] for name in layers]
    norms.append(weights["model.norm.weight"])
    residual = weights["model.embed_tokens.weight"][tokens]
    x = k.rms_norm(residual, norms[0], eps)
    for name, next_norm in zip(layers, norms[1:], strict=True):
        norm = weights[f"{name}.post_attention_layernorm.weight"]
        x, residual = k.add_rms_norm(attention(x, f"{name}.self_attn"), residual, norm, eps)
        x = k.silu_mul(linear(x, f"{name}.mlp.gate_proj"), linear(x, f"{name}.mlp.up_proj"))
        x, residual = k.add_rms_norm(linear(x, f"{name}.mlp.down_proj"), residual, next_norm, eps)
    return k.matmul(x, weights["lm_head.weight"].T, out_dtype="f32")


def centred(logits):
    """A shift of all of a token's logits changes no probability, and bf16 makes large ones."""
    return logits - logits.mean(-1, keepdim=True)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--fp4", action="store_true", help="quantize the projections to NVFP4")
    options = parser.parse_args()
    if options.random_weights:
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**ARCHITECTURE))
        for parameter in model.parameters():
            parameter.copy_(parameter.bfloat16())
        tokens, spell = list(options.prompt.encode()), str
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).float()
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        tokens, spell = tokenizer.encode(options.prompt), tokenizer.decode

    k = codegen.load(Path(__file__).with_name("generated"), backend=options.backend)
    place = torch.Tensor.cuda if options.backend == "cuda" else as_numpy
    packed = packed_as_nvfp4(k, place, model) if options.fp4 else {}
    ours = torch.as_tensor(forward(k, place, model, tokens, packed)).cpu()
    exact = model(torch.tensor([tokens])).logits[0]
    theirs = model.bfloat16()(torch.tensor([tokens])).logits[0]
    error, their_error = (
        float(centred(x - exact).norm() / centred(exact).norm()) for x in (ours, theirs)
    )
    print(
        f"next token: {spell(int(ours[-1].argmax()))!r}, in f32: {spell(int(exact[-1].argmax()))!r}"
    )
    print(f"error of the logits against f32: {error:.2%}; transformers in bf16: {their_error:.2%}")
    if not error <= 1.5 * their_error:
        raise SystemExit("the logits are further off than bf16 explains")


if __name__ == "__main__":
    main()
