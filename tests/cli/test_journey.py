"""The installed product, outside this checkout."""

import os
import re
import shutil
import sys

import pytest

from tests.support import ROOT, contents, cuspec, edit, git, shell, write_spec

EXAMPLES = ROOT / "docs/examples"


@pytest.fixture
def source(tmp_path):
    """A repository of what a wheel is built from, as it is on disk."""
    copy = tmp_path / "source"
    for folder in ("codegen", "specs"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, copy)
    for command in (("init", "-q"), ("add", "-A"), ("commit", "-m", "source")):
        git(*command, cwd=copy)
    return copy


def test_from_init_to_a_reviewed_change(project, source, tmp_path):
    shell(sys.executable, "-m", "venv", tmp_path / "venv")
    env = {**os.environ, "PATH": f"{tmp_path}/venv/bin:{os.environ['PATH']}", "PYTHONPATH": ""}

    def run(*command, expect=0):
        return shell(*command, env=env, expect=expect)

    run("pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    run("pip", "install", "--no-compile", *tmp_path.glob("cuspec-*.whl"))
    assert "No module named 'specs'" in run("python", "-c", "import specs", expect=1)

    git("init", "-q")
    shutil.copy(EXAMPLES / "pre-commit", ".git/hooks")
    run("cuspec", "init")
    edit("cuspec.toml", "# dtypes", "dtypes")
    with open("my_ops.py", "a") as file:
        file.write(
            "\n\n@elementwise(dtypes=FLOATS)\ndef fused(a, b):\n    return silu(a) * b * 2\n"
        )
    run("cuspec", "generate")
    git("add", "-A")
    git("commit", "-m", "Add kernels", env=env)
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    assert "8 passed, 0 failed, 0 unverified" in run("cuspec", "verify")

    edit("my_ops.py", "b * 2", "b * 3")
    assert "stale: generated/my_ops_bf16.cu" in run("cuspec", "check", expect=1)
    assert "stale" in git("commit", "-am", "Forget to generate", env=env, expect=1)
    run("cuspec", "generate")
    git("commit", "-am", "Change the factor", env=env)

    env |= {"GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary.md")}
    (project / "requirements-cuspec.txt").write_text(f"git+{source.as_uri()}")
    run("pip", "uninstall", "--yes", "cuspec")
    for step in re.findall(r"- run: (.*)", (EXAMPLES / "check-kernels.yml").read_text()):
        run("sh", "-c", step)
    summary = (tmp_path / "summary.md").read_text()
    assert (
        "4 changed" in summary and "`fused_f8e4m3`" in summary and "scaled_silu_mul" not in summary
    )
    run("cuspec", "verify", "--kernels", "fused_bf16")

    spec, call = re.findall(r"```python\n(.*?)```", (ROOT / "docs/rows.md").read_text(), re.DOTALL)[
        :2
    ]
    (project / "my_ops.py").write_text(spec)
    run("cuspec", "generate")
    arrays = "x, residual = numpy.ones((2, 3, 64), 'bfloat16'); weight = numpy.ones(64, 'bfloat16')"
    script = f"import codegen, ml_dtypes, numpy; k = codegen.load(); {arrays}\n{call}print(codes.max(), residual.max())"
    assert run("python", "-c", script).split() == ["448", "2"]


def test_init_overwrites_nothing(project):
    write_spec("", "my_ops.py")
    before = contents(project)
    assert "exists already" in cuspec("init", expect=2).err
    assert contents(project) == before


def test_list_shows_dtypes_and_bounds(project):
    listing = cuspec("list", "--ops", "exp").out
    assert re.search(r"exp\(x\) +2 ulp +f64 f32\n +exact +f16 bf16 f8e4m3 f8e5m2", listing)
