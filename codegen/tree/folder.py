"""A generated folder as the running half knows it: its manifest, and the specs that names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from codegen import dtypes as formats
from codegen.emit.kernel import Entry
from codegen.errors import InputError, unknown
from codegen.spec.declaration import Declaration
from codegen.spec.instance import Instance
from codegen.spec.kinds import AnyInstance, instantiate
from codegen.spec.loading import BUILTIN_FOLDER, load_file, spec_paths
from codegen.targets.candle import kernels as candle
from codegen.targets.native import build_kernels
from codegen.tree import manifest as manifests
from codegen.tree.manifest import BUILTIN_PREFIX, Manifest


def matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern that starts with ! leaves out what it matches."""
    wanted = [x for x in patterns if not x.startswith("!")] or ["*"]
    unwanted = [x[1:] for x in patterns if x.startswith("!")]
    return any(fnmatchcase(name, x) for x in wanted) and not any(
        fnmatchcase(name, x) for x in unwanted
    )


def _interface(entry: Entry) -> list[str]:
    return [entry.pattern, *(parameter.type() for parameter in entry.parameters)]


@dataclass(frozen=True)
class Folder:
    path: Path
    extra_specs: tuple[Path, ...] = ()  # for a folder that has moved away from its own

    @cached_property
    def manifest(self) -> Manifest:
        return manifests.read(self.path)

    @cached_property
    def specs(self) -> dict[str, Declaration]:
        paths = [
            BUILTIN_FOLDER / name.removeprefix(BUILTIN_PREFIX)
            if name.startswith(BUILTIN_PREFIX)
            else self.path / name
            for name in self.manifest.specs
        ]
        # A user's op hides a built-in one of its name, here as when generating.
        paths.sort(key=lambda path: path.parent != BUILTIN_FOLDER)
        paths += [file for path in self.extra_specs for file in spec_paths(path)]
        return {
            spec.name: spec for path in paths if path.exists() for spec in load_file(path).specs
        }

    def instance_of(self, entry: Entry) -> AnyInstance:
        """Raises LookupError if the specs no longer describe this kernel."""
        if entry.pattern == candle.PATTERN:
            return candle.form_of(entry).instance
        spec = self.specs.get(entry.spec)
        if spec is None:
            raise LookupError(f"its spec '{entry.spec}' was not found; name the file with --specs")
        instance = instantiate(spec, entry.dtype, entry.target, entry.saturate)
        if entry.settled and isinstance(instance, Instance):
            instance = replace(instance, settled=instance.can_settle)
        kernels = build_kernels(instance, "", "")
        if not any(_interface(kernel.entry) == _interface(entry) for kernel in kernels):
            raise LookupError(f"its spec at {spec.location} has other parameters now; regenerate")
        return instance

    def siblings(self, entry: Entry) -> list[Entry]:
        """The kernels of the same op and dtype, itself among them."""
        return [x for x in self.manifest.kernels if x.op == entry.op and x.file == entry.file]

    def select(
        self, ops: Sequence[str], dtypes: Sequence[str], patterns: Sequence[str]
    ) -> list[Entry]:
        """The kernels that meet each of the conditions that is given."""
        entries = self.manifest.kernels
        known = {entry.op for entry in entries}
        for op in set(ops) - known:
            raise unknown("op", op, known)
        wanted = {formats.parse(name) for name in dtypes}
        chosen = [
            entry
            for entry in entries
            if (not ops or entry.op in ops)
            and (not wanted or {entry.dtype, entry.target or entry.dtype} <= wanted)
            and matches(entry.name, patterns)
        ]
        if not chosen:
            asked = " ".join([*ops, *dtypes, *patterns])
            raise InputError(f"the selection is empty: no kernel in the folder matches {asked}")
        return chosen
