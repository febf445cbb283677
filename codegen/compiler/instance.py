"""A spec at one choice of dtypes: its operands, its typed graph and its promises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from codegen.compiler import promises
from codegen.compiler.arithmetic import Arithmetic, arithmetic_for, only_moves, sole_integer
from codegen.compiler.forms import TypedBuilder
from codegen.compiler.inference import Inference
from codegen.compiler.lowering import lowered
from codegen.compiler.promises import Promise
from codegen.errors import InputError, Location
from codegen.formats.dtypes import F32, F64, I64, DType, Kind
from codegen.graph import conversions
from codegen.graph.axes import ELEMENT, SCALAR
from codegen.graph.nodes import (
    Constant,
    Fold,
    Graph,
    Load,
    Node,
    Operand,
    Reduce,
    Store,
    rounding_of,
)
from codegen.graph.primitive import Rounding
from codegen.graph.widths import COLUMNS, Cut, Limits, Width
from codegen.language.declaration import Loop, Spec
from codegen.language.signature import Seed
from codegen.language.sizing import decides_width


def _is_wide(dtype: DType) -> bool:
    return dtype is F64 or (dtype.kind is Kind.INTEGER and dtype.bits >= 32)


@dataclass
class _Typing:
    """What typing the outputs in turn has found."""

    builder: TypedBuilder
    arithmetics: dict[Store, Arithmetic] = field(default_factory=dict)
    why_double: tuple[Location, str] | None = None


@dataclass(frozen=True)
class Instance:
    spec: Spec
    dtype: DType
    target: DType | None = None  # of a cast
    saturate: bool = False  # the overflow rule wherever the formula names none
    may_settle: bool = False  # whether it takes extra steps to round a function correctly
    columns: int | None = None  # the width of its first array, if it is built for just one
    batch_invariant: bool = False  # whether a row's bits depend on its values and width alone
    dependent_launch: bool = False

    @property
    def operation(self) -> str:
        return self.spec.op if self.target else self.spec.loop.value

    @cached_property
    def inputs(self) -> list[Operand]:
        return [
            replace(x, storage=replace(x.storage, dtype=x.storage.dtype or self.dtype))
            for x in self.spec.inputs
        ]

    @property
    def input_dtypes(self) -> list[DType]:
        return [x.dtype for x in self.inputs]

    @cached_property
    def outputs(self) -> list[Operand]:
        def resolved(store: Store) -> Operand:
            asked = Rounding(self.target) if self.target else store.operand.storage
            if self.spec.forward and store.axes == SCALAR:  # the gradient of a scalar
                asked = Rounding(F64 if self.dtype is F64 else F32)
            is_moved = not self.target and only_moves(self.spec.graph.behind(store), self.dtype)
            saturate = self.saturate and not (is_moved and asked.dtype in (None, self.dtype))
            storage = conversions.resolved(asked, self.dtype, saturate, store.location)
            return replace(store.operand, storage=storage)

        return [resolved(store) for store in self.spec.graph.stores]

    @property
    def returned(self) -> list[Operand]:
        """The outputs that are no rows of tables."""
        return [x for x in self.outputs if not x.index_axes]

    @property
    def updated(self) -> list[Operand]:
        """The tables that it stores to."""
        names = {x.name for x in self.outputs if x.index_axes}
        return [x for x in self.inputs if x.name in names]

    @property
    def output(self) -> DType:
        return self.outputs[0].dtype

    @cached_property
    def scalar_dtype(self) -> DType:
        """Of the parameters for plain scalars and for the workspace. Each loop has its rule."""
        arrays = [self.dtype, *(x.dtype for x in (*self.inputs, *self.outputs))]
        if self.spec.loop is Loop.ROWS:
            roundings = (x.dtype for x in map(rounding_of, self.spec.graph.nodes) if x)
            return F64 if _is_wide(self.dtype) or F64 in (*arrays, *roundings) else F32
        real = F64 if any(map(_is_wide, arrays)) else F32
        return F32 if self.target else sole_integer(arrays) or real

    @cached_property
    def scalars(self) -> list[Operand]:
        def dtype_of(x: Operand) -> DType:
            is_long = x.annotation is int and (self.spec.sees_rows or x.on_device)
            return I64 if is_long or x.annotation is Seed else self.scalar_dtype

        return [replace(x, storage=Rounding(dtype_of(x))) for x in self.spec.scalars]

    def read_as(self, scalar: Operand) -> DType:
        """The integer dtype that its values must fit, if the formula takes it as one."""
        loads = (x.dtype for x in self.graph.of(Load) if x.operand is scalar)
        return next((x for x in loads if not x.is_float), scalar.dtype)

    def _type_output(self, typing: _Typing, store: Store, output: Operand) -> None:
        spec, part = self.spec, self.spec.graph.behind(store)
        plain = Arithmetic(self.dtype, output.dtype, self.saturate)
        arithmetic = arithmetic_for(spec, part, self.inputs, plain, self.may_settle)
        if only_moves(part, self.dtype):
            arithmetic = replace(arithmetic, moved=self.dtype)
        elif store.axes != ELEMENT:
            # A row's or group's output shares the steps of the element outputs, as a scale must.
            others = [y for x, y in typing.arithmetics.items() if x.axes == ELEMENT]
            shares = bool(others) and store.axes.rows and arithmetic.real is F32
            arithmetic = replace(
                arithmetic,
                is_short=shares and all(x.is_short for x in others),
                approximates=shares and all(x.approximates for x in others),
            )
        operands = {x.name: x for x in (*self.inputs, *self.scalars)}
        while True:
            inference = Inference(typing.builder, part, operands, arithmetic).run()
            typed = inference.stored(store, output)
            live = typing.builder.graph(typed).nodes
            causes = [(x, inference.needs_double[x]) for x in live if x in inference.needs_double]
            if any(map(_is_wide, (self.dtype, output.dtype, *self.input_dtypes))):
                causes += [(x, "this constant is no f32") for x in _misfits(live) if x.dtype is F32]
            has_integer_fold = any(isinstance(x, Fold) and not x.dtype.is_float for x in live)
            if has_integer_fold and typed.value.dtype.is_float and not arithmetic.integer:
                arithmetic = replace(arithmetic, folds_integers=False)
            elif causes and arithmetic.real is F32:
                arithmetic = replace(arithmetic, real=F64, is_short=False, approximates=False)
                if all(why for _, why in causes):
                    typing.why_double = typing.why_double or (causes[0][0].location, causes[0][1])
            else:
                break
        typing.arithmetics[typed] = arithmetic

    @cached_property
    def _typing(self) -> _Typing:
        typing = _Typing(TypedBuilder(self.spec.graph))
        pairs = zip(self.spec.graph.stores, self.outputs, strict=True)
        for store, output in sorted(pairs, key=lambda pair: pair[0].axes != ELEMENT):
            self._type_output(typing, store, output)
        return typing

    @cached_property
    def graph(self) -> Graph:
        graph = self._typing.builder.finished([*self._typing.arithmetics], self.inputs)
        folded = (y for x in graph.of(Fold) for y in (x.identity, *x.merge.nodes))
        for node in _misfits((*graph.nodes, *folded)):
            raise InputError(
                f"the constant {node.value!r} does not fit {node.dtype.name}, "
                f"which {self.spec.name} computes in for {self.dtype.name}",
                node.location,
            )
        return graph

    @property
    def is_addressed(self) -> bool:
        """Whether its arrays may differ in width, as with parts and tables."""
        return any(x.width for x in self.spec.graph.nodes) or any(x.index_axes for x in self.inputs)

    @property
    def selects(self) -> bool:
        """Whether it ranks a row, or scans one."""
        return any(x.reducer.chooses or x.reducer.is_in_sweep for x in self.spec.graph.of(Reduce))

    @cached_property
    def limits(self) -> Limits:
        """Of a row spec: the widths that its calls may have."""
        spec, arrays = self.spec, (*self.inputs, *self.outputs)
        fixed = {"columns": self.columns} if self.columns else {}
        lead = next(x for x in (spec.forward or spec).inputs if decides_width(x))
        if self.columns and lead.width not in (COLUMNS, Width.of(self.columns)):
            message = f"the formula gives '{lead.name}' {lead.width} columns, not {self.columns}"
            raise InputError(message, spec.location)
        pairs = (Cut(x.width / 2, spec.location) for x in arrays if x.is_packed)
        widths = [x.width for x in arrays if x.axes.step]
        limits = Limits(
            [*spec.graph.cuts, *(Cut(x, spec.location) for x in widths), *pairs], widths, fixed
        )
        if self.is_addressed:
            lowered(self.graph, limits)  # which adds what its pieces need
        return limits

    @property
    def why_double(self) -> tuple[Location, str] | None:
        """The line that brings in f64, if neither an array nor a `to` has that dtype."""
        return self._typing.why_double

    @cached_property
    def compute(self) -> DType:
        """The widest arithmetic of its outputs."""
        arithmetics = self._typing.arithmetics.values()
        if any(x.real is F64 for x in arithmetics):
            return F64
        return sole_integer([x.integer or F32 for x in arithmetics]) or F32

    @property
    def only_moves(self) -> bool:
        return all(x.moved for x in self._typing.arithmetics.values())

    def copies(self, store: Store) -> bool:
        """Whether the output has the very bits of an input, even those of a NaN."""
        is_moved = self._typing.arithmetics[store].moved
        return bool(is_moved) and store.dtype is self.dtype and not store.operand.saturate

    @property
    def is_copy(self) -> bool:
        return all(map(self.copies, self.graph.stores))

    def promise_for(self, store: Store) -> Promise:
        return promises.promise_for(self.spec, self.graph.behind(store))

    @cached_property
    def promise(self) -> str:
        return promises.in_words(self.spec, self.graph)


def _misfits(nodes: Sequence[Node]) -> list[Constant]:
    return [x for x in nodes if isinstance(x, Constant) and not x.fits]


def instances(spec: Spec, dtypes: Sequence[DType], overflow: str) -> Iterator[Instance]:
    """Every instance of the spec within `dtypes`, in a folder with this overflow rule."""
    saturates = (spec.overflow or overflow) == "saturate"
    for dtype in (x for x in spec.dtypes if x in dtypes):
        for target in (x for x in spec.targets if x in dtypes):
            yield Instance(spec, dtype, target)
            if target.is_fp8:
                yield Instance(spec, dtype, target, saturate=True)
        if spec.targets:
            continue
        if dtype.kind in (Kind.SCALE, Kind.BOOL):
            raise InputError(f"{spec.name} cannot take {dtype}: it has casts only", spec.location)
        plain = Instance(spec, dtype, may_settle=True)
        saturating = replace(plain, saturate=True)
        if saturates and _roundings(plain) != _roundings(saturating):
            plain = saturating
        _ = plain.graph  # which refuses a formula that cannot take this dtype
        yield from (replace(plain, columns=x) for x in spec.columns) if spec.columns else [plain]


def _roundings(instance: Instance) -> list[Rounding | None]:
    merged = (y for x in instance.graph.of(Fold) for y in x.merge.nodes)
    inner = map(rounding_of, (*instance.graph.nodes, *merged))
    return [*inner, *(x.storage for x in instance.outputs)]
