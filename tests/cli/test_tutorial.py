"""Follows docs/tutorial.md: saves its files, runs its commands, and looks for what it shows."""

import os
import re
import sys
from pathlib import Path

import pytest

from codegen.toolchain import toolkits
from tests.support import ROOT, shell

TEXT = (ROOT / "docs/tutorial.md").read_text()
BLOCK = re.compile(r"(?:Save this as `([^`]+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def follow(text, nvcc, tools):
    tools.mkdir()
    (tools / "cuspec").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m codegen "$@"\n')
    (tools / "cuspec").chmod(0o755)
    env = os.environ | {
        "PATH": f"{tools}:{Path(sys.executable).parent}:{nvcc.parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{tools}/site:{ROOT}:{os.environ.get('PYTHONPATH', '')}",
        "PIP_TARGET": f"{tools}/site",
        "PIP_NO_DEPS": "1",
        "LIBRARY_PATH": str(nvcc.parent.parent / "lib"),
    }
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}
    for name, language, body in BLOCK.findall(text):
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(body)
        elif language == "sh":
            printed = shell("sh", "-ec", body, env=env)
        elif language == "cuda":
            assert body in Path("generated/gelu_fp8_bf16.cu").read_text()
        else:
            assert body.strip() in printed


@pytest.mark.long
def test_all_that_needs_no_gpu(project, tmp_path):
    follow(TEXT[: TEXT.index("```sh\n./demo")], toolkits.find("nvcc").program, tmp_path / "tools")
    assert b"gelu_fp8_bf16_wide" in Path("demo").read_bytes()


@pytest.mark.gpu
def test_all_of_it(project, tmp_path):
    pytest.importorskip("torch")
    follow(TEXT, toolkits.find("system").program, tmp_path / "tools")


def test_the_readme_shows_what_is_generated_and_verified():
    shown = {x[1]: x[2] for x in BLOCK.findall((ROOT / "README.md").read_text())}
    assert shown["cuda"] in (ROOT / "generated/fused_f8e4m3.cu").read_text()
    verify = ("-m", "codegen", "verify", "--kernels", "silu_mul_f8e4m3")
    assert shown["text"] in shell(sys.executable, *verify, cwd=ROOT)


@pytest.mark.parametrize(
    "page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda x: x.name
)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
