"""Draws a benchmark: bars for a few cases, and one dot each for many."""

from pathlib import Path
from typing import Any

from codegen.bench.results import OURS, Benchmark, Timing
from codegen.errors import InputError
from codegen.pictures import COLOURS, figure

_MOST_BARS = 24
_NAMES = {"eager": "PyTorch eager", "compile": "torch.compile"}
_SCALE = "% of a plain copy's speed"


def _shares(result: Benchmark, timings: list[Timing], who: str) -> dict[int, float]:
    return {i: share for i, x in enumerate(timings) if (share := result.share(x, who))}


def _bars(axes: Any, result: Benchmark, timings: list[Timing]) -> None:
    height = 0.84 / len(result.contestants)
    for turn, (who, colour) in enumerate(zip(result.contestants, COLOURS, strict=False)):
        shares = _shares(result, timings, who)
        places = [i - 0.42 + (turn + 0.5) * height for i in shares]
        bars = axes.barh(places, shares.values(), height, color=colour, label=_NAMES.get(who, who))
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=7)
    axes.set_yticks(range(len(timings)), [timing.label for timing in timings])
    axes.set(xlabel=_SCALE, ylim=(len(timings) - 0.5, -0.5))
    axes.axvline(100, color="black", linewidth=0.6, linestyle=":")


def _dots(axes: Any, result: Benchmark, timings: list[Timing]) -> None:
    timings = sorted(timings, key=lambda timing: -(result.share(timing, OURS) or 0))
    for who, colour in zip(result.contestants, COLOURS, strict=False):
        shares = _shares(result, timings, who)
        label, layer = _NAMES.get(who, who), 3 if who == OURS else 2
        axes.scatter(shares.keys(), shares.values(), 4, colour, lw=0, label=label, zorder=layer)
    axes.set(xlabel=f"{len(timings):,} cases, from cuspec's fastest down", ylabel=_SCALE)
    axes.set_ylim(bottom=0)
    axes.axhline(100, color="black", linewidth=0.6, linestyle=":")


def draw(result: Benchmark, path: Path) -> None:
    timings = [timing for timing in result.timings if timing.seconds]
    if not timings:
        raise InputError("there is nothing to draw: no kernel was timed")
    is_few = len(timings) <= _MOST_BARS
    with figure(path, 8, 1.4 + 0.42 * len(timings) if is_few else 4.5) as drawing:
        axes = drawing.subplots()
        (_bars if is_few else _dots)(axes, result, timings)
        drawing.suptitle(f"{result.ran_on}, {result.elements:,} elements", fontsize=9)
        drawing.legend(loc="outside lower center", ncols=3, markerscale=3)
