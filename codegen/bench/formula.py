"""A traced formula in PyTorch's functions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from codegen.bench.workload import Peer
from codegen.compiler.instance import Instance
from codegen.formats.dtypes import DType
from codegen.graph.nodes import Constant, Load, Node, Store, rounding_of


def torch_function(torch: Any, name: str) -> Any:
    functional = torch.nn.functional
    renamed = {
        "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
        "rint": torch.round,
        "round": lambda x: torch.trunc(x + 0.5 * torch.sign(x)),
        "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
        "to_column": lambda x: x.long(),
        "floor_div": torch.floor_divide,
        "mod": torch.remainder,
        "shift_left": torch.bitwise_left_shift,
        "shift_right": torch.bitwise_right_shift,
        "comparison": lambda a, b: torch.sign(a - b),
    }
    return renamed.get(name) or getattr(torch, name, None) or getattr(functional, name, None)


def rounded(x: Any, dtype: Any, limit: float | None) -> Any:
    """PyTorch's casts to fp8 do not saturate."""
    return (x if limit is None else x.clamp(-limit, limit)).to(dtype)


def torch_dtype(torch: Any, dtype: DType) -> Any:
    return getattr(torch, dtype.numpy.name, None)


def step_in_torch(torch: Any, node: Node) -> Peer | None:
    """For a step that sees one element at a time."""
    own, rounding = torch_dtype(torch, node.dtype), rounding_of(node)
    if isinstance(node, Load) or node.name == "to_float":
        return own and (lambda x: x.to(own))
    if not rounding:
        function: Peer | None = torch_function(torch, node.name)
        return function
    assert rounding.dtype
    dtype = not rounding.is_stochastic and torch_dtype(torch, rounding.dtype)
    limit = rounding.dtype.limits[1] if rounding.saturate else None
    return (lambda x: rounded(x, dtype, limit).to(own)) if dtype else None


def straight_line(
    torch: Any,
    instance: Instance,
    scalars: Mapping[str, Any],
    step_for: Callable[[Node], Peer | None],
) -> Peer | None:
    """From the inputs to a tuple of unrounded results, as code that torch.compile can trace.

    After the results come the rows of the tables that it stores to.
    """
    graph, arrays = instance.graph, {x: f"x{i}" for i, x in enumerate(instance.inputs)}
    names, scope = {node: f"v{i}" for i, node in enumerate(graph.nodes)}, dict[str, Any]()
    lines = [f"def formula({', '.join(arrays.values())}):"]
    for node, name in names.items():
        given = [names[x] for x in node.sources]
        if isinstance(node, Load) and node.operand in arrays:
            given.insert(0, arrays[node.operand])
        if isinstance(node, Constant):
            scope[name] = torch.tensor(node.number)
        elif isinstance(node, Load) and not given:
            scope[name] = torch.tensor(scalars[node.operand.name])
        elif not isinstance(node, Store):
            scope[f"make_{name}"] = step_for(node)
            if not scope[f"make_{name}"]:
                return None
            lines.append(f" {name} = make_{name}({', '.join(given)})")
    results = [*(x.value for x in graph.stores), *(x.table_row for x in graph.stores)]
    exec("\n".join([*lines, f" return {', '.join(names[x] for x in results if x)},"]), scope)
    formula: Peer = scope["formula"]
    return formula
