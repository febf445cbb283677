import time

import pytest

from tests.support import contents, cuspec, write_spec


def op(body, header="@elementwise", signature="f(x)"):
    """The body starts on line 4."""
    return f"{header}\ndef {signature}:\n    {body}\n"


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (op("if x > 0:\n        return x\n    return -x"), 4, "use where("),
        (op("return max(x, 0)"), 4, "minimum or maximum"),
        (op("return math.exp(x)"), 4, "from codegen import exp"),
        (op("return math.floor(x)"), 4, "not a Python number"),
        (op("return np.exp(x)"), 4, "NumPy cannot take a traced value"),
        (op("return exp(x)"), 4, "add: from codegen import exp"),
        (op("return c.sigmiod(x)"), 4, "did you mean 'sigmoid'?"),
        ("from codegen import sillu", 2, "did you mean 'silu'?"),
        ("from codegen import mean", 2, "@reduction"),
        (op("return c.exp(x, x)"), 4, "exp: too many positional arguments"),
        (op("return c.where(x, 1, 2)"), 4, "needs a condition"),
        (op("return x + 'one'"), 4, "not str"),
        (op("return x % 2"), 4, "mod takes integers"),
        (op("return x & (x > 0)"), 4, "bitwise_and takes integers"),
        (op("return x @ x"), 4, "unsupported operand"),
        *(
            (op(f"return np.{call}"), 4, "NumPy cannot take a traced value")
            for call in (
                "nan_to_num(x)",
                "dot(x, x)",
                "argmax(x)",
                "size(x)",
                "asarray(x)",
                "sum([x, x])",
                "where(x > 0, x, 0)",
                "clip(x, 0, 1)",
            )
        ),
        (op("return x / x.shape[-1]", "@rowwise"), 4, "v.mean() divides by the width"),
        (op("return x[3]", "@rowwise"), 4, "column() is the element's position"),
        (op("return sum(x)", "@rowwise"), 4, "has no length"),
        (op("return x.exp()"), 4, "as in exp(x)"),
        (op("return x.at(-1)", "@rowwise"), 4, "at(-1) is in no row"),
        (op("return x.at(0.5)", "@rowwise"), 4, "at(0.5) is in no row"),
        (
            op("return (x + 1).to(x.dtype, seed=s)", signature="f(x, *, s: Seed)"),
            4,
            "leave f64 out",
        ),
        (op("return x * s", signature="f(x, *, s: OnDevice[str])"), 3, "OnDevice[int]"),
        (op("return x * 0.5, x", "@elementwise(dtypes=['i32'])"), 4, "0.5 does not fit i32"),
        (op("x + 1"), 2, "not nothing"),
        (op("return x, 'x'"), 2, "not str"),
        (op("return x.sum()"), 4, "declare the spec with @rowwise"),
        (op("return x * w", signature="f(x, w: PerColumn)"), 2, "use @rowwise"),
        (op("return x - x.sum(axis=0)", "@rowwise"), 4, "known only when the kernel ends"),
        (op("return x.max(axis=0)", "@rowwise"), 4, "only sum(axis=0)"),
        (op("return x.sum().sum()", "@rowwise"), 4, "needs a value for each element"),
        (op("return x.max(group=32) + x.max(group=48)", "@rowwise"), 4, "do not fit in one kernel"),
        (op("return x.max(group=1000)", "@rowwise"), 4, "2 to 512 elements"),
        (op("return x.in_top_k(x)", "@rowwise"), 4, "one number for each row"),
        (op("return x.max().to('f4e2m1x2')", "@rowwise"), 4, "packed two to a byte"),
        (op("return x.to('bf61')", "@rowwise"), 4, "did you mean 'bf16'?"),
        (op("return x, w * 2", "@rowwise", "f(x, w: PerColumn)"), 4, "depends on no row"),
        (op("return x * s", "@rowwise", "f(x, s: PerGroup)"), 2, "size of its groups"),
        (op("return w", "@rowwise", "f(w: PerRow)"), 2, "an input with no annotation"),
        (op("return x +"), 4, "invalid syntax"),
        (op("return x", "@elementwise(dtypes=['bf61'])"), 2, "did you mean 'bf16'?"),
        (op("return x", "@elementwise(dtype=['f16'])"), 2, "did you mean 'dtypes'?"),
        (op("return x", "@elementwise(dtypes=[])"), 2, "empty"),
        (op("return x", "@elementwise(dtypes=['f8e8m0'])"), 2, "casts only"),
        (op("return x", "@elementwise(FLOATS)"), 2, "pass options by name"),
        (op("return x", "@elementwise(ulps=-1)"), 2, "from 0 up"),
        (op("return x", "@elementwise(inputs={'y': 'bool'})"), 2, "unknown input 'y'"),
        (op("return c.exp(x)", "@elementwise(dtypes=['i32'])"), 4, "exp does not support i32"),
        (op("return x * 0.5", "@elementwise(dtypes=['i32'])"), 4, "0.5 does not fit i32"),
        (op("return x + 256", "@elementwise(dtypes=['u8'])"), 4, "256 does not fit u8"),
        (op("return x * 1e300"), 4, "does not fit f32"),
        (op("return x") + op("return -x"), 5, "two ops are called 'f'; the other is at ops.py:2"),
        (
            op("return -x", signature="a_b(x)") + op("return -x", signature="aB(x)"),
            5,
            "both define",
        ),
        (op("return x", signature="double(x)"), 2, "C++ keyword"),
        (op("return new", signature="f(new)"), 2, "C++ keyword"),
        (op("return x", signature="größe(x)"), 2, "not a usable identifier"),
        (op("return x", "@elementwise(name='my-op')"), 2, "not a usable identifier"),
        (op("return x", signature="f(x, scale=2)"), 2, "put it after a *"),
        (op("return x[0]", signature="f(*x)"), 2, "name each parameter"),
        (op("return x", "@reduction(combine=c.exp, identity=0)"), 2, "the combine must take 2"),
        (op("return x", "@reduction(combine=max, identity=0)"), 2, "Python function or an op"),
        (op("return x", "@reduction(combine=c.add, identity='0')"), 2, "must be a number"),
        (op("return x", "@reduction(combine=c.add, identity=0.5, dtypes='i8')"), 2, "does not fit"),
        ("raise SystemExit(0)", 2, "SystemExit"),
    ],
)
def test_one_message_with_file_and_line_and_an_untouched_folder(project, source, line, words):
    cuspec("generate", "--ops", "neg", "--dtypes", "f32")
    before = contents("generated")
    error = cuspec("generate", "--specs", write_spec(source), expect=2).err
    assert error.startswith(f"error: ops.py:{line}: ") and words in error
    assert error.count("\n") == 1
    assert contents("generated") == before


def test_a_file_without_ops_is_an_empty_selection(project):
    assert "the selection is empty" in cuspec("generate", "--specs", write_spec(""), expect=2).err
    assert not (project / "generated").exists()


def test_an_own_op_cannot_stand_beside_a_built_in_one_of_its_name(project):
    spec = write_spec(op("return x", signature="relu(x)"))
    assert (
        "two ops are called 'relu'" in cuspec("generate", "--specs", "builtin", spec, expect=2).err
    )


@pytest.mark.parametrize("step", ["x = x * x + 1", "y = x + 1"])
def test_an_endless_formula_is_refused_quickly(project, step):
    spec = write_spec(op(f"while True:\n        {step}"))
    start = time.process_time()
    assert "the limit is 1000 operations" in cuspec("generate", "--specs", spec, expect=2).err
    assert time.process_time() - start < 5
