"""Turns an instance's expression into the C++ struct that computes it."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from codegen.dtypes import BOOL, F16, F32, F64, DType, Kind
from codegen.emit.text import statement
from codegen.kernel.names import Scope, parameter_names
from codegen.language import primitives
from codegen.language.expression import Call, Constant, Node, Operand
from codegen.language.instance import Instance
from codegen.language.kinds import AnyInstance
from codegen.language.reduction import ReductionInstance

_LONGEST_TERM = 64  # characters; a longer one gets a variable
_ATOM, _UNARY, _COMPARISON, _LOGIC, _CONDITIONAL = 6, 5, 2, 1, 0
_INFIX = {
    **dict.fromkeys(("*", "/"), 4),
    **dict.fromkeys(("+", "-"), 3),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), _COMPARISON),
    **dict.fromkeys(("&&", "||"), _LOGIC),
    "?": _CONDITIONAL,
}
_UNSCALED = "cuspec::ties::unscaled({0}, {1})"
# By comparison, the operand that is 0 when it only asks for the other's sign.
_SIGN_TESTS = {
    primitives.LT: (1, "cuspec::integer::is_negative({0})"),
    primitives.GE: (1, "!cuspec::integer::is_negative({0})"),
    primitives.GT: (0, "cuspec::integer::is_negative({1})"),
    primitives.LE: (0, "!cuspec::integer::is_negative({1})"),
}
_INTEGER_SUFFIXES = {"long long": "ll", "unsigned int": "u"}


@dataclass(frozen=True)
class Method:
    name: str
    result: str
    parameters: tuple[str, ...]
    statements: tuple[str, ...]


@dataclass(frozen=True)
class Formula:
    name: str
    members: tuple[str, ...]  # the scalars
    methods: tuple[Method, ...]

    @property
    def headers(self) -> set[str]:
        """Each namespace of helpers has a header of its name."""
        text = " ".join(line for method in self.methods for line in method.statements)
        return {f"{helper}.cuh" for helper in re.findall(r"cuspec::(\w+)::", text)}


@dataclass(frozen=True)
class _Term:
    text: str
    precedence: int = _ATOM

    def within(self, lowest: int) -> str:
        return self.text if self.precedence >= lowest else f"({self.text})"


def _half2_form(instance: Instance) -> str | None:
    """One operation in half and then a narrowing is exact. Anything longer would round twice."""
    calls, dtype = instance.spec.expression.calls, instance.dtype
    if len(calls) != 1 or {*instance.input_dtypes, instance.output} != {dtype}:
        return None
    if not all(node in instance.operand_dtypes for node in calls[0].operands):
        return None
    primitive = calls[0].primitive
    if dtype.is_minifloat:
        return primitive.half2 or primitive.half2_for_small
    return primitive.half2 if dtype is F16 else None


def _literal(value: int | float, dtype: DType) -> _Term:
    if dtype is BOOL:
        return _Term("true" if value else "false")
    if dtype.kind is Kind.INTEGER:
        suffix = _INTEGER_SUFFIXES.get(dtype.cuda, "")
        if dtype.size >= 4 and value < 0 and value == np.iinfo(dtype.numpy).min:
            return _Term(f"{value + 1}{suffix} - 1", _INFIX["-"])  # its magnitude has no literal
        text = f"{value}{suffix}"
    elif math.isnan(value):
        text = f"cuspec::math::quiet_nan<{dtype.cuda}>()"
    elif math.isinf(value):
        text = f"{'-' if value < 0 else ''}cuspec::math::infinity<{dtype.cuda}>()"
    elif dtype is F32:
        text = f"{float(str(np.float32(value)))!r}f"  # the fewest digits that give it back
    else:
        text = repr(value)
    return _Term(text, _UNARY if text.startswith("-") else _ATOM)


def _fill(form: str, operands: list[_Term], **fields: str) -> _Term:
    infix = re.match(r"\{0\} (\S+) \{1\}", form)
    if infix:
        precedence = _INFIX[infix[1]]
        # Arithmetic chains to the left. Elsewhere brackets help the reader, or spare a warning.
        left = precedence if precedence > _COMPARISON else precedence + 1
        texts = [term.within(precedence + 1 if i else left) for i, term in enumerate(operands)]
        return _Term(form.format(*texts, **fields), precedence)
    if form.endswith("{0}"):
        return _Term(form.format(operands[0].within(_ATOM)), _UNARY)
    return _Term(form.format(*(term.text for term in operands), **fields))


class _Writer:
    def __init__(self, instance: Instance, may_approximate: bool) -> None:
        self.instance = instance
        self.expression = instance.expression
        self.half2_form = _half2_form(instance)
        self.approximate = may_approximate and instance.has_short_result
        self.suffix = "" if instance.compute is F64 else "f"
        self.scope = Scope()
        self.names = parameter_names(instance, self.scope)
        self.uses = Counter(node for call in self.expression.calls for node in call.operands)
        self.terms: dict[Node, _Term] = {}
        self.statements: list[str] = []

    def type_of(self, node: Node) -> str:
        return "__half2" if self.half2_form else self.instance.dtype_of(node).cuda

    def parameter_type(self, operand: Node) -> str:
        dtype, own = self.instance.operand_dtypes.get(operand), self.type_of(operand)
        return "__half" if dtype is not None and dtype.is_minifloat and own == "float" else own

    def _is_on_integers(self, call: Call) -> bool:
        return self.instance.dtype_of(call.operands[-1]).kind is Kind.INTEGER

    def _sign_test(self, call: Call) -> str | None:
        """Compilers warn of x < 0 and its like on an unsigned x."""
        if call.primitive not in _SIGN_TESTS or self.instance.dtype_of(call.operands[0]).limits[0]:
            return None
        zero_at, form = _SIGN_TESTS[call.primitive]
        other = call.operands[zero_at]
        return form if isinstance(other, Constant) and other.value == 0 else None

    def _form(self, call: Call) -> str:
        primitive = call.primitive
        if self.half2_form:
            return self.half2_form
        if self.instance.settled and primitive.for_bf16:
            return primitive.for_bf16
        if self.instance.target and primitive is primitives.DIV:
            return _UNSCALED
        ends_small = call is self.expression.result and self.instance.output.is_minifloat
        if primitive.for_small and ends_small and self.instance.compute is F32:
            return primitive.for_small
        if primitive.for_short and call is self.expression.result and self.approximate:
            return primitive.for_short
        if self._is_on_integers(call):
            return self._sign_test(call) or primitive.integer or primitive.cuda
        return (self.approximate and primitive.approximate) or primitive.cuda

    def _fused_product(self, call: Call) -> Call | None:
        """The product that this sum absorbs. Spelling it out gives every compiler one result."""
        if call.primitive not in (primitives.ADD, primitives.SUB):
            return None
        if self._is_on_integers(call):
            return None
        for node in call.operands:
            is_product = isinstance(node, Call) and node.primitive is primitives.MUL
            if is_product and self.uses[node] == 1 and self.terms[node].precedence != _ATOM:
                return node  # type: ignore[return-value]
        return None

    def _call(self, call: Call) -> _Term:
        form, operands = self._form(call), [self.terms[node] for node in call.operands]
        if product := self._fused_product(call):
            comes_first = product is call.operands[0]
            form = "fma{f}({0}, {1}, {2})"
            operands = [*(self.terms[node] for node in product.operands), operands[comes_first]]
            if call.primitive is primitives.SUB:
                negated = 2 if comes_first else 0
                operands[negated] = _fill(primitives.NEG.cuda, [operands[negated]])
        return _fill(form, operands, f=self.suffix, T=self.type_of(call))

    def _variable(self, node: Node, term: _Term, wish: str) -> _Term:
        name = self.scope.claim(wish)
        self.statements.append(statement(f"const {self.type_of(node)} {name} =", term.text, 4))
        return _Term(name)

    def _term(self, node: Node) -> _Term:
        if isinstance(node, Constant):
            return _literal(self.instance.constant(node), self.instance.dtype_of(node))
        if isinstance(node, Operand):
            name = self.names[node]
            if self.parameter_type(node) == self.type_of(node):
                return _Term(name)
            widened = _Term(f"__half2float({name})")
            return self._variable(node, widened, f"{name}_f32") if self.uses[node] > 1 else widened
        term, chosen = self._call(node), self.expression.names.get(node)
        stands_alone = chosen or self.uses[node] > 1 or len(term.text) > _LONGEST_TERM
        if stands_alone and node is not self.expression.result:
            return self._variable(node, term, chosen or f"{node.primitive.name}_result")
        return term

    def method(self, name: str) -> Method:
        for node in self.expression.nodes:
            self.terms[node] = self._term(node)
        result = self.expression.result
        parameters = tuple(
            self.parameter_type(node) + (f" {self.names[node]}" if node in self.terms else "")
            for node in self.instance.spec.inputs
        )
        statements = (*self.statements, statement("return", self.terms[result].text, 4))
        return Method(name, self.type_of(result), parameters, statements)


def write_method(instance: Instance, name: str) -> Method:
    # Bit-exact results for 8 bits or fewer need the full functions, which a table makes free.
    may_approximate = instance.promise.ulps > 0 and not instance.uses_table
    return _Writer(instance, may_approximate).method(name)


def _write_reduction(instance: ReductionInstance, name: str) -> Formula:
    value = _literal(instance.identity, instance.compute).text
    identity = Method("identity", instance.compute.cuda, (), (f"return {value};",))
    parts = (
        _Writer(part, may_approximate=False).method(role) for role, part in instance.parts.items()
    )
    return Formula(name, (), (identity, *parts))


def _bracketing_methods(instance: Instance) -> tuple[Method, ...]:
    (x,) = parameter_names(instance, Scope()).values()
    primitive = instance.spec.expression.calls[0].primitive
    assert primitive.on_doubt
    suffix = "_f16" if primitive.has_f16_bounds and instance.dtype is F16 else ""
    bounds = statement("return", f"cuspec::bounds::{primitive.name}{suffix}({x})", 4)
    value = statement("return", primitive.on_doubt.format(x), 4)
    return (
        Method("bounds", "cuspec::Bounds", (f"float {x}",), (bounds,)),
        Method("operator()", "double", (f"double {x}",), (value,)),
    )


def write_formula(instance: AnyInstance, name: str) -> Formula:
    if isinstance(instance, ReductionInstance):
        return _write_reduction(instance, name)
    assert isinstance(instance, Instance)
    if instance.uses_bounds:
        return Formula(name, (), _bracketing_methods(instance))
    names = parameter_names(instance, Scope())
    members = tuple(f"{instance.compute.cuda} {names[x]}" for x in instance.spec.scalars)
    return Formula(name, members, (write_method(instance, "operator()"),))
