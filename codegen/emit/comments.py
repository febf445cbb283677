"""The comment above each kernel, made from its record."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from codegen.compiler.instance import Instance
from codegen.emit.text import COLUMNS
from codegen.formats.dtypes import BY_NAME, F64, Kind
from codegen.graph.conversions import PACKINGS
from codegen.kernel.definition import Definition
from codegen.kernel.record import Kernel, Parameter, Role, Usage
from codegen.kernel.sizes import Axes, Axis, Derived, Size, product, substituted

_SYMBOLS = {"k": "the terms in a sum", "y": "the result", "z": "x normalized", "w": "the weight"}


def _shapes(kernel: Kernel, arrays: Sequence[Parameter]) -> str:
    """A run of axes goes by the name of the count that gives its size."""
    counts = {x.value: x.name for x in kernel.parameters if isinstance(x.value, Axes)}
    names, multiples = defaultdict(list), {}

    def named(axis: Axis | Axes) -> Size:
        if isinstance(axis, Axis) and axis.multiple_of > 1:
            multiples[axis.name] = f"; {axis.name} is a multiple of {axis.multiple_of}"
        return Axis(counts[axis]) if isinstance(axis, Axes) and axis in counts else axis

    for array in arrays:
        sizes = ", ".join(str(substituted(x, named)) for x in array.shape or ())
        sizes = sizes.replace("smaller(", "min(").replace("larger(", "max(")
        sizes += " elements" * kernel.is_elementwise
        zeroed = f", with [0, {array.zeroed}) zeroed" * bool(array.zeroed)
        names[f"({sizes}){' or null' * array.is_optional}{zeroed}"].append(array.name)
    listed = "; ".join(f"{', '.join(x)} {shape}" for shape, x in names.items())
    return f"Shapes: {listed}{''.join(multiples.values())}." * bool(arrays)


def _counts(kernel: Kernel) -> Iterator[str]:
    n = kernel.parameters[0].value or Axis("n")
    meanings = [
        f"n counts the {'elements' if product(x.shape) == n else 'rows'} of {x.name}."
        for x in (*kernel.with_role(Role.OUTPUT), *kernel.with_role(Role.INPUT))
        if x.shape and n in (product(x.shape), *x.shape[-2:-1])
    ]
    is_alias = isinstance(kernel.parameters[0].value, Axis)
    yield meanings[0] if meanings and not is_alias else f"n = {n}."
    others = (x for x in kernel.parameters[1:] if isinstance(x.value, Derived))
    yield from (f"{x.name} = {x.value}." for x in others)
    for x in kernel.with_role(Role.COUNT):
        limits = [f"a multiple of {x.multiple_of}"] * (x.multiple_of > 1)
        limits += [f"at least {x.at_least}"] * bool(x.at_least)
        yield from [f"{x.name} is {' and '.join(limits)}."] * bool(limits)


def _layout(kernel: Kernel) -> Iterator[str]:
    if any(x.struct and x.struct.header == "make_row_layout.h" for x in kernel.parameters):
        inputs = (x for x in kernel.with_role(Role.INPUT) if x.usage is not Usage.UNUSED)
        outputs = (
            x for x in kernel.with_role(Role.OUTPUT) if x.shape and isinstance(x.shape[0], Axes)
        )
        yield f"The layout is of {', '.join(x.name for x in (*inputs, *outputs))}."
    for x in (x for x in kernel.parameters if x.usage is Usage.APART):
        yield f"No output may overlap {x.name}."


def _accuracy(definition: Definition) -> str:
    instance, promise = definition.instance, definition.kernel.promise
    assert instance
    if isinstance(instance, Instance):
        graph = instance.graph
        if len(graph.stores) > 1 and ", " in promise:
            promise = ", ".join(f"{x.operand.name} {instance.promise_for(x)}" for x in graph.stores)
        rounds = instance.target or any(x.ulps for x in graph.nodes)
        if promise == "exact" and rounds and instance.output.kind in (Kind.FLOAT, Kind.SCALE):
            promise = "correctly rounded"
    used = set(re.findall(r"\w+", promise))
    legend = [f"{x}: {meaning}" for x, meaning in _SYMBOLS.items() if x in used]
    legend += [f"e: 2^-{53 if instance.compute is F64 else 24}"] * ("e" in used)
    return f"Accuracy: {promise}" + f" ({'; '.join(legend)})" * bool(legend) + "."


def _saturates(definition: Definition, output: Parameter) -> bool | None:
    """None if the output's values are only moved."""
    instance = definition.instance
    if not instance or definition.summary != instance.spec.summary:  # one that serves the op's own
        return None
    if not isinstance(instance, Instance) and instance.spec.formula:
        instance = Instance(instance.spec.formula, instance.dtype)
    if isinstance(instance, Instance):
        stores = (x for x in instance.graph.stores if bool(x.table_row) == bool(output.usage))
        store = next(x for x in stores if x.operand.name == output.spec_name)
        return None if instance.copies(store) else store.operand.saturate
    return (True if instance.target else None) if instance.is_exact else instance.saturate


def _overflows(definition: Definition) -> Iterator[str]:
    kernel = definition.kernel
    outputs = [x for x in kernel.parameters if x.role is Role.OUTPUT or x.usage is Usage.UPDATED]
    for output in (x for x in outputs if not x.holds):
        where = f" in {output.name}" * (len(outputs) > 1) if output.dtype else f" in {kernel.dtype}"
        # Packed codes are bytes to C++. Without a dtype, the caller may choose the op's own.
        dtype = PACKINGS[output.packing] if output.packing else output.dtype or kernel.dtype
        dtype = kernel.target if kernel.target and dtype is BY_NAME["u8"] else dtype
        is_small = dtype.is_minifloat or dtype.kind is Kind.SCALE
        if is_small and (saturates := _saturates(definition, output)) is not None:
            value = dtype.limits[1] if saturates else float(np.array(np.inf).astype(dtype.numpy))
            special = "gives NaN" if math.isnan(value) else math.isinf(value) and "gives infinity"
            yield f"Overflow{where} {special or f'saturates at {value:g}'}."


def _arrays(definition: Definition) -> set[tuple[str, object]]:
    return {(x.name, x.shape) for x in definition.kernel.parameters if x.shape}


def _facts(definition: Definition, known: Collection[object] = ()) -> list[list[str]]:
    """Sentences, in paragraphs."""
    kernel = definition.kernel
    arrays = [x for x in kernel.parameters if x.shape and (x.name, x.shape) not in known]
    shapes, promises = _shapes(kernel, arrays), [_accuracy(definition), *_overflows(definition)]
    if kernel.is_elementwise:
        return [[shapes, *promises]]
    return [[shapes, *_counts(kernel), *_layout(kernel)], promises]


def kernel_comment(own: Definition, in_file: Sequence[Definition]) -> str:
    """Of a further form, just how it differs from the plain one, if the file has that."""
    if not own.instance:  # the kernels of another target are described by that project
        return own.summary
    alike = (x for x in in_file if x.kernel.spec == own.kernel.spec and not x.form)
    alike = (x for x in alike if (x.kernel.target, x.summary) == (own.kernel.target, own.summary))
    alike = (x for x in alike if x.kernel.columns == own.kernel.columns)
    alike = (x for x in alike if not own.form or x.kernel.saturate == own.kernel.saturate)
    plain = next((x for x in alike if _arrays(x) <= _arrays(own)), own)
    if plain is own:
        paragraphs = [[own.summary, own.form and f"This form {own.form}.", own.usage], *_facts(own)]
    else:
        said = [x for paragraph in _facts(plain) for x in paragraph]
        news = (x for paragraph in _facts(own, _arrays(plain)) for x in paragraph if x not in said)
        paragraphs = [[f"As {plain.name}" + f", but it {own.form}" * bool(own.form) + ".", *news]]
    text = "\n".join(" ".join(filter(None, x)) for x in paragraphs).strip()
    return text.replace("\n", " ") if len(f"// {text}") < COLUMNS else text
