"""The installed product, outside this checkout."""

import json
import os
import re
import shutil
import sys
import tomllib

import pytest

from codegen import __version__
from codegen.tree.config import EXTRAS
from tests.support import ROOT, contents, cuspec, edit, git, shell, write_spec

EXAMPLES = ROOT / "docs/examples"


@pytest.mark.long
def test_from_init_to_a_reviewed_change(project, source, installed, tmp_path):
    env = dict(installed)

    def run(*command, expect=0):
        return shell(*command, env=env, expect=expect)

    assert "No module named 'specs'" in run("python", "-c", "import specs", expect=1)

    git("init", "-q")
    shutil.copy(EXAMPLES / "pre-commit", ".git/hooks")
    run("cuspec", "init")
    edit("cuspec.toml", "# dtypes", "dtypes")
    with open("specs/my_ops.py", "a") as file:
        file.write(
            "\n\n@elementwise(dtypes=FLOATS)\ndef fused(a, b):\n    return silu(a) * b * 2\n"
        )
    run("cuspec", "generate")
    git("add", "-A")
    git("commit", "-m", "Add kernels", env=env)
    git("update-ref", "refs/remotes/origin/main", "HEAD")

    edit("specs/my_ops.py", "b * 2", "b * 3")
    assert "stale: generated/my_ops_bf16.cu" in run("cuspec", "check", expect=1)
    assert "stale" in git("commit", "-am", "Forget to generate", env=env, expect=1)
    run("cuspec", "generate")
    git("commit", "-am", "Change the factor", env=env)

    env |= {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    (project / "requirements-cuspec.txt").write_text(f"git+{source.as_uri()}")
    run("pip", "uninstall", "--yes", "cuspec")
    steps = re.findall(r"- run: (.*)", (EXAMPLES / "check-kernels.yml").read_text())
    assert "8 passed, 0 failed, 0 unverified" in "".join(run("sh", "-c", x) for x in steps)
    summary = (tmp_path / "summary.md").read_text()
    assert "4 changed" in summary and "`fused`" in summary and "scaled_silu_mul" not in summary
    assert "`fused_bf16` differs on" in summary

    spec, call = re.findall(r"```python\n(.*?)```", (ROOT / "docs/rows.md").read_text(), re.DOTALL)[
        :2
    ]
    (project / "specs/my_ops.py").write_text(spec)
    run("cuspec", "generate")
    arrays = "x, residual = numpy.ones((2, 3, 64), 'bfloat16'); weight = numpy.ones(64, 'bfloat16')"
    script = f"import codegen, ml_dtypes, numpy; k = codegen.load(); {arrays}\n{call}print(codes.max(), residual.max())"
    assert run("python", "-c", script).split() == ["448", "2"]


OWN_KERNELS = """
#include "kernels/cuspec/f8e4m3_operators.cuh"
#include "kernels/cuspec/functions.cuh"
using namespace cuspec::fp8_operators;

__global__ void my_gelu(const __half* x, __half* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = cuspec::ops::gelu(x[i]);
}

__global__ void my_twice(const __nv_fp8x4_e4m3* x, __nv_fp8x4_e4m3* out, size_t n) {
  const size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n / 4) out[i] = cuspec::make_f8e4m3x4(x[i] * 2.0f);
}
"""


@pytest.mark.slow
def test_living_with_a_folder_of_the_first_release(project, installed):
    def run(*arguments, expect=0):
        return shell("cuspec", *arguments, env=installed, expect=expect)

    def commit(message):
        run("generate")
        git("add", "-A")
        git("commit", "-m", message)

    def add_op(name, body):
        git("checkout", "-q", "-b", name, "main")
        write_spec(
            f'@elementwise(dtypes="f8e4m3")\ndef {name}(x):\n    """Mine."""\n    return {body}\n',
            f"specs/{name}.py",
        )
        commit(name)
        git("checkout", "-q", "main")

    shutil.copytree(ROOT / "tests/stored/0.1.0", project, dirs_exist_ok=True)
    git("init", "-q", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "As 0.1.0 wrote it")
    assert run("--version") == f"cuspec {__version__}\n"
    assert "2 passed, 0 failed" in run("verify", "--ops", "scaled")

    commit("Upgrade")
    assert '"format": 3' in (project / "kernels/manifest.json").read_text()
    review = run("diff", "HEAD~", "HEAD", "--results")
    assert "Breaking" not in review and "`gelu` in f16: was `1 ulp`, now `exact`" in review
    assert re.search(
        r"`old_gelu_f16` differs on \d+ of 65,536 results, by up to 1 ulp, such as `x = ", review
    )
    assert len(re.sub(r"<details>.*?</details>", "", review, flags=re.DOTALL)) < 1500

    (project / "specs").mkdir()
    git("mv", "ops.py", "specs")
    config = (
        'out = "kernels"\nspecs = ["specs"]\nextras = ["launchers", "operators", "functions"]\n'
    )
    write_spec('@elementwise(dtypes="f16")\ndef gelu(x):\n    return c.gelu(x)\n', "specs/gelu.py")
    (project / "cuspec.toml").write_text(f'{config}requires = "9"')
    assert "needs cuspec >=9" in run("generate", expect=2)
    (project / "cuspec.toml").write_text(f'{config}requires = ">=0.2"')
    commit("A folder of specs, and no prefix")
    assert "### Breaking\n\n- `energy`" in run("diff", "HEAD~", "HEAD")

    for name, body in (("cube", "x * x * x"), ("twice", "x * 2"), ("twist", "-x")):
        add_op(name, body)
    git("merge", "cube")
    git("merge", "twice")
    run("check")
    git("merge", "twist", expect=1)
    edit("kernels/twice_f8e4m3.cu", "// Mine.", "// Edited.")
    assert "hand-edited: kernels/twice_f8e4m3.cu" in run("generate", expect=2)
    git("checkout", "kernels/twice_f8e4m3.cu")
    commit("Merge")
    run("check")
    assert git("check-attr", "linguist-generated", "kernels/manifest.json").endswith("set\n")
    assert re.search(r"^twist +Mine\.$", run("list"), re.MULTILINE)
    assert "twist_f8e4m3(size_t n, const __nv_fp8_e4m3* x" in run("list", "twist")

    (project / "own.cu").write_text(OWN_KERNELS)
    audit = ("audit", "own.cu", "--kernel", "my_gelu", "--op", "gelu", "--dtype", "f16")
    assert "Try --parameters x,out,n:i32" in run(*audit, expect=2)
    assert "passed: 0 of 65,536 results" in run(*audit, "--parameters", "x,out,n:i32")
    audit = ("audit", "own.cu", "--kernel", "my_twice", "--op", "twice", "--dtype", "f8e4m3")
    (finding,) = json.loads(run(*audit, "--parameters", "x,out,n", "--json", expect=1))["kernels"][
        0
    ]["findings"]
    assert finding == "left unwritten"  # its values are right, and it forgets the tail


def test_init_pins_the_release_and_every_hint_works(project):
    cuspec("init")
    text = (project / "cuspec.toml").read_text()
    assert tomllib.loads(text)["requires"] == f"=={__version__}"
    (project / "cuspec.toml").write_text(text := re.sub(r"(?m)^# (?=\w+ = )", "", text))
    assert tomllib.loads(text)["extras"] == list(EXTRAS)
    assert "3 kernels" in cuspec("generate").out


@pytest.mark.slow
def test_check_as_a_hook_of_the_pre_commit_framework(project, source, tmp_path):
    revision = git("rev-parse", "HEAD", cwd=source).strip()
    hook = {"repo": str(source), "rev": revision, "hooks": [{"id": "cuspec-check"}]}
    (project / ".pre-commit-config.yaml").write_text(json.dumps({"repos": [hook]}))
    env = os.environ | {"PRE_COMMIT_HOME": str(tmp_path / "hooks"), "PYTHONPATH": ""}
    git("init", "-q")
    shell(sys.executable, "-m", "pre_commit", "install", env=env)
    cuspec("init")
    cuspec("generate")
    git("add", "-A")
    assert "Passed" in git("commit", "-m", "Add kernels", env=env)
    edit("specs/my_ops.py", "* scale", "/ scale")
    assert "stale: generated/my_ops_f32.cu" in git("commit", "-am", "Forget", env=env, expect=1)


def test_init_overwrites_nothing(project):
    (project / "specs").mkdir()
    write_spec("", "specs/my_ops.py")
    before = contents(project)
    assert "exists already" in cuspec("init", expect=2).err
    assert contents(project) == before


def test_list_says_what_each_op_does_within_100_columns(project):
    listing = cuspec("list").out
    assert re.search(r"^exp +e to the power x\.$", listing, re.MULTILINE)
    assert "no docstring" not in listing
    for op in json.loads(cuspec("list", "--json").out):
        listing += cuspec("list", op).out
    assert max(map(len, listing.splitlines())) <= 100


def test_list_shows_an_ops_signature_kernels_and_promise(project):
    shown = cuspec("list", "elu").out
    assert shown.startswith("elu(x, alpha=1.0)\n") and "f64 f32: 3 ulp" in shown
    assert "elu_bf16(size_t n, const __nv_bfloat16* x, float alpha, __nv_bfloat16* out)" in shown
    records = json.loads(cuspec("list", "elu", "--dtypes", "f32", "--json").out)["elu"]["kernels"]
    assert [x["launch"]["block"] for x in records] == [256, 256]
    assert "did you mean 'elu'" in cuspec("list", "eluu", expect=2).err
