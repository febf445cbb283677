import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from codegen.cli import options
from codegen.cli.output import note_idle, print_json, print_table, progress
from codegen.errors import InputError, unknown

if TYPE_CHECKING:
    from codegen.bench.host import HostTime
    from codegen.bench.results import Benchmark

_ELEMENTS, _PEERS = 1 << 28, "eager,compile"


def _print_timings(result: "Benchmark") -> None:
    columns = result.contestants
    print_table(
        ["kernel", "us", *columns, "ratio", ""],
        (
            [
                x.label,
                f"{x.seconds[columns[0]] * 1e6:.1f}" if x.seconds else "-",
                *(f"{share:.1f}%" if (share := result.share(x, who)) else "-" for who in columns),
                f"{x.ratio:.2f}" if x.ratio else "-",
                x.problem or "",
            ]
            for x in result.timings
        ),
    )
    print(f"Shares of the copy ceiling, {result.ceiling / 1e9:.0f} GB/s, on {result.ran_on}.")
    if result.pytorch:
        print(f"PyTorch {result.pytorch}.")
    for line in result.summary():
        print(line)


def _report(result: "Benchmark", picture: Path | None, as_json: bool) -> NoReturn:
    from codegen.bench import chart

    if as_json:
        print(result.as_json())
    else:
        _print_timings(result)
    if picture:
        chart.draw(result, picture)
    raise typer.Exit(1 if any(timing.problem for timing in result.timings) else 0)


def _report_host_times(times: "list[HostTime]", as_json: bool) -> NoReturn:
    if as_json:
        print_json({"calls": list(map(asdict, times))})
    else:
        print_table(
            ["call", *times[0].seconds],
            (
                [
                    x.call,
                    *(
                        f"{t * 1e6:.1f} us ({t / x.seconds['eager']:.2f})"
                        for t in x.seconds.values()
                    ),
                ]
                for x in times
            ),
        )
        print("The host's time for one call on small bf16 tensors, and its ratio to eager's.")
    raise typer.Exit(0)


def bench(
    directory: options.Directory = None,
    ops: options.Ops = None,
    dtypes: options.DTypes = None,
    patterns: options.Patterns = None,
    specs: options.Specs = None,
    elements: Annotated[int, typer.Option(min=1, help="The size of each array.")] = _ELEMENTS,
    peers: Annotated[
        str,
        typer.Option(help="What to time too: eager, compile, liger, flashinfer, humming, or none."),
    ] = _PEERS,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For the candle target: upstream's PTX files, as the peer."
        ),
    ] = None,
    toolkit: options.Toolkit = None,
    arch: options.RunArch = None,
    fast_math: options.FastMath = False,
    prebuilt: options.Prebuilt = None,
    config_file: options.ConfigFile = None,
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=1, help="Processes to compile in; each needs 8 GB.")
    ] = 1,
    picture: Annotated[
        Path | None, typer.Option("--chart", metavar="FILE", help="Draw a chart, as .png or .svg.")
    ] = None,
    recorded: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Show an earlier --json report; needs no GPU."),
    ] = None,
    host: Annotated[
        bool, typer.Option("--host", help="Time the host's share of five small calls instead.")
    ] = False,
    binding: Annotated[
        str | None,
        typer.Option(metavar="PACKAGE", help="With --host: time this installed torch extra too."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Time kernels on the GPU, beside a plain copy and PyTorch."""
    from codegen.bench.contest import PEERS, Setting
    from codegen.bench.pictures import require_drawable
    from codegen.bench.results import Benchmark
    from codegen.runtime.device import DeviceOptions

    if binding and not host:
        raise InputError("--binding needs --host")
    build = (against, toolkit, arch, fast_math, prebuilt)
    sets_up_a_run = any(build) or (elements, peers, jobs) != (_ELEMENTS, _PEERS, 1)
    if host:
        from codegen.bench.host import time_calls

        if any((ops, dtypes, patterns, picture, recorded, sets_up_a_run)):
            raise InputError("--host times fixed calls, so it takes only --binding and --json")
        folder = options.folder_of(directory, config_file, specs)
        _report_host_times(time_calls(folder, binding), as_json)
    if picture:
        require_drawable(picture)
    peer_names = [name for name in options.names([peers]) if name != "none"]
    for name in set(peer_names) - set(PEERS):
        raise unknown("peer", name, [*PEERS, "none"])
    if recorded:
        if directory or ops or dtypes:
            raise InputError("--recorded reads no folder, so it selects by --kernels alone")
        if sets_up_a_run or specs or config_file:
            print("--recorded times nothing: the options of a run have no effect.", file=sys.stderr)
        _report(Benchmark.read(recorded).of_kernels(options.names(patterns)), picture, as_json)

    folder = options.folder_of(directory, config_file, specs)
    if peer_names and peers != _PEERS and folder.manifest.target == "candle":
        note_idle("on the candle target: use --against", peers=peers)
    kernels = folder.select(options.names(ops), options.names(dtypes), options.names(patterns))
    device = DeviceOptions("cuda", toolkit, arch, fast_math, prebuilt)
    setting = Setting(folder, device, elements, peer_names, jobs, against)
    with progress("timing", len(kernels)) as advance:
        result = folder.target("timing").run(setting, kernels, advance)
    families = {kernel.name: kernel.family for kernel in kernels}
    for timing in result.timings:
        timing.family = families[timing.name]
    _report(result, picture, as_json)
