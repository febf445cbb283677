"""Prints a schedule for the loop over parts, whose formula picks its tables' rows and its views."""

from codegen.compiler.passes import (
    Accumulator,
    Delivery,
    Pass,
    Sweep,
    gives_lanes,
    is_per_lane,
    takes_places,
)
from codegen.compiler.row_schedule import RowSchedule
from codegen.emit.rows import RowWriter
from codegen.emit.terms import LOGIC, Term
from codegen.emit.text import wrapped
from codegen.families.rows import spelling
from codegen.graph.axes import COLUMN
from codegen.graph.nodes import Access, Load, Map, Node, Operand, Position, Reduce, Store, TableRow
from codegen.graph.widths import ZERO, View, Width


class PartsWriter(RowWriter):
    specifiers = "__device__ __forceinline__"

    def __init__(self, schedule: RowSchedule) -> None:
        super().__init__(schedule)
        assert schedule.parts
        self.shared = schedule.parts
        self.parts: dict[Width, str] = {}
        self.rows: dict[tuple[Node, Operand], str] = {}  # of tables, as inputs and as outputs
        self.views: dict[tuple[str, View], str] = {}  # by array
        self.current = ""  # the part that is being swept

    def _array(self, access: Access) -> str:
        row = access.table_row
        return self.rows[row, access.operand] if row else self.names.of[access.operand]

    def _handle(self, node: Node) -> str | None:
        if not isinstance(node, Load):
            return super()._handle(node)
        return (
            self.views.get((self._array(node), node.view.span))
            if node.view and node.axes.step == 1
            else self._array(node)
        )

    def _stem(self, node: Node) -> str:
        if isinstance(node, Load) and node.view and node.view.step > 1:
            return (
                self.graph.names.get(node)
                or f"{node.operand.name}_{('even', 'odd')[node.view.phase]}"
            )
        return super()._stem(node).removesuffix("_part")

    def _moved(self, start: Width, text: str) -> str:
        return text if start == ZERO else f"{text} + {self.names.width(start)}"

    def _load(self, node: Node, at: str) -> str:
        if view := node.view:
            at = (
                self._moved(view.start, at)
                if node.axes.group
                else at + f", /*phase=*/{view.phase}" * (view.step > 1)
            )
        return super()._load(node, at)

    def _columns(self, node: Node) -> str:
        assert node.width
        return f"{self.current}.columns" if node.axes.group else self.names.width(node.width)

    def _row_of(self, load: Load) -> str:
        return f"row.part({self.names.width(load.operand.width)})"

    def _reduced(self, node: Reduce) -> Term:
        if node.reducer.keeps_elements and not gives_lanes(node):
            # A later step applies the state to each element.
            return Term(self.states[self.schedule.accumulators[node]])
        return super()._reduced(node)

    def _value(self, node: Node, is_result: bool = False) -> Term:
        is_state = isinstance(node, Reduce) and node.reducer.keeps_elements
        return super()._value(node, is_result or is_state)

    def _for_the_pack(self, node: Node) -> Term:
        position = node.sources[-1] if isinstance(node, Map) else node
        if not isinstance(position, Position):
            return super()._for_the_pack(node)
        view = position.view
        assert view and position.width
        factor = f"{view.step} * " * (view.step > 1)
        if not isinstance(node, Map):
            column = (
                f"{factor}(at.column + i)" if factor else "at.column" + " + i" * is_per_lane(node)
            )
            start = self.names.width(view.start)
            start = f"static_cast<long long>({start})" if view.start.terms else start
            return Term(column if view.start == ZERO else f"{column} + {start}", LOGIC)
        earlier = f"{self._first_of_row(position)} + " * position.axes.rows
        first = self._moved(view.start, f"{earlier}{factor}at.column")
        name = self._draw(node, f"{factor}lanes", first)
        if not factor:
            self.arrays[node] = name
        return Term(f"{name}[{factor}i]")

    def _method(self, target: Accumulator | Reduce | Store) -> str:
        return (
            f"{self._array(target)}.store" if isinstance(target, Store) else super()._method(target)
        )

    def _deliver(self, delivery: Delivery) -> None:
        target, view, lanes = delivery.target, delivery.view, self._lanes(delivery)
        assert view
        method, start = self._method(target), view.start if takes_places(target) else ZERO
        if isinstance(target, Reduce) and target.axes == COLUMN:
            method = f"{self.names.pieces[target, view]}.add"
        if len(lanes) == 1 or not takes_places(target):
            self._say(f"{method}({', '.join(lanes)}, {self._moved(start, 'at')});")
            return
        values, place = self.scope.claim("values"), self.scope.claim("place")
        taking = f"[&](Lanes<{delivery.values[0].dtype.cuda}> {values}, Place {place}) {{"
        with self._inside(f"cuspec::rows::interleave({', '.join(lanes)}, at, {taking}", "});"):
            self._say(f"{method}({values}, {self._moved(start, place)});")

    def _sweeper(self, sweep: Sweep) -> str:
        assert sweep.width
        self.current = self.parts[sweep.width]
        return self.current

    def _reduce(self, work: Pass) -> None:
        with self._inside("row.reduce([&] {", f"}}, {self._declare_states(work)});"):
            self._sweeps(work)
        for accumulator in (x for x in work.accumulators if x.state.needs_count):
            self._say(f"{self.states[accumulator]}.finish({self._count(accumulator)});")

    def _read(self, row: Node | None) -> None:
        """Declares the views of this row of a table or, with None, of the other inputs."""
        inputs, names = self.schedule.inputs, self.graph.names
        loads = [x for x in self.schedule.graph.of(Load) if x.table_row is row and x.axes.step == 1]
        for operand in (x for x in inputs if any(y.operand is x for y in loads)):
            own = {x.view.span: x for x in loads if x.operand is operand and x.view}
            for place, view in enumerate(
                sorted(own, key=lambda x: (x.start.terms, x.start.constant)), 1
            ):
                array, numbered = self._array(own[view]), f"{operand.name}{place}"
                stem = view.step == 1 and names.get(own[view])
                stem = stem or (numbered if len(own) > 1 else operand.name)
                self.views[array, view] = name = self.scope.claim(f"{stem}_part")
                is_kept = any(
                    (x.operand, x.table_row, x.view and x.view.span) == (operand, row, view)
                    for x in self.shared.kept
                )
                read = f"{self.parts[view.width]}.{'read' if is_kept else 'read_later'}"
                read += "</*Step=*/2>" * (view.step > 1)
                start = [f"/*start=*/{self.names.width(view.start)}"] * (view.start != ZERO)
                self._say(wrapped(f"const auto {name} = {read}", [array, *start], ";", self.indent))

    def _pick(self, row: TableRow) -> None:
        table, indices = self.names.of[row.operand], [self.terms[x].text for x in row.sources]
        for access in self.schedule.graph.of(Access):
            if access.table_row is row and (row, access.operand) not in self.rows:
                is_stored = isinstance(access, Store)
                kind, _ = (spelling.output_type if is_stored else spelling.input_type)(
                    self.schedule, access.operand
                )
                name = self.scope.claim(f"{table}_{'target' if is_stored else 'row'}")
                self.rows[row, access.operand] = name
                self._say(
                    wrapped(
                        f"const auto {name} = {table}.pick<{kind}>",
                        ["row", *indices],
                        ";",
                        self.indent,
                    )
                )
        self._read(row)

    def _for_the_row(self, node: Node) -> Term:
        if not isinstance(node, TableRow):
            return super()._for_the_row(node)
        self._pick(node)
        return Term("")

    def _prepare(self, work: Pass) -> None:
        parts = self.shared
        if work is self.schedule.passes[0]:
            for place, width in enumerate(parts.widths, 1):
                name = self.scope.claim(f"part{place}" if parts.widths[1:] else "part")
                size, self.parts[width] = self.names.width(width), name
                given = f"<{size}>()" if parts.threads or width in parts.thin else f"({size})"
                given += ".one_each()" * (width in parts.thin)
                self._say(f"const auto {name} = row.part{given};")
            self._read(None)
        super()._prepare(work)
        for node, sweep in work.kept.items():
            name = self.scope.claim(f"kept_{self.titles[node]}")
            opening = (
                f"const auto {name} = cuspec::rows::keep({self._sweeper(sweep)}, [&](Place at) {{"
            )
            with self._inside(opening, "});"):
                self._compute(sweep, {})
                self._say(
                    f"return {self.arrays[node] if is_per_lane(node) else self.terms[node].text};"
                )
            self.kept[node] = name
