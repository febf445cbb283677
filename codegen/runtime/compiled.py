"""A loaded folder's ops where PyTorch records or transforms a call: autograd, compile, export."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from codegen.errors import CuspecError, InputError
from codegen.formats.dtypes import DType
from codegen.kernel.record import float_operands
from codegen.runtime.autograd import Gradient, listed
from codegen.runtime.call import BACKWARD_KEYS, LOADED, Op
from codegen.runtime.interface import output_keys
from codegen.runtime.operators import Operators, apply, packed
from codegen.runtime.pytorch import ShapeLibrary
from codegen.runtime.tensors import Library


class NoGradientError(CuspecError, RuntimeError):
    pass


@dataclass(frozen=True)
class _ShapeOp(Op):
    def open_library(self, arrays: Sequence[Any], dtype: DType | None) -> Library[Any]:
        return ShapeLibrary(dtype, arrays[0].device)


def _op(key: str) -> Op:
    if key not in LOADED:
        _, backend, name = key.split()
        raise InputError(f"this graph calls {name}; first load its folder, for {backend}")
    return LOADED[key].op


def _differentiated(key: str) -> tuple[list[str], list[int]]:
    return float_operands(_op(key).kernels, _op(BACKWARD_KEYS[key]).kernels[0])


def _call(key: str, /, *given: Any, **named: Any) -> Any:
    return apply(torch.ops.cuspec, "call", packed(key, given, named))


class _LoadedOperators(Operators):
    def by_name(self, key: str, given: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
        return _op(key).interface.by_name(given, named)

    def scalars(self, key: str) -> Collection[str]:
        return [x.label for x in _op(key).interface.arguments if x.is_operand]

    def gradient(self, key: str) -> Gradient | None:
        if key not in BACKWARD_KEYS:
            return None
        backward = functools.partial(_call, BACKWARD_KEYS[key])
        return Gradient(backward, *_differentiated(key))

    def allocate(self, key: str, arguments: dict[str, Any]) -> Any:
        op = _op(key)
        return _ShapeOp(op.name, op.kernels, op.manifest, op.device)(**arguments)

    def run(self, key: str, arguments: dict[str, Any], outs: list[Any] | None) -> Any:
        interface = _op(key).interface
        count, outs = len(interface.outputs), outs or []
        arguments |= zip(interface.written_arguments, outs[count:], strict=False)
        return LOADED[key].untraced(
            **arguments, **({"out": tuple(outs[:count])} if outs[:count] else {})
        )


_autograd = _LoadedOperators("cuspec", NoGradientError).autograd


def call_with_autograd(
    key: str, tensors: Sequence[Any], given: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    """An eager call, which saves time by not going through the dispatcher."""
    op, out = LOADED[key].op, named.get("out")
    interface, tracked = op.interface, _autograd.tracked(op.name, tensors)
    forward = functools.partial(LOADED[key].untraced, *given, **named)
    if key in BACKWARD_KEYS and out is None:
        gradient = Gradient(LOADED[BACKWARD_KEYS[key]].function, *_differentiated(key))
        arguments = interface.by_name(given, named)
        return interface.result(_autograd.with_gradient(op.name, forward, gradient, arguments))
    with torch.no_grad():
        results = listed(forward())[: len(interface.outputs)]
    arguments = interface.by_name(given, named)
    for table in (arguments[x.label] for x in interface.updated):
        if table.is_floating_point():
            _autograd.written(op.name, table, tracked)
    keys = output_keys(op.name, interface.output_names, out)
    ties = [_autograd.without_gradient if x is None else _autograd.written for x in keys]
    return interface.result([x(op.name, y, tracked) for x, y in zip(ties, results, strict=True)])


def traced(
    key: str,
    op: str,
    names: tuple[str, ...],
    result_type: Any,
    written: dict[str, int],
    given: tuple[Any, ...],
    named: dict[str, Any],
) -> Any:
    """What PyTorch traces in place of a call."""
    out = named.get("out")
    call = packed(key, given, {x: y for x, y in named.items() if x != "out"})
    keys = output_keys(op, names, out)
    results = [None if x is None else out if x is ... else named["out"][x] for x in keys]
    if not call[1] and not any(isinstance(x, torch.Tensor) for x in results):
        return torch.compiler.disable(LOADED[key].untraced)(*given, **named)  # NumPy's or CuPy's
    tables = [given[place] if place < len(given) else named.get(x) for x, place in written.items()]
    tables = [x for x in tables if x is not None]
    if out is None and not tables:
        results = apply(torch.ops.cuspec, "call", call)
    else:
        if any(x is None for x in results):
            made = apply(torch.ops.cuspec, "outputs", call)
            results = [x if y is None else y for x, y in zip(made, results, strict=True)]
        # What the op writes must reach the operator only among its outputs.
        given = tuple([None if place in written.values() else x for place, x in enumerate(given)])
        rest = {x: None if x in written else y for x, y in named.items() if x != "out"}
        apply(torch.ops.cuspec, "call_into", packed(key, given, rest), [*results, *tables])
    return results[0] if len(names) == 1 else result_type(*results)
