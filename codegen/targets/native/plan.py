"""A file for each spec file and dtype, and the extras."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from codegen import families
from codegen.config import USUAL_EXTRAS, Config
from codegen.emit.fp8_operators import render_operators
from codegen.emit.rendering import HEADER_FOLDER, render, render_kernels
from codegen.errors import InputError
from codegen.hosts.c import render_c
from codegen.hosts.capabilities import render_capabilities
from codegen.hosts.launchers import render_launchers, struct_headers
from codegen.hosts.pytorch import render_pytorch
from codegen.hosts.rust import render_rust
from codegen.hosts.whole_calls import whole_calls
from codegen.kernel.definition import Definition
from codegen.kernel.record import Role
from codegen.language.kinds import AnyInstance
from codegen.language.loading import BUILTIN_FOLDER, SpecFile
from codegen.tree import manifest as manifests
from codegen.tree.manifest import Manifest
from codegen.tree.plan import Plan, finished, plan_of
from codegen.tree.selection import select_instances

_HOSTS = {"c": render_c, "rust": render_rust, "torch": render_pytorch}


def _require_distinct_names(built: Iterable[tuple[AnyInstance, Definition]]) -> None:
    """Different ops can still meet in C++: `a_b` and `aB` would both define `ABF32`."""
    owners: dict[str, AnyInstance] = {}
    for instance, definition in built:
        for name in (definition.name, *(definition.formula or ())[:1]):
            owner = owners.setdefault(name, instance)
            if owner is not instance:
                raise InputError(
                    f"{instance.spec.name} and {owner.spec.name} ({owner.spec.location}) "
                    f"would both define '{name}'; rename one",
                    instance.spec.location,
                )


def _usual_extras(config: Config) -> tuple[str, ...]:
    """A subset gets only what goes with its kernels, unless it asks for more."""
    if config.ops is not None or BUILTIN_FOLDER not in config.specs:
        return ("launchers",)
    return USUAL_EXTRAS if config.dtypes is None else ("launchers", "operators")


def _extras(
    config: Config, by_stem: Mapping[str, Sequence[Definition]], summaries: Mapping[str, str]
) -> dict[str, str]:
    """The files that no kernel includes."""
    wanted = _usual_extras(config) if config.extras is None else config.extras
    kernels = [definition for group in by_stem.values() for definition in group]
    # A kernel that takes a struct is no use without the header that makes one.
    texts = {name: render(name, own=config.namespace) for name in struct_headers(kernels)}
    if "launchers" in wanted:
        texts |= render_launchers(by_stem, config.namespace)
    if "operators" in wanted:
        for dtype in {dtype for definition in kernels for dtype in definition.kernel.dtypes(*Role)}:
            if dtype.vector_types:
                texts[f"{dtype.name}_operators.cuh"] = render_operators(dtype, config.overflow)
    if "compat" in wanted:
        texts["compat.cuh"] = render("compat.cuh")
    if "capabilities" in wanted:
        texts |= {name: render_capabilities(name) for name in ("capabilities.h", "capabilities.rs")}
    texts = {f"{HEADER_FOLDER}/{name}": text for name, text in texts.items()}
    for host in (_HOSTS[name] for name in wanted if name in _HOSTS):
        texts |= host(whole_calls([x.kernel for x in kernels], summaries, config), config)
    return texts


def _manifest_path(file: SpecFile, out: Path) -> str:
    if file.is_builtin:
        return manifests.BUILTIN_PREFIX + file.path.name
    return Path(os.path.relpath(file.path, out.resolve())).as_posix()


def make_plan(config: Config) -> Plan:
    chosen = select_instances(config)
    built = [
        (file, instance, definition)
        for file, instance in chosen
        for definition in families.define(instance, file.stem, config.prefix)
    ]
    _require_distinct_names((instance, definition) for _, instance, definition in built)
    kernels = [definition for _, _, definition in built]

    by_file: dict[str, list[Definition]] = defaultdict(list)
    by_stem: dict[str, list[Definition]] = defaultdict(list)
    labels: dict[str, set[str]] = defaultdict(set)
    for file, _, definition in built:
        by_file[definition.kernel.file].append(definition)
        by_stem[file.stem].append(definition)
        labels[definition.kernel.file].add(file.label)
    texts = {path: render_kernels(group) for path, group in by_file.items()}
    summaries = {x.spec.op: x.spec.summary for _, x in reversed(chosen)}
    texts |= _extras(config, by_stem, summaries)

    spec_files = {file.path: file for file, _ in chosen}.values()
    manifest = Manifest(
        target=config.target,
        overflow=config.overflow,
        specs=tuple(sorted(_manifest_path(file, config.out) for file in spec_files)),
        files={},
        kernels=tuple(definition.kernel for definition in kernels),
        summaries=summaries,
    )
    return plan_of(finished(texts, labels, config), manifest)
