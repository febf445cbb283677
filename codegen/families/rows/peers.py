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


def _saved(f: Any, x: Any) -> Any:
    """A mean or rstd, as PyTorch's forward keeps it. Its values do not change the time."""
    return x.new_empty(len(x), 1, dtype=f.torch.float32)


_NATIVE: dict[str, Peer] = {
    "softmax": lambda f, x: f.softmax(x, -1),
    "log_softmax": lambda f, x: f.log_softmax(x, -1),
    "rms_norm": lambda f, x, weight: f.rms_norm(x, weight.shape, weight, _EPS),
    "layer_norm": lambda f, x, weight, bias: f.layer_norm(x, weight.shape, weight, bias, _EPS),
    "cross_entropy": lambda f, x, labels: f.cross_entropy(x, labels, reduction="none"),
    "rms_norm_backward": lambda f, dy, x, weight: f.torch.ops.aten._fused_rms_norm_backward(
        dy, x, weight.shape, _saved(f, x), weight, [True] * 2
    ),
    "layer_norm_backward": lambda f, dy, x, weight, bias: (
        f.torch.ops.aten.native_layer_norm_backward(
            dy, x, weight.shape, _saved(f, x), _saved(f, x), weight, bias, [True] * 3
        )
    ),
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

    # torch.compile traces what these methods return, so they look up all else beforehand.
    def reader(self, array: Operand) -> Peer:
        step, index_axes = array.axes.step, array.index_axes
        rank = len(self.rows) + 2 + max(index_axes - 1, 0)  # the first index gives an axis of rows

        def read(x: Any) -> Any:
            x = self.grouped(x) if step == 1 else x[..., None] if step else x[..., None, None]
            for _ in range(rank - x.ndim):
                x = x.unsqueeze(index_axes)
            return x

        return read

    def writer(self, array: Operand) -> Peer:
        limit = array.dtype.limits[1] if array.saturate else None
        dtype = getattr(self.torch, array.dtype.numpy.name)
        has_rows = array.axes.rows and not array.index_axes
        if has_rows:
            return lambda x: rounded(x, dtype, limit).expand(*self.rows, -1, -1).flatten(-2)
        return lambda x: rounded(x, dtype, limit)

    def _picker(self, node: Node) -> Peer:
        has_columns = bool(node.axes.step)

        def picked(row: Any, places: Any) -> Any:
            places = self.torch.atleast_2d(places).flatten(-2).to(row.device).long()
            found = row.expand(*self.rows, -1).gather(-1, places.expand(*self.rows, -1))
            return self.grouped(found) if has_columns else found[..., None]

        return picked

    def _part(self, node: Map) -> Peer:
        assert node.width
        width, view, torch = node.width.value(self.widths), node.view, self.torch
        start, step = (view.start.value(self.widths), view.step) if view else (0, 0)
        interleaves, concatenates = is_step(node, INTERLEAVE), is_step(node, CONCAT)

        def moved(*sources: Any) -> Any:
            rows = [torch.atleast_2d(x).flatten(-2) for x in sources]
            if step:
                return rows[0][..., start::step][..., :width]
            rows = [x.expand(*self.rows, -1) for x in rows]
            if interleaves:
                return torch.stack(rows, -1).flatten(-2)
            return torch.cat(rows, -1) if concatenates else rows[0].expand(*self.rows, width)

        return lambda *sources: self.grouped(moved(*sources))

    def step(self, node: Node) -> Peer | None:
        torch, pick = self.torch, self._picker(node)
        if isinstance(node, TableRow):  # a workload has one index for each of its outermost rows
            return lambda *indices: tuple(x.flatten(1)[:, 0].long() for x in indices)
        if isinstance(node, Load) and node.sources:
            own, picks_row = getattr(torch, node.dtype.numpy.name), bool(node.table_row)

            def loaded(x: Any, *places: Any) -> Any:
                x = x[places[-1]] if picks_row else x
                is_picked = len(places) > picks_row
                return (pick(x.flatten(-2), places[0]) if is_picked else x).to(own)

            return loaded
        if is_step(node, *LOOKUPS):
            return lambda listed, *rest: pick(listed, rest[-1])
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
    formula = straight_line(torch, instance, scalars, form.step)
    names = [x.name for x in instance.inputs]
    readers, writers = list(map(form.reader, instance.inputs)), list(map(form.writer, stores))
    tables, count = [names.index(x.name) for x in stores if x.index_axes], len(instance.returned)

    def call(*given: Any) -> list[Any]:
        assert formula
        inputs = [read(x) for read, x in zip(readers, given, strict=True)]
        found = formula(*inputs)
        values = [write(x) for write, x in zip(writers, found, strict=False)]
        for place, table in enumerate(tables):
            inputs[table][found[len(writers) + place]] = values[count + place]
        return values[:count]

    return formula and call
