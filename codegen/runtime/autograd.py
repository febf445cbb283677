"""Ties an op to its backward in PyTorch's autograd. The generated binding carries this file too."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad


@dataclass(frozen=True)
class Gradient:
    # The backward op takes the gradients by position, and then the op's own arguments by name.
    backward: Callable[..., Any]
    inputs: Sequence[str]  # the op's inputs that are arrays of floats
    outputs: Sequence[int]  # the places of its outputs that are


def listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _summed(gradient: Any, tensor: Any) -> Any:
    """Over the axes that the tensor was broadcast to. A scalar may have any shape of one entry."""
    return (
        gradient.reshape(tensor.shape)
        if gradient.numel() == 1
        else gradient.sum_to_size(tensor.shape)
    )


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: Any, *tensors: Any) -> Any:
        forward, context.op, context.gradient, context.names, context.others = call
        context.save_for_backward(*tensors)
        return tuple(listed(forward()))

    @staticmethod
    def backward(context: Any, *of_outputs: Any) -> Any:
        gradient, needs = context.gradient, context.needs_input_grad[1:]
        tensors = dict(zip(context.names, context.saved_tensors, strict=True))
        wanted = [name for name, is_needed in zip(tensors, needs, strict=True) if is_needed]
        for name in [x for x in wanted if x not in gradient.inputs]:
            raise RuntimeError(
                f"cuspec's {context.op} has no gradient for {name}; see its spec's gradient="
            )
        given = [of_outputs[place] for place in gradient.outputs]
        results = listed(gradient.backward(*given, **tensors, **context.others))
        found = dict(zip(gradient.inputs, results, strict=True))
        summed = {name: _summed(found[name], tensors[name]) for name in wanted}
        return None, *map(summed.get, tensors)


class _WithoutGradient(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to its inputs, or autograd would take it for a constant."""

    @staticmethod
    def forward(context: Any, out: Any, call: Any, *inputs: Any) -> Any:
        result, context.no_gradient, context.why = call  # so that a new result is no input
        context.kinds = [x is not None and (x.shape, x.dtype) for x in (out, None, *inputs)]
        if out is not None:
            context.mark_dirty(out)
        return result

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return tuple(
            context.no_gradient(context.why, gradient, *kind) if needs else None
            for kind, needs in zip(context.kinds, context.needs_input_grad, strict=True)
        )


class Autograd:
    """Gives the right gradient, or raises `error` with the op's name."""

    def __init__(self, library: Any, error: type[Exception]) -> None:
        def refuse(why: str, *rest: Any) -> Any:
            raise error(why)

        def blank(why: str, gradient: Any, shape: Sequence[int], dtype: Any) -> Any:
            return gradient.new_empty(shape, dtype=dtype)

        # It is an operator so that it fails when a backward runs, not when that is compiled.
        library.define("no_gradient(str why, Tensor x, SymInt[] shape, ScalarType dtype) -> Tensor")
        library.impl("no_gradient", refuse, "CompositeExplicitAutograd")
        torch.library.register_fake(f"{library.ns}::no_gradient", blank, lib=library)
        self.error, self._no_gradient = error, getattr(torch.ops, library.ns).no_gradient

    def tracked(self, op: str, values: Collection[Any]) -> list[Any]:
        """The tensors among these that need a gradient."""
        if forward_ad._current_level >= 0 and any(
            forward_ad.unpack_dual(x).tangent is not None for x in values if torch.is_tensor(x)
        ):
            raise self.error(f"cuspec's {op} has no forward-mode derivative")
        if not (torch.is_grad_enabled() and torch._C._any_requires_grad(*values)):
            return []
        if torch._C._are_functorch_transforms_active():
            raise self.error(f"cuspec's {op} has no gradient under torch.func; use torch.autograd")
        return [x for x in values if getattr(x, "requires_grad", False)]

    def with_gradient(
        self, op: str, forward: Callable[[], Any], gradient: Gradient, arguments: Mapping[str, Any]
    ) -> list[Any]:
        tensors = {name: x for name, x in arguments.items() if isinstance(x, torch.Tensor)}
        others = {name: x for name, x in arguments.items() if name not in tensors}
        call = (forward, op, gradient, list(tensors), others)
        return list(_Differentiable.apply(call, *tensors.values()))

    def without_gradient(self, op: str, result: Any, tracked: Sequence[Any]) -> Any:
        why = (
            f"cuspec's {op} has no gradient. Give its spec gradient=True, or for a built-in op "
            f"generate {op}_backward if there is one; or else detach its inputs"
        )
        return _WithoutGradient.apply(None, (result, self._no_gradient, why), *tracked)

    def written(self, op: str, out: Any, tracked: Sequence[Any]) -> Any:
        base = out._base if out._is_view() else out
        if base.is_leaf and base.requires_grad:  # an optimizer's step, which is in no graph
            return out
        why = f"cuspec's {op} has no gradient when it writes to out= or to a table"
        return _WithoutGradient.apply(out, (out, self._no_gradient, why), *tracked)
