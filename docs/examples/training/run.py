"""Trains one transformer block twice in bf16: with generated kernels, and in plain PyTorch.

cuspec generate && python run.py [--compile]
"""

import argparse
from pathlib import Path

import torch
from torch.nn import functional

import codegen

VOCABULARY, WIDTH, HEADS, HIDDEN, TOKENS, BATCH, STEPS = 211, 96, 4, 250, 33, 32, 200


class PlainOps:
    def layer_norm(self, x, weight, bias):
        return functional.layer_norm(x, weight.shape, weight, bias)

    def add_rms_norm(self, x, residual, weight):
        total = x + residual
        return functional.rms_norm(total, weight.shape, weight, 1e-5), total

    def softmax(self, x):
        return x.softmax(-1)

    def silu_mul(self, gate, up):
        return functional.silu(gate) * up

    def cross_entropy(self, logits, labels):
        return functional.cross_entropy(logits.float().mT, labels, reduction="none")


def initial_weights():
    matrices = {
        "embedding": (VOCABULARY, WIDTH),
        "positions": (TOKENS, WIDTH),
        "attention": (WIDTH, 3 * WIDTH),
        "mixing": (WIDTH, WIDTH),
        "widening": (WIDTH, 2 * HIDDEN),
        "narrowing": (HIDDEN, WIDTH),
        "head": (WIDTH, VOCABULARY),
    }
    weights = {name: torch.randn(shape) / 10 for name, shape in matrices.items()}
    weights |= {name: torch.ones(WIDTH) for name in ("first_norm", "second_norm", "last_norm")}
    weights["bias"] = torch.zeros(WIDTH)
    return {name: x.cuda().requires_grad_() for name, x in weights.items()}


def loss_of(ops, weights, text):
    w = {name: x.bfloat16() for name, x in weights.items()}
    residual = w["embedding"][text[:, :-1]] + w["positions"]
    x = ops.layer_norm(residual, w["first_norm"], w["bias"])
    queries, keys, values = (
        (x @ w["attention"]).view(BATCH, TOKENS, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    )
    future = x.new_full((TOKENS, TOKENS), -torch.inf).triu(1)
    shares = ops.softmax(queries @ keys.mT * (WIDTH // HEADS) ** -0.5 + future)
    x = (shares @ values).transpose(1, 2).flatten(2) @ w["mixing"]
    x, residual = ops.add_rms_norm(x, residual, w["second_norm"])
    x = ops.silu_mul(*(x @ w["widening"]).chunk(2, -1)) @ w["narrowing"]
    x, _ = ops.add_rms_norm(x, residual, w["last_norm"])
    return ops.cross_entropy(x @ w["head"], text[:, 1:]).mean()


def sample_text():
    """Each token follows from the last but one, so only attention can predict it."""
    text = torch.randint(VOCABULARY, (BATCH, TOKENS + 1))
    for i in range(2, TOKENS + 1):
        text[:, i] = (3 * text[:, i - 2] + torch.randint(2, (BATCH,))) % VOCABULARY
    return text.cuda()


def train(ops, loss_function):
    torch.manual_seed(0)
    weights, losses = initial_weights(), []
    optimizer = torch.optim.AdamW(weights.values(), lr=3e-3)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = loss_function(ops, weights, sample_text())
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).cpu()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="run ours under torch.compile")
    wants_compiled = parser.parse_args().compile
    k = codegen.load(Path(__file__).with_name("generated"), backend="cuda")
    ours = train(k, torch.compile(loss_of, fullgraph=True) if wants_compiled else loss_of)
    plain = train(PlainOps(), loss_of)
    for step in (0, *range(24, STEPS, 25)):
        print(f"step {step + 1:3}: loss {ours[step]:.4f}, in plain PyTorch {plain[step]:.4f}")
    gap = float((ours / plain - 1).abs().max())
    print(f"largest gap between the losses: {gap:.2%}")
    if not (gap < 0.03 and ours[-1] < ours[0] / 2):
        raise SystemExit("the losses do not fall together")


if __name__ == "__main__":
    main()
