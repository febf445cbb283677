from codegen import add, elementwise, reduction, silu, where


@elementwise(dtypes="f32")
def scaled(x, *, by=2.0):
    """x times a scalar."""
    return x * by


@elementwise(dtypes="bf16", inputs={"keep": "u8"}, output="f8e4m3", overflow="saturate")
def gated(keep, gate, up):
    return where(keep != 0, silu(gate) * up, 0)


@reduction(dtypes="f32", combine=add, identity=0)
def energy(x):
    return x * x
