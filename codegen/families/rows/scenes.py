"""The arrays on which a row spec is timed, in GPU memory."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from codegen.bench.workload import random_tensor, view_of
from codegen.compiler.instance import Instance
from codegen.families.packing.workloads import uploaded
from codegen.families.rows import indices
from codegen.families.rows.choices import limits_of
from codegen.families.rows.maker import Shape, scalar_sets, widths_near
from codegen.formats.dtypes import BY_NAME, Array, Kind
from codegen.graph.axes import ELEMENT, ROW
from codegen.graph.nodes import Access, Operand
from codegen.runtime.tensors import Tensor, row_major
from codegen.verify.cases import Case


@dataclass(frozen=True)
class Scene:
    """With two axes of rows, they are tokens and heads. Each token picks its own rows of tables."""

    instance: Instance
    rows: Shape
    columns: int
    start: int = 0  # the elements ahead of each array's first
    gap: int = 0  # those after each row
    spare_heads: int = 0  # those after each token's, as in a qkv projection
    shared: tuple[Operand, ...] = ()  # the inputs that are broadcast over the heads
    k: int = 50  # for what a search's k or p is made from
    p: float = 0.9

    @cached_property
    def _limits(self) -> dict[Operand, float]:
        return {x: self.p if y else self.k for x, y in limits_of(self.instance).items()}

    @cached_property
    def scalars(self) -> dict[str, Any]:
        limits = {x.name: y for x, y in self._limits.items() if x in self.instance.scalars}
        return scalar_sets(self.instance)[0] | limits

    @cached_property
    def widths(self) -> dict[str, int]:
        return widths_near(self.instance, self.columns)

    @cached_property
    def _picking(self) -> list[Operand]:
        return indices.inputs_of(self.instance)

    def shape_of(self, x: Operand) -> Shape:
        """As it is stored, but without the axes that indices pick from."""
        rows = self.rows
        if x.index_axes:
            others = (y for y in self.instance.inputs if y.axes == ELEMENT and not y.index_axes)
            is_by_head = x in self.instance.updated or set(others) <= {*self.shared, *self._picking}
            rows = rows[1:] * is_by_head
        elif x in self.shared or x in self._picking:
            rows = (rows[0], *[1] * len(rows[1:]))
        return x.axes.shape((*rows, x.width.value(self.widths) >> x.is_packed))

    def _indices(self, x: Operand, shape: Shape) -> Array:
        """The first token picks the first rows, so that checking it needs little of a table."""
        if x.index_axes:
            return np.zeros(shape, x.dtype.numpy)
        count, own = math.prod(shape), math.prod(shape[1:])
        # Indices wrap at the number of rows. A table with a row for each index could fit no GPU.
        later = np.random.default_rng(0).permutation(count - own) % math.prod(self.rows)
        order = np.append(np.arange(own), own + later)
        return (order % min(x.dtype.limits[1], count)).astype(x.dtype.numpy).reshape(shape)

    def index_sizes(self, tokens: int) -> dict[Operand, Shape]:
        """Of each table, for the first tokens."""

        def array(x: Operand) -> Array:
            shape = (*[1] * x.index_axes, *self.shape_of(x))
            found = (
                self._indices(x, shape)
                if x in self._picking
                else np.zeros(shape, "u1" if x.is_packed else x.dtype.numpy)
            )
            return (
                found[(slice(tokens), slice(1))[: len(self.rows)]]
                if x.axes.rows and not x.index_axes
                else found
            )

        found: dict[Operand, Shape] = {}
        if any(x.index_axes for x in self.instance.inputs):
            case = Case(tuple(map(array, self.instance.inputs)), self.scalars)
            for table, sizes in indices.needed_sizes(self.instance, case):
                found[table] = tuple(map(max, found.get(table, sizes), sizes))
        return found

    def inputs(self) -> list[Tensor]:
        sizes = self.index_sizes(self.rows[0])

        def tensor(seed: int, x: Operand) -> Tensor:
            shape = (*sizes.get(x, (1,) * x.index_axes), *self.shape_of(x))
            dtype = BY_NAME["u8"] if x.is_packed else x.dtype
            if x in self._picking:
                return uploaded(self._indices(x, shape))
            if x in self._limits or (self.instance.selects and x.axes == ROW and x.dtype.is_float):
                return uploaded(np.full(shape, self._limits.get(x, 1), x.dtype.numpy))
            if x.dtype.kind is Kind.INTEGER and x.axes != ELEMENT:  # perhaps positions
                places = np.random.default_rng(seed).integers(0, self.columns, shape)
                return uploaded(places.astype(x.dtype.numpy))
            if x.axes != ELEMENT or x.index_axes or x in self.shared:
                return random_tensor(dtype, shape, seed)
            whole = (shape[0], *(y + self.spare_heads for y in shape[1:-1]), shape[-1] + self.gap)
            scale = 3 if self._limits else 1  # a search's time depends on how far apart logits lie
            space = random_tensor(dtype, (self.start + math.prod(whole),), seed, scale=scale)
            return view_of(space, shape, row_major(whole), self.start)

        return [tensor(*x) for x in enumerate(self.instance.inputs)]

    @property
    def table_bytes(self) -> int:
        """Those of the rows that are loaded, and of those that are stored."""
        tables = {x.name: x for x in self.instance.inputs if x.index_axes}
        accesses = {(type(x), x.table_row, x.operand.name) for x in self.instance.graph.of(Access)}
        touched = (tables[name] for _, row, name in accesses if row)
        return sum(self.rows[0] * math.prod(self.shape_of(x)) * x.dtype.size for x in touched)
