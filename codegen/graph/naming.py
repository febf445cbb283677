"""Names for the values that a spec left unnamed, taken from the maths and from their neighbours."""

import re
from collections.abc import Mapping

from codegen.graph.nodes import Constant, Graph, Load, Node, Reduce, rounding_of

_LONGEST = 26  # characters in a name that is made of others
_BETWEEN = {
    "add": "plus",
    "sub": "minus",
    "mul": "times",
    "div": "over",
    "eq": "is",
    "ne": "is_not",
    "lt": "is_below",
    "gt": "is_above",
}
_COMPOUND = re.compile(f"_({'|'.join(_BETWEEN.values())})_")
_BESIDE_A_CONSTANT = {"add": "shifted", "sub": "shifted", "mul": "scaled", "div": "scaled"}
_BEFORE = {"neg": "minus", "abs": "abs", "to": "rounded", "isnan": "is_nan"}
_BEFORE |= {"load": "picked_at", "to_column": "column"}
_ROLES = {"div": ("numerator", "denominator"), "sqrt": ("radicand",), "rsqrt": ("radicand",)}
_PARTS = {"add": "term", "sub": "term", "mul": "factor", "where": "case"}
_NOUNS = {
    "add": "sum",
    "sub": "difference",
    "mul": "product",
    "div": "quotient",
    "where": "chosen",
    "minimum": "smaller",
    "maximum": "larger",
    "to": "rounded",
    "count": "width",
    "load": "picked",
    "picked": "picked",
    "rms_normalized": "normalized",
    "standardized": "normalized",
    "pow": "power",
    "log": "logarithm",
    "exp": "exponential",
    "sqrt": "root",
    "rsqrt": "inverse_root",
}


def _from_sources(node: Node, names: Mapping[Node, str]) -> str | None:
    match [names.get(x) for x in node.sources]:
        case [str(only)] if rounding_of(node) and node.type and not node.sources[0].dtype.is_float:
            return f"{only}_{node.dtype}"
        case [str(only)]:
            return f"{_BEFORE.get(node.name, f'{node.name}_of')}_{only}"
        case [str(a), str(b)] if node.name in _BETWEEN and not _COMPOUND.search(f"{a} {b}"):
            is_square = a == b and node.name == "mul"
            return f"{a}_squared" if is_square else f"{a}_{_BETWEEN[node.name]}_{b}"
        case [str(a), None] | [None, str(a)] if node.name in _BESIDE_A_CONSTANT:
            has_constant = any(isinstance(x, Constant) for x in node.sources)
            return f"{_BESIDE_A_CONSTANT[node.name]}_{a}" if has_constant else None
    return None


def _from_user(user: Node, place: int, name: str) -> str | None:
    name = re.sub("_(term|factor|case)$", "", name) * (len(name) <= _LONGEST)
    if name and not place and rounding_of(user):
        return f"unrounded_{name}"
    if name and not place and isinstance(user, Reduce):
        return f"{name}_terms"
    if name and user.sources[place].is_bool:
        return f"{name.removesuffix('_condition')}_condition"
    if name and user.name in _PARTS:
        return f"{name}_{_PARTS[user.name]}"
    return _ROLES[user.name][place] if user.name in _ROLES else None


def names_for(graph: Graph) -> dict[Node, str]:
    """One for every node. They need not differ."""
    names: dict[Node, str] = {x: x.operand.name for x in graph.of(Load) if not x.column}
    names = {**graph.hints, **names, **graph.names}
    for node in (x for x in graph.nodes if x not in names):
        if (name := _from_sources(node, names)) and len(name) <= _LONGEST:
            names[node] = name
    for user in reversed(graph.nodes):
        for place, node in enumerate(user.sources):
            if name := _from_user(user, place, names.get(user, "")):
                names.setdefault(node, name)
    for node in graph.nodes:
        noun = node.name if isinstance(node, Reduce) else f"{node.name}_value"
        names.setdefault(node, "condition" if node.is_bool else _NOUNS.get(node.name, noun))
    return names
