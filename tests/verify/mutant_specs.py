"""Row specs for the paths of the headers that no built-in one takes."""

from codegen import PerRow, Seed, Table, concat, interleave, rowwise


@rowwise(dtypes="bf16", inputs={"index": "i32"})
def relative(x, index: PerRow):
    """It needs a barrier, since nothing is reduced before the stores."""
    return x - x.at(index)


@rowwise(dtypes="bf16", inputs={"page": "i64", "place": "i32"})
def exchanged(x, page: PerRow, place: PerRow, cache: Table):
    old = cache[page, place]
    cache.put((page, place), x)
    return old


@rowwise(dtypes="bf16")
def shuffled(x):
    a, b = x.chunk(2)
    return interleave(a, b) - x[1::2].max() + concat(x[::2], x[1::2]).min()


@rowwise(dtypes="bf16", columns=72)
def rolled(x):
    return concat(x[8:], x[:8])


@rowwise(dtypes="bf16")
def totalled(x):
    return x.sum(axis=None), x.sum(axis=0)


@rowwise(dtypes="bf16")
def listed(x):
    return (*x.topk(3), x.argmin())


@rowwise(dtypes="bf16", inputs={"k": "i32", "p": "f32"})
def cut(x, k: PerRow, p: PerRow):
    return x.in_top_k(k), x.in_top_k(2), abs(x).in_top_p(p)


@rowwise(dtypes="bf16")
def drawn(x, seeds: PerRow[Seed]):
    return abs(x).sample(seeds), abs(x).to("f64").sample(seeds)


@rowwise(dtypes="bf16")
def scanned(x):
    return x.cumsum().to("f32")
