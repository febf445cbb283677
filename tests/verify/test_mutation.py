"""Measures the verifier: right kernels must pass, and small faults must fail."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from codegen.runtime.device import DeviceOptions
from codegen.tree.folder import Folder
from codegen.verify.runner import verify_kernels
from tests.support import ROOT, cuspec, write_spec
from tests.verify import mutants

SEEDS, FORMULAS_FOR_A_SEED = range(4), 30
# For each seed, the counts that docs/numerics.md adds up.
COUNTS = json.loads(Path(__file__).with_name("mutation_counts.json").read_text())


def plant_roundings(kernels):
    def rounding(match):
        narrow = mutants.DTYPES[kernels[int(match[2])].narrowest][1]
        return f"{match[1]} cuspec::cast<{match[3]}>(cuspec::cast<{narrow}>({match[4]}));"

    pattern, planted = r"(struct K(\d+)\D(?:(?!\n\};).)*?const (\w+) planted =)([^;]*);", 0
    for path in Path("generated").glob("*.cu"):
        text, count = re.subn(pattern, rounding, path.read_text(), flags=re.S)
        path.write_text('#include "cuspec/f16.cuh"\n' * bool(count) + text)
        planted += count
    assert planted == sum("planted" in x.source("k") for x in kernels)


def run_trials(seed, backend):
    """Each kernel is built from one formula, and then verified against the right one."""
    rng = np.random.default_rng(seed)
    trials = []
    for formula in (mutants.draw(rng) for _ in range(FORMULAS_FOR_A_SEED)):
        trials.append(("right", formula, formula))
        if formula.is_short:
            trials += [(kind, formula, x) for kind, x in mutants.mutants(formula, rng)]
    write_spec("".join(built.source(f"k{i}") for i, (_, _, built) in enumerate(trials)))
    cuspec("generate", "--specs", "ops.py")
    plant_roundings([built for _, _, built in trials])
    write_spec("".join(right.source(f"k{i}") for i, (_, right, _) in enumerate(trials)))

    folder = Folder(Path("generated"))
    kernels = folder.select([], [], ["!*_strided"])
    reports = verify_kernels(folder, kernels, DeviceOptions(backend))
    by_op = {kernel.op: report for kernel, report in zip(kernels, reports, strict=True)}
    for i, (kind, right, built) in enumerate(trials):
        share = 0 if kind == "right" else mutants.share_that_differs(right, built, rng)
        yield kind, right, built, share, by_op[f"k{i}"]


@pytest.mark.parametrize(
    "seed", [pytest.param(x, marks=[pytest.mark.slow] * (x != 3)) for x in SEEDS]
)
@pytest.mark.long
def test_right_kernels_pass_and_mutants_fail(project, backend, seed):
    counts, misjudged = Counter(), []
    for kind, right, built, share, report in run_trials(seed, backend):
        assert report.launches, report
        counts[kind] += 1
        counts[f"{kind}, differs"] += bool(share > 0.01)
        counts[f"{kind}, fails"] += report.status == "failed"
        if report.status != "passed" if kind == "right" else share > 0.01 and not report.wrong:
            misjudged.append((right.source("right"), built.source("built"), share, report))
    assert misjudged == []
    if backend == "cpu":
        assert dict(counts) == COUNTS[seed]


def test_the_manual_has_the_counts():
    totals = sum(map(Counter, COUNTS), Counter())
    manual = (ROOT / "docs/numerics.md").read_text()
    assert f"All {totals['right']} right kernels pass" in manual
    for kind in mutants.KINDS:
        cells = (totals[kind], totals[f"{kind}, differs"], totals[f"{kind}, fails"])
        assert f"| {kind} | {' | '.join(map(str, cells))} |" in manual
