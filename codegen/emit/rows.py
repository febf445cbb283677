"""Prints a row schedule as the C++ struct that makes its passes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from codegen.compiler.passes import (
    Accumulator,
    Delivery,
    Pass,
    Stage,
    Sweep,
    gives_lanes,
    is_per_lane,
    is_projection,
)
from codegen.compiler.row_schedule import RowSchedule
from codegen.emit.terms import LOGIC, Formula, Method, Term, TermWriter, converted
from codegen.emit.text import folded, statement, wrapped
from codegen.families.rows import spelling
from codegen.graph.axes import SCALAR
from codegen.graph.nodes import Constant, Load, Map, Node, Position, Reduce, Store
from codegen.graph.widths import ZERO


class RowWriter(TermWriter):
    specifiers = "template <class Row>\n  __device__ __forceinline__"  # each path has its own Row

    def __init__(self, schedule: RowSchedule) -> None:
        self.schedule, self.names = schedule, spelling.Names(schedule)
        super().__init__(schedule.whole, self.names.scope, schedule.forms)
        self.states: dict[Accumulator, str] = {}
        self.arrays: dict[Node, str] = {}  # within a pass, those that hold a value for each lane
        self.scanners: dict[Node, str] = {}  # within a sweep, the state of each scan
        self.kept: dict[Node, str] = {}  # what holds each costly value
        self.lines: list[str] = []
        # A value that a loop reads gets a variable, which keeps its work out of that loop.
        for node in schedule.graph.nodes:
            step = 1 if node in schedule.accumulators else node.axes.step
            self.uses.update(x for x in node.reads if step and x.axes.step not in (1, step))

    def _say(self, *lines: str) -> None:
        margin = " " * self.indent
        self.lines += (
            x if x.startswith(("#", " ")) else margin + x for x in (*self.statements, *lines)
        )
        self.statements.clear()

    @contextmanager
    def _inside(self, opening: str, closing: str) -> Iterator[None]:
        """Its variables, and their names, end with it."""
        self._say(opening)
        terms, scope = self.terms, self.scope
        self.terms, self.scope, self.indent = dict(terms), scope.copy(), self.indent + 2
        yield
        self._say()
        self.terms, self.scope, self.indent = terms, scope, self.indent - 2
        self._say(folded(" " * self.indent + closing))

    def _handle(self, node: Node) -> str | None:
        """The parameter that a load or a total reads."""
        return self.names.of[node.operand] if isinstance(node, Load) else self.names.sums.get(node)

    def _stem(self, node: Node) -> str:
        """Of the name for the lanes that it loads."""
        return self._handle(node) or ""

    def preferred_name(self, node: Node) -> str:
        name = super().preferred_name(node)
        is_output = any(self.names.of.get(x) == name for x in self.schedule.instance.outputs)
        return f"{name}_value" if is_output else name

    def _load(self, node: Node, at: str) -> str:
        is_usual = node.dtype is self.schedule.instance.compute or not isinstance(node, Load)
        return f"{self._handle(node)}.load{f'<{node.dtype.cuda}>' * (not is_usual)}({at})"

    def _entry(self, node: Node, at: str) -> Term:
        return self.variable(node, Term(self._load(node, at)), f"{self._handle(node)}_entry")

    def _columns(self, node: Node) -> str:
        """The width of the row that a node reduces, or within which its group lies."""
        return "row.columns"

    def _reduced(self, node: Reduce) -> Term:
        form, size, fields = node.reducer.result, self._columns(node), {}
        if accumulator := self.schedule.accumulators.get(node):
            form = accumulator.state.also_gives.get(node.name, form)
            state = self.states[accumulator]
            member = "sum_of_factors()" if accumulator.factors else "state"
            member = "sum" if is_projection(node, self.schedule.accumulators) else member
            fields = {"state": state, "value": f"{state}.{member}"}
            fields["x"] = self.terms.get(node.sources[0], Term("")).text
        elif gives_lanes(node):
            fields = {"state": self.scanners.get(node, ""), "terms": self.arrays[node.sources[0]]}
        elif group := node.axes.group:
            fields = {"terms": self.arrays[node.sources[0]] if node.sources else ""}
            size = f"cuspec::rows::group_size</*Size=*/{group}>({size}, at)"
            if of_group := node.reducer.state:
                own = self.schedule.instance.batch_invariant and of_group.invariant_cuda
                fold = f"cuspec::reducers::{own or of_group.cuda}<{node.dtype.cuda}>"
                terms = fields["terms"]
                reduce = f"cuspec::rows::reduce_group<{fold}, /*Size=*/{group}>"
                fields = {"value": f"{reduce}({terms}, at)"}
        return Term(form.format(count=f"static_cast<{node.dtype.cuda}>({size})", **fields))

    def _value(self, node: Node, is_result: bool = False) -> Term:
        """Of a step, wherever it stands."""
        if isinstance(node, Load):
            return self._picked(node)
        if not isinstance(node, Reduce):
            return self.step(node, is_result)
        if node.is_total:
            return self.variable(
                node, Term(self._load(node, "")), self.graph.names.get(node, "total")
            )
        term, name = self._reduced(node), self.graph.names.get(node)
        if gives_lanes(node):
            self.arrays[node] = self.scope.claim(f"{name or node.name}_lanes")
            self._say(statement(f"const auto {self.arrays[node]} =", term.text, self.indent))
            return Term(f"{self.arrays[node]}[i]")
        if node.axes.group and node.sources:
            return self.variable(node, term, name or f"group_{node.name}")
        is_work = " " in term.text and not is_per_lane(node)
        if is_result or not (name or is_work):
            return term
        return self.variable(node, term, self.preferred_name(node) if is_work else name or "")

    def _picked(self, node: Load) -> Term:
        assert node.column
        given = (self._row_of(node), self._handle(node), self.terms[node.column].text)
        text = "cuspec::rows::element_at<{}>({}, {}, {})".format(node.dtype.cuda, *given)
        return self.variable(node, Term(text), self.graph.names.get(node, "picked"))

    def _for_the_row(self, node: Node) -> Term:
        if isinstance(node, Position):
            return Term(self._first_of_row(node), LOGIC)
        if not isinstance(node, Load) or node.column:
            return self._value(node)
        name = self._handle(node) or ""
        if node.axes == SCALAR:
            return converted(name, node.operand.dtype, node.dtype)
        return self._entry(node, "")

    def _first_of_row(self, position: Node) -> str:
        width = self._columns(position)
        return f"row.index * ({width})" if " " in width else f"row.index * {width}"

    def _row_of(self, load: Load) -> str:
        return "row"

    def _draw(self, node: Map, lanes: str, first: str) -> str:
        """Declares the random numbers for so many elements, from the position `first` on."""
        name = self.scope.claim(f"{self.graph.names.get(node, 'noise')}_lanes")
        seed, stream = (self.terms[x].text for x in node.sources[:2])
        function = node.primitive.cuda.format(T=node.dtype.cuda).replace("lanes", lanes)
        self._say(
            wrapped(f"const auto {name} = {function}", [seed, stream, first], ";", self.indent)
        )
        return name

    def _for_the_pack(self, node: Node) -> Term:
        if isinstance(node, Position):
            return Term("at.column") if node.axes.group else Term("at.column + i", LOGIC)
        if node.axes.group:
            return self._entry(node, "at")
        if isinstance(node, Map):
            earlier = f"{self._first_of_row(node)} + " * node.sources[-1].axes.rows
            name = self._draw(node, "lanes", f"{earlier}at.column")
        else:
            name = self.scope.claim(f"{self._stem(node)}_lanes")
            self._say(f"const auto {name} = {self._load(node, 'at')};")
        self.arrays[node] = name
        return Term(f"{name}[i]")

    def _stage(self, stage: Stage, outputs: Mapping[Node, str]) -> None:
        for node in stage.per_group:
            self.terms[node] = self._value(node)
        if not stage.kept:
            return
        for node in stage.kept:
            name = self.graph.names.get(node) or outputs.get(node)
            self.arrays[node] = self.scope.claim(f"{name or self.preferred_name(node)}_lanes")
            self._say(f"Lanes<{node.dtype.cuda}> {self.arrays[node]};")
        self._say("#pragma unroll")
        with self._inside("for (int i = 0; i < lanes; ++i) {", "}"):
            for node in stage.per_lane:
                is_last = node in stage.kept and not any(node in x.reads for x in stage.per_lane)
                self.terms[node] = self._value(node, is_last)
            for node in stage.kept:
                head = f"{self.arrays[node]}[i] ="
                self.statements.append(statement(head, self.terms[node].text, self.indent))
        self.terms |= {x: Term(f"{self.arrays[x]}[i]") for x in stage.kept if is_per_lane(x)}

    def _lanes(self, delivery: Delivery) -> list[str]:
        is_by_group = isinstance(delivery.target, Store) and delivery.target.axes.group
        return [self.terms[x].text if is_by_group else self.arrays[x] for x in delivery.values]

    def _method(self, target: Accumulator | Reduce | Store) -> str:
        """That which takes its values."""
        if isinstance(target, Store):
            return f"{self.names.of[target.operand]}.store"
        if isinstance(target, Accumulator):
            return f"{self.states[target]}.add"
        return f"{self.names.sums[target]}.add"

    def _deliver(self, delivery: Delivery) -> None:
        self._say(f"{self._method(delivery.target)}({self._lanes(delivery)[0]}, at);")

    def _from_keeping(self, node: Node) -> Term:
        name = self.scope.claim(self.titles[node] + "_lanes" * is_per_lane(node))
        self._say(f"const auto {name} = {self.kept[node]}.load(at);")
        if is_per_lane(node):
            self.arrays[node] = name
        return Term(name + "[i]" * is_per_lane(node))

    def _compute(self, sweep: Sweep, outputs: Mapping[Node, str]) -> None:
        self.arrays = {}
        for node in sweep.per_pack:
            self.terms[node] = (self._from_keeping if node in self.kept else self._for_the_pack)(
                node
            )
        for stage in sweep.stages:
            self._stage(stage, outputs)

    def _sweep(self, sweep: Sweep) -> None:
        stores = [x for x in sweep.deliveries if isinstance(x.target, Store)]
        outputs = {
            y: x.operand.name
            for x in self.schedule.graph.stores
            if stores and is_per_lane(x)
            for y in x.values
        }
        self._compute(sweep, outputs)
        if stores and self.schedule.waits_for_group:
            self._say(f"cuspec::rows::sync_group({self._sweeper(sweep)});")
        stores.sort(key=lambda x: isinstance(x.target, Store) and not is_per_lane(x.target))
        for delivery in (*stores, *(x for x in sweep.deliveries if x not in stores)):
            self._deliver(delivery)

    def _sweeper(self, sweep: Sweep) -> str:
        return "row"

    def _sweeps(self, work: Pass) -> None:
        for sweep in work.sweeps:
            for scan in sweep.scans:
                assert scan.reducer.state
                self.scanners[scan] = self._declare(
                    Accumulator(scan.reducer.state, scan.sources[:1])
                )
            sweeper = self._sweeper(sweep) + ".in_step()" * bool(sweep.scans)
            with self._inside(f"{sweeper}.for_each([&](Place at) {{", "});"):
                for search in (
                    x for x in work.accumulators if x.state.searches and not sweep.is_collective
                ):
                    self._say(f"if ({self.states[search]}.is_decided(at)) return;")
                self._sweep(sweep)

    def _count(self, accumulator: Accumulator) -> str:
        return self.names.width(sum((x.width for x in accumulator.pieces), ZERO))

    def _declare(self, accumulator: Accumulator) -> str:
        state, terms = accumulator.state, accumulator.sources[0]
        name = self.scope.claim(state.name.format(self.titles[terms]))
        kind = (self.schedule.has_short_states and state.short_cuda) or state.cuda
        kind = (self.schedule.instance.batch_invariant and state.invariant_cuda) or kind
        arguments = state.arguments.format(number=sum(x.state is state for x in self.states))
        kind = f"cuspec::{state.namespace}::{kind}<{terms.dtype.cuda}{arguments}>"
        head, given = f"{kind} {name}", [self.terms[x].text for x in accumulator.settings]
        if accumulator.factors:
            head = f"cuspec::reducers::Projection<{kind}> {name}"
            given.append(self._count(accumulator))
        if state.settings:
            pairs = zip(state.settings, given, strict=True)
            given = [f"/*{x}=*/{y}" if y.isdigit() else y for x, y in pairs]
        if given and (state.needs_positions or accumulator.factors):
            # Braces would refuse to narrow a position or a count.
            self._say(wrapped(head, given, ";", self.indent))
        else:
            self._say(head + "".join(f"{{{x}}}" for x in given) + ";")
        return name

    def _declare_states(self, work: Pass) -> str:
        for x in work.accumulators:
            self.states[x] = self._declare(x)
        return ", ".join(self.states[x] for x in work.accumulators)

    def _reduce(self, work: Pass) -> None:
        with self._inside("row.reduce([&](Place at) {", f"}}, {self._declare_states(work)});"):
            self._sweep(*work.sweeps)

    def _store(self, work: Pass) -> None:
        schedule = self.schedule
        if schedule.waits_for_team:
            self._say("row.team.sync();  // an output may be one of the inputs")
        for store in (x for x in schedule.graph.stores if not x.axes.step):
            term = self.terms[store.value]
            if len(term.text) >= 40:
                term = self.variable(store.value, term, f"{store.operand.name}_value")
            self._say(wrapped(self._method(store), [term.text], ";", self.indent))
        for total in (x for x in schedule.partial_sums if not x.sources[0].axes.step):
            self._say(
                wrapped(self._method(total), [self.terms[total.sources[0]].text], ";", self.indent)
            )
        self._sweeps(work)

    def _prepare(self, work: Pass) -> None:
        for node in (x for x in work.per_row if not isinstance(x, Constant)):
            self.terms[node] = self._for_the_row(node)

    def formula(self, name: str) -> Formula:
        schedule = self.schedule
        self.name_constants(schedule.graph)
        for work in schedule.passes:
            self._prepare(work)
            if any(x.state.selects_alone for x in work.accumulators):
                with self._inside(f"{self._declare_states(work)}.select(row.team, [&] {{", "});"):
                    self._sweeps(work)
            else:
                (self._reduce if work.accumulators else self._store)(work)
        members = [f"{x.dtype.cuda} {self.names.of[x]}" for x in schedule.scalars]
        members += (f"size_t {x}" for x in spelling.members(schedule, self.names))
        arrays = (f"{x.type} {x.name}" for x in spelling.arrays(schedule))
        body = ("\n".join(self.lines).lstrip(),)
        method = Method("operator()", "void", ("const Row& row", *arrays), body, self.specifiers)
        return Formula(name, tuple(members), (method,), spelling.base(schedule))
