"""The config key `kernels`: which kernels a folder gets, and what its whole calls then do."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import codegen
from codegen import families
from codegen.formats.block_formats import FORMATS
from codegen.runtime.call import Op
from codegen.runtime.planning import MissingKernelError
from codegen.tree.folder import Folder
from tests.hosts import compiled_hosts as hosts
from tests.hosts.seeded_calls import FAMILIES, Draw, usual_weights
from tests.support import GENERATED, contents, cuspec, write_spec

OWN = """
@elementwise(dtypes="f32 bf16")
def twice(x):
    return x + x

@rowwise(dtypes="f32 bf16", inputs={"gain": "f32"})
def centred(gain: PerRow, x):
    return (x - x.mean()) * gain
"""


def generate(*patterns, more=""):
    Path("cuspec.toml").write_text(f"kernels = {json.dumps(patterns)}\n{more}")
    cuspec("generate")
    return [x.name for x in Folder(Path("generated")).manifest.kernels]


@pytest.mark.parametrize(
    ("patterns", "more", "names"),
    [
        (["add_f8e4m3", "rms_norm_bf16*"], "", "add_f8e4m3 rms_norm_bf16 rms_norm_bf16_broadcast rms_norm_bf16_strided rms_norm_bf16_wide"),
        (["rms_norm_bf16*", "!*_wide"], "", "rms_norm_bf16 rms_norm_bf16_broadcast rms_norm_bf16_strided"),
        (["exp_f[13]?"], 'prefix = "my_"', "my_exp_f16 my_exp_f32"),
        (["*_f32"], 'ops = ["exp", "neg"]', "exp_f32 neg_f32"),
        (["exp_*"], 'dtypes = ["f32"]', "exp_f32 exp_f32_strided"),
        (["*_bf16", "add_f32"], 'specs = ["ops.py"]', "add_f32 centred_bf16 twice_bf16"),
        (["!*_strided", "!cen*"], 'specs = ["ops.py"]', "twice_bf16 twice_f32"),
    ],
)  # fmt: skip
def test_a_folder_has_just_the_kernels_that_match(project, patterns, more, names):
    write_spec(OWN)
    assert generate(*patterns, more=more) == names.split()
    listed = json.loads(cuspec("list", "--json").out)
    assert sorted(x["name"] for op in listed.values() for x in op["kernels"]) == names.split()
    cuspec("check")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('\nkernels = ["add_f32", "add_f8e4m4"]', "cuspec.toml:2: unknown kernel 'add_f8e4m4'; did you mean 'add_f8e4m3'?"),
        ('kernels = ["add_f32", "gleu_f32"]', "unknown kernel 'gleu_f32'; did you mean 'gelu_f32'?"),
        ('kernels = ["add_f32*", "!*_strdied"]', "unknown kernel '*_strdied'"),
        ('kernels = ["my_add_f32"]\nprefix = "my_"', "did you mean 'add_f32'?"),
        ('kernels = ["add_f32"]\ndtypes = ["bf16"]', "`dtypes` may leave it out"),
        ('kernels = ["add_f32", "!add*"]', "every kernel is left out"),
        ("kernels = []", "kernels: is empty"),
        ('kernels = ["argsort_merge_f32"]', "argsort_merge_f32 only runs with argsort_f32"),
        ('kernels = ["rms_norm_backward_f32_totals"]', "only runs with rms_norm_backward_f32;"),
        ('kernels = ["add_f32"]\ntarget = "candle"', "cuspec.toml:1: kernels does not apply to the candle"),
    ],
)  # fmt: skip
def test_a_bad_selection_is_one_message(project, text, message):
    Path("cuspec.toml").write_text(text)
    error = cuspec("generate", expect=2).err
    assert message in error and error.count("\n") == 1
    assert not Path("generated").exists()


def test_the_option_replaces_the_key_and_check_repeats_it(project):
    generate("add_f32")
    assert "generate --kernels 'neg_f3*'" in cuspec("check", "--kernels", "neg_f3*", expect=1).out
    assert "2 kernels" in cuspec("generate", "--kernels", "neg_f3*").out
    assert "add_*_strided" in cuspec("list", "add").out


def test_nothing_is_left_of_a_dropped_kernel(project):
    generate("add_f32", "rms_norm_f32", "conv2d_f16", more='extras = "launchers c rust torch"')
    files = contents("generated")
    for dropped in (b"add_f32_strided", b"rms_norm_f32_wide", b"conv2d_tiled", b"MulF32"):
        assert [path for path, text in files.items() if dropped in text] == []
    assert not {"cuspec/make_layout.h", "cuspec/product.cuh"} & files.keys()


def test_a_form_that_stands_alone_keeps_its_formula_and_verifies(project):
    alone = ["neg_f32_strided", "cast_bf16_f8e4m3_scaled_sat", "softmax_f32_wide", "argsort_u8"]
    assert generate(*alone, "rms_norm_backward_f32") == sorted([*alone, "rms_norm_backward_f32"])
    found = json.loads(cuspec("verify", "--json", "-j1", "--kernels", ",".join(alone)).out)
    assert [x["status"] for x in found["kernels"]] == [*["passed"] * 4, "unverified"]
    assert "it needs argsort_merge_u8" in found["kernels"][0]["notes"][0]
    unverified = cuspec("verify", "--kernels", "rms*", expect=1).out
    assert "rms_norm_backward_f32_totals" in unverified


def test_diff_calls_a_dropped_form_a_break(project):
    generate("neg_f32*")
    Path("generated").rename("old")
    generate("neg_f32_strided")
    found = json.loads(cuspec("diff", "old", "generated", "--results", "--json").out)
    assert found["breaking"] and found["removed"] == ["neg_f32"]


def test_dtypes_may_have_different_forms(project):
    write_spec(OWN)
    generate("centred_bf16_strided", "centred_f32", more='specs = ["ops.py"]')
    k, gain = codegen.load(), np.full(1, 2, "f4")
    for dtype in (bfloat16, "f4"):
        assert k.centred(gain, np.array([[1, 3]], dtype)).tolist() == [[-2, 2]]


@pytest.mark.parametrize("command", ["generate", "check"])
def test_an_op_that_is_left_out_is_named(project, command):
    Path("specs").mkdir()
    Path("cuspec.toml").write_text('specs = ["specs"]\nops = ["neg", "twice"]\ndtypes = ["f32"]')
    write_spec(OWN, "specs/own.py")
    cuspec("generate")
    write_spec("@elementwise\ndef thrice(x):\n    return 3 * x\n", "specs/new.py")
    notes = [x for x in cuspec(command).out.splitlines() if x.startswith("note: ")]
    assert notes == [
        "note: specs/new.py:2: left out by the config's `ops` and `dtypes`: thrice",
        "note: specs/own.py:6: left out by the config's `ops` and `dtypes`: centred",
    ]
    assert json.loads(cuspec(command, "--json").out)["notes"] == [x[6:] for x in notes]


@pytest.fixture(scope="module")
def catalogue():
    return codegen.load(GENERATED)._ops


def saturating_casts(draw):
    named = {"x": draw.view(3, 4), "to": draw.one_of("f32", "f8e4m3"), "saturate": True}
    return "cast", named, None


def gradients(draw):
    x, weight = draw.dense(3, 8), draw.dense(8)
    return "rms_norm_backward", {"dy": draw.view(3, 8), "x": x, "weight": weight}, None


def unpackings(draw):
    format = draw.one_of(*(x for x in FORMATS if not x.is_integer))
    return "unpack_weights", {"packed": usual_weights(format, 4, 128).packed()}, None


def own_tables(draw):
    return "rope", {"x": draw.dense(3, 8), "cos": draw.dense(4), "sin": draw.dense(4)}, None


def launched(op, named):
    return [x.kernel for x in op.plan((), named).launches]


@pytest.mark.parametrize("family", [*FAMILIES, saturating_casts, gradients, unpackings, own_tables])
def test_a_call_without_its_kernel_does_the_same_work_or_names_it(catalogue, family):
    """Takes away each kernel that a call launches in turn, until the call refuses."""
    for seed in range(8):
        name, named, _ = family(Draw(seed))
        op = catalogue[name]
        right, helpers = launched(op, named), families.lookup("plans", op.kernels[0]).helpers

        def work(kernels, helpers=helpers):
            return [(x.spec, x.dtype, x.target, x.saturate, x.pattern in helpers) for x in kernels]

        kept, used, gone = list(op.kernels), right, []
        while True:
            gone.append(used[-1])
            kept.remove(used[-1])
            led = {(x.dtype, x.target) for x in kept if x.pattern not in helpers}
            kept = [x for x in kept if (x.dtype, x.target) in led]  # as `generate` demands
            if all(x.dtype is not right[0].dtype for x in kept):
                break
            try:
                used = launched(Op(name, kept, op.manifest, op.device), named)
            except MissingKernelError as error:
                wanted = re.search(r"it needs (\w+),", str(error))[1]
                assert wanted in [x.name for x in gone], seed
                break
            except codegen.CuspecError as error:
                assert f"does not support {right[0].dtype} with" in str(error), seed
                break
            assert work(used) == work(right), seed


FEW = ["add_bf16", "cast_bf16_f8e4m3", "rms_norm_bf16", "rms_norm_backward_bf16", "argsort_bf16"]
X = np.arange(24).reshape(4, 6).astype(bfloat16)


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    root = tmp_path_factory.mktemp("few")
    (root / "cuspec.toml").write_text(f'kernels = {FEW}\nextras = "c rust"\nexport = true')
    cuspec("generate", "--config", root / "cuspec.toml")
    return root / "generated"


def test_python_copies_for_a_dense_kernel(few):
    k, out = codegen.load(few), np.zeros((6, 4), bfloat16)
    assert (k.add(X.T, X[:, 0]) == X.T + X[:, 0]).all() and (k.add(X, 1) == X + 1).all()
    assert k.add(X, X[::-1], out=out.T).base is out and (X + X[::-1] == out.T).all()
    assert k.add(X[:0], X[0]).shape == (0, 6)
    assert (k.rms_norm(X[:, :3]) == k.rms_norm(X[:, :3].copy())).all()
    assert (k.cast(X.T, "f8e4m3") == X.T.astype(float8_e4m3fn)).all()
    with pytest.raises(codegen.CuspecError, match="it needs cast_bf16_f8e4m3_scaled_sat,"):
        k.cast(X, "f8e4m3", scale=2, saturate=True)


def test_the_quantizer_alone_names_the_kernel_for_its_scale(project):
    generate("nvfp4_quantize_bf16")
    with pytest.raises(codegen.CuspecError, match="it needs nvfp4_quantize_tensor_scale_bf16,"):
        codegen.load().nvfp4_quantize(np.ones((1, 16), bfloat16))


@pytest.mark.parametrize("build", [hosts.build_c, pytest.param(hosts.build_rust, marks=pytest.mark.rust)])  # fmt: skip
def test_c_and_rust_name_the_kernel_and_launch_nothing(few, build):
    host = hosts.CompiledHost(few, build, codegen.load(few)._ops["add"].device)
    out, fp8, wide = np.zeros_like(X), np.zeros(X.shape, float8_e4m3fn), np.ones(5000, bfloat16)
    gradients = {"dy": X, "x": X, "weight": X[0], "dx": out, "dweight": X[0].copy()}
    for wanted, code, op, named in [
        ("add_bf16_strided", hosts.BAD_LAYOUT, "add", {"a": X, "b": X[0], "out": out}),
        ("cast_bf16_f8e4m3_strided", hosts.BAD_LAYOUT, "cast", {"x": X[::-1], "saturate": False, "out": fp8}),
        ("cast_bf16_f8e4m3_sat", hosts.BAD_DTYPE, "cast", {"x": X, "saturate": True, "out": fp8}),
        ("rms_norm_bf16_strided", hosts.BAD_LAYOUT, "rms_norm", {"x": X[::2], "eps": 0, "out": out[:2]}),
        ("rms_norm_bf16_strided", hosts.BAD_LAYOUT, "rms_norm", {"x": X[:2], "eps": 0, "out": out[::2]}),
        ("rms_norm_backward_bf16_totals", hosts.BAD_ARGUMENT, "rms_norm_backward", gradients | {"eps": 0}),
        ("argsort_merge_bf16", hosts.BAD_ARGUMENT, "argsort", {"x": wide, "descending": False, "out": np.zeros(5000, "i8")}),
    ]:  # fmt: skip
        status = host(op, **named)
        assert (status.code, host.launches) == (code, [])
        assert f"it needs {wanted}," in status.message.decode()
    assert host("add", a=X, b=X, out=out).code == hosts.OK and (out == 2 * X).all()
