"""Everything that a config generates, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from codegen import targets
from codegen.config import Config
from codegen.emit.headers import render_header
from codegen.emit.rendering import HEADER_FOLDER, with_banner
from codegen.tree import manifest as manifests
from codegen.tree.includes import with_includes
from codegen.tree.manifest import Manifest


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    files: dict[str, bytes]  # by path in the folder; the manifest is not among them

    @property
    def manifest_bytes(self) -> bytes:
        return manifests.to_text(self.manifest).encode()


def finished(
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
        path: with_banner(path, texts[path], sorted(labels.get(path, ())), config.banner)
        for path in sorted(texts)
    }


def plan_of(texts: Mapping[str, str], manifest: Manifest) -> Plan:
    files = {path: text.encode() for path, text in texts.items()}
    digests = {path: manifests.digest(content) for path, content in files.items()}
    return Plan(replace(manifest, files=digests), files)


def make_plan(config: Config) -> Plan:
    plan: Plan = targets.part(config.target, "plan").make_plan(config)
    return plan
