from codegen import OnDevice, PerColumn, PerRow, Table, add, elementwise, reduction, rowwise


@elementwise(dtypes="f32")
def scaled(x, *, by=2.0):
    """x times a scalar."""
    return x * by


@reduction(dtypes="f32", combine=add, identity=0)
def energy(x):
    return x * x


@rowwise(dtypes="f32")
def grouped(x, shift: PerRow, weight: PerColumn = 1, *, gain: OnDevice = 1.0):
    """Has an operand of each extent."""
    y = (x - shift) * weight * gain
    return {"y": y, "peaks": abs(y).max(group=4), "sums": y.sum(), "totals": x.sum(axis=0)}


@rowwise(dtypes="f32", inputs={"index": "i64"}, columns=32)
def best_of_row(x, index: PerRow, table: Table):
    """Has a table, parts, a fixed width and a selection."""
    low, high = (x + table[index]).chunk(2)
    best, ids = (low * high).topk(2)
    return {"best": best, "ids": ids}
