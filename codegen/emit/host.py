"""The files for host code: the capability table in C++ and Rust, and the launchers."""

from collections.abc import Sequence

from codegen import capabilities, dtypes
from codegen.capabilities import Feature, Since
from codegen.emit.headers import own_type
from codegen.emit.rendering import render
from codegen.kernel.names import camel_case
from codegen.kernel.record import Definition, Parameter, Role
from codegen.kernel.structs import HOST_HEADERS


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


def _rule(definition: Definition, own: str) -> str:
    kernel, launch = definition.kernel, definition.kernel.launch
    if kernel.tile:
        repeats = (
            " * ".join(name for name in ("batch", "splits") if name in definition.names) or "1"
        )
        groups = "experts" if "experts" in definition.names else "0"
        tile = f"{launch.block}, {kernel.tile.rows}, {kernel.tile.columns}"
        return f"{own}::detail::tiles({tile}, n, columns, {repeats}, {groups})"
    rule = [str(launch.block), str(launch.elements_per_block)]
    if launch.row_length:
        rule += [launch.row_length, str(launch.splits_rows).lower(), str(launch.most_blocks)]
    if launch.fewest_per_block:
        return f"{own}::detail::spread({', '.join(rule)}, {launch.fewest_per_block}, n)"
    return f"{{{', '.join(rule)}}}"


def _type(parameter: Parameter, own: str, on_host: bool) -> str:
    text = parameter.type(on_host)
    return (
        text.replace("cuspec::", f"{own}::" if on_host else f"cuspec::{own}::")
        if parameter.struct
        else text
    )


def _points_at_int64(parameter: Parameter) -> bool:
    return parameter.dtype is dtypes.I64 and parameter.role is not Role.SCALAR


def _launcher(definition: Definition, own: str) -> dict[str, object]:
    kernel = definition.kernel
    pairs = zip(kernel.parameters, definition.names, strict=True)
    parameters = ["cudaStream_t stream", *(f"{_type(x, own, True)} {name}" for x, name in pairs)]
    return {
        "name": kernel.name,
        "usage": definition.usage,
        "types": [_type(parameter, own, on_host=False) for parameter in kernel.parameters],
        "parameters": parameters,
        "arguments": [f"::{kernel.name}", _rule(definition, own), "stream", *definition.names],
        "has_int64": any(map(_points_at_int64, kernel.parameters)),
    }


def render_launchers(kernels: Sequence[Definition], own: str) -> str:
    """`own` is the namespace of the folder's structs."""
    used = {dtype for definition in kernels for dtype in definition.kernel.dtypes(*Role)}
    structs = {
        x.struct.name for definition in kernels for x in definition.kernel.parameters if x.struct
    }
    cuda_headers = {dtype.cuda_header for dtype in used if dtype.cuda_header}
    return render(
        "launch.h",
        own=own,
        cuda_headers=sorted({"cuda_runtime.h", *cuda_headers}),
        own_headers=["make_layout.h", *(x for name, x in HOST_HEADERS.items() if name in structs)],
        has_tiles=any(definition.kernel.tile for definition in kernels),
        has_int64=dtypes.I64 in used,
        own_types=sorted(name for dtype in used if (name := own_type(dtype))),
        kernels=[_launcher(definition, own) for definition in kernels],
    )
