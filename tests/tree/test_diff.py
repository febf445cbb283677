import difflib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from codegen.version import __version__
from tests.support import GENERATED, ROOT, contents, cuspec, edit, git, write_spec

SPEC = """
@elementwise(dtypes="f32 bf16")
def kept(x):
    '''Old words.'''
    return -x

@elementwise(dtypes="f32")
def retuned(x):
    return x * 2

@elementwise(dtypes="f32")
def reshaped(x):
    return x + 1

@elementwise(dtypes="f32")
def swapped(a, b):
    return a - b

@elementwise(dtypes="f32")
def dropped(x):
    return abs(x)
"""


def with_strided(*names):
    return sorted(name + suffix for name in names for suffix in ("", "_strided"))


@pytest.fixture
def changed(project):
    cuspec("generate", "--specs", write_spec(SPEC), "--out", "old")
    for old, new in (
        ("Old words", "New words"), ("x * 2", "c.exp(x)"), ("reshaped(x)", "reshaped(x, *, by)"),
        ("swapped(a, b)", "swapped(b, a)"), ("dropped", "fresh"),
    ):  # fmt: skip
        edit("ops.py", old, new)
    cuspec("generate", "--specs", "ops.py", "--out", "new")


def test_options_that_have_no_effect_are_named(changed):
    plain = cuspec("diff", "old", "new")
    idle = cuspec("diff", "old", "new", "--arch", "sm_80", "--toolkit", "12.9", "-j", "1")
    assert (plain.err, plain.out) == ("", idle.out)
    assert [x.split()[0] for x in idle.err.splitlines()] == ["--arch", "--toolkit", "--jobs"]
    named = cuspec("verify", "new", "--kernels", "fresh_f32", "--config", "other.toml")
    assert "--config has no effect" in named.err


def test_kernels_are_sorted_into_added_removed_changed_and_breaking(changed):
    report = json.loads(cuspec("diff", "old", "new", "--json").out)
    assert report["added"] == with_strided("fresh_f32")
    assert report["removed"] == with_strided("dropped_f32")
    assert list(report["signatures"]) == with_strided("reshaped_f32", "swapped_f32")
    assert list(report["changed"]) == with_strided("kept_bf16", "kept_f32", "retuned_f32")
    markdown = cuspec("diff", "old", "new").out
    assert markdown.split("###")[1].startswith(
        " Breaking\n\n- `dropped`: removed\n- `reshaped`: other parameters. `reshaped_f32` took"
    )
    assert "- `kept`, `retuned`" not in markdown and "- `kept`: source" in markdown
    assert "No changes." in cuspec("diff", "new", "new").out


ROW_SPEC = """
@rowwise(dtypes="f32")
def peaks(x, weight: PerColumn = 1, *, by=2.0):
    return {"peaks": (x * weight * by).max(group=128), "y": x}
"""


def after_editing_the_row_spec(old, new):
    cuspec("generate", "--specs", write_spec(ROW_SPEC), "--out", "old")
    edit("ops.py", old, new)
    cuspec("generate", "--specs", "ops.py", "--out", "new")
    return json.loads(cuspec("diff", "old", "new", "--json").out)


@pytest.mark.parametrize(
    ("old", "new", "was", "now"),
    [
        ("128", "64", "peaks: output f32 (row_axes..., divide_up(columns, 128))", "peaks: output f32 (row_axes..., divide_up(columns, 64))"),
        ("PerColumn", "PerRow", "weight: input f32 (columns) or null = 1", "weight: input f32 (row_axes...) or null = 1"),
        ("PerColumn = 1", "PerColumn", "weight: input f32 (columns) or null = 1", "weight: input f32 (columns)"),
        ("PerColumn = 1, *, by=2.0", "PerRow = 1, *, by=3.0", "weight: input f32 (columns) or null = 1; by: scalar f32 = 2.0", "weight: input f32 (row_axes...) or null = 1; by: scalar f32 = 3.0"),
        ("by=2.0", "by", "by: scalar f32 = 2.0", "by: scalar f32"),
        ("by", "factor", "by: scalar f32 = 2.0", "factor: scalar f32 = 2.0"),
        ('"y"', '"z"', "y: output f32 (row_axes..., columns)", "z: output f32 (row_axes..., columns)"),
    ],
)  # fmt: skip
def test_what_a_caller_must_change_is_a_break_although_the_types_stay(project, old, new, was, now):
    report = after_editing_the_row_spec(old, new)
    assert report["breaking"] and report["signatures"]["peaks_f32"] == [was, now]
    assert f"took `{was}`, and now takes `{now}`" in cuspec("diff", "old", "new").out


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("= 1", "= 2", "`weight` defaulted to 1, now 2"),
        ("2.0", "1.0", "`by` defaulted to 2.0, now 1.0"),
    ],
)
def test_another_default_is_shown_with_both_values_and_gives_other_bits(project, old, new, words):
    report = after_editing_the_row_spec(old, new)
    assert not report["breaking"] and words in report["changed"]["peaks_f32"]
    markdown = cuspec("diff", "old", "new", "--results", "--kernels", "peaks_f32").out
    assert words in markdown and "1 give other bits" in markdown and "not given" in markdown


def test_another_type_and_another_shape_at_once_show_both_shapes(project):
    was, now = after_editing_the_row_spec("PerColumn = 1, *,", "PerRow = 1, *, more,")[
        "signatures"
    ]["peaks_f32"]
    assert "weight: input f32 (columns)" in was and "weight: input f32 (row_axes...)" in now


@pytest.mark.parametrize("file", ["ops.h", "ops.rs"])
def test_a_new_dtype_that_changes_a_host_function_is_a_break(project, file):
    Path("cuspec.toml").write_text('specs = ["ops.py"]\nextras = ["c", "rust"]')
    for out, dtypes in (("old", "i32"), ("wider", "i32 i64"), ("new", "i32 f32")):
        write_spec(f'@elementwise(dtypes="{dtypes}")\ndef shift(x, *, by):\n    return x + by\n')
        cuspec("generate", "--out", out)
    assert "Breaking" not in cuspec("diff", "old", "wider").out
    types = {"ops.h": "int64_t by.*double by", "ops.rs": "by: i64.*by: f64"}[file]
    assert re.search(
        f"(?s:Breaking.*)shift in cuspec/{file}` took.*{types}", cuspec("diff", "old", "new").out
    )


def results_after(spec, old, new, kernel):
    for out, text in (("old", spec), ("new", spec.replace(old, new))):
        cuspec("generate", "--specs", write_spec(text), "--out", out)
    report = json.loads(
        cuspec("diff", "old", "new", "--results", "--json", "--kernels", kernel).out
    )
    return report["other_bits"][kernel]


def test_results_find_a_quantizers_floor(project):
    spec = """
    @rowwise(dtypes="bf16")
    def quantize(x, residual):
        total = x + residual
        scale = c.maximum(abs(total).max() / 448, 1e-10)
        return {"codes": (total / scale).to("f8e4m3"), "scale": scale.to("f32")}
    """
    example = results_after(spec, "1e-10", "1e-4", "quantize_bf16")["example"]
    assert re.fullmatch(
        r"x = \[.*\], residual = \[.*\]: scale was 1e-10 .*, now 0.0001 .*", example
    )


@pytest.mark.parametrize(
    "spec",
    [
        "@rowwise(dtypes='f32')\ndef f(x):\n    return c.where(x.mean() > 1234.5, 0, x)",
        "@rowwise(dtypes='f32')\ndef f(x, s: PerRow):\n    return c.where(s < -1234.5, 0, x)",
        "@rowwise(dtypes='f32')\ndef f(x, w: PerColumn):\n    return c.where(w > 1234.5, 0, x)",
        "@elementwise(dtypes='f32')\ndef f(x):\n    return c.where(x > 1234.5, 0, x)",
        "@reduction(dtypes='f32', combine=c.add, identity=0)\ndef f(x):\n    return c.where(x > 1234.5, 0, x)",
    ],
)
def test_results_find_a_threshold_that_moved_a_little(project, spec):
    assert results_after(spec, "1234.5", "1234.51", "f_f32")["differing"] > 0


def test_an_elementwise_default_gives_other_bits(project):
    spec = "@elementwise(dtypes='f16')\ndef f(x, *, s=6.0):\n    return c.minimum(x, s)"
    assert "was 6.0 (0x4600), now 4.0" in results_after(spec, "6.0", "4.0", "f_f16")["example"]


@pytest.mark.parametrize(("old", "new"), [("128", "64"), ("PerColumn", "PerRow"), (', "y": x', "")])
def test_results_say_that_a_broken_kernel_was_not_compared(project, old, new):
    after_editing_the_row_spec(old, new)
    markdown = cuspec("diff", "old", "new", "--results").out
    assert "0 the same; 3 could not be compared" in markdown and "takes other arguments" in markdown


def test_an_input_that_becomes_optional_is_no_break(project):
    after_editing_the_row_spec("PerColumn = 1", "PerColumn")
    assert not json.loads(cuspec("diff", "new", "old", "--json").out)["breaking"]


def test_compiling_tells_machine_code_from_text(changed):
    report = json.loads(cuspec("diff", "old", "new", "--compile", "--json").out)
    assert set(with_strided("kept_bf16", "kept_f32")) <= set(report["text_only"])
    assert "registers" in report["machine_code"]["retuned_f32"]


def test_a_header_reaches_the_kernels_that_include_it(changed):
    shutil.copytree("new", "newer")
    edit("newer/cuspec/bf16.cuh", "0x7fff0000u", "0x7fc00000u")
    report = json.loads(cuspec("diff", "new", "newer", "--json").out)
    assert report["headers"] == {"cuspec/bf16.cuh": with_strided("kept_bf16")}
    assert not report["changed"] and not report["breaking"]


def test_git_revisions(project):
    git("init", "-q")
    git("commit", "--allow-empty", "-m", "before")
    for ops in ("add", "add,sub"):
        cuspec("generate", "--ops", ops, "--dtypes", "f32")
        git("add", "-A")
        git("commit", "-m", ops)
    for old, new in (("HEAD~", "HEAD"), ("HEAD~:generated", "generated")):
        assert json.loads(cuspec("diff", old, new, "--json").out)["added"] == with_strided(
            "sub_f32"
        )
    assert "4 added" in cuspec("diff", "HEAD~2", "HEAD").out
    assert "neither a folder nor a git revision" in cuspec("diff", "nowhere", "HEAD", expect=2).err


def test_three_dots_compare_with_the_merge_base(project):
    def commit(ops):
        cuspec("generate", "--ops", ops, "--dtypes", "f32")
        git("add", "-A")
        git("commit", "-m", ops)

    git("init", "-q", "-b", "main")
    commit("add")
    git("branch", "topic")
    commit("add,mul")
    git("checkout", "-q", "topic")
    commit("add,sub")
    for revisions, removed in (("main...HEAD", []), ("main...", []), ("main..HEAD", ["mul_f32"])):
        report = json.loads(cuspec("diff", revisions, "--json").out)
        assert (report["added"], report["removed"]) == (
            with_strided("sub_f32"),
            with_strided(*removed),
        )
    assert "give a second side" in cuspec("diff", "main", expect=2).err
    assert "'mian', in 'mian...HEAD', is not" in cuspec("diff", "mian...HEAD", expect=2).err
    git("checkout", "-q", "--orphan", "apart")
    commit("neg")
    assert "no merge base" in cuspec("diff", "main...HEAD", expect=2).err


def test_another_release_is_told_but_makes_no_folder_stale(project):
    for out in ("old", "new"):
        cuspec("generate", "--out", out, "--ops", "neg")
    assert "release" not in cuspec("diff", "old", "new").out
    edit("old/manifest.json", f'"release": "{__version__}"', '"release": "0.1.9"')
    before = contents("old")
    assert f"was `0.1.9`, and is now `{__version__}`" in cuspec("diff", "old", "new").out
    cuspec("check", "--out", "old", "--ops", "neg")
    cuspec("generate", "--out", "old", "--ops", "neg")
    assert contents("old") == before
    cuspec("generate", "--out", "old", "--ops", "neg,abs")
    assert json.loads(Path("old/manifest.json").read_text())["release"] == __version__
    stored = ROOT / "tests/stored/0.1.0/kernels"
    assert json.loads(cuspec("diff", stored, "new", "--json").out)["releases"] == [
        "0.1.0",
        __version__,
    ]


def test_one_more_op_is_a_short_pure_addition(project):
    ops = [
        f'@elementwise\ndef {name}(gate, up):\n    """Words."""\n    return c.{function}(gate) * up\n'
        for name, function in (("first", "exp"), ("middle", "silu"), ("last", "tanh"))
    ]
    cuspec("generate", "--specs", write_spec(ops[0] + ops[2]))
    before = contents("generated")
    cuspec("generate", "--specs", write_spec("".join(ops)))
    after = contents("generated")
    for path in before.keys() - {"manifest.json"}:
        lines = list(difflib.ndiff(*(x[path].decode().splitlines() for x in (before, after))))
        assert not any(line.startswith("-") for line in lines), path
        if path.endswith(".cu"):
            assert 0 < sum(line.startswith("+") for line in lines) <= 20


def test_a_removed_header_or_launcher_is_a_break_but_an_inner_header_is_not(project):
    for out, ops, extras in (("all", "add,exp", '"launchers", "compat"'), ("none", "add,exp", "")):
        Path("cuspec.toml").write_text(f"extras = [{extras}]")
        cuspec("generate", "--out", out, "--ops", ops, "--dtypes", "f16")
    report = json.loads(cuspec("diff", "all", "none", "--json").out)
    assert report["breaking"] and not report["removed"]
    assert {"cuspec/compat.cuh", "cuspec/launch.h"} <= set(report["removed_headers"])
    assert report["removed_launchers"] == with_strided("add_f16", "exp_f16")
    assert "- `add`, `exp`: launchers removed" in cuspec("diff", "all", "none").out

    for out, body in (("heavy", "c.gelu(x)"), ("light", "x + 1")):
        write_spec(f'@elementwise(dtypes="f32")\ndef f(x):\n    return {body}\n')
        cuspec("generate", "--specs", "ops.py", "--out", out)
    assert contents("heavy").keys() > contents("light").keys()
    assert not json.loads(cuspec("diff", "heavy", "light", "--json").out)["breaking"]


def test_a_changed_promise_is_shown_though_no_kernel_changes(project):
    for out, ulps in (("old", 4), ("new", 9)):
        write_spec(f'@elementwise(dtypes="f32", ulps={ulps})\ndef f(x):\n    return c.exp(x) * x\n')
        cuspec("generate", "--specs", "ops.py", "--out", out)
    assert "### Promises\n\n- `f`: was `4 ulp`, now `9 ulp`" in cuspec("diff", "old", "new").out


KINDS = """
@elementwise(dtypes="f16")
def capped(x, *, by=0.5):
    return c.minimum(x, 60000) * by

@elementwise(dtypes="f8e4m3")
def reworded(a, b):
    return a * b

@rowwise(dtypes="f32")
def centred(x):
    return x - x.mean()

@reduction(dtypes="f32", combine=c.add, identity=0)
def energy(x):
    return x * x
"""


def test_results_tell_other_bits_from_other_text(project):
    cuspec("generate", "--specs", write_spec(KINDS), "--out", "old")
    changes = (
        ("60000", "59968"),
        ("by", "factor"),
        ("a * b", "b * a"),
        ("x - x", "2 * x - x"),
        ("x * x", "x * x * 2"),
    )
    for old, new in changes:
        edit("ops.py", old, new)
    cuspec("generate", "--specs", "ops.py", "--out", "new")
    Path("ops.py").unlink()  # neither side needs its specs
    report = json.loads(cuspec("diff", "old", "new", "--results", "--json").out)
    assert report["same_bits"] == with_strided("reworded_f8e4m3") and not report["not_run"]
    assert {x.partition("_")[0] for x in report["other_bits"]} == {"capped", "centred", "energy"}
    assert report["other_bits"]["centred_f32_wide"]["differing"] > 0
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert report["other_bits"]["capped_f16"]["differing"] == np.count_nonzero(x >= 60000)
    markdown = cuspec("diff", "old", "new", "--results", "--kernels", "capped_f16").out
    assert "of 65,536 results, by up to 1 ulp, such as `x = 60000.0 (0x7b53)" in markdown
    assert "need --results" in cuspec("diff", "old", "new", "--backend", "cuda", expect=2).err


@pytest.mark.parametrize(
    ("options", "file", "old", "new", "kernel"),
    [
        (("--ops", "rope"), "cuspec/rotation.cuh", "-q * s", "q * s", "rope_f32"),
        (
            ("--target", "candle"),
            "cuspec/unary/f32.cuh",
            "cuspec::precise::exp(x)",
            "exp2f(x)",
            "uexp_f32",
        ),
    ],
)
def test_results_of_hand_written_ops_and_of_candle(project, options, file, old, new, kernel):
    for out in ("old", "new"):
        cuspec("generate", "--out", out, "--dtypes", "f32", *options)
    edit(f"new/{file}", old, new)
    given = ("diff", "old", "new", "--results", "--json", "--kernels", kernel)
    assert list(json.loads(cuspec(*given).out)["other_bits"]) == [kernel]
    edit(f"new/{file}", new, "nonsense(")
    assert "does not compile" in json.loads(cuspec(*given).out)["not_run"][kernel]


def test_a_change_to_every_op_fits_a_screen(project):
    cuspec("generate", "--out", "new", "--prefix", "my_")
    markdown = cuspec("diff", GENERATED, "new").out
    in_the_open = re.sub(r"</summary>.*?</details>", "", markdown, flags=re.DOTALL)
    assert len(in_the_open.splitlines()) < 40 and len(markdown) < 6000
    assert markdown.index("### Breaking") < markdown.index("### Added")
