"""Translates the functions of a plan, statement by statement, into a dialect."""

import ast
import collections
import functools
import json
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from codegen.emit.text import comment, folded
from codegen.hosts import subset
from codegen.hosts.dialects import Dialect, Local
from codegen.plans import model
from codegen.plans.model import Shape, Shapes

# Precedence levels. The three languages disagree on bit operators, so those always get brackets.
CHOICE, OR, AND, COMPARISON, BITS, SUM, PRODUCT, UNARY, ATOM = range(9)
_OPERATORS: dict[type, tuple[str, int]] = {
    ast.Or: ("||", OR),
    ast.And: ("&&", AND),
    ast.Eq: ("==", COMPARISON),
    ast.NotEq: ("!=", COMPARISON),
    ast.Lt: ("<", COMPARISON),
    ast.LtE: ("<=", COMPARISON),
    ast.Gt: (">", COMPARISON),
    ast.GtE: (">=", COMPARISON),
    ast.BitOr: ("|", BITS),
    ast.BitAnd: ("&", BITS),
    ast.LShift: ("<<", BITS),
    ast.RShift: (">>", BITS),
    ast.Add: ("+", SUM),
    ast.Sub: ("-", SUM),
    ast.Mult: ("*", PRODUCT),
    ast.FloorDiv: ("/", PRODUCT),
    ast.Mod: ("%", PRODUCT),
}
_BUILTINS = {"min": "smaller", "max": "larger", "abs": "magnitude"}
_types_in = functools.cache(typing.get_type_hints)


class _Term(typing.NamedTuple):
    text: str
    type: Any
    binding: int = ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _element(sequence: Any) -> Any:
    return typing.get_args(sequence)[0]


class _Translator:
    def __init__(self, function: subset.Function, dialect: Dialect) -> None:
        self.function, self.dialect = function, dialect
        self.callees = {x.name: x for x in function.callees}
        self.known = collections.ChainMap(dict(function.types))

    def term(self, node: ast.expr, expected: Any = Shape) -> _Term:
        dialect = self.dialect
        text = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        if text in self.function.constants:
            kind = type(self.function.constants[text])
            return _Term(dialect.constant_name(text), Sequence[str] if kind is list else kind)
        match node:
            case ast.Constant(value=int() | str() as value):
                return _Term(json.dumps(value), type(value))
            case ast.Name(name):
                return _Term(name, self.known[name])
            case ast.Attribute(owner, field):
                record = self.term(owner)
                return _Term(f"{record.text}.{field}", _types_in(record.type)[field])
            case ast.UnaryOp(ast.Not(), ast.expr() as operand):
                return _Term(f"!{self.term(operand).within(UNARY)}", bool, UNARY)
            case ast.UnaryOp(ast.USub(), operand):
                return _Term(f"-{self.term(operand).within(ATOM)}", int, UNARY)
            case ast.BoolOp(operator, values):
                symbol, binding = _OPERATORS[type(operator)]
                parts = (self.term(x).within(COMPARISON) for x in values)
                return _Term(f" {symbol} ".join(parts), bool, binding)
            case ast.Compare(item, [ast.In() | ast.NotIn() as operator], [items]):
                negation = "!" * isinstance(operator, ast.NotIn)
                test = f"{self.term(items).text}.contains({self.term(item).text})"
                return _Term(negation + test, bool, UNARY)
            case ast.Compare(left, [operator], [right]):
                sides = (self.term(x).within(SUM) for x in (left, right))
                return _Term(f" {_OPERATORS[type(operator)][0]} ".join(sides), bool, COMPARISON)
            case ast.BinOp(left, operator, right):
                symbol, binding = _OPERATORS[type(operator)]
                least = (UNARY, UNARY) if binding == BITS else (binding, binding + 1)
                first, second = self.term(left).within(least[0]), self.term(right).within(least[1])
                return _Term(f"{first} {symbol} {second}", int, binding)
            case ast.IfExp(test, body, orelse):
                yes, no = self.term(body), self.term(orelse)
                choice = dialect.choice(self.term(test).text, yes.within(OR), no.text)
                return _Term(choice, yes.type, CHOICE)
            case ast.Tuple(items):
                return self._tuple(items, expected)
            case ast.Subscript(owner, ast.Slice(lower, upper, None)):
                method = "between" if lower and upper else "starting" if lower else "before"
                bounds = ", ".join(self.term(x).text for x in (lower, upper) if x)
                return _Term(f"{self.term(owner).text}.{method}({bounds})", Shape)
            case ast.Subscript(owner, index):
                sequence = self.term(owner)
                text = dialect.item(sequence.text, self.term(index).text, sequence.type)
                return _Term(text, _element(sequence.type))
            case ast.Call(callee, arguments, []):
                return self._call(node, callee, arguments)
        raise self._beyond(node)

    def _beyond(self, node: ast.AST) -> TypeError:
        return TypeError(f"{self.function.name}: cannot translate `{ast.unparse(node)}`")

    def _tuple(self, items: Sequence[ast.expr], kind: Any) -> _Term:
        """Each run of plain items becomes a list, and the lists are joined."""
        parts: list[str | list[str]] = []
        for item in items:
            if isinstance(item, ast.Starred):
                spread = self.term(item.value)
                parts, kind = [*parts, spread.text], spread.type
                continue
            single = self.term(item)
            kind = Shapes if single.type == Shape else Shape
            last = parts[-1] if parts else None
            if isinstance(last, list):
                last.append(single.text)
            else:
                parts.append([single.text])
        texts = [x if isinstance(x, str) else self.dialect.tuple_of(x, kind) for x in parts or [[]]]
        return _Term(" + ".join(texts), kind, SUM if len(texts) > 1 else ATOM)

    def _call(self, node: ast.expr, callee: ast.expr, arguments: Sequence[ast.expr]) -> _Term:
        listed = ", ".join(self.term(x).text for x in arguments)
        can_fail = subset.fails_itself(node)
        match callee:
            case ast.Name("len"):
                return _Term(f"{self.term(arguments[0]).text}.size()", int)
            case ast.Name(name) if name in _BUILTINS:
                return _Term(f"{_BUILTINS[name]}({listed})", int)
            case ast.Name(name):
                can_fail = name in self.callees and self.callees[name].can_fail
                text, target = name, self.function.original.__globals__[name]
            case ast.Attribute(owner, method):
                record = self.term(owner)
                text, target = f"{record.text}.{method}", getattr(record.type, method, None)
                if not target:  # a field that holds a size's function
                    return _Term(f"{self.dialect.held_function(text)}({listed})", int)
            case _:
                raise self._beyond(node)
        result = _types_in(target)["return"]
        return _Term(f"{text}({listed}){self.dialect.on_failure * can_fail}", result)

    def _message(self, node: ast.expr) -> list[str | tuple[str]]:
        """Plain text, and in a tuple each value that is written into it."""
        pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
        return [
            (self.term(x.value).text,) if isinstance(x, ast.FormattedValue) else ast.literal_eval(x)
            for x in pieces
        ]

    def _assignment(self, name: str, value: ast.expr, kind: Any, rest: Sequence[ast.stmt]) -> str:
        match value:
            case ast.Tuple([ast.Starred(ast.Name(same)), item]) if same == name:
                if not isinstance(item, ast.Starred):
                    return f"{name}.push({self.term(item).text});"
        term = self.term(value, kind)
        if name in self.known:
            return f"{name} = {term.text};"
        self.known[name] = term.type
        later = (x for statement in rest for x in ast.walk(statement) if isinstance(x, ast.Name))
        changes = any(x.id == name and isinstance(x.ctx, ast.Store) for x in later)
        return self.dialect.declaration(Local(name, term.type, changes), term.text)

    def _loop(self, name: str, over: ast.expr) -> tuple[str, Any]:
        """Its head, and the type of its variable."""
        match over:
            case ast.Call(ast.Name("range"), bounds):
                texts = [self.term(x).within(SUM) for x in bounds]
                start, stop = ("0", *texts) if len(texts) == 1 else texts[:2]
                assert texts[2:] in ([], ["-1"])
                return self.dialect.counting(name, start, stop, is_downwards=len(texts) > 2), int
            case ast.Tuple(items):
                sequence = self._tuple(items, Shape)
            case _:
                sequence = self.term(over)
        kind = _element(sequence.type)
        return self.dialect.each(Local(name, kind), sequence.text), kind

    def _nested(self, body: Sequence[ast.stmt], **names: Any) -> list[str]:
        self.known = self.known.new_child(names)
        lines = [self.dialect.indent + line for line in self.block(body)]
        self.known = self.known.parents
        return lines

    def _branches(self, node: ast.If) -> Iterator[str]:
        yield f"if {self.dialect.condition(self.term(node.test).text)} {{"
        yield from self._nested(node.body)
        match node.orelse:
            case [ast.If() as following]:
                head, *lines = self._branches(following)
                yield from (f"}} else {head}", *lines)
            case []:
                yield "}"
            case _:
                yield from ("} else {", *self._nested(node.orelse), "}")

    def block(self, body: Sequence[ast.stmt]) -> Iterator[str]:
        dialect = self.dialect
        for place, node in enumerate(body):
            match node:
                case ast.Expr(ast.Constant(value=str())):
                    pass
                case ast.Expr(value):
                    yield f"{self.term(value).text};"
                case ast.Assign([ast.Name(name)], value):
                    yield self._assignment(name, value, Shape, body[place + 1 :])
                case ast.AnnAssign(ast.Name(name), ast.Name(kind), ast.expr() as value):
                    yield self._assignment(name, value, getattr(model, kind), body[place + 1 :])
                case ast.AugAssign(ast.Name(name), operator, value):
                    yield f"{name} {_OPERATORS[type(operator)][0]}= {self.term(value).text};"
                case ast.If():
                    yield from self._branches(node)
                case ast.While(test, inner, []):
                    head = f"while {dialect.condition(self.term(test).text)} {{"
                    yield from (head, *self._nested(inner), "}")
                case ast.For(ast.Name(name), over, inner, []):
                    head, element = self._loop(name, over)
                    yield from (head, *self._nested(inner, **{name: element}), "}")
                case ast.Continue():
                    yield "continue;"
                case ast.Return(value):
                    is_last = node is self.function.tree.body[-1]
                    text = self.term(value).text if value else None
                    yield dialect.returning(text, self.function.can_fail, is_last)
                case ast.Raise(ast.Call(ast.Name("RefusalError"), [reason, message])):
                    yield dialect.refusing(self._reason(reason), self._message(message))
                case _:
                    raise self._beyond(node)

    def _reason(self, node: ast.expr) -> str:
        if isinstance(node, ast.IfExp):
            yes, no = self._reason(node.body), self._reason(node.orelse)
            return self.dialect.choice(self.term(node.test).text, yes, no)
        return f"Reason::{ast.literal_eval(node).title()}"


@functools.cache  # several hosts share a dialect
def translate(function: subset.Function, dialect: Dialect) -> str:
    types = dict(function.types)
    result = types.pop("return")
    body = list(_Translator(function, dialect).block(function.tree.body))
    head, tail = dialect.definition(
        function.name, [Local(*x) for x in types.items()], result, function.can_fail
    )
    lines = [head, *(dialect.indent + x for x in (*body, *tail)), "}"]
    summary = ast.get_docstring(function.tree)
    text = "\n".join(folded(line, dialect.string_break) for line in lines)
    return f"{comment(summary)}\n{text}" if summary else text


def translate_all(functions: Sequence[subset.Function], dialect: Dialect) -> str:
    values = subset.constants_of(functions).items()
    named = dialect.constants({dialect.constant_name(name): x for name, x in values})
    return "\n\n".join([named, *(translate(x, dialect) for x in functions)])
