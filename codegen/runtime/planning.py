"""Runs an op's plan on descriptions of a Python call's arguments, and records what it asks for."""

import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.errors import InputError
from codegen.formats import dtypes
from codegen.formats.dtypes import BY_NAME, F32, F64
from codegen.kernel.record import Role
from codegen.plans import model
from codegen.plans.arrays import row_major
from codegen.plans.binding import ADD_IT
from codegen.plans.model import Entry, RefusalError, Shape
from codegen.plans.signatures import REQUIRED, Argument, Kind
from codegen.runtime import scalars
from codegen.runtime.device import Device
from codegen.runtime.interface import Interface, output_keys, result_type
from codegen.runtime.launches import Gap, Plan, PlannedLaunch, Step
from codegen.runtime.tensors import Library, Tensor, is_device_array, require_writable

_FLOAT_FORMATS = {F32: "f4x", F64: "d"}
_SETTINGS: dict[Kind, Callable[[str, str, Any], Any]] = {
    Kind.INTEGER: scalars.integer,
    Kind.LIST: scalars.integers,
    Kind.SWITCH: scalars.switch,
    Kind.RESULT_TYPE: lambda op, name, value: dtypes.parse(value).name,
}


class IndexRangeError(InputError, IndexError):
    pass


class MissingKernelError(InputError):
    """The call needs a kernel that the config left out."""


class _ShapesKnownError(Exception):
    pass


class PythonCall(model.CallState):
    """A tensor's source is its slot. A step must not refer to this object, which holds arrays."""

    def __init__(
        self,
        interface: Interface,
        library: Library[Any],
        device: Device,
        given: Sequence[Any],
        named: Mapping[str, Any],
        may_copy: bool = True,
    ) -> None:
        super().__init__(interface.entries, interface.dtype_names)
        self.interface, self.op, self.library = interface, interface.op, library
        self._device, self._slots = device, [*given, *named.values()]
        self._places = interface.match(given, named)
        defaults = interface.defaults.items()
        self.values: dict[str, Any] = {x: None if y is REQUIRED else y for x, y in defaults}
        self.values |= {name: self._slots[place] for name, place in self._places.items()}
        self.dtype = named.get("dtype")
        self._out: Any = named.get("out")
        self._out_slot = len(given) + [*named, "out"].index("out")
        self.operands = dict(interface.operands)  # whose dtypes the numbers take
        self.settings: dict[str, Any] = {}
        self.checks: list[Step] = []
        self._steps: list[Step] = []
        self._given: dict[int, Tensor] = {}  # the caller's arrays, by slot
        self._arrays: list[int] = []
        self._scalars: dict[str, bytes | int] = {}
        self._formats: dict[int, str] = {}
        self._outs: dict[str, tuple[int, int]] = {}  # the slots of the caller's array and its view
        self._updated: list[int] = []  # the slots of other arrays that the kernels write
        self._on_host: dict[str, int] = {}  # the slots of NumPy's arrays, by the caller's names
        self._may_copy, self._axis = may_copy, -1
        self._is_captured: bool | None = None
        self._launches: list[PlannedLaunch] = []

    # What a family's adapters may use.

    def add_step(self, step: Step) -> int:
        self._steps.append(step)
        return len(self._slots) + len(self._steps) - 1

    def is_captured(self) -> bool:
        """Whether a CUDA graph records the call. The plan then serves only calls that agree."""
        self._is_captured = self.library.is_capturing()
        return self._is_captured

    def fix(self, name: str, value: Any) -> None:
        """Sets a parameter for every run of this plan, so the value must come from no float."""
        self.values[name] = value
        self._places.pop(name, None)

    def give_item(self, name: str, parameter: str, key: Any) -> None:
        """An array that is an item of an argument."""
        self._give(name, self.values[parameter][key], self._item(self._places[parameter], key))

    def give_updated(self, name: str, label: str) -> None:
        """An argument that the kernels write in place."""
        array, place, library = self.values[label], self._places[label], self.library
        require_writable(self.op, array, library, label)
        self._updated.append(view := self._give(name, array, place))
        self.checks.append(lambda x: library.result(x[view], x[place]))

    def flag_bad_indices(self, message: str, waits: bool = True) -> None:
        """Gives the kernels an `error` to set. If the call waits for them, it then raises."""
        self.scratch("error", "i32", 1, int(waits))
        flag, library, op = self.tensor("error").source, self.library, self.op

        def check(slots: list[Any]) -> None:
            if library.to_host(slots[flag])[0]:
                raise IndexRangeError(f"{op}: {message}")

        if waits:
            self.checks.append(check)

    def read_as(self, name: str, dtype: str) -> None:
        self.put(name, replace(self.tensor(name), dtype=dtype))

    def swap_axis(self) -> None:
        """For kernels that work on the last axis: the plan sees the argument `axis` as that."""
        self._axis = axis = scalars.integer(self.op, "axis", self.values["axis"])
        if axis == -1:
            return
        arrays = {x: y for x, y in self.tensors.items() if not self._is_device_scalar(x)}
        if len({len(x.shape) for x in arrays.values()}) > 1:
            raise InputError(f"{self.op}: its arrays must all have one shape")
        for name, x in arrays.items():
            if not -len(x.shape) <= axis < len(x.shape):
                raise InputError(f"{self.op}: an array of shape {x.shape} has no axis {axis}")
            shape, strides = list(x.shape), list(x.strides)
            for sizes in (shape, strides):
                sizes[axis], sizes[-1] = sizes[-1], sizes[axis]
            self.put(name, x.viewed(tuple(shape), tuple(strides)))

    # What the plan asks of its host.

    def _make(self, name: str, dtype: str, shape: Shape, step: Step) -> None:
        slot, size = self.add_step(step), BY_NAME[dtype].size
        self._arrays.append(slot)
        self.put(name, model.Tensor(True, False, slot, 0, dtype, size, shape, row_major(shape)))

    def _label(self, name: str) -> str:
        return next(x.label for x in self.interface.arguments if x.name == name)

    def _require_copying(self, name: str) -> None:
        if not self._may_copy:
            raise InputError(
                f"{self.op}: the call would copy {self._label(name)}, which copy=False forbids; it "
                "overlaps an output, or has a layout or dtype that no kernel takes"
            )

    def can_copy(self) -> bool:
        return self._may_copy

    def copy(self, name: str) -> None:
        self._require_copying(name)
        view, gathered = self.tensor(name), self.library.gathered
        slot, shape, strides = view.source, view.shape, view.strides
        self._make(name, view.dtype, shape, lambda x: gathered(x[slot], shape, strides))

    def allocate(self, name: str, dtype: str, shape: Shape) -> None:
        if name in self._outs:
            self._require_copying(name)
        self._make(name, dtype, shape, self.library.allocator(shape, BY_NAME[dtype]))

    def outputs_are_known(self) -> None:
        if self.library.wants_only_shapes:
            raise _ShapesKnownError

    def scratch(self, name: str, dtype: str, count: int, zeroed: int) -> None:
        self.allocate(name, dtype, (count,))
        library, zero, slot = self.library, self._device.zero, self.tensor(name).source
        if size := zeroed * BY_NAME[dtype].size:
            self.add_step(lambda x: zero(library.address(x[slot]), size, library.stream()))

    def _argument(self, operand: model.Operand) -> bytes | int:
        if operand.role == Role.SCALAR and operand.name in self._scalars:
            return self._scalars[operand.name]
        if operand.role in (Role.COUNT, Role.SCALAR, Role.STRUCT):
            is_count = operand.role == Role.COUNT
            words = [operand.count(self)] if is_count else self.words[operand.name]
            data = b"".join(x.to_bytes(8, "little", signed=x < 0) for x in words)
            return data.ljust(operand.size, b"\0")
        return self.tensor(operand.name).source if self.tensor(operand.name).exists else bytes(8)

    def start(self, kernel: Entry, blocks: int, cluster: int) -> None:
        record = next(x for x in self.interface.kernels if x.name == kernel.name)
        self.library.require_dtype_used(self.op, record)
        arguments = list(map(self._argument, kernel.operands))
        self._launches.append(PlannedLaunch(record, blocks, cluster, arguments))

    # From the arguments to the plan's tensors, scalars and settings.

    def _is_device_scalar(self, name: str) -> bool:
        return name in self.operands and self.operands[name].role is Role.DEVICE_SCALAR

    def _item(self, slot: int, key: Any) -> int:
        return self.add_step(lambda x: x[slot][key])

    def _give(self, name: str, array: Any, slot: int) -> int:
        op, library = self.op, self.library
        wide = library.indices(op, array) if name == self.interface.form.indices else array
        tensor = library.describe(wide)  # first, since it refuses another library's array
        if wide is not array or library.needs_copy(array):
            self._require_copying(name)
        if isinstance(array, np.ndarray):
            self._on_host[name] = slot
        if wide is not array:
            place, array = slot, wide
            slot = self.add_step(lambda x: library.indices(op, x[place]))
        if not library.holds_as_given(array):
            source, slot = slot, self.add_step(lambda x: library.view(x[source]))
        self._given[slot] = tensor
        self._arrays.append(slot)
        facts = (tensor.dtype.name, tensor.dtype.size, tensor.shape, tensor.strides)
        self.put(name, model.Tensor(True, tensor.address != 0, slot, tensor.address, *facts))
        return slot

    def _is_array(self, x: Argument, value: Any) -> bool:
        """Any other input is a number, of which the plan gets a copy in device memory."""
        if not self._is_device_scalar(x.name):
            return not (self.interface.form.takes_numbers and scalars.is_number(value))
        is_vector = isinstance(value, np.ndarray) and value.size != 1
        return is_vector or isinstance(value, Tensor) or is_device_array(value)

    def _give_outputs(self) -> None:
        op = self.op
        keys = output_keys(op, self.interface.output_names, self._out)
        for x, key in zip(self.interface.outputs, keys, strict=True):
            if key is not None:
                out = self._out if key is ... else self._out[key]
                slot = self._out_slot if key is ... else self._item(self._out_slot, key)
                require_writable(op, out, self.library)
                self._outs[x.name] = slot, self._give(x.name, out, slot)
        on_host, tables = dict(self._on_host), [x.name for x in self.interface.updated]
        pairs = [*itertools.combinations(self._outs, 2), *itertools.product(tables, on_host)]
        clashes = {
            (on_host[a], on_host[b]): f"the table {self._label(a)} overlaps {self._label(b)}"
            if a in tables
            else f"the outputs {self._label(a)} and {self._label(b)} share memory"
            for a, b in pairs
            if a != b and a in on_host and b in on_host
        }

        def require_apart(slots: list[Any]) -> None:
            for (one, other), message in clashes.items():
                if np.shares_memory(slots[one], slots[other]):
                    raise InputError(f"{op}: {message}")

        if clashes:  # a GPU gets separate copies of them, so the plan cannot tell
            self.add_step(require_apart)

    def _give_number(self, x: Argument, value: Any) -> None:
        op, operand, library = self.op, self.operands[x.name], self.library
        fixed, place = scalars.scalar_argument(op, operand, value), self._places.get(x.label)
        if operand.is_seed and self.is_captured():
            raise InputError(
                f"{op}: {x.label} is a number, so every replay of this CUDA graph would draw the "
                "same; annotate it OnDevice[Seed], and pass an i64 array that changes"
            )

        def convert(slots: list[Any]) -> np.generic:
            return fixed if place is None else scalars.scalar_argument(op, operand, slots[place])

        if x.kind is Kind.INPUT:
            dtype = dtypes.parse(fixed.dtype).name
            self._make(x.name, dtype, (), lambda y: library.constant(np.array(convert(y))))
        elif place is None or isinstance(value, int):  # an int is part of the plan's key
            self._scalars[x.name] = fixed.tobytes().ljust(8, b"\0")
        elif type(value) is float and operand.dtype in _FLOAT_FORMATS and not operand.read_as:
            self._scalars[x.name], self._formats[place] = place, _FLOAT_FORMATS[operand.dtype]
        else:
            self._scalars[x.name] = slot = self.add_step(lambda y: convert(y).tobytes())
            self._formats[slot] = "8s"

    def _setting(self, x: Argument) -> Any:
        if x.name in self.settings:
            return self.settings[x.name]
        if x.is_moot or (self.values[x.name] is None and self.interface.defaults[x.name] is None):
            return x.default
        return _SETTINGS[x.kind](self.op, x.name, self.values[x.name])

    # From the plan's outputs to the call's result.

    def _result(self, name: str) -> Step:
        library, axis, slot = self.library, self._axis, self.tensor(name).source
        out, view = self._outs.get(name, (None, None))
        if out is None:
            made = operator.itemgetter(slot) if library.holds_results else None
            result = made or (lambda x: library.result(x[slot]))
            return result if axis == -1 else lambda x: result(x).swapaxes(axis, -1)
        if axis == -1 or slot == view:
            return lambda x: library.result(x[slot], x[out])
        return lambda x: (library.result(x[slot], x[out].swapaxes(axis, -1)), x[out])[1]

    def _gaps(self) -> list[Gap]:
        """Only through these does a plan depend on addresses."""
        placed = {slot: x for slot, x in self._given.items() if x.address and x.count}
        outputs, gaps = [*(view for _, view in self._outs.values()), *self._updated], []
        for output, other in itertools.permutations(placed, 2):
            if output in outputs:
                (first, end), (other_first, other_end) = placed[output].span, placed[other].span
                low, high = first - other_end, end - other_first
                distance = placed[other].address - placed[output].address
                pair = self._arrays.index(output), self._arrays.index(other)
                gaps.append((*pair, low, high, distance if low < distance < high else None))
        return gaps

    def plan(self) -> Plan:
        interface = self.interface
        operands = [x for x in interface.arguments if x.is_operand]
        for x in operands:
            value = self.values.get(x.label)
            if value is None and x.label in self.values and x.default is not None:
                raise InputError(f"{self.op} needs '{x.label}'")
            if x.is_updated:
                self.give_updated(x.name, x.label)
            elif x.kind is Kind.INPUT and value is not None and self._is_array(x, value):
                self._give(x.name, value, self._places[x.label])
        self._give_outputs()
        for adapt in interface.form.adapters:
            adapt(self)
        for x in operands:
            if (value := self.values.get(x.label)) is not None and not self.tensor(x.name).exists:
                self._give_number(x, value)
        try:
            interface.planner.plan(self, *map(self._setting, interface.settings))
        except _ShapesKnownError:
            pass
        except RefusalError as refusal:
            error = MissingKernelError if str(refusal).endswith(ADD_IT) else InputError
            error = IndexRangeError if refusal.kind == "index" else error
            raise error(f"{self.op}: {refusal}") from None
        results = [self._result(x.name) for x in interface.outputs]
        several = result_type(interface.output_names)._make
        return Plan(
            library=self.library,
            steps=self._steps,
            arrays=self._arrays,
            scalars=self._formats,
            gaps=self._gaps(),
            launches=self._launches,
            result=results[0] if len(results) == 1 else lambda x: several([y(x) for y in results]),
            checks=[] if self.library.wants_only_shapes else self.checks,
            is_captured=self._is_captured,
        )
