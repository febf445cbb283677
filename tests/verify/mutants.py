"""Draws formulas and small faults in them, and evaluates both with nothing of cuspec's.

A formula is a tree of tuples: (operator, operands...), with names and numbers as leaves.
"""

import operator
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from scipy import special

DTYPES = {
    "f64": (np.float64, "double"),
    "f32": (np.float32, "float"),
    "f16": (np.float16, "__half"),
    "bf16": (ml_dtypes.bfloat16, "__nv_bfloat16"),
    "f8e4m3": (ml_dtypes.float8_e4m3fn, "__nv_fp8_e4m3"),
    "f8e5m2": (ml_dtypes.float8_e5m2, "__nv_fp8_e5m2"),
}
FUNCTIONS = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log1p": np.log1p,
    "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "erf": special.erf, "sqrt": np.sqrt,
    "rsqrt": lambda x: x**-0.5, "sigmoid": special.expit, "silu": lambda x: x * special.expit(x),
    "gelu": lambda x: x * special.ndtr(x), "softplus": lambda x: np.logaddexp(x, 0),
    "gelu_tanh": lambda x: x * special.expit(1.5957691216057308 * (x + 0.044715 * x**3)),
    "abs": np.abs, "floor": np.floor, "neg": np.negative,
}  # fmt: skip
INFIX = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
PAIRED = {"minimum": np.minimum, "maximum": np.maximum, "pow": np.power}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
COMBINES = {"add": (np.sum, "0"), "maximum": (np.max, "-math.inf"), "mul": (np.prod, "1")}
KINDS = ("a constant 1% off", "an operator changed", "a comparison changed", "operands swapped", "a rounding added")  # fmt: skip
SCALAR = 0.8125


@dataclass(frozen=True)
class Formula:
    tree: tuple
    inputs: tuple  # the dtypes of x and y
    output: str
    has_scalar: bool = False
    combine: str | None = None  # of a reduction, whose map the tree is

    @property
    def narrowest(self):
        return min((*self.inputs, self.output), key=lambda x: np.dtype(DTYPES[x][0]).itemsize)

    @property
    def is_short(self):
        return np.dtype(DTYPES[self.output][0]).itemsize <= 2

    def source(self, name):
        lines = []
        result = _text(self.tree, lines)
        options = f"dtypes='{self.inputs[0]}', output='{self.output}'"
        if self.combine:
            how = f"combine=c.{self.combine}, identity={COMBINES[self.combine][1]}"
            head = f"@reduction({options}, {how})\ndef {name}(x):"
        else:
            scalar = f", *, s={SCALAR}" if self.has_scalar else ""
            head = f"@elementwise({options}, inputs={{'y': '{self.inputs[1]}'}})\ndef {name}(x, y{scalar}):"
        return "\n    ".join([head, *lines, f"return {result}\n\n"])

    def evaluate(self, leaves, noise=lambda value: value):
        def value_of(node):
            if not isinstance(node, tuple):
                return leaves[node] if isinstance(node, str) else np.float64(node)
            name, *operands = node
            if name == "round":
                return rounded(value_of(node[1]), self.narrowest)
            values = map(value_of, operands)
            if name == "where" or name in COMPARISONS:
                return COMPARISONS.get(name, np.where)(*values)
            return noise((FUNCTIONS | INFIX | PAIRED)[name](*values))

        with np.errstate(all="ignore"):
            values = np.broadcast_to(value_of(self.tree), leaves["x"].shape)
            return COMBINES[self.combine][0](values, axis=1) if self.combine else values[:, 0]


def rounded(values, dtype):
    return np.asarray(values).astype(DTYPES[dtype][0]).astype(np.float64)


def _text(node, lines):
    if not isinstance(node, tuple):
        return str(node)
    name, *operands = node[0], *(_text(x, lines) for x in node[1:])
    if name == "round":  # the variable marks the place; the test rounds it in the C++
        lines.append(f"planted = {operands[0]}")
        return "planted"
    if name in INFIX or name in COMPARISONS:
        return f"({operands[0]} {name} {operands[1]})"
    return f"c.{name}({', '.join(operands)})"


def _pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def _tree(rng, names, depth):
    """Its first leaf is an input, so that no part of it is a constant."""
    if depth == 0:
        return _pick(rng, [x for x in names if x != "s"])

    def other():
        if rng.random() < 0.4:
            return _pick(rng, [0.1, 0.5, 0.7, 1, 2, 3, 6, -1.5, *names])
        return _tree(rng, names, rng.integers(depth))

    first, kind = _tree(rng, names, depth - 1), rng.random()
    if kind < 0.35:
        return (_pick(rng, FUNCTIONS), first)
    if kind < 0.88:
        pair = (first, other())[:: _pick(rng, [1, -1])]
        return (_pick(rng, INFIX if kind < 0.8 else PAIRED), *pair)
    condition = (_pick(rng, COMPARISONS), _tree(rng, names, rng.integers(2)), other())
    return ("where", condition, first, other())


def draw(rng):
    dtype = _pick(rng, ["f64", "f32", "f16", "f16", "bf16", "bf16", "bf16", "f8e4m3", "f8e5m2"])
    second, output = (dtype if rng.random() < 0.7 else _pick(rng, list(DTYPES)[1:]) for _ in "yo")
    if rng.random() < 0.2:
        tree = _tree(rng, ["x"], rng.integers(1, 4))
        return Formula(tree, (dtype, dtype), output, combine=_pick(rng, COMBINES))
    has_scalar = bool(rng.random() < 0.15)
    tree = _tree(rng, ["x", "y", "s"][: 2 + has_scalar], rng.integers(2, 6))
    return Formula(tree, (dtype, second), output, has_scalar)


def _changed(node, kind, rng):
    """The node with this kind of fault, or None if it has no place for one."""
    if not isinstance(node, tuple):
        return node * 1.01 if kind == KINDS[0] and not isinstance(node, str) else None
    name, *operands = node
    for family, fault in ((FUNCTIONS, 1), (INFIX, 1), (PAIRED, 1), (COMPARISONS, 2)):
        if kind == KINDS[fault] and name in family:
            return (_pick(rng, [x for x in family if x != name]), *operands)
    if kind == KINDS[3] and name in ("-", "/", "pow", "where"):
        return (*node[:-2], node[-1], node[-2])
    return None


def _variants(node, kind, rng, is_root=True):
    if (own := _changed(node, kind, rng)) is not None:
        yield own
    if isinstance(node, tuple):
        if kind == KINDS[4] and not is_root and node[0] not in COMPARISONS:
            yield ("round", node)
        for i in range(1, len(node)):
            yield from (
                (*node[:i], x, *node[i + 1 :]) for x in _variants(node[i], kind, rng, False)
            )


def mutants(formula, rng):
    """One of each kind that the formula has a place for."""
    for kind in KINDS:
        found = list(_variants(formula.tree, kind, rng))
        if found and not (kind == KINDS[4] and formula.narrowest in ("f32", "f64")):
            yield kind, replace(formula, tree=_pick(rng, found))


def share_that_differs(right, mutant, rng):
    """Of everyday inputs at which an error of 2^-20 in each step leaves the result as it is."""
    shape = (20_000, 2 if right.combine else 1)
    leaves = {name: rounded(rng.normal(0, 2, shape), x) for name, x in zip("xy", right.inputs, strict=True)}  # fmt: skip
    leaves["s"] = np.float64(SCALAR)

    def results(formula, *noise):
        with np.errstate(all="ignore"):
            return rounded(formula.evaluate(leaves, *noise), right.output)

    def noise(value):
        return value * (1 + rng.choice([-1, 1], shape) * 2.0**-20)

    exact, faulty = results(right), results(mutant)
    is_steady = np.all([results(right, noise) == exact for _ in range(6)], axis=0)
    is_steady &= np.isfinite(exact)
    return (faulty != exact)[is_steady].mean() if is_steady.sum() > 200 else 0
