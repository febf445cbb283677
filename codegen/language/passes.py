"""Sorts the steps of a row formula into passes over the row. Only the last pass stores."""

from dataclasses import dataclass
from functools import cached_property

from codegen.language.expression import Call, Node, Operand
from codegen.language.extents import COLUMN, ELEMENT, ROW
from codegen.language.rows import RowArray, RowInstance

# Reducers that gather what another does.
_SHARED = {"mean": "sum", "inverse_rms": "rms_normalized", "inverse_std": "standardized"}


def is_count(node: Node) -> bool:
    """It is known without a pass."""
    return isinstance(node, Call) and node.primitive.name == "count"


def is_over_a_row(node: Node) -> bool:
    reducer = node.primitive.reducer if isinstance(node, Call) and not is_count(node) else None
    return reducer is not None and not reducer.group and not reducer.over_rows


@dataclass(frozen=True)
class Gatherer:
    """What one or more of the formula's reducers need of a whole row."""

    kind: str
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Program:
    """The work of one kernel. The totals over all rows are finished by a second."""

    instance: RowInstance
    finishes_totals: bool = False

    @cached_property
    def outputs(self) -> list[RowArray]:
        return [x for x in self.instance.outputs if (x.extent == COLUMN) == self.finishes_totals]

    @property
    def partial_sums(self) -> list[Call]:
        return [] if self.finishes_totals else self.instance.totals

    @cached_property
    def nodes(self) -> list[Node]:
        live = {x.node for x in self.outputs} | {x.operands[0] for x in self.partial_sums}
        for call in reversed(self.instance.expression.calls):
            if call in live and call not in self.instance.totals:
                live.update(call.operands)
        return [node for node in self.instance.expression.nodes if node in live]

    @cached_property
    def calls(self) -> list[Call]:
        return [node for node in self.nodes if isinstance(node, Call)]

    @property
    def inputs(self) -> list[RowArray]:
        return [x for x in self.instance.inputs if x.node in self.nodes]

    @property
    def scalars(self) -> list[Operand]:
        return [x for x in self.instance.spec.scalars if x in self.nodes]

    @cached_property
    def gatherers(self) -> dict[Call, Gatherer]:
        reducers = [call for call in self.calls if is_over_a_row(call)]
        online = {call.operands for call in reducers if call.primitive.name == "exp_sum"}

        def kind(call: Call) -> str:
            name = call.primitive.name
            return (
                "exp_sum" if name == "max" and call.operands in online else _SHARED.get(name, name)
            )

        return {call: Gatherer(kind(call), call.operands) for call in reducers}

    @cached_property
    def levels(self) -> dict[Node, int]:
        """How many passes must have ended before each step can be made."""
        levels: dict[Node, int] = {}
        for node in self.nodes:
            operands = node.operands if isinstance(node, Call) else ()
            levels[node] = max((levels.get(x, 0) for x in operands), default=0) + is_over_a_row(
                node
            )
        return levels

    @cached_property
    def passes(self) -> list[list[Gatherer]]:
        """All but the last."""
        found: list[dict[Gatherer, None]] = [{} for _ in range(max(self.levels.values()))]
        for call, gatherer in self.gatherers.items():
            found[self.levels[call] - 1][gatherer] = None
        return [list(gatherers) for gatherers in found]

    @cached_property
    def groups(self) -> list[int]:
        return sorted({self.instance.extents[node].group for node in self.nodes} - {0})

    @property
    def has_index(self) -> bool:
        return any(call.primitive.takes_index for call in self.calls)

    @property
    def can_go_in_pieces(self) -> bool:
        has_row_output = any(x.extent == ROW for x in self.outputs)
        return not (self.passes or self.partial_sums or self.has_index or has_row_output)

    @property
    def reads_once(self) -> bool:
        last_pass_is_idle = all(x.extent == ROW for x in self.outputs) and not self.partial_sums
        return len(self.passes) == 1 and last_pass_is_idle

    def lanes(self, access_bytes: int) -> int:
        """As many as move the widest array in one access. A group spans 1 to 32 threads."""
        if self.finishes_totals:
            return 1
        arrays = [x for x in (*self.inputs, *self.outputs) if x.extent == ELEMENT]
        lanes = min(access_bytes // max((x.dtype.size for x in arrays), default=1), 8)
        if not self.groups:
            return lanes
        if any(x.is_packed for x in self.outputs):  # fp4 leaves little time for a group's own work
            lanes *= 2
        smallest, largest = (1 << (x - 1).bit_length() for x in (self.groups[0], self.groups[-1]))
        return max(min(lanes, smallest), largest // 32)
