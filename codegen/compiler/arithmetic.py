"""How the steps of one output compute. No output depends in this on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from codegen.formats.dtypes import BF16, BOOL, F16, F32, F64, DType, Kind
from codegen.graph import primitives
from codegen.graph.axes import ELEMENT, SCALAR, Axes
from codegen.graph.nodes import Fold, Graph, Load, Map, Node, Operand, Store, TableRow, is_step
from codegen.graph.parts import PARTS
from codegen.graph.primitive import Primitive
from codegen.language.declaration import Loop, Spec
from codegen.language.signature import Seed


@dataclass(frozen=True)
class Arithmetic:
    own: DType  # the op's dtype
    output: DType
    saturate: bool  # the rule of roundings that name none
    real: DType = F32  # of its floats
    integer: DType | None = None  # of all its arrays, if they have one; it wraps at each step
    moved: DType | None = None  # of all its values, if it only picks among inputs of that dtype
    folds_integers: bool = True  # whether a `@reduction` may keep integer terms so
    is_short: bool = False  # whether its functions may have their `short_error`
    approximates: bool = False  # whether they take their short forms
    settles: bool = False

    def form(self, primitive: Primitive, axes: Axes, is_result: bool) -> dict[str, Any]:
        """The fields of a map on floats. A step for each row or group is cheap, and stays long."""
        if self.settles:
            is_direct = self.output is BF16 and primitive.for_bf16
            form = primitive.for_bf16 if is_direct else _settled_form(primitive, self.output)
            return {"form": form, "is_settled": True}
        if not (self.is_short and primitive.short_error and axes in (ELEMENT, SCALAR)):
            return {}
        forms = (
            is_result and self.output.is_minifloat and primitive.for_small,
            is_result and self.approximates and primitive.for_short,
            self.approximates and primitive.approximate,
        )
        return {"form": next(filter(None, forms), None), "is_short": True}


def bounds_function(primitive: Primitive, dtype: DType) -> str:
    suffix = "_f16" if primitive.has_f16_bounds and dtype is F16 else ""
    return f"cuspec::bounds::{primitive.name}{suffix}"


def _settled_form(primitive: Primitive, dtype: DType) -> str:
    assert primitive.on_doubt
    second_try = f"[](double x) {{{{ return {primitive.on_doubt.format('x')}; }}}}"
    bounds = f"{bounds_function(primitive, dtype)}({{0}})"
    return f"cuspec::bounds::settled<{dtype.cuda}>({{0}}, {bounds}, {second_try})"


def sole_integer(dtypes: Sequence[DType]) -> DType | None:
    first, *others = {*dtypes} - {BOOL} or {BOOL}
    return first if first.kind is Kind.INTEGER and not others else None


def only_moves(part: Graph, dtype: DType) -> bool:
    """Whether it just picks among inputs of the op's dtype, whose bits then pass unchanged."""

    def moves(node: Node) -> bool:
        if isinstance(node, Store):
            return not (node.operand.saturate or node.operand.is_packed)
        if not isinstance(node, Load):
            return isinstance(node, TableRow) or is_step(node, primitives.WHERE, *PARTS)
        is_plain = node.operand.axes != SCALAR and not (node.column or node.operand.is_packed)
        return is_plain and node.operand.storage.dtype in (None, dtype, BOOL)

    return all(map(moves, part.nodes))


def _has_scalars(spec: Spec) -> bool:
    return any(x.annotation is not Seed for x in spec.scalars)


def short_ulps(spec: Spec, part: Graph, output: DType) -> int:
    """The bound on a float result that is narrower than its arithmetic."""
    is_exact = spec.strict and output.size == 1 and part.is_pointwise and not _has_scalars(spec)
    return spec.tolerance.ulps.get(output, int(not is_exact))


def is_byte_to_byte(inputs: Sequence[Operand], output: DType) -> bool:
    """Such a kernel can look its results up, which makes the full functions free."""
    return [x.dtype.size for x in inputs] == [1] == [output.size]


def _can_settle(spec: Spec, part: Graph, inputs: Sequence[Operand], output: DType) -> bool:
    """Whether it is one function of one 16-bit input, which has a correctly rounded form."""
    if not spec.strict or spec.reference or _has_scalars(spec):
        return False
    match part.nodes:
        case [Load(operand=operand), Map(primitive=function), _]:
            is_same = any((x.name, x.dtype) == (operand.name, output) for x in inputs)
            has_form = function.on_doubt or (output is BF16 and function.for_bf16)
            return is_same and output in (F16, BF16) and bool(has_form)
    return False


def arithmetic_for(
    spec: Spec,
    part: Graph,
    inputs: Sequence[Operand],
    plain: Arithmetic,
    may_settle: bool,
) -> Arithmetic:
    """`part` is what feeds one output. Inference may still find that it needs f64."""
    output = plain.output
    is_search = any(x.is_search for x in part.of(Fold))  # whose output is a position
    arrays = [plain.own, *(x.dtype for x in inputs), *([] if is_search else [output])]
    plain = replace(plain, folds_integers=not output.is_float)
    if F64 in arrays and not spec.targets:
        return replace(plain, real=F64)
    is_short = output.size <= 2 and spec.loop is not Loop.REDUCTION
    is_tabled = part.is_pointwise and is_byte_to_byte(inputs, output)
    return replace(
        plain,
        integer=sole_integer(arrays),
        is_short=is_short,
        approximates=is_short
        and output.is_float
        and not is_tabled
        and short_ulps(spec, part, output) > 0,
        settles=may_settle and _can_settle(spec, part, inputs, output),
    )
