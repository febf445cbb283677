"""Tells kernels whose machine code changed from those that changed only in text."""

from concurrent.futures import ThreadPoolExecutor

from codegen.toolchain import resources
from codegen.toolchain.compiler import Build, compile_source
from codegen.toolchain.cubin import machine_code
from codegen.toolchain.resources import Resources
from codegen.toolchain.sources import Source
from codegen.tree.difference import Difference
from codegen.tree.includes import with_includes
from codegen.tree.snapshot import Snapshot


def _built(
    snapshot: Snapshot, names: list[str], build: Build, jobs: int
) -> dict[str, tuple[bytes, Resources]]:
    files = sorted({kernel.file for kernel in snapshot.manifest.kernels if kernel.name in names})
    sources = [
        Source(file, with_includes(file, lambda x: snapshot.texts.get(x, ""))) for file in files
    ]
    kernels: dict[str, tuple[bytes, Resources]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        for compiled in pool.map(lambda source: compile_source(source, build), sources):
            code = machine_code(compiled.path.read_bytes())
            kernels |= {
                name: (code[name], used) for name, used in resources.from_log(compiled.log).items()
            }
    return kernels


def add_machine_code(
    difference: Difference, old: Snapshot, new: Snapshot, build: Build, jobs: int
) -> None:
    names = difference.touched
    before, after = (_built(snapshot, names, build, jobs) for snapshot in (old, new))
    difference.compiled_with = f"{build.toolkit.compiler}, {build.archs[0]}"
    for name in names:
        if name not in before or name not in after:
            difference.machine_code[name] = "in the manifest, but not in its file"
        elif before[name] == after[name]:
            difference.text_only.append(name)
        else:
            old_use, new_use = before[name][1], after[name][1]
            unchanged = f"other instructions, still {new_use.registers} registers"
            difference.machine_code[name] = resources.describe_change(old_use, new_use) or unchanged
