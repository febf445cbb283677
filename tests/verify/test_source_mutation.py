"""Measures the verifier on row kernels, backward kernels and the headers that they share."""

import json
import subprocess
import sys
from collections import Counter

import pytest

from codegen.emit.rendering import render
from tests.support import GENERATED, ROOT
from tests.verify.source_mutants import DRAWN, generate, joined, plant

MUTANTS = json.loads(DRAWN.read_text())
IN_CI = ("row kernels", "another lane"), ("shared headers", "a wrong stride")
FIRSTS = [
    next(x for x in MUTANTS if (x["in"], x["kind"]) == key and "survives" not in x) for key in IN_CI
]


def fails(op, folder, *options):
    """A mutant may hang or crash, so it runs in a process of its own. A compile error is no catch."""
    command = [
        sys.executable,
        "-m",
        "codegen",
        "verify",
        folder,
        "--ops",
        op,
        "-j1",
        "--json",
        *options,
    ]
    run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    kernels = json.loads(run.stdout)["kernels"]
    assert not any("does not compile" in text for x in kernels for text in x["problems"]), (
        run.stdout
    )
    return any(x["status"] == "failed" for x in kernels)


@pytest.mark.parametrize(
    "mutant",
    [
        pytest.param(x, id=f"{i} {x['kind']}", marks=[pytest.mark.slow] * (x not in FIRSTS))
        for i, x in enumerate(MUTANTS)
    ],
)
@pytest.mark.long
def test_a_mutant_fails_unless_it_has_a_reason_to_survive(tmp_path, mutant):
    generate(mutant["ops"], tmp_path / "generated")
    plant(mutant, tmp_path / "generated")
    is_guard = mutant["kind"] == "a swapped guard"
    options = () if is_guard else ("--arch", "sm_90a")  # one build, which has every path
    is_caught = any(fails(op, tmp_path / "generated", *options) for op in mutant["ops"])
    if is_guard and not is_caught:  # both sides may be right where they build
        command = [
            sys.executable,
            "-m",
            "codegen",
            "compile",
            tmp_path / "generated",
            "--arch",
            "sm_75",
        ]
        is_caught = subprocess.run(command, capture_output=True).returncode == 1
    assert is_caught == ("survives" not in mutant)


def test_each_mutant_still_has_its_line(tmp_path):
    def lines(file):  # no built-in op brings some of the headers
        path = GENERATED / file
        if not path.exists():
            path = tmp_path / path.name
            path.write_text(render(path.name))
        return joined(path).splitlines()

    assert [x for x in MUTANTS if x["old"] not in lines(x["file"])] == []


def test_the_manual_has_the_counts():
    manual = (ROOT / "docs/numerics.md").read_text()
    drawn = Counter((x["in"], x["kind"]) for x in MUTANTS)
    caught = Counter((x["in"], x["kind"]) for x in MUTANTS if "survives" not in x)
    assert [
        key
        for key, count in drawn.items()
        if f"| {' | '.join(key)} | {count} | {caught[key]} |" not in manual
    ] == []
