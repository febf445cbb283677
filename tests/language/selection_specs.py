"""Specs that between them use every kind of selection, and fuse it with the rest of the language."""

from codegen import PerRow, Seed, Table, column, concat, exp, rowwise, sigmoid, uniform, where


@rowwise(dtypes="f32", inputs={"bias": "f32"})
def biased_router(logits, bias):
    scores = sigmoid(logits)
    ids = (scores + bias).topk(2).ids
    chosen = scores.at(ids)
    return chosen / chosen.sum(), ids


@rowwise(dtypes="f32 i32")
def top_five(x):
    return x.topk(5)


@rowwise(dtypes="f32", inputs={"k": "i32"})
def members(x, k: PerRow, p: PerRow):
    return {"in_k": x.in_top_k(k), "in_p": abs(x).in_top_p(p), "least": x.argmin()}


@rowwise(dtypes="f32")
def draw(weights, seeds: PerRow[Seed]):
    return weights.sample(seeds)


@rowwise(dtypes="f32")
def noise(x, seeds: PerRow[Seed]):
    return x + uniform(seeds)


@rowwise(dtypes="f32", gradient=True)
def running(x):
    return x.cumsum() * x


@rowwise(dtypes="f32", gradient=True)
def merits(x):
    return x.topk(2, group=6).values.sum()


@rowwise(dtypes="f64 i64 u8")
def wide_and_narrow(x, *, k: int = 20):
    values, ids = x.topk(3)
    return values, ids, where(x.in_top_k(k), x, 0), x.argmax(), x.cumsum()


@rowwise(dtypes="bf16", gradient=True)
def two_lists(x):
    highest, lowest = x.topk(4).values, (-x).topk(4).values
    return concat(highest[:3] + lowest[1:], highest.at(0), exp(x[1::2]).topk(32).values.mean())


@rowwise(dtypes="bf16")
def best_groups(x, *, k: int = 11, seed: Seed):
    is_kept = abs(x).max(group=4).in_top_k(k)
    return is_kept, where(is_kept, abs(x), 0).sample(seed)


@rowwise(dtypes="bf16", columns=40)
def nucleus_of_a_short_row(x, *, p=0.7):
    odds = exp(x - x.max())
    return where(odds.in_top_p(p) & x.in_top_k(3), odds, 0).cumsum()


@rowwise(dtypes="bf16")
def nearest(x, codebook: Table):
    return codebook[x.argmin() % 4], x.at(column() + 1)
