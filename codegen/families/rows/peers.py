"""A row op as a PyTorch user would write it, and as other libraries offer it."""

import importlib
from collections.abc import Mapping
from typing import Any

from codegen.bench.formula import rounded, step_in_torch, straight_line
from codegen.bench.workload import Peer
from codegen.families.rows.reference import stored_shape
from codegen.language import loading
from codegen.language.expression import Call, Node
from codegen.language.extents import COLUMN, ELEMENT, ROW, Extent
from codegen.language.rows import RowInstance

_EPS = 1e-5
_ROW = (1, 2)  # every value has three axes: rows, groups, and the elements of a group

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


def libraries_for(instance: RowInstance) -> Mapping[str, Peer]:
    return _LIBRARIES.get(instance.spec.name, {}) if loading.is_builtin(instance.spec) else {}


def _step(torch: Any, call: Call) -> Peer | None:
    reducer = call.primitive.reducer
    if call.primitive.takes_index:
        return lambda x, index: x.flatten(1).gather(1, index.long().flatten(1))[:, None]
    if call.primitive.stream is not None:
        return None
    if not reducer:
        return step_in_torch(torch, call)
    axes = 0 if reducer.over_rows else 2 if reducer.group else _ROW

    def normalized(x: Any, eps: Any) -> Any:
        return x * torch.rsqrt((x * x).mean(axes, True) + eps)

    forms: dict[str, Peer] = {
        "sum": lambda x: x.sum(axes, True),
        "mean": lambda x: x.mean(axes, True),
        "max": lambda x: x.amax(axes, True),
        "min": lambda x: x.amin(axes, True),
        "var": lambda x: x.var(axes, correction=0, keepdim=True),
        "exp_sum": lambda x: (x - x.amax(axes, True)).exp().sum(axes, True),
        "rms_normalized": normalized,
        "inverse_rms": lambda x, eps: torch.rsqrt((x * x).mean(axes, True) + eps),
        "inverse_std": lambda x, eps: torch.rsqrt(x.var(axes, correction=0, keepdim=True) + eps),
        "standardized": lambda x, eps: normalized(x - x.mean(axes, True), eps),
    }
    return forms.get(call.primitive.name)


def torch_form(
    instance: RowInstance, scalars: Mapping[str, Any], shape: tuple[int, int], torch: Any
) -> Peer | None:
    spec, (rows, columns) = instance.spec, shape
    if loading.is_builtin(spec) and spec.name in _NATIVE:
        return lambda *arrays: _NATIVE[spec.name](torch.nn.functional, *arrays)
    group, *others = {x.group for x in instance.extents.values()} - {0} or {columns}
    stored = [getattr(torch, x.dtype.numpy.name, None) for x in instance.outputs]
    is_packed = any(x.is_packed for x in (*instance.inputs, *instance.outputs))
    if others or columns % group or None in stored or is_packed:
        return None

    def axes_of(extent: Extent) -> tuple[int, int, int]:
        inner = group if extent in (ELEMENT, COLUMN) else 1
        return 1 if extent == COLUMN else rows, 1 if extent == ROW else columns // group, inner

    known: dict[Node, Any] = {x: torch.tensor(scalars[x.name]) for x in spec.scalars}
    if (position := spec.parameters.position) and position in instance.expression.nodes:
        known[position] = torch.arange(columns, device="cuda").view(axes_of(COLUMN))
    results = [x.node for x in instance.outputs]
    formula = straight_line(torch, instance, known, results, lambda call: _step(torch, call))
    reads = [
        (axes_of(x.extent), getattr(torch, instance.dtype_of(x.node).numpy.name))
        for x in instance.inputs
    ]
    writes = [
        (
            y,
            x.dtype.limits[1] if x.saturate else None,
            axes_of(x.extent),
            stored_shape(x.extent, shape),
        )
        for x, y in zip(instance.outputs, stored, strict=True)
    ]

    def call(*arrays: Any) -> list[Any]:
        assert formula
        values = formula(
            *[x.view(axes).to(wide) for x, (axes, wide) in zip(arrays, reads, strict=True)]
        )
        return [
            rounded(x, dtype, limit).expand(axes).reshape(own)
            for x, (dtype, limit, axes, own) in zip(values, writes, strict=True)
        ]

    return formula and call
