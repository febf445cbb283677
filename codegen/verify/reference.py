"""The right results of an elementwise instance. Nothing here runs or reads a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codegen.dtypes import F32, F64, Array, Kind
from codegen.errors import InputError
from codegen.spec.expression import Constant, Node, Operand
from codegen.spec.instance import Instance
from codegen.verify import precise
from codegen.verify.rounding import as_float64, round_to

_FLOAT64_ERROR = 2.0**-40  # relative; generous, as exp magnifies the error of its argument


@dataclass(frozen=True)
class Reference:
    rounded: Array  # in the output dtype
    exact: Array  # before that rounding
    values: dict[Node, Array]  # of every node of the formula


def node_values(
    instance: Instance, inputs: Sequence[Array], scalars: Sequence[np.generic], count: int
) -> dict[Node, Array]:
    spec = instance.spec
    number: np.dtype[np.generic] = np.dtype(np.float64)
    if instance.only_moves:
        number = instance.dtype.numpy
    elif instance.compute.kind is Kind.INTEGER or instance.target:
        number = instance.compute.numpy
    given = dict(zip((*spec.inputs, *spec.scalars), (*inputs, *scalars), strict=True))

    def leaf(node: Operand | Constant) -> Array:
        value = instance.constant(node) if isinstance(node, Constant) else given[node]
        keeps_type = node.is_bool and instance.target is None
        return np.broadcast_to(np.asarray(value).astype(bool if keeps_type else number), count)

    return spec.expression.evaluate(leaf, lambda call, operands: call.primitive.numpy(*operands))


def _undecided(instance: Instance, values: dict[Node, Array], exact: Array) -> Array:
    """Where the float64 result is within its own error of a rounding boundary."""
    operands = [value for node, value in values.items() if isinstance(node, Operand)]
    largest = np.max([np.abs(as_float64(value)) for value in operands], axis=0, initial=0)
    if instance.output is F64:
        in_range = np.isfinite(exact) & (exact != 0)
        return np.asarray(np.isfinite(largest) & (in_range | (largest < 4096)) & ~np.isnan(exact))
    below, above = (
        round_to(exact * (1 + error), instance.output, instance.saturate).view(
            instance.output.unsigned
        )
        for error in (-_FLOAT64_ERROR, _FLOAT64_ERROR)
    )
    return np.asarray(np.isfinite(largest) & (below != above))


def _refined(instance: Instance, values: dict[Node, Array], exact: Array) -> Array:
    refined = exact.copy()
    operands = {node: value for node, value in values.items() if isinstance(node, Operand)}
    for index in np.flatnonzero(_undecided(instance, values, exact)):
        point: dict[Node, float] = {node: float(value[index]) for node, value in operands.items()}
        result = precise.evaluate(instance, point, to_odd=instance.output is not F64)
        if result is not None:
            refined[index] = result
    return refined


def _own_reference(
    instance: Instance, inputs: Sequence[Array], scalars: Sequence[np.generic], count: int
) -> Array:
    spec = instance.spec
    assert spec.reference
    keeps_type = instance.compute.kind is Kind.INTEGER
    arrays = [x.copy() if keeps_type or x.dtype == bool else as_float64(x) for x in inputs]
    named = {node.name: value.item() for node, value in zip(spec.scalars, scalars, strict=True)}
    try:
        return np.broadcast_to(np.asarray(spec.reference(*arrays, **named)), count)
    except Exception as error:
        raise InputError(
            f"the reference of {spec.name} failed: {type(error).__name__}: {error}", spec.location
        ) from None


def compute(
    instance: Instance, inputs: Sequence[Array], scalars: Sequence[np.generic], count: int
) -> Reference:
    spec = instance.spec
    with np.errstate(all="ignore"):
        values = node_values(instance, inputs, scalars, count)
        exact = values[spec.expression.result]
        if spec.reference:
            exact = _own_reference(instance, inputs, scalars, count)
        elif instance.is_copy:
            return Reference(np.array(exact), exact, values)
        elif instance.output.is_float and instance.compute in (F32, F64) and not instance.is_exact:
            exact = _refined(instance, values, as_float64(exact))
    return Reference(round_to(exact, instance.output, instance.saturate), exact, values)
