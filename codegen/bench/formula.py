"""A traced formula in PyTorch's functions."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from codegen.bench.workload import Peer
from codegen.language.expression import Call, Constant, Node
from codegen.language.instance import Typed


def torch_function(torch: Any, name: str) -> Any:
    functional = torch.nn.functional
    renamed = {
        "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
        "rint": torch.round,
        "round": lambda x: torch.trunc(x + 0.5 * torch.sign(x)),
        "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
        "conversion": lambda x: x.float(),
        "truncation": lambda x: x.long(),
        "comparison": lambda a, b: torch.sign(a - b),
    }
    return renamed.get(name) or getattr(torch, name, None) or getattr(functional, name, None)


def rounded(x: Any, dtype: Any, limit: float | None) -> Any:
    """PyTorch's casts to fp8 do not saturate."""
    return (x if limit is None else x.clamp(-limit, limit)).to(dtype)


def step_in_torch(torch: Any, call: Call) -> Peer | None:
    """For a step that sees one element at a time."""
    rounding = call.primitive.rounding
    if not rounding:
        function: Peer | None = torch_function(torch, call.primitive.name)
        return function
    assert rounding.dtype
    dtype = getattr(torch, rounding.dtype.numpy.name, None)
    limit = rounding.dtype.limits[1] if rounding.saturate else None
    return dtype and (lambda x: rounded(x, dtype, limit).to(x.dtype))


def straight_line(
    torch: Any,
    typed: Typed,
    known: Mapping[Node, Any],
    results: Sequence[Node],
    step_for: Callable[[Call], Peer | None],
) -> Peer | None:
    """From the inputs to a tuple of results, as Python that torch.compile traces whole."""
    inputs, nodes = typed.spec.inputs, typed.expression.nodes
    names = {node: f"v{i}" for i, node in enumerate(dict.fromkeys((*inputs, *known, *nodes)))}
    scope = {names[node]: value for node, value in known.items()}
    lines = [f"def formula({', '.join(names[node] for node in inputs)}):"]
    for node in nodes:
        name = names[node]
        if isinstance(node, Constant):
            scope[name] = torch.tensor(typed.constant(node))
        elif isinstance(node, Call):
            scope[f"make_{name}"] = step_for(node)
            if not scope[f"make_{name}"]:
                return None
            lines.append(f" {name} = make_{name}({', '.join(names[x] for x in node.operands)})")
    exec("\n".join([*lines, f" return {', '.join(names[x] for x in results)},"]), scope)
    formula: Peer = scope["formula"]
    return formula
