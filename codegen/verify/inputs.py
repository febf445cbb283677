"""The values that a kernel is tried on: all of them where that is few enough."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from codegen.compiler.instance import Instance
from codegen.compiler.promises import is_exact
from codegen.formats.dtypes import F32, F64, Array, DType, Kind
from codegen.formats.rounding import as_float64, round_to
from codegen.graph.evaluation import evaluate
from codegen.graph.nodes import Constant
from codegen.verify import domain

_MOST_EXHAUSTIVE = 1 << 17
_SEEDED = 1 << 15
_SEEDED_FOR_MPMATH = 1 << 11  # every inexact f64 result goes through it
_MOST_GRID_POINTS = 1 << 14
_BISECTED = 1 << 10

# Near where exp and the activations' tails overflow or vanish, in f16, f32 and f64.
_TAILS = (12, 14, 17, 21.5, 38.5, 88.7, 103, 709.7, 745, 1e4)
_NOTABLE = (0.5, 1, 1.5, 2, 2.5, 3, 0.1, math.pi, *_TAILS)
_FLOAT_SCALARS = (1.5, -0.3, 2.0, 1.0, 0.0, 448.5, -7e4, math.inf, 1e-3, math.nan, -0.0)
_INTEGER_SCALARS = (3, 0, -1, 1, 2**40)  # for positions, labels and seeds
_FRACTIONS = (0.9, 0.013, 0.6, 0.995, 0.21, 0.07, 0.43)  # as rates, decays and shares are
_SCALES = (1.0, 0.37, 149.33, 2.0**-20, -3e38, 0.0)


def generator() -> np.random.Generator:
    """The same for every kernel, so that no verdict depends on a name."""
    return np.random.default_rng(0)


def every_value(dtype: DType) -> Array:
    return np.arange(1 << dtype.bits).astype(dtype.unsigned).view(dtype.numpy)


def with_neighbours(values: Array, dtype: DType) -> Array:
    bits = round_to(values, dtype).view(dtype.unsigned)
    mask = dtype.unsigned.type((1 << dtype.bits) - 1)
    return np.unique(np.concatenate([(bits - 1) & mask, bits, (bits + 1) & mask])).view(dtype.numpy)


def edges(dtype: DType) -> Array:
    if dtype.kind is Kind.INTEGER:
        limits = np.iinfo(dtype.numpy)
        powers = [
            sign << bit for bit in (0, 1, 3, 7, 8, 15, 16, 24, 31, 32, 53) for sign in (1, -1)
        ]
        return with_neighbours(np.array([0, limits.min, limits.max, *powers]), dtype)
    if dtype.bits <= 6 or not dtype.is_float:
        return every_value(dtype)
    ends = np.array([0, dtype.layout.smallest_normal, 1, dtype.layout.largest, np.inf])
    notable = np.array([*_NOTABLE, 2.0**dtype.layout.mantissa_bits - 0.5])
    near_ends = with_neighbours(np.concatenate([ends, -ends, [0.5, np.nan]]), dtype)
    return np.concatenate([near_ends, round_to(np.concatenate([notable, -notable]), dtype)])


def random_bits(dtype: DType, count: int, rng: np.random.Generator) -> Array:
    return rng.integers(0, 1 << dtype.bits, count, dtype=dtype.unsigned).view(dtype.numpy)


def seeded(dtype: DType, count: int, rng: np.random.Generator) -> list[Array]:
    """Any bits at all; everyday magnitudes; and the tails of exp, or integers of any length."""
    spread = rng.normal(size=count) * rng.choice([0.01, 1, 4, 10], count)
    if dtype.kind is Kind.INTEGER:
        wide = rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 63, count)
    else:
        wide = rng.uniform(-1, 1, count) * rng.choice([16, 40, 110, 760], count)
    return [random_bits(dtype, count, rng), round_to(spread, dtype), round_to(wide, dtype)]


def _boundaries(source: DType, target: DType, rng: np.random.Generator) -> Array:
    """Source values at and beside those where the cast's result changes."""
    if not target.is_float and target.kind is not Kind.SCALE:
        points = as_float64(edges(target))
    elif target is F64:
        points = as_float64(random_bits(source, _SEEDED, rng))
    elif target is F32:
        sample = np.concatenate([*seeded(F32, _SEEDED, rng), edges(F32)])
        if source.kind is Kind.INTEGER:
            sample = round_to(np.concatenate(seeded(source, _SEEDED, rng)), F32)
        with np.errstate(all="ignore"):
            above = np.nextafter(sample, np.copysign(np.float32(np.inf), sample))
            points = (as_float64(sample) + np.clip(as_float64(above), -(2.0**128), 2.0**128)) / 2
    else:
        values = as_float64(every_value(target))
        sizes = np.unique(np.abs(values[np.isfinite(values)]))
        step_past = 2 * sizes[-1] if target.kind is Kind.SCALE else 2 * sizes[-1] - sizes[-2]
        sizes = np.append(sizes, step_past)
        points = np.concatenate([sizes, (sizes[1:] + sizes[:-1]) / 2])
        points = np.concatenate([points, -points])
    return with_neighbours(points, source)


def _grid(axes: Sequence[Array], rng: np.random.Generator, most: int) -> list[Array]:
    if math.prod(map(len, axes)) > most:
        return [axis[rng.integers(0, len(axis), most)] for axis in axes]
    indices = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    return [axis[index] for axis, index in zip(axes, indices, strict=True)]


def is_exhaustive(instance: Instance) -> bool:
    return 1 << sum(dtype.bits for dtype in instance.input_dtypes) <= _MOST_EXHAUSTIVE


def _beside_a_step(instance: Instance, arrays: list[Array], position: int) -> list[Array]:
    """Bisects one input, to find neighbouring values of it that round to different results.

    A second rounding, or a constant that is slightly off, shows only there.
    """
    dtype, output, scalars = instance.input_dtypes[position], instance.output, scalars_for(instance)

    def inputs_at(bits: Array) -> list[Array]:
        return [bits.view(dtype.numpy) if i == position else x for i, x in enumerate(arrays)]

    def results(bits: Array) -> Array:
        operands = zip(
            (*instance.inputs, *instance.scalars), (*inputs_at(bits), *scalars[0]), strict=True
        )
        (store,) = instance.graph.stores
        exact = evaluate(instance.graph, {x.name: np.asarray(y) for x, y in operands})[store]
        exact = np.broadcast_to(exact, bits.shape)
        return round_to(exact, output, store.operand.saturate).view(output.unsigned)

    low = arrays[position].view(dtype.unsigned)
    first, steps = results(low), [1 << x for x in reversed(range(dtype.layout.mantissa_bits))]
    for step in steps:
        low = np.where(results(low + step) == first, low + step, low)
    return [np.concatenate(pair) for pair in zip(inputs_at(low), inputs_at(low + 1), strict=True)]


def _edges_and_seeded(
    dtypes: Sequence[DType], constants: Array, count: int, rng: np.random.Generator
) -> list[list[Array]]:
    axes = [np.concatenate([edges(x), with_neighbours(constants, x)]) for x in dtypes]
    grid = _grid(axes, rng, _MOST_GRID_POINTS)
    return [grid, *map(list, zip(*(seeded(x, count, rng) for x in dtypes), strict=True))]


def _sampled(instance: Instance, rng: np.random.Generator) -> list[list[Array]]:
    dtypes, output = instance.input_dtypes, instance.output
    count = _SEEDED_FOR_MPMATH if output is F64 and not is_exact(instance.graph) else _SEEDED
    # A formula's own constants are where its branches meet.
    constants = np.array([float(node.value) for node in instance.spec.graph.of(Constant)][:16])
    groups = _edges_and_seeded(dtypes, constants, count, rng)
    if all(dtype.size <= 2 for dtype in dtypes):  # every value of each input, at least once
        groups.append([rng.permutation(np.resize(every_value(x), 1 << 16)) for x in dtypes])
    if instance.target:
        groups.append([_boundaries(dtypes[0], instance.target, rng)])
    elif output not in (F32, F64):
        everyday = _confined(instance, [x[:_BISECTED] for x in groups[2]], rng)
        wide = (i for i, dtype in enumerate(dtypes) if dtype in (F32, F64))
        groups += (_beside_a_step(instance, everyday, position) for position in wide)
    return groups


def _confined(instance: Instance, arrays: list[Array], rng: np.random.Generator) -> list[Array]:
    operands = zip(instance.spec.inputs, instance.input_dtypes, arrays, strict=True)
    return [
        domain.confined(array, x.name, dtype, instance.spec.domain.get(x.name), rng)
        for x, dtype, array in operands
    ]


def arrays_for(instance: Instance, rng: np.random.Generator) -> list[Array]:
    dtypes = instance.input_dtypes
    if not dtypes:
        return []
    if is_exhaustive(instance):
        groups = [_grid([every_value(dtype) for dtype in dtypes], rng, _MOST_EXHAUSTIVE)]
    else:
        groups = _sampled(instance, rng)
    return _confined(instance, [np.concatenate(x) for x in zip(*groups, strict=True)], rng)


def arrays_of(dtypes: Sequence[DType], constants: Array, rng: np.random.Generator) -> list[Array]:
    """Where there is no spec to go by."""
    if 1 << sum(dtype.bits for dtype in dtypes) <= _MOST_EXHAUSTIVE:
        return _grid([every_value(dtype) for dtype in dtypes], rng, _MOST_EXHAUSTIVE)
    groups = _edges_and_seeded(dtypes, constants, _SEEDED, rng)
    return [np.concatenate(x) for x in zip(*groups, strict=True)]


def scalars_for(instance: Instance) -> list[tuple[np.generic, ...]]:
    """Sets of scalar arguments, the most ordinary first."""
    if instance.target and instance.spec.scalars:
        return [(np.float32(scale),) for scale in _SCALES]
    if instance.spec.inputs:
        return scalar_sets(instance)
    # The scalars are then the only inputs there are.
    return scalar_sets(
        instance, [x.item() for x in round_to(edges(instance.output), instance.scalar_dtype)]
    )


def scalar_sets(instance: Instance, further: Sequence[float] = ()) -> list[tuple[np.generic, ...]]:
    """Each value has its parameter's dtype, and fits what the formula reads it as."""
    scalars, rng = instance.scalars, generator()
    if not scalars:
        return [()]
    pool: Sequence[float] = (*_FLOAT_SCALARS, *further)
    if not instance.compute.is_float:
        lowest, highest = instance.compute.limits
        pool = (3, 100, 0, highest, lowest, 1, *further)
    width, endless = len(scalars), itertools.cycle(pool)
    sets = [tuple(itertools.islice(endless, width)) for _ in range(-(-len(pool) // width))]
    sets.insert(1, sets[0][::-1] if width > 1 else (-pool[0] if pool[0] % 1 else 7,))
    if width > 2 and instance.compute.is_float:  # or nearly every set holds a NaN, a 0 or a giant
        sets.insert(0, tuple(itertools.islice(itertools.cycle(_FRACTIONS), width)))
    if defaults := instance.spec.defaults:
        sets.append(tuple(defaults.get(x.name, y) for x, y in zip(scalars, sets[0], strict=True)))
    columns = []
    for scalar, values in zip(scalars, zip(*sets, strict=True), strict=True):
        dtype = instance.read_as(scalar)
        if not dtype.is_float and (dtype is not instance.compute or dtype is not scalar.dtype):
            given = (*_INTEGER_SCALARS, defaults.get(scalar.name, 2))
            values = tuple(np.clip(np.resize(given, len(sets)), *dtype.limits).astype(dtype.numpy))
        with np.errstate(all="ignore"):
            column = np.array([dtype.numpy.type(value) for value in values])
        if ends := instance.spec.domain.get(scalar.name):
            column = domain.confined(column, scalar.name, dtype, ends, rng)
            inside = domain.members(scalar.name, dtype, ends, rng)
            column[2:4] = inside.min(), inside.max()
        columns.append(column.astype(scalar.dtype.numpy))
    return list(zip(*columns, strict=True))
