"""An op's entries as constants of C++, Rust or Python. What several share stands once."""

import collections
import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from codegen.emit.text import folded
from codegen.hosts.dialects import Cpp, Rust
from codegen.hosts.whole_calls import WholeCall
from codegen.kernel.sizes import Axis, Size, substituted
from codegen.plans.entries import SizeFunction
from codegen.plans.model import Entry

_ELEMENTS = {"kernels": "Entry", "operands": "Operand", "shape": "Dimension", "dtypes": "Text"}


def _of_call(size: Size | int) -> Size | int:
    return substituted(size, lambda axis: Axis(f'call.size("{axis.name}")'))


class Table(ABC):
    string_break = Cpp.string_break

    def __init__(self, call: WholeCall) -> None:
        self.call = call
        self.lines: list[str] = []
        self._names: dict[Any, str] = {}
        self._counts = collections.Counter[str]()

    def _value(self, field: str, value: Any) -> str:
        if isinstance(value, SizeFunction) and isinstance(value.size, int):
            return self.fixed(value.size)
        if isinstance(value, int | str) or value == ():
            return self.plain(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, SizeFunction):
            fields = [self._value(name, x) for name, x in vars(value).items()]
            return self.record(value, fields)
        if value not in self._names:
            self._counts[field] += 1
            name = self._names[value] = f"{field}_{self._counts[field]}"
            if isinstance(value, SizeFunction):
                self.lines += self.function(name, str(_of_call(value.size)))
            else:
                self._list(name, field, value)
        return self.reference(self._names[value], isinstance(value, SizeFunction))

    def _list(self, name: str, field: str, values: Sequence[Any]) -> None:
        items = [self._value(field, x) for x in values]
        head, tail = self.array(name, _ELEMENTS[field])
        if isinstance(values[0], str):
            self.lines.append(f"{head}{', '.join(items)}{tail}")
        else:
            self.lines += [head, *(f"    {x}," for x in items), tail]

    def text(self) -> str:
        self._list("kernels", "kernels", self.call.entries)
        lines = self.enclosed(f"of_{self.call.op}", self.lines)
        return "\n".join(folded(line, self.string_break) for line in lines)

    def plain(self, value: Any) -> str:
        return json.dumps(value)

    def reference(self, name: str, is_function: bool) -> str:
        return name

    @abstractmethod
    def fixed(self, size: int) -> str: ...

    @abstractmethod
    def record(self, value: Any, fields: Sequence[str]) -> str: ...

    @abstractmethod
    def function(self, name: str, expression: str) -> list[str]: ...

    @abstractmethod
    def array(self, name: str, element: str) -> tuple[str, str]: ...

    @abstractmethod
    def enclosed(self, name: str, lines: Sequence[str]) -> list[str]: ...


class CppTable(Table):
    def plain(self, value: Any) -> str:
        return "{}" if value == () else json.dumps(value)

    def fixed(self, size: int) -> str:
        return f"fixed<{size}>"

    def record(self, value: Any, fields: Sequence[str]) -> str:
        entry_point = [f"::{value.name}"] if isinstance(value, Entry) else []
        return f"{{{', '.join([*fields, *entry_point])}}}"

    def function(self, name: str, expression: str) -> list[str]:
        call = " call" * ("call." in expression)
        return [f"inline Int {name}(const CallState&{call}) {{", f"  return {expression};", "}"]

    def array(self, name: str, element: str) -> tuple[str, str]:
        return f"constexpr {element} {name}[] = {{", "};"

    def enclosed(self, name: str, lines: Sequence[str]) -> list[str]:
        op = f'constexpr Op op{{"{self.call.op}", kernels, "{self.call.dtype_names}"}};'
        return [f"namespace {name} {{", *lines, op, f"}}  // namespace {name}"]


class RustTable(Table):
    string_break = Rust.string_break

    def plain(self, value: Any) -> str:
        return "Span(&[])" if value == () else json.dumps(value)

    def fixed(self, size: int) -> str:
        return f"|_| {size}"

    def reference(self, name: str, is_function: bool) -> str:
        return name if is_function else f"Span({name.upper()})"

    def record(self, value: Any, fields: Sequence[str]) -> str:
        return f"{type(value).__name__}::new({', '.join(fields)})"

    def function(self, name: str, expression: str) -> list[str]:
        call = "call" if "call." in expression else "_"
        return [f"fn {name}({call}: &CallState) -> Int {{", f"    {expression}", "}"]

    def array(self, name: str, element: str) -> tuple[str, str]:
        return f"const {name.upper()}: &[{element}] = &[", "];"

    def enclosed(self, name: str, lines: Sequence[str]) -> list[str]:
        op = f'pub const OP: Op = Op("{self.call.op}", KERNELS, "{self.call.dtype_names}");'
        return [f"pub mod {name} {{", *(f"    {x}" for x in ("use super::*;", *lines, op)), "}"]


class PythonTable(Table):
    def plain(self, value: Any) -> str:
        return json.dumps(value) if isinstance(value, str) else repr(value)

    def fixed(self, size: int) -> str:
        return f"lambda _: {size}"

    def record(self, value: Any, fields: Sequence[str]) -> str:
        return f"{type(value).__name__}({', '.join(fields)})"

    def function(self, name: str, expression: str) -> list[str]:
        return [
            f"def {name}(call):",
            "    return (",
            f"        {expression.replace(' / ', ' // ')}",
            "    )",
        ]

    def array(self, name: str, element: str) -> tuple[str, str]:
        return f"{name} = [", "]"

    def enclosed(self, name: str, lines: Sequence[str]) -> list[str]:
        op = f'op = ("{self.call.op}", kernels, "{self.call.dtype_names}")'
        return [f"class {name}:", *(f"    {x}" for x in (*lines, op))]
