"""What changed between two generated folders, kernel by kernel."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from codegen.kernel.record import Kernel
from codegen.tree.includes import with_includes
from codegen.tree.snapshot import Snapshot


@dataclass
class Difference:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # breaking
    signatures: dict[str, tuple[str, str]] = field(default_factory=dict)  # breaking; old and new
    changed: dict[str, list[str]] = field(default_factory=dict)  # in what respects
    headers: dict[str, list[str]] = field(default_factory=dict)  # the kernels that each reaches
    other_files: list[str] = field(default_factory=list)
    # Filled in only on request: by kernel, what became of its machine code.
    compiled_with: str | None = None
    machine_code: dict[str, str] = field(default_factory=dict)
    text_only: list[str] = field(default_factory=list)

    @property
    def touched(self) -> list[str]:
        """The kernels in both folders whose machine code may differ."""
        reached = (name for names in self.headers.values() for name in names)
        return sorted({*self.signatures, *self.changed, *reached})


def _without_banner(text: str) -> str:
    return re.sub(r"\A(//.*\n|\n)*?// Do not edit.*\n", "", text)


def _own_texts(text: str) -> dict[str, str]:
    """By kernel name: its entry point, and the structs in the same file that it names."""
    blocks = re.findall(r'^(?:(?://.*\n)*)(?:struct|extern "C")(?:.*\n)+?\};?$', text, re.MULTILINE)
    structs = {
        m[1]: block for block in blocks if (m := re.search(r"^struct (\w+)", block, re.MULTILINE))
    }
    texts = {}
    for block in blocks:
        if kernel := re.search(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", block):
            used = [structs[word] for word in re.findall(r"\w+", block) if word in structs]
            texts[kernel[1]] = "\n".join([*used, block])
    return texts


class _Side:
    def __init__(self, snapshot: Snapshot) -> None:
        self.texts = {path: _without_banner(text) for path, text in snapshot.texts.items()}
        self.kernels = {kernel.name: kernel for kernel in snapshot.manifest.kernels}
        self.closures = {
            file: with_includes(file, lambda path: self.texts.get(path, ""))
            for file in snapshot.manifest.sources
        }
        self.own_texts = {
            file: {
                k: v
                for text in closure.values()
                if "__global__" in text
                for k, v in _own_texts(text).items()
            }
            for file, closure in self.closures.items()
        }

    def shared_headers(self, kernel: Kernel) -> set[str]:
        closure = self.closures[kernel.file]
        return {
            path
            for path, text in closure.items()
            if path != kernel.file and "__global__" not in text
        }


def _respects(before: _Side, after: _Side, old: Kernel, new: Kernel) -> list[str]:
    differs = {
        "source": before.own_texts[old.file].get(old.name)
        != after.own_texts[new.file].get(new.name),
        "overflow rule": old.saturate != new.saturate,
        "launch rule": (old.launch, old.tile) != (new.launch, new.tile),
        "parameter names or defaults": old.parameters != new.parameters,
        f"moved to {new.file}": old.file != new.file,
    }
    return [respect for respect, holds in differs.items() if holds]


def _interface(kernel: Kernel) -> list[str]:
    return [parameter.type() for parameter in kernel.parameters]


def _is_breaking(old: Kernel, new: Kernel) -> bool:
    """Other types, or the same names in another order, which no compiler would notice."""
    old_names, new_names = ([x.name for x in kernel.parameters] for kernel in (old, new))
    reordered = any(
        name in new_names and new_names.index(name) != i for i, name in enumerate(old_names)
    )
    return _interface(old) != _interface(new) or reordered


def between(old: Snapshot, new: Snapshot) -> Difference:
    before, after = _Side(old), _Side(new)
    difference = Difference(
        added=sorted(after.kernels.keys() - before.kernels.keys()),
        removed=sorted(before.kernels.keys() - after.kernels.keys()),
    )
    reached: dict[str, list[str]] = defaultdict(list)
    for name in sorted(before.kernels.keys() & after.kernels.keys()):
        old_kernel, new_kernel = before.kernels[name], after.kernels[name]
        if _is_breaking(old_kernel, new_kernel):
            difference.signatures[name] = (old_kernel.signature, new_kernel.signature)
        elif respects := _respects(before, after, old_kernel, new_kernel):
            difference.changed[name] = respects
        for path in before.shared_headers(old_kernel) & after.shared_headers(new_kernel):
            if before.texts.get(path) != after.texts.get(path):
                reached[path].append(name)
    difference.headers = dict(sorted(reached.items()))

    named = {*difference.added, *difference.removed, *difference.signatures, *difference.changed}
    explained = {
        side.kernels[x].file for side in (before, after) for x in named & side.kernels.keys()
    }
    paths = (old.texts.keys() | new.texts.keys()) - explained - reached.keys()
    difference.other_files = sorted(x for x in paths if old.texts.get(x) != new.texts.get(x))
    return difference
