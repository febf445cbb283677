"""The lowest version of each dependency that pyproject.toml allows does work."""

import os
import re
import sys
import tomllib

import pytest

from tests.support import ROOT, shell


@pytest.mark.toolkits
def test_every_command_starts_and_a_first_project_verifies(project):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = [re.sub(r">=([\d.]+)", r"~=\1.0" if "nvidia" in x else r"==\1", x) for x in wanted]
    shell(sys.executable, "-m", "venv", "env")
    shell("env/bin/pip", "install", "--quiet", "--no-compile", *floors)

    def run(*arguments, expect=0):
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        return shell("env/bin/python", "-m", "codegen", *arguments, env=env, expect=expect)

    assert "generate" in run("--help")
    for command in (
        "init",
        "generate",
        "check",
        "diff",
        "list",
        "compile",
        "verify",
        "audit",
        "bench",
    ):
        assert "Usage" in run(command, "--help")
    assert "Traceback" not in run("diff", expect=2) + run("list", "--nonsense", expect=2)
    run("init")
    run("generate")
    run("check")
    run("list")
    run("diff", "generated", "generated")
    assert "2 passed" in run("verify", "--dtypes", "f8e4m3", "--ops", "scaled_silu_mul")
