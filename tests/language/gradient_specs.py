"""Specs that between them take a gradient through every primitive, reducer and extent."""

import codegen
from codegen import (
    PerColumn,
    PerGroup,
    PerRow,
    clamp,
    column,
    elementwise,
    exp,
    floor,
    leaky_relu,
    log,
    maximum,
    minimum,
    relu,
    rowwise,
    sqrt,
    where,
)

UNARY = "neg abs sqrt rsqrt reciprocal exp exp2 expm1 log log2 log1p sin cos tanh erf erfc softplus"


@elementwise(dtypes="f32", gradient=True, domain={"x": (0.25, 2), "y": (0.25, 2)})
def everything(x, y):
    return sum(getattr(codegen, name)(x) for name in UNARY.split()) + x**y + x**3 + 2**y - x / y


@elementwise(dtypes="f32", gradient=True)
def kinks(a, b, c, d, e, f, g):
    limited = clamp(c, min=-1, max=1)
    return (
        relu(a) + leaky_relu(b, negative_slope=0.25) + limited + maximum(d, e) + abs(f) + floor(g)
    )


@elementwise(dtypes="f32", gradient=True)
def guarded(x):
    root = sqrt(x)
    return where(x > 1, root, 0) + where(x > 4, root, x) + where(x <= 0, x, log(x))


@elementwise(dtypes="bf16", inputs={"scale": "f32", "keep": "bool"}, gradient=True)
def rounded(x, scale, keep):
    return {"y": where(keep, (x * scale).to("f8e4m3"), 0).to("f16"), "positive": x > 0}


@rowwise(dtypes="f32", gradient=True)
def statistics(x, weight: PerColumn, shift: PerRow, unused: PerColumn):
    spread = x.var() + x.max() - minimum(x, weight).min() + weight.sum()
    return {"spread": spread * shift, "lse": x.logsumexp(), "moved": x - x.mean() + shift}


@rowwise(dtypes="f32", gradient=True)
def by_groups(x, scales: PerGroup[4], gain: PerRow):
    peaks = abs(x).max(group=4) * gain
    return {"y": x * scales / (peaks.max() + 9), "means": x.mean(group=4) * peaks}


@rowwise(dtypes="f32", inputs={"index": "i32"}, gradient=True, domain={"eps": (0.1, 1)})
def picked(x, index: PerRow, eps: PerRow):
    kept = where(column() <= index, x.standardized(eps), 0)
    return {"kept": kept, "picked": (x * x).at(index), "decayed": exp(x - x.max()).sum()}


@rowwise(dtypes="f32", gradient=True)
def column_totals(x, weight: PerColumn):
    return (x * x * weight).sum(axis=0) * weight
