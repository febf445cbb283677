"""What a spec can do with an input that is annotated `Table`."""

from dataclasses import replace
from typing import NoReturn

from codegen.graph.axes import ROW
from codegen.graph.nodes import Node, Operand, Store, TableRow, rounding_of
from codegen.language.tracing import current_trace, refuse
from codegen.language.value import Value, node_of


class TracedTable:
    __array_ufunc__ = None

    def __init__(self, operand: Operand) -> None:
        self._operand = operand

    @property
    def dtype(self) -> object:
        return self._operand.storage

    def _indices(self, index: object) -> list[Node]:
        given = index if isinstance(index, tuple) else (index,)
        if len(given) not in (1, 2) or any(isinstance(x, slice) or x is ... for x in given):
            refuse(f"a table takes one index or two, as in {self._operand.name}[i]; slice its row")
        nodes = list(map(node_of, given))
        if any(x.axes.varies_in_a_row or x.is_bool for x in nodes):
            refuse("the index of a table must be one integer for each row, such as a PerRow input")
        return nodes

    def __getitem__(self, index: object) -> Value:
        """The row that the index picks, or zeros if that is negative."""
        trace = current_trace("a table")
        row = trace.node(TableRow, ROW, *self._indices(index), operand=self._operand)
        return Value(trace.load(self._operand, row))

    def put(self, index: object, value: Value | float) -> None:
        """Stores the row that the index picks, unless that is negative."""
        trace, table, node = current_trace("a table"), self._operand, node_of(value)
        if node.axes.step and node.axes.step != table.axes.step:
            kind = {1: "Table"}.get(node.axes.step, f"Table[PerGroup[{node.axes.step}]]")
            refuse(f"this has a value for each {node.axes}; annotate '{table.name}' {kind}")
        last = rounding_of(node)
        if last and replace(last, saturate=None) == table.storage:
            table, node = replace(table, storage=last), node.sources[0]
        else:
            table = replace(table)  # a store's operand is not the one that is loaded
        row = trace.node(TableRow, ROW, *self._indices(index), operand=self._operand)
        width = trace.common_width(trace.width_of(table), node.width if node.axes.step else None)
        trace.puts.append(
            Store(
                location=trace.location(),
                axes=table.axes,
                type=table.storage.dtype,
                sources=(node, row),
                operand=table,
                width=width,
            )
        )

    def __setitem__(self, index: object, value: object) -> NoReturn:
        refuse(f"to store a row, write {self._operand.name}.put(index, value)")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(f"a table has no '{name}'; first pick a row, as in {self._operand.name}[index]")
