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


def test_many_cases_go_by_family_with_the_slowest_ops_named(project):
    def timing(name, family, share):
        return {"name": name, "family": family, "bytes": share, "seconds": {"cuspec": 1e-10}}

    timings = [timing(f"k{i}_f32", "unary", 99) for i in range(30)]
    timings += [
        timing(f"pow_{x}", "binary", y) for x, y in (("i8", 40), ("f8e4m3", 22), ("f32", 90))
    ]
    cuspec(*record(0, timings=[*timings, timing("div_u8", "binary", 50)]), "--chart", "a.svg")
    shown = texts("a.svg")
    assert "3 under 70: pow_f8e4m3 22, div_u8 50" in shown
    assert shown.index("30 cases, median 99") < shown.index("4 cases, median 45")


def test_row_ops_go_over_their_widths(project):
    seconds = {"cuspec": 1e-3, "liger": 2e-3}
    timings = [
        {"name": name, "case": f"{2**i} columns", "bytes": 8e8, "seconds": seconds}
        for name in ("softmax_bf16", "rms_norm_bf16")
        for i in range(5, 19)
    ]
    cuspec(*record(0, timings=timings), "--chart", "a.svg")
    assert texts("a.svg").count("columns") == 2
    assert {"softmax_bf16", "rms_norm_bf16", "liger"} <= set(texts("a.svg"))
    assert "an odd width" not in texts("a.svg")
    timings.append(timings[0] | {"case": "197 columns"})
    cuspec(*record(0, timings=timings), "--chart", "a.svg")
    assert "an odd width" in texts("a.svg")


def test_a_record_has_a_line_for_each_case_and_reads_back(project):
    report = cuspec(*record(3), "--json").out
    assert len(report.splitlines()) == 5
    Path("again.json").write_text(report)
    assert cuspec("bench", "--recorded", "again.json").out == cuspec(*record(3)).out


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


def test_an_option_that_has_no_effect_is_pointed_out(project):
    assert cuspec(*record(2)).err == ""
    assert "no effect" in cuspec(*record(2), "--elements", 4096).err


def test_without_matplotlib_it_says_what_to_install_before_any_timing(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`charts` extra" in cuspec("bench", "--chart", "a.png", expect=3).err
