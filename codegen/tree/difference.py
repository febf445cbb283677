"""What changed between two generated folders, kernel by kernel."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from codegen.formats import dtypes
from codegen.kernel.record import Kernel, Parameter
from codegen.kernel.stored import KERNEL_HEAD, parameter_text
from codegen.tree.includes import with_includes
from codegen.tree.snapshot import Snapshot

_LAUNCHER = re.compile(r"^inline cudaError_t (\w+)\(\s*cudaStream_t", re.MULTILINE)
_HOST_FUNCTION = re.compile(r"^(?:\w+Status |pub fn (?:r#)?)(\w+)\(\s*([^)]*)\)", re.MULTILINE)


@dataclass
class OtherBits:
    differing: int = 0
    tried: int = 0
    most_ulps: int = 0
    example: str = ""


@dataclass
class Difference:
    releases: tuple[str, str] | None = None  # of cuspec, old and new, if they differ
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)  # breaking
    signatures: dict[str, tuple[str, str]] = field(default_factory=dict)  # breaking; old and new
    host_functions: dict[str, tuple[str, str]] = field(default_factory=dict)  # the same
    removed_headers: list[str] = field(default_factory=list)  # breaking
    removed_launchers: list[str] = field(default_factory=list)  # breaking; their kernels stay
    promises: dict[str, tuple[str, str]] = field(default_factory=dict)  # old and new
    changed: dict[str, list[str]] = field(default_factory=dict)  # in what respects
    headers: dict[str, list[str]] = field(default_factory=dict)  # the kernels that each reaches
    other_files: list[str] = field(default_factory=list)
    # Filled in only on request: by kernel, what became of its machine code.
    compiled_with: str | None = None
    machine_code: dict[str, str] = field(default_factory=dict)
    text_only: list[str] = field(default_factory=list)
    # Also only on request: what became of its results.
    ran_on: str | None = None
    other_bits: dict[str, OtherBits] = field(default_factory=dict)
    same_bits: list[str] = field(default_factory=list)
    not_run: dict[str, str] = field(default_factory=dict)  # and why

    @property
    def is_breaking(self) -> bool:
        removals = (self.removed, self.removed_headers, self.removed_launchers)
        return any((*removals, self.signatures, self.host_functions))

    @property
    def touched(self) -> list[str]:
        """The kernels in both folders whose machine code may differ."""
        reached = (name for names in self.headers.values() for name in names)
        return sorted({*self.signatures, *self.changed, *reached})


def _without_banner(text: str) -> str:
    return re.sub(r"\A(//.*\n|\n)*?// Do not edit.*\n", "", text)


def own_texts(text: str) -> dict[str, str]:
    """By kernel name: its entry point, and the structs in the same file that it names."""
    blocks = re.findall(r'^(?:(?://.*\n)*)(?:struct|extern "C")(?:.*\n)+?\};?$', text, re.MULTILINE)
    structs = {
        m[1]: block for block in blocks if (m := re.search(r"^struct (\w+)", block, re.MULTILINE))
    }
    texts = {}
    for block in blocks:
        if kernel := re.search(KERNEL_HEAD, block):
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
        self.own_texts: dict[str, dict[str, str]] = defaultdict(dict)
        for file, closure in self.closures.items():
            for text in (x for x in closure.values() if "__global__" in x):
                self.own_texts[file] |= own_texts(text)

    @property
    def launchers(self) -> set[str]:
        return {name for text in self.texts.values() for name in _LAUNCHER.findall(text)}

    @property
    def host_functions(self) -> dict[str, str]:
        """Each op's parameters in C and Rust. A new dtype can turn an integer into a double."""
        return {
            f"{name} in {path}": " ".join(parameters.split()).rstrip(",")
            for path in ("cuspec/ops.h", "cuspec/ops.rs")
            for name, parameters in _HOST_FUNCTION.findall(self.texts.get(path, ""))
        }

    @property
    def public_headers(self) -> set[str]:
        """The headers for a user's code. Others come and go with the kernels that include them."""
        inner = {path for closure in self.closures.values() for path in closure}
        offered = {x.header for x in dtypes.ALL} | {
            x.struct.header for y in self.kernels.values() for x in y.parameters if x.struct
        }
        return {x for x in self.texts if x not in inner or posixpath.basename(x) in offered}

    def shared_headers(self, kernel: Kernel) -> set[str]:
        closure = self.closures[kernel.file]
        return {path for path, text in closure.items() if "__global__" not in text} - {kernel.file}


def changed_defaults(old: Kernel, new: Kernel) -> list[tuple[Parameter, Parameter]]:
    """Of kernels that take the same arguments. As text, a NaN equals itself."""
    pairs = zip(old.parameters, new.parameters, strict=True)
    return [(x, y) for x, y in pairs if repr(x.default) != repr(y.default)]


def _respects(before: _Side, after: _Side, old: Kernel, new: Kernel) -> list[str]:
    pairs = zip(old.parameters, new.parameters, strict=True)
    differs = {
        "source": before.own_texts[old.file].get(old.name)
        != after.own_texts[new.file].get(new.name),
        "overflow rule": old.saturate != new.saturate,
        "launch rule": (old.launch, old.tile) != (new.launch, new.tile),
        "an input may be null": any(y.is_optional > x.is_optional for x, y in pairs),
        f"moved to {new.file}": old.file != new.file,
    }
    return [respect for respect, holds in differs.items() if holds] + [
        f"`{x.spec_name}` "
        + ("has a default, " if x.default is None else f"defaulted to {x.default}, now ")
        + str(y.default)
        for x, y in changed_defaults(old, new)
    ]


def _essence(parameter: Parameter) -> Parameter:
    """All that decides which arguments are right for it."""
    return replace(parameter, name="", keyword=None, default=None, is_optional=False)


def take_the_same_arguments(old: Kernel, new: Kernel) -> bool:
    """Whether a call that gives every argument, by its place, is right for both."""
    first, second = ([x.operation, *map(_essence, x.parameters)] for x in (old, new))
    return first == second


def _breaks_calls(old: Parameter, new: Parameter) -> bool:
    """Any change does but a default, new or other. Python and PyTorch pass arguments by name."""
    needs_argument = (old.is_optional and not new.is_optional) or (
        old.default is not None and new.default is None
    )
    return needs_argument or old.spec_name != new.spec_name or _essence(old) != _essence(new)


def _broken_parameters(old: Kernel, new: Kernel) -> tuple[str, str] | None:
    """As they were and as they are, if a caller must change. A compiler notices only new types."""
    sides: Iterable[Iterable[Parameter]] = old.parameters, new.parameters
    if len(old.parameters) == len(new.parameters):
        changed = [(x, y) for x, y in zip(old.parameters, new.parameters, strict=True) if x != y]
        if not any(_breaks_calls(x, y) for x, y in changed):
            return None
        sides = zip(*changed, strict=True)
    before, after = ("; ".join(map(parameter_text, side)) for side in sides)
    return before, after


def between(old: Snapshot, new: Snapshot) -> Difference:
    before, after = _Side(old), _Side(new)
    difference = Difference(
        added=sorted(after.kernels.keys() - before.kernels.keys()),
        removed=sorted(before.kernels.keys() - after.kernels.keys()),
        removed_headers=sorted(before.public_headers - after.texts.keys()),
        removed_launchers=sorted((before.launchers - after.launchers) & after.kernels.keys()),
    )
    releases = (old.manifest.release, new.manifest.release)
    difference.releases = releases if all(releases) and releases[0] != releases[1] else None
    was, now = before.host_functions, after.host_functions
    difference.host_functions = {x: (was[x], now[x]) for x in was if now.get(x, was[x]) != was[x]}
    reached: dict[str, list[str]] = defaultdict(list)
    for name in sorted(before.kernels.keys() & after.kernels.keys()):
        old_kernel, new_kernel = before.kernels[name], after.kernels[name]
        if broken := _broken_parameters(old_kernel, new_kernel):
            difference.signatures[name] = broken
        elif respects := _respects(before, after, old_kernel, new_kernel):
            difference.changed[name] = respects
        promises = (old_kernel.promise, new_kernel.promise)
        if all(promises) and promises[0] != promises[1]:
            difference.promises[name] = promises
        for path in before.shared_headers(old_kernel) & after.shared_headers(new_kernel):
            if before.texts.get(path) != after.texts.get(path):
                reached[path].append(name)
    difference.headers = dict(sorted(reached.items()))

    named = {*difference.added, *difference.removed, *difference.signatures, *difference.changed}
    explained = {
        side.kernels[x].file for side in (before, after) for x in named & side.kernels.keys()
    }
    paths = (old.texts.keys() | new.texts.keys()) - explained - reached.keys()
    paths -= {*difference.removed_headers}
    difference.other_files = sorted(x for x in paths if old.texts.get(x) != new.texts.get(x))
    return difference
