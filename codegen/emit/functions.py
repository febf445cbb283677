"""Elementwise specs as device functions, which give the same bits as their kernels."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from codegen.compiler.element_schedule import Body, element_schedule
from codegen.compiler.instance import Instance
from codegen.emit.formula import write_formula
from codegen.emit.rendering import render
from codegen.graph.nodes import Operand
from codegen.kernel.definition import Definition
from codegen.kernel.literals import literal
from codegen.kernel.names import Scope, camel_case, parameter_names

_NAMESPACE = "cuspec_formulas"  # outside cuspec, where the ops' names would hide CUDA's functions


def with_functions(kernels: Sequence[Definition]) -> list[Instance]:
    """Casts have none: `cuspec::cast` is theirs."""
    found = {id(x.instance): x.instance for x in kernels if x.kernel.is_elementwise}.values()
    return [x for x in found if isinstance(x, Instance) and not x.target]


def _default(scalar: Operand) -> str | None:
    """None if the scalar has none that this dtype can hold."""
    value, dtype = scalar.default, scalar.dtype
    if value is None:
        return None
    if dtype.is_float:
        with np.errstate(over="ignore"):
            return literal(float(dtype.numpy.type(value)), dtype)
    fits = dtype.limits[0] <= value <= dtype.limits[1] and value == int(value)
    return literal(int(value), dtype) if fits else None


def _scalars(instance: Instance, names: Sequence[str]) -> list[str]:
    """C++ allows defaults only at the end."""
    defaults = [_default(x) for x in instance.scalars]
    return [
        f"{x.dtype.cuda} {names[i]}" + f" = {defaults[i]}" * all(defaults[i:])
        for i, x in enumerate(instance.scalars)
    ]


def _overload(instance: Instance, own: str, is_told_apart: bool) -> dict[str, object]:
    spec = instance.spec
    names = parameter_names(instance, Scope())
    inputs, scalars = [names[x] for x in instance.inputs], [names[x] for x in instance.scalars]
    formula = write_formula(instance, camel_case(f"{spec.op}_{instance.dtype.name}"))
    struct = f"{_NAMESPACE}::{own}::{formula.name}"
    rule = ", cuspec::Overflow::saturate" * instance.outputs[0].saturate
    is_settled = element_schedule(instance).body is Body.SETTLED
    if is_settled:
        applier, arguments = f"cuspec::settle_one<{struct}>", inputs
    else:
        applier = f"cuspec::apply_to_one<{instance.output.cuda}{rule}>"
        arguments = [f"{struct}{{{', '.join(scalars)}}}", *inputs]
    typed = (f"{x.cuda} {name}" for x, name in zip(instance.input_dtypes, inputs, strict=True))
    chosen = (
        f"template <class T, typename cuspec::IsSame<T, {instance.dtype.cuda}>::Holds = true>\n"
    )
    return {
        "formula": formula,
        "head": chosen * (not is_told_apart)
        + f"__device__ __forceinline__ {instance.output.cuda} {spec.op}",
        "parameters": [*typed, *_scalars(instance, scalars)],
        "applier": applier,
        "arguments": arguments,
        "headers": {
            *formula.headers,
            "lanes.cuh",  # for any `cuspec::cast`
            "math.cuh",
            "settle_one.cuh" if is_settled else "formula.cuh",
            *(y for x in (*instance.input_dtypes, instance.output) for y in x.conversion_headers),
        },
    }


def _function(instances: Sequence[Instance], own: str) -> dict[str, object]:
    spec = instances[0].spec
    is_told_apart = any(not x.storage.dtype for x in spec.inputs)
    return {
        "name": spec.op,
        "summary": spec.summary,
        "overloads": [_overload(x, own, is_told_apart) for x in instances],
        "input_types": [f"T{i}" for i in range(len(spec.inputs)) if is_told_apart],
    }


def render_functions(instances: Sequence[Instance], own: str) -> str:
    """Of one spec file. `own` keeps the functions of two folders apart."""
    functions = [_function(list(x), own) for _, x in groupby(instances, lambda x: x.spec.op)]
    return render("spec_functions.cuh", functions=functions, formulas=_NAMESPACE, own=own)
