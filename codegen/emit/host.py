"""The files for host code: the capability table in C++ and Rust, and the launchers."""

from collections.abc import Sequence

from codegen import capabilities, dtypes
from codegen.capabilities import Feature, Since
from codegen.emit.headers import own_type
from codegen.emit.kernel import Kernel, Role
from codegen.emit.rendering import render
from codegen.emit.structs import HOST_HEADERS
from codegen.emit.text import camel_case


def _condition(since: Since, bracket: bool) -> str:
    """Reads the same in both languages."""
    parts = [f"target.sm {'==' if since.is_alone else '>='} {since.sm}"]
    if since.toolkit > capabilities.OLDEST_TOOLKIT:
        parts.append(f"target.toolkit >= {since.toolkit_number}")
    if since.arch_specific:
        parts.append("target.arch_specific")
    text = " && ".join(parts)
    return f"({text})" if bracket and len(parts) > 1 else text


def _feature_row(feature: Feature) -> dict[str, object]:
    return {
        "name": feature.name,
        "rust_name": camel_case(feature.name),
        "description": feature.description,
        "conditions": [_condition(since, len(feature.since) > 1) for since in feature.since],
    }


def render_capabilities(file_name: str) -> str:
    features = {name: _feature_row(feature) for name, feature in capabilities.FEATURES.items()}
    rows = [
        {
            "cpp_name": "boolean" if dtype is dtypes.BOOL else dtype.name,
            "rust_name": camel_case(dtype.name),
            "feature": features.get(dtype.feature or ""),
            "is_never_native": dtype.is_never_native,
        }
        for dtype in dtypes.ALL
    ]
    return render(file_name, features=features.values(), dtypes=rows)


def _launcher(kernel: Kernel) -> dict[str, object]:
    entry, launch = kernel.entry, kernel.entry.launch
    pairs = zip(entry.parameters, kernel.names, strict=True)
    rule = [str(launch.block), str(launch.elements_per_block)]
    if launch.row_length:
        rule += [launch.row_length, str(launch.splits_rows).lower(), str(launch.most_blocks)]
    rule_text = f"{{{', '.join(rule)}}}"
    if launch.fewest_per_block:
        rule_text = f"detail::spread({', '.join(rule)}, {launch.fewest_per_block}, n)"
    if entry.tile:
        repeats = " * ".join(name for name in ("batch", "splits") if name in kernel.names) or "1"
        groups = "experts" if "experts" in kernel.names else "0"
        tile = f"{launch.block}, {entry.tile.rows}, {entry.tile.columns}"
        rule_text = f"detail::tiles({tile}, n, columns, {repeats}, {groups})"
    return {
        "name": entry.name,
        "types": [parameter.type() for parameter in entry.parameters],
        "parameters": [
            "cudaStream_t stream",
            *(f"{x.type(on_host=True)} {name}" for x, name in pairs),
        ],
        "arguments": [f"::{entry.name}", rule_text, "stream", *kernel.names],
    }


def render_launchers(kernels: Sequence[Kernel]) -> str:
    used = {dtype for kernel in kernels for dtype in kernel.entry.dtypes(*Role)}
    structs = {x.struct.name for kernel in kernels for x in kernel.entry.parameters if x.struct}
    cuda_headers = {dtype.cuda_header for dtype in used if dtype.cuda_header}
    return render(
        "launch.h",
        cuda_headers=sorted({"cuda_runtime.h", *cuda_headers}),
        own_headers=["make_layout.h", *(x for name, x in HOST_HEADERS.items() if name in structs)],
        has_tiles=any(kernel.entry.tile for kernel in kernels),
        own_types=sorted(name for dtype in used if (name := own_type(dtype))),
        kernels=[_launcher(kernel) for kernel in kernels],
    )
