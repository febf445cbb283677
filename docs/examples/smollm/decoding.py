"""The kernels that address the model's tables. T counts tokens, and D is the width of a head."""

from codegen import PerRow, Table, concat, rowwise


@rowwise(dtypes="f32 bf16", inputs={"token": "i64"})
def embed(token: PerRow, embeddings: Table):
    """Each token's row of the table."""
    return embeddings[token]


@rowwise(dtypes="f32 bf16", inputs={"position": "i64", "cos_sin": "f32"})
def rotate(x, position: PerRow, cos_sin: Table):
    """Rotary embedding. x is (T, heads, D), position is (T, 1), and cos_sin is (positions, D)."""
    a, b = x.chunk(2)
    cosine, sine = cos_sin[position].chunk(2)
    return concat(a * cosine - b * sine, b * cosine + a * sine)


@rowwise(dtypes="f32 bf16", inputs={"page": "i64", "offset": "i64"})
def store_kv(k, v, page: PerRow, offset: PerRow, keys: Table, values: Table):
    """k and v are (T, heads, D), and the caches are (pages, tokens in a page, heads, D)."""
    keys.put((page, offset), k)
    values.put((page, offset), v)
