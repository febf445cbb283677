"""Checks a folder's C++ for the host, which no kernel's file includes."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from codegen.errors import CompileError, MachineError
from codegen.toolchain import cache, scratch, toolkits
from codegen.toolchain.compiler import run_compiler
from codegen.toolchain.sources import Source, Sources


def host_compiler() -> str:
    name = os.environ.get("CXX") or "g++"
    if not (program := shutil.which(name)):
        raise MachineError(f"compiling for the host needs {name}, which is not on PATH")
    return program


def outermost(sources: Sources, paths: Iterable[str]) -> list[Source]:
    """Those that include all the others. The PyTorch binding needs PyTorch, and is left out."""
    own = (
        x for x in paths if x.startswith("cuspec/") and PurePosixPath(x).suffix in (".h", ".cpp")
    )
    found = list(map(sources.of, own))
    return [x for x in found if not any(x.path in y.texts for y in found if y is not x)]


def problem_in(source: Source) -> str | None:
    includes = [f"-isystem{x}" for y in toolkits.host_includes(None) for x in (y, y / "cccl")]
    command = [host_compiler(), "-std=c++17", "-fsyntax-only", *includes, "unit.cpp"]

    def check(_: Path) -> None:
        with scratch.folder() as folder:
            source.copy_to(folder)
            (folder / "unit.cpp").write_text(f'#include "{source.path}"\n')
            run_compiler(command, folder, source.path)

    try:
        cache.folder_for("host", cache.key_of(source.digest, command), check)
    except CompileError as error:
        return str(error)
    return None
