from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from codegen.cli import options
from codegen.cli.output import print_json, print_table, progress
from codegen.errors import InputError, unknown


def bench(
    directory: options.Directory = None,
    ops: options.Ops = None,
    dtypes: options.DTypes = None,
    patterns: options.Patterns = None,
    specs: options.Specs = None,
    elements: Annotated[int, typer.Option(min=1, help="The size of each array.")] = 1 << 28,
    peers: Annotated[
        str, typer.Option(help="PyTorch's forms to time too, or none.")
    ] = "eager,compile",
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
    as_json: options.Json = False,
) -> None:
    """Time kernels on the GPU, beside a plain copy and PyTorch."""
    from codegen.bench import candle, runner
    from codegen.runtime.device import DeviceOptions

    folder = options.folder_of(directory, config_file, specs)
    entries = folder.select(options.names(ops), options.names(dtypes), options.names(patterns))
    peer_names = [name for name in options.names([peers]) if name != "none"]
    for name in set(peer_names) - set(runner.PEERS):
        raise unknown("peer", name, [*runner.PEERS, "none"])
    is_candle = folder.manifest.target == "candle"
    if against and not is_candle:
        raise InputError("--against needs a folder of the candle target")
    if is_candle:
        peer_names = [candle.PEER] if against else []
    device = DeviceOptions("cuda", toolkit, arch, fast_math, prebuilt)
    with progress("timing", len(entries)) as advance:
        if is_candle:
            result = candle.run(folder, entries, device, elements, against, advance)
        else:
            result = runner.run(folder, entries, device, elements, peer_names, advance)

    if as_json:
        print_json(asdict(result))
    else:
        columns = ["cuspec", *peer_names]
        print_table(
            ["kernel", "us", *columns, "ratio", ""],
            (
                [
                    f"{x.name}, {x.case}" if x.case else x.name,
                    f"{x.seconds['cuspec'] * 1e6:.1f}" if x.seconds else "-",
                    *(
                        f"{share:.1f}%" if (share := result.share(x, who)) else "-"
                        for who in columns
                    ),
                    f"{x.ratio:.2f}" if x.ratio else "-",
                    x.problem or "",
                ]
                for x in result.timings
            ),
        )
        print(f"Shares of the copy ceiling, {result.ceiling / 1e9:.0f} GB/s, on {result.ran_on}.")
        if peer_names and not is_candle:
            print(
                f"PyTorch {result.pytorch}."
                if result.pytorch
                else "No peers: PyTorch is not installed."
            )
    raise typer.Exit(1 if any(timing.problem for timing in result.timings) else 0)
