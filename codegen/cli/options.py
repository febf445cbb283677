"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from codegen.cli.output import note_idle
from codegen.errors import InputError
from codegen.tree.config import load_config, split_names
from codegen.tree.folder import Folder

Names = list[str] | None

ConfigFile = Annotated[
    Path | None, typer.Option("--config", help="Settings file, if not the nearest cuspec.toml.")
]
Out = Annotated[str | None, typer.Option(metavar="DIR", help="The generated folder.")]
Specs = Annotated[
    Names, typer.Option(metavar="PATH...", help="Spec files or folders; 'builtin' is cuspec's own.")
]
Ops = Annotated[Names, typer.Option(metavar="A,B", help="Only these ops.")]
DTypes = Annotated[Names, typer.Option(metavar="A,B", help="Only these dtypes.")]
Target = Annotated[str | None, typer.Option(help="Whose names and parameter lists to use.")]
Overflow = Annotated[
    str | None, typer.Option(help="What fp8 overflow gives: standard or saturate.")
]
Prefix = Annotated[str | None, typer.Option(help="Put before every kernel's name.")]

Directory = Annotated[
    Path | None, typer.Argument(metavar="[DIR]", help="A generated folder, if not the config's.")
]
Patterns = Annotated[
    Names, typer.Option("--kernels", metavar="A,B", help="Only these; * matches, and ! leaves out.")
]
Toolkit = Annotated[
    str | None, typer.Option(help="A pinned NVRTC such as 12.9, or nvcc, installed or system.")
]
RunArch = Annotated[
    str | None,
    typer.Option("--arch", help="Run only this architecture's code; on a GPU, an older one's."),
]
FastMath = Annotated[bool, typer.Option("--fast-math", help="Build with --use_fast_math.")]
Prebuilt = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Run binaries from `cuspec compile --keep`.")
]
Backend = Annotated[str, typer.Option(help="cpu or cuda.")]
Plot = Annotated[
    Path | None,
    typer.Option("--plot", metavar="FILE", help="Plot each kernel's error, as .png or .svg."),
]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Processes to use.")]
Json = Annotated[bool, typer.Option("--json", help="Print the report as JSON.")]


def names(values: Names) -> tuple[str, ...]:
    found = split_names(values or [])
    if values and not found:
        raise InputError("the selection is empty")
    return found


def job_count(jobs: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return jobs or min(cores or 1, 16)


def folder_of(directory: Path | None, config_file: Path | None, specs: Names = None) -> Folder:
    note_idle("when the folder is named", config=directory and not specs and config_file)
    extra_specs = load_config(config_file, specs=specs).specs if specs else ()
    return Folder(directory or load_config(config_file).out, extra_specs)
