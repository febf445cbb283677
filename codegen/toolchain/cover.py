"""A small part of a folder that still includes every header and uses every dtype."""

import re
from collections.abc import Mapping, Sequence, Set

from codegen.kernel.record import Kernel
from codegen.kernel.stored import KERNEL_HEAD
from codegen.toolchain.sources import Source

_ENTRY_POINT = re.compile(rf'^extern "C" {KERNEL_HEAD}.*?^}}\n', re.MULTILINE | re.DOTALL)


def _greedy_cover(features: Mapping[str, Set[str]]) -> list[str]:
    missing: set[str] = set().union(*features.values())
    chosen = []
    while missing:
        chosen.append(max(features, key=lambda name: len(features[name] & missing)))
        missing -= features[chosen[-1]]
    return chosen


def cover(
    sources: Sequence[Source], kernels: Sequence[Kernel]
) -> tuple[list[Source], list[Kernel]]:
    """A few of the files, each cut down to the kernels that bring another loop or dtype."""
    by_path = {source.path: source for source in sources}
    of_files = {path: source.texts.keys() - {path} for path, source in by_path.items()}
    for kernel in kernels:
        of_files.get(kernel.file, set()).add(kernel.dtype.name)
    chosen = [by_path[path] for path in sorted(_greedy_cover(of_files))]

    entries = {
        entry[1]: entry[0]
        for source in chosen
        for text in source.texts.values()
        for entry in _ENTRY_POINT.finditer(text)
    }
    of_kernels = {
        x.name: {x.file, x.dtype.name, *re.findall(r"cuspec::[a-z][\w:]+", entries[x.name])}
        for x in kernels
        if x.name in entries
    }
    names, paths = set(_greedy_cover(of_kernels)), {source.path for source in chosen}
    # A kernel that is missing from its file stays listed, and so is still an error.
    listed = [x for x in kernels if x.file in paths and (x.name in names or x.name not in entries)]
    return [source.with_only(names) for source in chosen], listed
