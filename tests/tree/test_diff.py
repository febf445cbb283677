import difflib
import json
import shutil

import pytest

from tests.support import contents, cuspec, edit, git, write_spec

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


def test_kernels_are_sorted_into_added_removed_changed_and_breaking(changed):
    report = json.loads(cuspec("diff", "old", "new", "--json").out)
    assert report["added"] == with_strided("fresh_f32")
    assert report["removed"] == with_strided("dropped_f32")
    assert list(report["signatures"]) == with_strided("reshaped_f32", "swapped_f32")
    assert list(report["changed"]) == with_strided("kept_bf16", "kept_f32", "retuned_f32")
    markdown = cuspec("diff", "old", "new").out
    assert "### Changed signatures (breaking)\n\n- `reshaped_f32`" in markdown
    assert "No changes." in cuspec("diff", "new", "new").out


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
