from codegen import elementwise


@elementwise
def scaled(x, *, by=2.0):
    """x times a scalar."""
    return x * by
