from dataclasses import asdict
from typing import Annotated

import typer

from codegen.cli import options
from codegen.cli.output import note_idle, print_json, progress
from codegen.errors import InputError
from codegen.toolchain.capabilities import Arch
from codegen.tree import difference, snapshot
from codegen.tree.config import load_config
from codegen.tree.folder import matches
from codegen.tree.summary import to_markdown

_ARCH = "sm_90"
_SIDE = "A folder, a git revision, or REVISION:FOLDER."


def diff(
    old: Annotated[str, typer.Argument(help=f"{_SIDE} Or, alone, a range: main...HEAD.")],
    new: Annotated[str | None, typer.Argument(help=_SIDE)] = None,
    out: options.Out = None,
    with_code: Annotated[bool, typer.Option("--compile", help="Compare machine code too.")] = False,
    arch: Annotated[str, typer.Option(help="The architecture to compile for.")] = _ARCH,
    toolkit: options.Toolkit = None,
    with_results: Annotated[
        bool, typer.Option("--results", help="Run both sides, and compare their results.")
    ] = False,
    backend: Annotated[str | None, typer.Option(help="With --results: cpu, or cuda.")] = None,
    patterns: options.Patterns = None,
    config_file: options.ConfigFile = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Summarise the change between two generated folders, in Markdown for a pull request."""
    if (backend or patterns) and not with_results:
        raise InputError("--backend and --kernels need --results")
    if not with_code:
        note_idle("without --compile", arch=arch != _ARCH, toolkit=backend != "cuda" and toolkit)
        note_idle("without --compile or --results", jobs=not with_results and jobs)
    folder = load_config(config_file, out=out).out
    sides = snapshot.ends_of(old) if new is None else (old, new)
    before, after = (snapshot.take(side, folder) for side in sides)
    found = difference.between(before, after)
    if with_code:
        from codegen.toolchain import toolkits
        from codegen.toolchain.code_difference import add_machine_code
        from codegen.toolchain.compiler import Build

        target = Arch.parse(arch)
        build = Build(toolkits.find(toolkit or toolkits.default_for(target)), (target,))
        add_machine_code(found, before, after, build, options.job_count(jobs))
    if with_results:
        from codegen.runtime.device import DeviceOptions
        from codegen.verify.other_bits import add_results

        names = [x for x in found.touched if matches(x, options.names(patterns))]
        if found.touched and not names:
            raise InputError("the selection is empty: --kernels matches no kernel that changed")
        device = DeviceOptions(backend or "cpu", toolkit if backend == "cuda" else None)
        with progress("running", len(names)) as advance:
            add_results(found, (before, after), names, device, options.job_count(jobs), advance)
    if as_json:
        print_json({"breaking": found.is_breaking, **asdict(found)})
    else:
        print(to_markdown(found, [*before.manifest.kernels, *after.manifest.kernels]), end="")
