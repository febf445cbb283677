"""The values that a kernel is tried on: all of them where that is few enough."""

import itertools
import math
import zlib
from collections.abc import Sequence

import numpy as np

from codegen.dtypes import F32, F64, Array, DType, Kind
from codegen.spec.expression import Constant
from codegen.spec.instance import Instance
from codegen.verify.rounding import as_float64, round_to

_MOST_EXHAUSTIVE = 1 << 17
_SEEDED = 1 << 15
_SEEDED_FOR_MPMATH = 1 << 11  # every inexact f64 result goes through it
_MOST_GRID_POINTS = 1 << 14

# Near where exp and the activations' tails overflow or vanish, in f16, f32 and f64.
_NOTABLE = (
    0.5,
    1,
    1.5,
    2,
    2.5,
    3,
    0.1,
    math.pi,
    12,
    14,
    17,
    21.5,
    38.5,
    88.7,
    103,
    709.7,
    745,
    1e4,
)
_FLOAT_SCALARS = (1.5, -0.3, 2.0, 1.0, 0.0, 448.5, -7e4, math.inf, 1e-3, math.nan, -0.0)
_SCALES = (1.0, 0.37, 149.33, 2.0**-20, -3e38, 0.0)


def generator_for(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def every_value(dtype: DType) -> Array:
    return np.arange(1 << dtype.bits).astype(dtype.unsigned).view(dtype.numpy)


def _with_neighbours(values: Array, dtype: DType) -> Array:
    bits = round_to(values, dtype).view(dtype.unsigned)
    mask = dtype.unsigned.type((1 << dtype.bits) - 1)
    return np.unique(np.concatenate([(bits - 1) & mask, bits, (bits + 1) & mask])).view(dtype.numpy)


def edges(dtype: DType) -> Array:
    if dtype.kind is Kind.INTEGER:
        limits = np.iinfo(dtype.numpy)
        powers = [
            sign << bit for bit in (0, 1, 3, 7, 8, 15, 16, 24, 31, 32, 53) for sign in (1, -1)
        ]
        return _with_neighbours(np.array([0, limits.min, limits.max, *powers]), dtype)
    if dtype.bits <= 6 or not dtype.is_float:
        return every_value(dtype)
    ends = np.array([0, dtype.layout.smallest_normal, 1, dtype.layout.largest, np.inf])
    notable = np.array([*_NOTABLE, 2.0**dtype.layout.mantissa_bits - 0.5])
    near_ends = _with_neighbours(np.concatenate([ends, -ends, [0.5, np.nan]]), dtype)
    return np.concatenate([near_ends, round_to(np.concatenate([notable, -notable]), dtype)])


def random_bits(dtype: DType, count: int, rng: np.random.Generator) -> Array:
    return rng.integers(0, 1 << dtype.bits, count, dtype=dtype.unsigned).view(dtype.numpy)


def _seeded(dtype: DType, count: int, rng: np.random.Generator) -> list[Array]:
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
        sample = np.concatenate([*_seeded(F32, _SEEDED, rng), edges(F32)])
        if source.kind is Kind.INTEGER:
            sample = round_to(np.concatenate(_seeded(source, _SEEDED, rng)), F32)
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
    return _with_neighbours(points, source)


def _grid(axes: Sequence[Array], rng: np.random.Generator, most: int) -> list[Array]:
    if math.prod(map(len, axes)) > most:
        return [axis[rng.integers(0, len(axis), most)] for axis in axes]
    indices = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    return [axis[index] for axis, index in zip(axes, indices, strict=True)]


def is_exhaustive(instance: Instance) -> bool:
    return 1 << sum(dtype.bits for dtype in instance.input_dtypes) <= _MOST_EXHAUSTIVE


def arrays_for(instance: Instance, rng: np.random.Generator) -> list[Array]:
    dtypes = instance.input_dtypes
    if not dtypes:
        return []
    if is_exhaustive(instance):
        return _grid([every_value(dtype) for dtype in dtypes], rng, _MOST_EXHAUSTIVE)
    count = _SEEDED_FOR_MPMATH if instance.output is F64 and not instance.is_exact else _SEEDED
    # A formula's own constants are where its branches meet.
    nodes = instance.spec.expression.nodes
    constants = np.array([float(node.value) for node in nodes if isinstance(node, Constant)][:16])
    axes = [np.concatenate([edges(x), _with_neighbours(constants, x)]) for x in dtypes]
    groups = [_grid(axes, rng, _MOST_GRID_POINTS)]
    groups += map(list, zip(*(_seeded(dtype, count, rng) for dtype in dtypes), strict=True))
    if all(dtype.size <= 2 for dtype in dtypes):  # every value of each input, at least once
        groups.append([rng.permutation(np.resize(every_value(x), 1 << 16)) for x in dtypes])
    if instance.target:
        groups.append([_boundaries(dtypes[0], instance.target, rng)])
    return [np.concatenate(column) for column in zip(*groups, strict=True)]


def scalars_for(instance: Instance) -> list[tuple[np.generic, ...]]:
    """Sets of scalar arguments, the most ordinary first."""
    spec, number = instance.spec, instance.compute.numpy.type
    if not spec.scalars:
        return [()]
    if instance.target:
        return [(number(scale),) for scale in _SCALES]
    pool: Sequence[float]
    if instance.compute.kind is Kind.INTEGER:
        limits = np.iinfo(instance.compute.numpy)
        pool = (3, 100, 0, limits.max, limits.min, 1)
    else:
        pool = _FLOAT_SCALARS
    if not spec.inputs:  # the scalars are then the only inputs there are
        pool = (*pool, *(x.item() for x in round_to(edges(instance.output), instance.compute)))
    width, endless = len(spec.scalars), itertools.cycle(pool)
    sets = [tuple(itertools.islice(endless, width)) for _ in range(-(-len(pool) // width))]
    sets.insert(1, sets[0][::-1] if width > 1 else (-pool[0] if pool[0] % 1 else 7,))
    if len(spec.defaults) == width:
        sets.append(tuple(spec.defaults[scalar.name] for scalar in spec.scalars))
    with np.errstate(all="ignore"):
        return [tuple(number(value) for value in values) for values in sets]
