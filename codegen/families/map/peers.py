"""An elementwise instance as a PyTorch user would write it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from codegen.language import loading
from codegen.language.expression import Constant, Operand
from codegen.language.instance import Instance


def _function(torch: Any, name: str) -> Any:
    functional = torch.nn.functional
    renamed = {
        "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
        "rint": torch.round,
        "round": lambda x: torch.trunc(x + 0.5 * torch.sign(x)),
        "copy": lambda x: x.clone(memory_format=torch.contiguous_format),
    }
    return renamed.get(name) or getattr(torch, name, None) or getattr(functional, name, None)


def _from_formula(torch: Any, instance: Instance, scalars: Sequence[float]) -> Callable[..., Any]:
    """The spec step by step, as straight-line Python, which torch.compile traces whole."""
    spec, nodes = instance.spec, instance.spec.expression.nodes
    names = {node: f"v{i}" for i, node in enumerate(dict.fromkeys((*spec.inputs, *nodes)))}
    scalar_values = dict(zip(spec.scalars, scalars, strict=True))
    scope: dict[str, Any] = {}
    lines = [f"def formula({', '.join(names[node] for node in spec.inputs)}):"]
    for node in nodes:
        if isinstance(node, Constant):
            scope[names[node]] = torch.tensor(instance.constant(node))
        elif isinstance(node, Operand):
            if node in scalar_values:
                scope[names[node]] = torch.tensor(scalar_values[node])
        else:
            name = node.primitive.name
            scope[name] = _function(torch, name)
            lines.append(f" {names[node]} = {name}({', '.join(names[x] for x in node.operands)})")
    exec("\n".join([*lines, f" return {names[nodes[-1]]}"]), scope)
    formula: Callable[..., Any] = scope["formula"]
    return formula


def torch_form(
    instance: Instance, scalars: Sequence[float], shape: tuple[int, ...], torch: Any
) -> Callable[..., Any] | None:
    spec = instance.spec
    output = getattr(torch, instance.output.numpy.name, None)
    is_builtin = loading.is_builtin(spec)
    if output is None or not (spec.inputs or is_builtin):
        return None
    if not spec.inputs:
        return lambda: torch.full(shape, *scalars, dtype=output, device="cuda")
    if is_builtin and spec.name == "div" and not instance.dtype.is_float:
        return lambda a, b: torch.div(a, b, rounding_mode="trunc")
    if instance.target and not spec.scalars:
        return lambda x: x.to(output, copy=True)
    native = _function(torch, spec.name) if is_builtin else None
    formula: Callable[..., Any] = (
        (lambda *x: native(*x, *scalars)) if native else _from_formula(torch, instance, scalars)
    )
    # PyTorch has no fp8 arithmetic: cast, compute, cast.
    if instance.dtype.is_minifloat and not instance.only_moves:
        widened = torch.float32 if instance.target else torch.float16
        return lambda *x: formula(*(a.to(widened) if a.is_floating_point() else a for a in x)).to(
            output
        )
    return lambda *x: formula(*x).to(output)
