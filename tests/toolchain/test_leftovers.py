"""What a command leaves on the disk, and how it ends when the disk is full."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from codegen.toolchain import cache, toolkits
from tests.support import ROOT, cuspec, edit, shell

CUSPEC = (sys.executable, "-m", "codegen")
DAY = 24 * 3600


@pytest.fixture
def env(project, tmp_path):
    """With a temporary folder of its own, and a cache that holds only the toolkits."""
    for name in ("temporary", "cache"):
        (tmp_path / name).mkdir()
    for name in (toolkits.NVCC, toolkits.DEFAULT):
        toolkits.find(name)
    (tmp_path / "cache/toolkits").symlink_to(cache.root() / "toolkits")
    places = {"TMPDIR": tmp_path / "temporary", "CUSPEC_CACHE_DIR": tmp_path / "cache"}
    return os.environ | {name: str(x) for name, x in (places | {"PYTHONPATH": ROOT}).items()}


def leftovers(env):
    kinds = [x for x in Path(env["CUSPEC_CACHE_DIR"]).iterdir() if not x.is_symlink()]
    unfinished = [x for kind in kinds for x in kind.iterdir() if len(x.name) != 32]
    return [*Path(env["TMPDIR"]).iterdir(), *unfinished]


def test_commands_that_finish_leave_nothing(env):
    shell(*CUSPEC, "generate", "--ops", "neg", "--dtypes", "f32", env=env)
    shell(*CUSPEC, "compile", env=env)
    shell(sys.executable, "-c", "import codegen; codegen.load('generated', 'cpu')", env=env)
    assert leftovers(env) == []
    assert sorted(x.name for x in Path().rglob(".*")) == [".clang-format", ".gitattributes"]


@pytest.mark.parametrize(
    ("command", "send"),
    [
        (("verify", "-j1"), os.kill),
        (("verify", "-j2"), os.kill),
        (("verify", "-j2"), os.killpg),
        (("compile", "--toolkit", "nvcc", "-j2"), os.kill),
        (("compile", "-j2"), os.killpg),
    ],
)
def test_sigterm_leaves_nothing(env, command, send):
    cuspec("generate", "--ops", "matmul", "--dtypes", "f16,bf16")
    run = subprocess.Popen([*CUSPEC, *command], env=env, start_new_session=True)
    while not (
        list(Path(env["CUSPEC_CACHE_DIR"]).glob("?pu/partial-*")) and len(leftovers(env)) > 1
    ):
        assert run.poll() is None
        time.sleep(0.05)
    time.sleep(0.5)
    send(run.pid, signal.SIGTERM)
    assert run.wait(20) == 128 + signal.SIGTERM
    assert leftovers(env) == []


def generate_a_kernel_that_hangs():
    cuspec("generate", "--kernels", "neg_f32")
    forever = """if (FILE* mark = fopen("hanging", "w")) fclose(mark);
      for (volatile bool is_due = true; is_due;) {}"""
    loop = "generated/cuspec/elementwise.cuh"
    edit(
        loop,
        "Formula formula, const In*... in) {",
        f"Formula formula, const In*... in) {{ {forever}",
    )
    edit(loop, "#pragma once", "#pragma once\n#include <stdio.h>")


def test_sigterm_ends_a_kernel_that_hangs(project):
    generate_a_kernel_that_hangs()
    run = subprocess.Popen([*CUSPEC, "verify", "-j1"], env=os.environ | {"PYTHONPATH": str(ROOT)})
    while not Path("hanging").exists():
        assert run.poll() is None
        time.sleep(0.05)
    run.terminate()
    assert run.wait(10) == 128 + signal.SIGTERM


@pytest.mark.slow
def test_a_kernel_that_hangs_fails(project):
    generate_a_kernel_that_hangs()
    assert "a block does not end" in cuspec("verify", expect=1).out


def test_the_cache_drops_what_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSPEC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 35_000)

    def use(key, days_ago=0):
        folder = cache.folder_for("gpu", key, lambda x: (x / "data").write_bytes(bytes(10_000)))
        if days_ago:
            os.utime(folder, (time.time() - days_ago * DAY,) * 2)
        return {x.name for x in folder.parent.iterdir()}

    for key, days_ago in (("a", 9), ("b", 8), ("c", 7)):
        use(key, days_ago)
    for name, days_ago in (("partial-killed", 2), ("partial-running", 0), ("not ours", 99)):
        (tmp_path / "gpu" / name).mkdir()
        os.utime(tmp_path / "gpu" / name, (time.time() - days_ago * DAY,) * 2)
    use("a")
    others = {"partial-running", "not ours"}
    assert use("d") == {"a", "c", "d", *others}
    use("e")
    assert use("f") == {"a", "d", "e", "f", *others}  # a running command may still need these


needs_full_device = pytest.mark.skipif(
    not Path("/dev/full").exists(), reason="unverified: needs /dev/full"
)


@needs_full_device
@pytest.mark.parametrize("jobs", ["-j1", "-j2"])
def test_a_compiler_that_meets_a_full_disk_is_the_machines_fault(env, jobs):
    cuspec("generate", "--ops", "neg", "--dtypes", "f32,f16")
    script = f'#!/bin/sh\ncase "$*" in -dump*) exec {shutil.which("g++")} "$@";; esac\n'
    Path("full-g++").write_text(script + "exec g++ -xc++ -S -o /dev/full - < /dev/null\n")
    Path("full-g++").chmod(0o755)
    env["CXX"] = str(Path("full-g++").absolute())
    printed = shell(*CUSPEC, "verify", jobs, env=env, expect=3)
    assert "No space left on device" in printed and "failed" not in printed
    assert leftovers(env) == []


def test_so_is_a_failure_that_names_no_cause_on_a_full_disk(project, monkeypatch):
    for out in ("old", "generated"):
        cuspec("generate", "--ops", "neg", "--dtypes", "f32", "--out", out)
    Path("generated/unary_f32.cu").write_text("#error cut short\n")
    cuspec("compile", expect=1)
    usage = shutil.disk_usage(project)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    for command in (
        "compile",
        "verify",
        "diff old generated --results",
        "diff old generated --compile",
    ):
        assert "No space left on device" in cuspec(*command.split(), expect=3).err


@needs_full_device
def test_so_is_a_report_that_cannot_be_written(env):
    env.pop("PYTHONUNBUFFERED", None)
    with open("/dev/full", "w") as full:
        command = (*CUSPEC, "generate", "--ops", "neg", "--dtypes", "f32")
        run = subprocess.run(command, env=env, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (3, "error: [Errno 28] No space left on device\n")
