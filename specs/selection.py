"""Scans and sampling along a row."""

import math
from typing import Any

from codegen import PerRow, Seed, Value, exp2, rowwise, where

LOG2_E = math.log2(math.e)
EVERY_TOKEN = 2**31 - 1  # as a k; like a p above 1, it takes no pass over the row


@rowwise(dtypes="f32 f16 bf16")
def cumsum(x: Value) -> Any:
    """The running sum along the last axis."""
    return x.cumsum()


@rowwise(dtypes="f32 f16 bf16", inputs={"temperature": "f32", "top_k": "i32", "top_p": "f32"})
def sample(
    logits: Value, temperature: PerRow, top_k: PerRow, top_p: PerRow, seeds: PerRow[Seed]
) -> Any:
    """Draws a token from the softmax of logits / temperature, after top-k and then top-p. A
    temperature of 0 gives the argmax, and a top_k of 0 or less keeps all."""
    is_random, best = temperature > 0, logits.argmax()
    peak, sharpness = logits.at(best), where(is_random, LOG2_E / temperature, math.inf)
    k = where(is_random & (top_k > 0), top_k, EVERY_TOKEN)
    p = where(is_random & (top_p < 1), top_p, 2)
    odds = where(logits == peak, 1, exp2((logits - peak) * sharpness))
    weights = where(logits.in_top_k(k), odds, 0)
    drawn = where(weights.in_top_p(p), weights, 0).sample(seeds)
    return where(is_random, drawn, best).to("i32")
