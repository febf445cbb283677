"""A row op as a PyTorch user would write it, and as other libraries offer it."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codegen.bench.formula import rounded, step_in_torch, straight_line
from codegen.bench.workload import Peer
from codegen.compiler.instance import Instance
from codegen.graph.axes import COLUMN, ELEMENT, ROW, SCALAR
from codegen.graph.nodes import Load, Map, Node, Operand, Position, Reduce, TableRow, is_step
from codegen.graph.parts import CONCAT, INTERLEAVE, PARTS
from codegen.graph.selectors import LOOKUPS
from codegen.graph.widths import COLUMNS
from codegen.language import loading

_EPS = 1e-5

_NATIVE: dict[str, Peer] = {
    "softmax": lambda f, x: f.softmax(x, -1),
    "log_softmax": lambda f, x: f.log_softmax(x, -1),
    "rms_norm": lambda f, x, weight: f.rms_norm(x, weight.shape, weight, _EPS),
    "layer_norm": lambda f, x, weight, bias: f.layer_norm(x, weight.shape, weight, bias, _EPS),
    "cross_entropy": lambda f, x, labels: f.cross_entropy(x, labels, reduction="none"),
}


def _from(path: str, *more: object) -> Peer:
    module, _, name = path.rpartition(".")
    return lambda *arrays: getattr(importlib.import_module(module), name)(*arrays, *more)


_LIBRARIES = {
    "rms_norm": {
        "liger": _from("liger_kernel.ops.rms_norm.rms_norm_forward", _EPS, 0.0, "gemma", None),
        "flashinfer": _from("flashinfer.norm.rmsnorm", _EPS),
    },
    "add_rms_norm": {
        "liger": _from(
            "liger_kernel.ops.fused_add_rms_norm.fused_add_rms_norm_forward", _EPS, 0.0, "gemma"
        ),
        "flashinfer": _from("flashinfer.norm.fused_add_rmsnorm", _EPS),
    },
    "layer_norm": {"liger": _from("liger_kernel.ops.layer_norm.layer_norm_forward", _EPS)},
}


def _sampler_of_flashinfer(k: int, p: float) -> Peer:
    """It has a call for each kind of limit. Its temperature is 1, as a workload's is."""
    if k:
        draw = _from("flashinfer.sampling.top_k_top_p_sampling_from_logits", k, p)
        return lambda logits, *_: draw(logits)
    if p < 1:
        draw = _from("flashinfer.sampling.top_p_sampling_from_probs", p)
        return lambda logits, *_: draw(logits.softmax(-1))
    return lambda logits, *_: _from("flashinfer.sampling.sampling_from_logits")(logits)


def libraries_for(instance: Instance, k: int, p: float) -> Mapping[str, Peer]:
    found = {**_LIBRARIES, "sample": {"flashinfer": _sampler_of_flashinfer(k, p)}}
    return found.get(instance.spec.name, {}) if loading.is_builtin(instance.spec) else {}


@dataclass(frozen=True)
class _Form:
    """Every value has the axes of the rows, then one of groups, and then a group's elements."""

    torch: Any
    rows: tuple[int, ...]
    widths: Mapping[str, int]
    group: int  # 0 if the row is one group

    def grouped(self, row: Any) -> Any:
        return row.unflatten(-1, (-1, self.group)) if self.group else row.unsqueeze(-2)

    def value_of(self, array: Operand, x: Any) -> Any:
        x = (
            self.grouped(x)
            if array.axes.step == 1
            else x[(..., None, None)[: 3 - bool(array.axes.step)]]
        )
        # A table's first index axis gives the first axis of the rows.
        for _ in range(len(self.rows) + 2 + max(array.index_axes - 1, 0) - x.ndim):
            x = x.unsqueeze(array.index_axes)
        return x

    def stored(self, array: Operand, value: Any) -> Any:
        limit = array.dtype.limits[1] if array.saturate else None
        value = rounded(value, getattr(self.torch, array.dtype.numpy.name), limit)
        if array.index_axes or not array.axes.rows:
            return value
        return value.expand(*self.rows, -1, -1).flatten(-2)

    def _entries(self, node: Node, row: Any, places: Any) -> Any:
        places = self.torch.atleast_2d(places).flatten(-2).to(row.device).long()
        found = row.expand(*self.rows, -1).gather(-1, places.expand(*self.rows, -1))
        return self.grouped(found) if node.axes.step else found[..., None]

    def _part(self, node: Map) -> Peer:
        assert node.width
        width, view, torch = node.width.value(self.widths), node.view, self.torch
        start = view.start.value(self.widths) if view else 0

        def moved(*sources: Any) -> Any:
            rows = [torch.atleast_2d(x).flatten(-2) for x in sources]
            if view:
                return rows[0][..., start :: view.step][..., :width]
            rows = [x.expand(*self.rows, -1) for x in rows]
            if is_step(node, INTERLEAVE):
                return torch.stack(rows, -1).flatten(-2)
            return (
                torch.cat(rows, -1) if is_step(node, CONCAT) else rows[0].expand(*self.rows, width)
            )

        return lambda *sources: self.grouped(moved(*sources))

    def step(self, node: Node) -> Peer | None:
        torch = self.torch
        if isinstance(node, TableRow):  # a workload has one index for each of its outermost rows
            return lambda *indices: tuple(x.flatten(1)[:, 0].long() for x in indices)
        if isinstance(node, Load) and node.sources:
            own, picks_row = getattr(torch, node.dtype.numpy.name), bool(node.table_row)

            def loaded(x: Any, *places: Any) -> Any:
                x = x[places[-1]] if picks_row else x
                is_picked = len(places) > picks_row
                return (self._entries(node, x.flatten(-2), places[0]) if is_picked else x).to(own)

            return loaded
        if is_step(node, *LOOKUPS):
            return lambda listed, *rest: self._entries(node, listed, rest[-1])
        if isinstance(node, Position):
            width = (node.width or COLUMNS).value(self.widths)
            return lambda: self.grouped(torch.arange(width, device="cuda"))
        if isinstance(node, Map) and is_step(node, *PARTS):
            return self._part(node)
        if not isinstance(node, Reduce):
            return step_in_torch(torch, node)
        outer, form = tuple(range(len(self.rows))), node.reducer.torch
        axes = {ROW: (-2, -1), ELEMENT: (-2, -1), COLUMN: outer, SCALAR: (*outer, -2, -1)}.get(
            node.axes, -1
        )
        return form and (lambda *sources: form(*sources, axes))


def torch_form(
    instance: Instance,
    scalars: Mapping[str, Any],
    rows: tuple[int, ...],
    widths: Mapping[str, int],
    torch: Any,
) -> Peer | None:
    spec, arrays = instance.spec, (*instance.inputs, *instance.outputs)
    if loading.is_builtin(spec) and spec.name in _NATIVE and len(rows) == 1:
        return lambda *given: _NATIVE[spec.name](torch.nn.functional, *given)
    group, *others = {x.axes.group for x in instance.graph.nodes} - {0} or {0}
    has_dtypes = all(hasattr(torch, x.dtype.numpy.name) and not x.is_packed for x in arrays)
    if (
        others
        or (group and any((x.width or COLUMNS).value(widths) % group for x in instance.graph.nodes))
        or not has_dtypes
    ):
        return None
    form, stores = _Form(torch, rows, widths, group), [x.operand for x in instance.graph.stores]
    formula, places = (
        straight_line(torch, instance, scalars, form.step),
        [x.name for x in instance.inputs],
    )

    def call(*given: Any) -> list[Any]:
        assert formula
        inputs = [form.value_of(x, y) for x, y in zip(instance.inputs, given, strict=True)]
        found = formula(*inputs)
        values = [form.stored(x, y) for x, y in zip(stores, found, strict=False)]
        puts = [(x, y) for x, y in zip(stores, values, strict=True) if x.index_axes]
        for (table, value), row in zip(puts, found[len(stores) :], strict=True):
            inputs[places.index(table.name)][row] = value
        return values[: len(values) - len(puts)]

    return formula and call
