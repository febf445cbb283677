"""Everything that a config generates, in memory."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from codegen.config import EXTRAS, Config
from codegen.emit.fp8_operators import render_operators
from codegen.emit.headers import render_header
from codegen.emit.host import render_capabilities, render_launchers
from codegen.emit.rendering import HEADER_FOLDER, render, render_kernels, with_banner
from codegen.errors import InputError
from codegen.kernel.record import Definition, Role
from codegen.language.kinds import AnyInstance
from codegen.language.loading import BUILTIN_FOLDER, SpecFile
from codegen.targets.native import build_kernels
from codegen.tree import manifest as manifests
from codegen.tree.candle_plan import candle_texts, with_digest
from codegen.tree.includes import with_includes
from codegen.tree.manifest import Manifest
from codegen.tree.selection import select_instances


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    files: dict[str, bytes]  # by path in the folder; the manifest is not among them

    @property
    def manifest_bytes(self) -> bytes:
        return manifests.to_text(self.manifest).encode()


def _require_distinct_names(built: Iterable[tuple[AnyInstance, Definition]]) -> None:
    """Different ops can still meet in C++: `a_b` and `aB` would both define `ABF32`."""
    owners: dict[str, AnyInstance] = {}
    for instance, definition in built:
        for name in (definition.name, *([definition.formula.name] if definition.formula else [])):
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
    return EXTRAS if config.dtypes is None else ("launchers", "operators")


def _extras(config: Config, kernels: Sequence[Definition]) -> dict[str, str]:
    """The headers that no kernel includes."""
    wanted = _usual_extras(config) if config.extras is None else config.extras
    # A strided kernel is no use without this one.
    texts = {"make_layout.h": render("make_layout.h", own=config.namespace)}
    if "launchers" in wanted:
        texts["launch.h"] = render_launchers(kernels, config.namespace)
    if "operators" in wanted:
        for dtype in {dtype for definition in kernels for dtype in definition.kernel.dtypes(*Role)}:
            if dtype.vector_types:
                texts[f"{dtype.name}_operators.cuh"] = render_operators(dtype, config.overflow)
    if "compat" in wanted:
        texts["compat.cuh"] = render("compat.cuh")
    if "capabilities" in wanted:
        texts |= {name: render_capabilities(name) for name in ("capabilities.h", "capabilities.rs")}
    return {f"{HEADER_FOLDER}/{name}": text for name, text in texts.items()}


def _manifest_path(file: SpecFile, out: Path) -> str:
    if file.is_builtin:
        return manifests.BUILTIN_PREFIX + file.path.name
    return Path(os.path.relpath(file.path, out.resolve())).as_posix()


def _finished(
    texts: dict[str, str], labels: Mapping[str, set[str]], config: Config
) -> dict[str, str]:
    """With the headers that they include, and with banners."""

    def text_of(path: str) -> str:
        if path not in texts:
            name = path.removeprefix(f"{HEADER_FOLDER}/")
            texts[path] = render_header(name, config.emulate, config.namespace)
        return texts[path]

    for path in list(texts):
        with_includes(path, text_of)
    return {
        path: with_banner(texts[path], sorted(labels.get(path, ())), config.banner)
        for path in sorted(texts)
    }


def _plan(texts: Mapping[str, str], manifest: Manifest) -> Plan:
    files = {path: text.encode() for path, text in texts.items()}
    digests = {path: manifests.digest(content) for path, content in files.items()}
    return Plan(replace(manifest, files=digests), files)


def _candle_plan(config: Config) -> Plan:
    texts, kernels = candle_texts(config)
    texts = _finished(texts, {}, config)
    texts |= {path: with_digest(path, texts.__getitem__) for path in texts if path.endswith(".cu")}
    return _plan(texts, Manifest(config.target, "saturate", (), {}, tuple(kernels)))


def make_plan(config: Config) -> Plan:
    if config.target == "candle":
        return _candle_plan(config)
    chosen = select_instances(config)
    built = [
        (file, instance, definition)
        for file, instance in chosen
        for definition in build_kernels(instance, file.stem, config.prefix)
    ]
    _require_distinct_names((instance, definition) for _, instance, definition in built)
    kernels = [definition for _, _, definition in built]

    by_file: dict[str, list[Definition]] = defaultdict(list)
    labels: dict[str, set[str]] = defaultdict(set)
    for file, _, definition in built:
        by_file[definition.kernel.file].append(definition)
        labels[definition.kernel.file].add(file.label)
    texts = {path: render_kernels(group) for path, group in by_file.items()}
    texts |= _extras(config, sorted(kernels, key=lambda definition: definition.name))

    spec_files = {file.path: file for file, _ in chosen}.values()
    manifest = Manifest(
        target=config.target,
        overflow=config.overflow,
        specs=tuple(sorted(_manifest_path(file, config.out) for file in spec_files)),
        files={},
        kernels=tuple(definition.kernel for definition in kernels),
    )
    return _plan(_finished(texts, labels, config), manifest)
