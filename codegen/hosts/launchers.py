"""Typed C++ launchers: a header for each spec file, and one with what they share."""

import inspect
from collections.abc import Callable, Sequence

from codegen.emit.headers import own_type
from codegen.emit.rendering import render
from codegen.emit.text import statement
from codegen.formats import dtypes
from codegen.kernel import grids
from codegen.kernel.definition import Definition
from codegen.kernel.record import Kernel, Parameter, Role
from codegen.kernel.sizes import Axis, shape_text


def _type(parameter: Parameter, own: str, on_host: bool) -> str:
    text = parameter.type(on_host)
    return (
        text.replace("cuspec::", f"{own}::" if on_host else f"cuspec::{own}::")
        if parameter.struct
        else text
    )


def _points_at_int64(parameter: Parameter) -> bool:
    return parameter.dtype is dtypes.I64 and parameter.role is not Role.SCALAR


def _shapes(kernel: Kernel) -> str:
    """What a caller cannot tell from the types."""
    if kernel.is_elementwise:
        return ""
    arrays = (
        f"{x.name} {shape_text(x.shape)}" + " or null" * x.is_optional
        for x in kernel.parameters
        if x.shape
    )
    values = (f"; {x.name} = {x.value}" for x in kernel.parameters if x.value is not None)
    return f"Shapes: {', '.join(arrays)}{''.join(values)}."


def _launcher(definition: Definition, own: str, shapes: str) -> dict[str, object]:
    kernel = definition.kernel
    pairs = zip(kernel.parameters, definition.names, strict=True)
    grid = [
        f"{own}::grid::{rule.__name__}({', '.join(map(str, sizes))})".replace(
            "larger(", f"{own}::grid::larger("
        )
        for rule, sizes in filter(None, (kernel.grid_rule, kernel.cluster_rule))
    ]
    starter = "start_clusters" if kernel.cluster_rule else "start"
    starter += "</*is_dependent=*/true>" * kernel.launch.is_dependent
    return {
        "starter": starter,
        "name": kernel.name,
        "usage": "\n".join(filter(None, (definition.usage, shapes))),
        "types": [_type(parameter, own, on_host=False) for parameter in kernel.parameters],
        "parameters": ["cudaStream_t stream", *(f"{_type(x, own, True)} {y}" for x, y in pairs)],
        "arguments": [
            f"::{kernel.name}",
            *grid,
            str(kernel.launch.block),
            "stream",
            *definition.names,
        ],
        "has_int64": any(map(_points_at_int64, kernel.parameters)),
    }


def struct_headers(kernels: Sequence[Definition]) -> list[str]:
    return sorted({x.struct.header for y in kernels for x in y.kernel.parameters if x.struct})


def render_launchers(kernels: Sequence[Definition], own: str) -> str:
    """Of one spec file. `own` is the namespace of the folder's structs."""
    kernels = sorted(kernels, key=lambda x: x.name)
    used = {dtype for definition in kernels for dtype in definition.kernel.dtypes(*Role)}
    # An op's shapes stand once, at the first launcher that has them.
    first = {(x.kernel.op, _shapes(x.kernel)): x.name for x in reversed(kernels)}
    shapes = {name: text for (_, text), name in first.items()}
    return render(
        "launchers.h",
        own=own,
        cuda_headers=sorted({dtype.cuda_header for dtype in used if dtype.cuda_header}),
        own_headers=sorted({"launcher.h", *struct_headers(kernels)}),
        own_types=sorted(name for dtype in used if (name := own_type(dtype))),
        kernels=[_launcher(x, own, shapes.get(x.name, "")) for x in kernels],
    )


def _in_cpp(rule: Callable[..., object]) -> dict[str, object]:
    names = list(inspect.signature(rule).parameters)
    return {
        "name": rule.__name__,
        "summary": rule.__doc__,
        "parameters": [f"size_t {name}" for name in names],
        "body": statement("return", str(rule(*map(Axis, names))), 2),
    }


def render_launcher_support(own: str) -> str:
    rules = list(map(_in_cpp, grids.RULES))
    return render("launcher.h", own=own, rules=rules, most_blocks=hex(grids.MOST_BLOCKS))
