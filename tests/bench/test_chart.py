import json
import re
import sys
from pathlib import Path

import pytest

from tests.support import cuspec


def record(count, **changes):
    seconds = {"cuspec": 1e-3, "eager": 4e-3, "compile": 0.9e-3}
    timings = [{"name": f"k{i}", "bytes": 8e8, "seconds": seconds} for i in range(count)]
    run = {"ran_on": "a card", "pytorch": "2", "elements": 9, "ceiling": 1e12, "timings": timings}
    Path("run.json").write_text(json.dumps(run | changes))
    return "bench", "--recorded", "run.json"


def texts(path):
    return re.findall(r">([^<]+)</text>", Path(path).read_text())


def test_a_few_cases_are_bars_beside_the_peers_in_the_order_asked_for(project):
    report = cuspec(*record(3), "--kernels", "k2,k0", "--chart", "a.svg").out
    assert "2 cases: median 80.0%; 0 under 70%." in report and "2 are over 3% slower" in report
    shown = texts("a.svg")
    assert [text for text in shown if text.startswith("k")] == ["k2", "k0"]
    assert shown.count("89") == 2 and {"PyTorch eager", "torch.compile"} <= set(shown)
    cuspec(*record(3), "--kernels", "k2,k0", "--chart", "b.svg")
    assert Path("a.svg").read_bytes() == Path("b.svg").read_bytes()


def test_many_cases_are_dots(project):
    cuspec(*record(100), "--chart", "a.svg", "--kernels", "!k1?")
    assert "90 cases, from cuspec's fastest down" in texts("a.svg")


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({}, ["--chart", "a.gif"], ".png or .svg"),
        ({}, ["--chart", "nowhere/a.png"], "folder does not exist"),
        ({}, ["--kernels", "other"], "selection is empty"),
        ({}, ["--ops", "add"], "--kernels alone"),
        ({"timings": 3}, [], "run.json: this is not the output"),
        ({"ceiling": 0}, [], "run.json: this is not the output"),
    ],
)
def test_bad_input_is_named(project, changes, options, words):
    assert words in cuspec(*record(2, **changes), *options, expect=2).err


def test_without_matplotlib_it_says_what_to_install_before_any_timing(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`charts` extra" in cuspec("bench", "--chart", "a.png", expect=3).err
