"""How C++ and Rust spell what a plan says. Their support files define the types named here."""

import json
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codegen.hosts.subset import Constant
from codegen.plans.model import CallState, Dimension, Entry, Operand, Shape, Shapes, Tensor

_RECORDS = (Entry, Operand, Dimension)  # which lie in constant tables
_NAMES: dict[Any, str] = {int: "Int", bool: "bool", str: "Text", Shape: "Shape", Shapes: "Shapes"}
Message = Sequence[str | tuple[str]]


@dataclass(frozen=True)
class Local:
    name: str
    type: Any
    changes: bool = False


def type_name(kind: Any) -> str:
    return _NAMES.get(kind) or str(kind.__name__)


@dataclass(frozen=True)
class Cpp:
    indent = "  "
    on_failure = ""
    string_break = ('"', '"')

    def constant_name(self, text: str) -> str:
        name = text.removeprefix("constants.").lower()
        return f"constant::{name}"

    def _constant(self, name: str, value: Constant) -> str:
        if isinstance(value, list):
            items = f"constexpr Text {name}_items[] = {{{json.dumps(value)[1:-1]}}};"
            return f"{items}\nconstexpr Span<Text> {name} = {name}_items;"
        return f"constexpr {type_name(type(value))} {name} = {json.dumps(value)};"

    def constants(self, values: Mapping[str, Constant]) -> str:
        lines = (self._constant(x.removeprefix("constant::"), y) for x, y in values.items())
        return "\n".join(["namespace constant {", *lines, "}  // namespace constant"])

    def choice(self, test: str, yes: str, no: str) -> str:
        return f"{test} ? {yes} : {no}"

    def tuple_of(self, items: Sequence[str], kind: Any) -> str:
        return f"{type_name(kind)}{{{', '.join(items)}}}"

    def item(self, sequence: str, index: str, kind: Any) -> str:
        return f"{sequence}[{index}]"

    def held_function(self, field: str) -> str:
        return field

    def condition(self, test: str) -> str:
        return f"({test})"

    def _declared(self, local: Local, may_refer: bool = False) -> str:
        name = type_name(local.type)
        if local.changes:
            return f"{name} {local.name}"
        return f"const {name}{'&' * (may_refer or local.type in _RECORDS)} {local.name}"

    def declaration(self, local: Local, value: str) -> str:
        is_empty = value == self.tuple_of((), local.type)
        return self._declared(local) + (";" if is_empty else f" = {value};")

    def counting(self, name: str, start: str, stop: str, is_downwards: bool) -> str:
        test, step = (">", "--") if is_downwards else ("<", "++")
        return f"for (Int {name} = {start}; {name} {test} {stop}; {step}{name}) {{"

    def each(self, local: Local, sequence: str) -> str:
        return f"for ({self._declared(local, local.type is not int)} : {sequence}) {{"

    def returning(self, value: str | None, can_fail: bool, is_last: bool) -> str:
        return f"return {value};" if value else "return;"

    def refusing(self, reason: str, message: Message) -> str:
        pieces = (json.dumps(x) if isinstance(x, str) else x[0] for x in message)
        return f"refuse({reason}, {', '.join(pieces)});"

    def definition(
        self, name: str, parameters: Sequence[Local], result: Any, can_fail: bool
    ) -> tuple[str, Sequence[str]]:
        """Its first line, and what its body ends with."""
        # A reference into the call would change under a function that changes the call.
        has_call = any(x.type is CallState for x in parameters)

        def spelled(x: Local) -> str:
            if x.type is CallState:
                return f"CallState& {x.name}"
            refers = x.type in (*_RECORDS, Shapes) or (x.type in (Shape, Tensor) and not has_call)
            return self._declared(x, True) if refers else f"{type_name(x.type)} {x.name}"

        gives = "void" if result is type(None) else type_name(result)
        return f"inline {gives} {name}({', '.join(map(spelled, parameters))}) {{", ()


@dataclass(frozen=True)
class Rust:
    indent = "    "
    on_failure = "?"
    string_break = ("\\", "")

    def constant_name(self, text: str) -> str:
        return text.removeprefix("constants.").upper()

    def constants(self, values: Mapping[str, Constant]) -> str:
        return "\n".join(
            f"const {name}: Span<Text> = Span(&{json.dumps(x)});"
            if isinstance(x, list)
            else f"const {name}: {type_name(type(x))} = {json.dumps(x)};"
            for name, x in values.items()
        )

    def choice(self, test: str, yes: str, no: str) -> str:
        return f"if {test} {{ {yes} }} else " + (no if no.startswith("if ") else f"{{ {no} }}")

    def tuple_of(self, items: Sequence[str], kind: Any) -> str:
        return f"{type_name(kind)}::of(&[{', '.join(items)}])"

    def item(self, sequence: str, index: str, kind: Any) -> str:
        if kind in (Shape, Shapes) or typing.get_args(kind)[0] is str:
            return f"{sequence}[{index}]"
        return f"{sequence}.at({index})"

    def held_function(self, field: str) -> str:
        return f"({field})"

    def condition(self, test: str) -> str:
        return test

    def declaration(self, local: Local, value: str) -> str:
        return f"let {'mut ' * local.changes}{local.name} = {value};"

    def counting(self, name: str, start: str, stop: str, is_downwards: bool) -> str:
        steps = f"down({start}, {stop})" if is_downwards else f"{start}..{stop}"
        return f"for {name} in {steps} {{"

    def each(self, local: Local, sequence: str) -> str:
        return f"for {local.name} in {sequence} {{"

    def returning(self, value: str | None, can_fail: bool, is_last: bool) -> str:
        text = f"Ok({value or '()'})" if can_fail else value or ""
        return text if is_last else f"return {text};".replace(" ;", ";")

    def refusing(self, reason: str, message: Message) -> str:
        text = json.dumps("".join(x if isinstance(x, str) else "{}" for x in message))
        values = [x[0] for x in message if not isinstance(x, str)]
        shown = f"format!({text}, {', '.join(values)})" if values else text
        return f"return refuse({reason}, {shown});"

    def definition(
        self, name: str, parameters: Sequence[Local], result: Any, can_fail: bool
    ) -> tuple[str, Sequence[str]]:
        def spelled(kind: Any) -> str:
            borrow = "&" if kind is CallState else "&'static " if kind in _RECORDS else ""
            return "()" if kind is type(None) else borrow + type_name(kind)

        listed = ", ".join(f"{x.name}: {spelled(x.type)}" for x in parameters)
        gives = f"Outcome<{spelled(result)}>" if can_fail else spelled(result)
        head = f"pub fn {name}({listed}){'' if gives == '()' else f' -> {gives}'} {{"
        return head, ["Ok(())"] if gives == "Outcome<()>" else []


Dialect = Cpp | Rust
