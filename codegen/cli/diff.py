from dataclasses import asdict
from typing import Annotated

import typer

from codegen.capabilities import Arch
from codegen.cli import options
from codegen.cli.output import print_json
from codegen.config import load_config
from codegen.tree import difference, snapshot
from codegen.tree.summary import to_markdown

_Side = Annotated[str, typer.Argument(help="A folder, a git revision, or REVISION:FOLDER.")]


def diff(
    old: _Side,
    new: _Side,
    out: options.Out = None,
    with_code: Annotated[bool, typer.Option("--compile", help="Compare machine code too.")] = False,
    arch: Annotated[str, typer.Option(help="The architecture to compile for.")] = "sm_90",
    toolkit: options.Toolkit = None,
    config_file: options.ConfigFile = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Summarise the change between two generated folders, in Markdown for a pull request."""
    folder = load_config(config_file, out=out).out
    before, after = snapshot.take(old, folder), snapshot.take(new, folder)
    found = difference.between(before, after)
    if with_code:
        from codegen.toolchain import toolkits
        from codegen.toolchain.code_difference import add_machine_code
        from codegen.toolchain.compiler import Build

        target = Arch.parse(arch)
        build = Build(toolkits.find(toolkit or toolkits.default_for(target)), (target,))
        add_machine_code(found, before, after, build, options.job_count(jobs))
    if as_json:
        print_json({"breaking": bool(found.removed or found.signatures), **asdict(found)})
    else:
        print(to_markdown(found), end="")
