"""Generates text with SmolLM2 on generated kernels, for two prompts at once, with a paged cache.

pip install torch transformers && cuspec generate && python run.py [--backend cuda] [--fp4]

With --checkpoint, the weights come from a folder that compressed-tensors wrote; see quantize.py.
"""

import argparse
import itertools
import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from torch.nn.functional import scaled_dot_product_attention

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
PROMPTS = ["The capital of France is", "Once upon a time, in a village by the sea, there lived"]
PAGE_SIZE = 16


class Stored:
    """A quantized checkpoint, as it lies on disk."""

    def __init__(self, folder, device):
        self.config = json.loads((folder / "config.json").read_bytes())["quantization_config"]
        self.tensors = load_file(folder / "model.safetensors", device)

    def layer(self, name):
        parts = ((*key.rpartition("."), tensor) for key, tensor in self.tensors.items())
        return {last: tensor for start, _, last, tensor in parts if start == name}


class Layer:
    def __init__(self, engine, source):
        attention, mlp, place = source.self_attn, source.mlp, engine.place
        self.qkv = engine.product(attention.q_proj, attention.k_proj, attention.v_proj)
        self.output = engine.product(attention.o_proj)
        self.gate_up, self.down = (
            engine.product(mlp.gate_proj, mlp.up_proj),
            engine.product(mlp.down_proj),
        )
        self.input_norm = place(source.input_layernorm.weight)
        self.mlp_norm = place(source.post_attention_layernorm.weight)
        self.keys, self.values = place(torch.zeros(2, *engine.cache_shape))


class Engine:
    """Attention is PyTorch's, and so are the products unless the weights are packed."""

    def __init__(self, k, model, options, sequences, longest):
        self.k, self.config, self.is_packed = k, model.config, options.fp4
        self.device, self.dtype = options.backend, options.dtype
        self.names = {module: name for name, module in model.named_modules()}
        self.stored = options.checkpoint and Stored(options.checkpoint, self.device)
        config, pages_each = model.config, -(-longest // PAGE_SIZE)
        self.width = config.hidden_size // config.num_attention_heads
        pages = sequences * pages_each
        self.cache_shape = (pages, PAGE_SIZE, config.num_key_value_heads, self.width)
        self.page_table = torch.randperm(pages).view(sequences, pages_each).to(self.device)
        angles = torch.arange(longest)[:, None] * model.model.rotary_emb.inv_freq
        self.cos_sin = torch.cat([angles.cos(), angles.sin()], -1).to(self.device)
        self.embeddings = self.place(model.model.embed_tokens.weight)
        self.last_norm = self.place(model.model.norm.weight)
        self.layers = [Layer(self, x) for x in model.model.layers]

    def place(self, tensor):
        return tensor.to(self.device, self.dtype)

    def product(self, *linears):
        """With these layers' weights side by side."""
        if self.stored:
            layers = [self.stored.layer(self.names[x]) for x in linears]
            fused = self.k.pack_checkpoint(layers, self.stored.config)
            return lambda x: self.k.linear(x, fused)
        weight = self.place(torch.cat([x.weight for x in linears]))
        if not self.is_packed:
            return lambda x: x @ weight.T
        quantized = self.k.nvfp4_quantize(weight)
        # The model keeps the quantized values, so that it can be compared with.
        rounded = self.k.nvfp4_dequantize(*quantized, "f32").split(
            [x.out_features for x in linears]
        )
        for linear, values in zip(linears, rounded, strict=True):
            linear.weight.copy_(values)
        packed = self.k.pack_weights(*quantized)
        return lambda x: self.k.linear(x, packed)

    def attend(self, q, layer, sequence, position):
        keys, values = (
            x[self.page_table[sequence]].flatten(1, 2).transpose(1, 2)
            for x in (layer.keys, layer.values)
        )
        is_seen = torch.arange(keys.shape[2], device=self.device) <= position[..., None, None]
        return scaled_dot_product_attention(
            q[:, :, None], keys, values, is_seen, enable_gqa=True
        ).flatten(1)

    def step(self, batch):
        """The logits after each of these (sequence, position, token). A layer takes 5 kernels."""
        k, eps = self.k, self.config.rms_norm_eps
        heads, kv_heads = self.config.num_attention_heads, self.config.num_key_value_heads
        sequence, position, token = torch.tensor(batch, device=self.device).T
        page = self.page_table[sequence, position // PAGE_SIZE][:, None]
        position = position[:, None]  # which all heads share
        offset = position % PAGE_SIZE
        residual = k.embed(token, self.embeddings)
        x = k.rms_norm(residual, self.layers[0].input_norm, eps)
        norms = [*(layer.input_norm for layer in self.layers[1:]), self.last_norm]
        for layer, next_norm in zip(self.layers, norms, strict=True):
            qkv = layer.qkv(x).view(len(batch), -1, self.width)
            q, keys, values = qkv.split([heads, kv_heads, kv_heads], 1)
            q_and_keys = qkv[:, :-kv_heads]
            k.rotate(q_and_keys, position, self.cos_sin, out=q_and_keys)
            k.store_kv(keys, values, page, offset, layer.keys, layer.values)
            attended = layer.output(self.attend(q, layer, sequence, position))
            x, residual = k.add_rms_norm(attended, residual, layer.mlp_norm, eps)
            gated = k.silu_mul(*layer.gate_up(x).chunk(2, -1))
            x, residual = k.add_rms_norm(layer.down(gated), residual, next_norm, eps)
        return x @ self.embeddings.T


def sampler(k, options, count):
    """From a row of logits for each prompt to its next token. Each draw has a seed of its own."""
    limits = (
        (options.temperature, torch.float32),
        (options.top_k, torch.int32),
        (options.top_p, torch.float32),
    )
    settings = [torch.full((count,), x, dtype=dtype, device=options.backend) for x, dtype in limits]
    return lambda logits: k.sample(
        logits, *settings, torch.randint(2**62, (count,), device=options.backend)
    )


def generate(engine, sample, prompts, count):
    """The first step takes every token of the prompts, and each later one a token of each."""
    texts = [list(x) for x in prompts]
    batch = [(i, *place) for i, text in enumerate(texts) for place in enumerate(text)]
    lasts = [end - 1 for end in itertools.accumulate(map(len, texts))]
    logits = engine.step(batch)[lasts]
    for remaining in reversed(range(count)):
        for text, token in zip(texts, sample(logits).tolist(), strict=True):
            text.append(token)
        if remaining:
            logits = engine.step([(i, len(text) - 1, text[-1]) for i, text in enumerate(texts)])
    return texts


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--prompt", action="append", help="may be given several times")
    parser.add_argument("--tokens", type=int, default=20, help="how many to add to each prompt")
    parser.add_argument("--temperature", type=float, default=0, help="0 is greedy")
    parser.add_argument("--top-k", type=int, default=50)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--random-weights", action="store_true", help="download nothing")
    parser.add_argument("--fp4", action="store_true", help="NVFP4 weights, and bf16 for f32")
    parser.add_argument("--checkpoint", type=Path, help="quantized weights, likewise")
    options = parser.parse_args()
    if options.checkpoint and (options.fp4 or options.random_weights):
        parser.error("--checkpoint brings its own weights")
    options.dtype = torch.bfloat16 if options.fp4 or options.checkpoint else torch.float32
    torch.manual_seed(0)
    if options.random_weights:
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**ARCHITECTURE))
        encode, decode = str.encode, str
    else:
        # For the comparison at the end, compressed-tensors decodes a checkpoint in its own way.
        decoded = (
            {"quantization_config": transformers.CompressedTensorsConfig(dequantize=True)}
            if options.checkpoint
            else {}
        )
        model = transformers.AutoModelForCausalLM.from_pretrained(
            options.checkpoint or MODEL, **decoded
        ).float()
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        encode, decode = tokenizer.encode, tokenizer.decode
    prompts = [encode(x) for x in options.prompt or PROMPTS]

    # With copy=False, a call that would copy an array raises an error instead.
    k = codegen.load(Path(__file__).with_name("generated"), options.backend, copy=False)
    engine = Engine(k, model, options, len(prompts), max(map(len, prompts)) + options.tokens)
    same, total = 0, options.tokens * len(prompts)
    for prompt, text in zip(
        prompts,
        generate(engine, sampler(k, options, len(prompts)), prompts, options.tokens),
        strict=True,
    ):
        print(repr(decode(text)))
        theirs = model(torch.tensor([text[:-1]])).logits[0, len(prompt) - 1 :].argmax(-1)
        same += int((theirs == torch.tensor(text[len(prompt) :])).sum())
    print(f"{same} of {total} tokens are the greedy choice of transformers in f32")
    if same < total and options.dtype == torch.float32 and not options.temperature:
        raise SystemExit("in f32 they should all be")


if __name__ == "__main__":
    main()
