"""How near the exact value each output of a typed graph must lie."""

import math
from dataclasses import dataclass

import numpy as np

from codegen.compiler.arithmetic import short_ulps
from codegen.formats.dtypes import DType
from codegen.graph import conversions, primitives
from codegen.graph.axes import SCALAR
from codegen.graph.folds import merges_by
from codegen.graph.nodes import Constant, Fold, Graph, Load, Map, Node, Reduce, TableRow, is_step
from codegen.graph.primitive import ROUNDED
from codegen.graph.randomness import UNIFORM
from codegen.language.declaration import Spec

FAITHFUL = "faithful"


@dataclass(frozen=True)
class Promise:
    """How near the exact value a result lies."""

    ulps: int  # from the correctly rounded result; 0 is bit-exact
    relative: float = 0.0
    absolute: float = 0.0
    everywhere: bool = True  # or only where no intermediate overflows or underflows
    is_binding: bool = True  # or just what a well-behaved formula reaches, and a miss is a note

    def __str__(self) -> str:
        if not self.is_binding:
            return FAITHFUL
        bounds = [f"{self.ulps} ulp"] if self.ulps else []
        bounds += [f"{self.relative:g} relative"] if self.relative else []
        bounds += [f"{self.absolute:g} absolute"] if self.absolute else []
        return " or ".join(bounds) or "exact"


def _stays_within(node: Node, output: DType) -> bool:
    """Whether an exact step gives values of the output's dtype, if its sources do."""
    if node.is_bool:
        return True
    if isinstance(node, Constant):
        with np.errstate(all="ignore"):
            return float(np.array(float(node.value)).astype(output.numpy)) == node.value
    if isinstance(node, Load):
        return node.operand.axes != SCALAR and node.operand.dtype is output
    if isinstance(node, Map):
        return not node.primitive.rounding and node.primitive is not UNIFORM
    return isinstance(node, TableRow) or (isinstance(node, Reduce) and node.reducer.selects)


def is_exact(part: Graph) -> bool:
    """Whether one output's steps round at most once, in a way that its narrowing cannot spoil."""
    (store,) = part.stores
    result, steps = store.value, [x for x in part.nodes if x not in (store, store.value)]
    if any(x.ulps for x in steps) or result.ulps > ROUNDED:
        return False
    if not result.ulps or store.dtype is result.dtype:
        return True
    return all(_stays_within(x, store.dtype) for x in steps)


def promise_for(spec: Spec, part: Graph) -> Promise:
    """`part` is what feeds one output."""
    (store,), stated = part.stores, spec.tolerance
    output, exact = store.dtype, bool(spec.targets) or is_exact(part)
    if (exact and not spec.reference) or any(x.is_settled for x in part.of(Map)):
        ulps = 0
    elif output in stated.ulps or not output.is_float:
        ulps = stated.ulps.get(output, 0)
    elif output is store.value.dtype and not (spec.bound or part.of(Fold)):
        ulps = sum(math.ceil(x.ulps) for x in part.nodes)
    else:
        ulps = short_ulps(spec, part, output)
    everywhere = bool(spec.strict or spec.bound or exact)
    is_binding = bool(everywhere or spec.reference or stated.is_stated_for(output))
    return Promise(ulps, stated.relative, stated.absolute, everywhere, is_binding)


def _of_fold(spec: Spec, graph: Graph, fold: Fold) -> str:
    is_sum, stated = merges_by(fold.merge, primitives.ADD), spec.tolerance
    bound = "1 ulp + (8 + sqrt k) e sum|x|" if is_sum else "1 ulp + (8 + k) e |total|"
    if stated.is_stated_for(graph.stores[0].dtype):
        return f"{bound}, or {Promise(0, stated.relative, stated.absolute)}"
    others = [x for x in graph.of(Map) if x.ulps and x.primitive is not conversions.TO_FLOAT]
    is_mean = len(others) == 1 and is_step(others[0], primitives.DIV) and fold in others[0].sources
    return bound if is_sum and (is_mean or not others) else FAITHFUL


def in_words(spec: Spec, graph: Graph) -> str:
    if spec.bound:
        return f"1 ulp + {spec.bound.text}"
    if (folds := graph.of(Fold)) and not is_exact(graph):
        return _of_fold(spec, graph, folds[0])
    return ", ".join(dict.fromkeys(str(promise_for(spec, graph.behind(x))) for x in graph.stores))
