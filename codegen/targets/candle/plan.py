"""The files that take the place of candle-kernels' own."""

from collections import defaultdict
from collections.abc import Callable

from codegen.emit.rendering import HEADER_FOLDER, render, render_kernels
from codegen.errors import InputError
from codegen.formats.dtypes import ALL, Kind
from codegen.kernel.definition import Definition
from codegen.kernel.record import Kernel
from codegen.targets.candle.kernels import build_kernel, forms
from codegen.targets.candle.symbols import SYMBOLS, USUAL_DTYPES
from codegen.tree import digests
from codegen.tree.config import Config
from codegen.tree.includes import with_includes
from codegen.tree.manifest import Section
from codegen.tree.plan import Plan, finished, plan_of

_WATCHED = ("compatibility.cuh", "cuda_utils.cuh", "binary_op_macros.cuh")
_NATIVE_KEYS = [
    "specs",
    "ops",
    "kernels",
    "prefix",
    "extras",
    "export",
    "batch_invariant",
    "dependent_launch",
]
_MIXTURES = ("moe_wmma.cu", "moe_wmma_gguf.cu")


def _require_applicable(config: Config) -> None:
    usual = Config()
    for key in _NATIVE_KEYS:
        if getattr(config, key) != getattr(usual, key):
            raise InputError(
                f"{key} does not apply to the candle target, whose kernels and names are candle's",
                config.locations.get(key),
            )
    for dtype in config.dtypes or ():
        if dtype.kind not in (Kind.FLOAT, Kind.INTEGER):
            raise InputError(
                f"candle has no kernels for {dtype}, which has casts only",
                config.locations.get("dtypes"),
            )


def _texts(config: Config) -> tuple[dict[str, str], list[Kernel]]:
    _require_applicable(config)
    chosen = [dtype for dtype in ALL if dtype in (config.dtypes or USUAL_DTYPES)]
    kernels = [build_kernel(form) for form in forms(chosen)]
    # candle builds every .cu file as a module of its own, so the kernels lie in headers.
    parts: dict[str, list[Definition]] = defaultdict(list)
    for definition in kernels:
        module = definition.kernel.file.removesuffix(".cu")
        parts[f"{HEADER_FOLDER}/{module}/{definition.kernel.dtype.name}.cuh"].append(definition)
    texts = {
        path: render_kernels(group, "..", sets_visibility=False) for path, group in parts.items()
    }
    for module in sorted({symbol.module for symbol in SYMBOLS}):
        own = (path for path in parts if path.startswith(f"{HEADER_FOLDER}/{module}/"))
        texts[f"{module}.cu"] = "".join(f'#include "{path}"\n' for path in sorted(own))
    texts |= {f"moe/{name}": render(name) for name in _MIXTURES}
    texts |= dict.fromkeys(_WATCHED, "// Empty. If it were missing, Cargo would always rebuild.\n")
    return texts, [definition.kernel for definition in kernels]


def _with_digest(path: str, text_of: Callable[[str], str]) -> str:
    """candle's build sees a change only in the .cu file itself."""
    texts = sorted(with_includes(path, text_of).items())
    digest = digests.digest("".join(f"{name}\n{text}" for name, text in texts))
    return (
        f"{text_of(path)}\n// Of all that this includes, so that any change rebuilds it: {digest}\n"
    )


def make_plan(config: Config) -> Plan:
    texts, kernels = _texts(config)
    texts = finished(texts, {}, config)
    texts |= {path: _with_digest(path, texts.__getitem__) for path in texts if path.endswith(".cu")}
    sections = {config.target: Section((), kernels, {})}
    return plan_of(texts, sections, {config.target: texts.keys()}, config.target, "saturate")
